//! The annotations that steer Argo CD's sync: waves and server-side apply.

use std::collections::BTreeMap;

use super::node::{Content, Node};
use super::scalar::Type;

pub(super) const WAVE: &str = "argocd.argoproj.io/sync-wave";
pub(super) const OPTIONS: &str = "argocd.argoproj.io/sync-options";
const HOOK_WEIGHT: &str = "helm.sh/hook-weight";

/// Levels start at multiples of this, so a new wave in one chart seldom renumbers the others.
const STRIDE: i128 = 100;

/// Kubernetes' limit on all of an object's annotations together.
const MAX_ANNOTATIONS: usize = 256 << 10;
/// Room for what is added later: namespace, wave, Argo CD's tracking and the copy's own key.
const HEADROOM: usize = 2 << 10;

/// The wave that Argo CD gives an object: its own, or else its Helm hook weight, or else 0.
pub(super) fn wave(root: &Node) -> i64 {
    [WAVE, HOOK_WEIGHT]
        .into_iter()
        .find_map(|key| {
            root.text_at(&["metadata", "annotations", key])?
                .parse()
                .ok()
        })
        .unwrap_or(0)
}

/// How far the waves at each depth of `needs` move, to come after all those at lesser depths.
#[derive(PartialEq, Eq)]
pub(super) struct Shifts(BTreeMap<u32, i128>);

impl Shifts {
    /// Takes the depth and the wave of every object.
    pub fn new(objects: impl Iterator<Item = (u32, i64)>) -> Self {
        let mut levels = BTreeMap::<u32, (i128, i128)>::new();
        for (depth, wave) in objects {
            let wave = i128::from(wave);
            let (first, last) = levels.entry(depth).or_insert((wave, wave));
            (*first, *last) = (wave.min(*first), wave.max(*last));
        }
        let mut taken = None;
        let shift = |(depth, (first, last)): (u32, (i128, i128))| {
            let needed = taken.map_or(0, |taken: i128| (taken - first).div_euclid(STRIDE) + 1);
            let shift = needed.max(depth.into()) * STRIDE;
            taken = Some(last + shift);
            (depth, shift)
        };
        Self(levels.into_iter().map(shift).collect())
    }

    /// An object's new wave, if it is not the one that it has.
    pub fn moved(&self, depth: Option<u32>, wave: i64) -> Option<i64> {
        let shift = *self.0.get(&depth?)?;
        (shift != 0).then(|| i64::try_from(i128::from(wave) + shift).unwrap_or(i64::MAX))
    }
}

/// The object's sync options with server-side apply added, if client-side apply could not store
/// its copy of the object in an annotation. An object that makes the choice itself keeps it.
pub(super) fn options_if_large(root: &Node) -> Option<String> {
    let annotations = root.get(&["metadata", "annotations"]);
    let own = annotations.map_or(0, |annotations| {
        let entries = annotations.entries().iter();
        entries
            .map(|(key, value)| key.text().len() + value.text().len())
            .sum()
    });
    if json_size(root) + own + HEADROOM <= MAX_ANNOTATIONS {
        return None;
    }
    let present = annotations
        .and_then(|it| it.text_at(&[OPTIONS]))
        .unwrap_or_default();
    let mut options: Vec<&str> = present.split(',').map(str::trim).collect();
    if options
        .iter()
        .any(|option| option.starts_with("ServerSideApply="))
    {
        return None;
    }
    options.retain(|option| !option.is_empty());
    options.push("ServerSideApply=true");
    Some(options.join(","))
}

/// The length of the value as Go writes it in JSON.
fn json_size(node: &Node) -> usize {
    match &node.content {
        Content::Scalar(scalar) => match scalar.resolve() {
            Type::Null => "null".len(),
            Type::Boolean => "false".len(),
            Type::Number => scalar.text().len(),
            Type::String => 2 + scalar.text().bytes().map(escaped_size).sum::<usize>(),
        },
        Content::Sequence(items) => {
            1 + items.len().max(1) + items.iter().map(json_size).sum::<usize>()
        }
        Content::Mapping(entries) => {
            let entry = |(key, value): &(Node, Node)| json_size(key) + 1 + json_size(value);
            1 + entries.len().max(1) + entries.iter().map(entry).sum::<usize>()
        }
    }
}

fn escaped_size(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        b'<' | b'>' | b'&' | ..0x20 => 6,
        _ => 1,
    }
}
