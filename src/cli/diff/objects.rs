//! The differences between two versions of one app, masked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::report::{ObjectReport, Status};
use super::unified;
use crate::cli::local::{Masker, Paired, Twin, pair};
use crate::fleet::{Entry, Key, Rendering};
use crate::manifest::{Identity, Node};
use crate::secrets::Redactor;

/// The base's, then the work tree's.
pub type Both<T> = [Option<T>; 2];

pub struct Differ<'a> {
    entries: Both<&'a Entry>,
    mask: Masker<'a>,
    revision: &'a str,
    context: usize,
}

impl<'a> Differ<'a> {
    pub fn new(entries: Both<&'a Entry>, revision: &'a str, context: usize) -> Self {
        let both = || entries.into_iter().flatten();
        let mut numbers = HashMap::new();
        let mask = Masker::new(both().flat_map(Entry::parts).map(|it| &it.rendered))
            .inheriting(both().flat_map(|it| &it.inherited))
            .with_stand_in(move |secret| {
                let next = numbers.len();
                unified::stand_in(*numbers.entry(secret.to_owned()).or_insert(next))
            });
        Self {
            entries,
            mask,
            revision,
            context,
        }
    }

    /// The change to the Application or ApplicationSet itself.
    pub fn declaration(&mut self, key: &Key) -> Option<ObjectReport> {
        let [before, after] = self
            .entries
            .map(|it| it.and_then(|it| it.declared.as_ref()));
        let identity = Identity {
            kind: format!("{:?}", key.kind),
            name: after.or(before)?.text_at(&["metadata", "name"])?.into(),
            ..Identity::default()
        };
        if before == after {
            return None;
        }
        let known = &Redactor::default();
        let masked = self.entries.map(|entry| {
            let (twin, own) = (entry?.twin.as_ref(), entry?.declared.as_ref()?);
            let twin = Twin {
                node: twin.and_then(|it| it.declared.as_ref()).unwrap_or(own),
                known,
                is_complete: true,
            };
            let mut masked = own.clone();
            self.mask.object(&mut masked, &identity, Some(twin));
            Some(masked)
        });
        self.report(&identity, masked)
    }

    /// Whether the objects' text is the same, so that there is nothing to mask.
    pub fn is_identical(&self) -> bool {
        let [before, after] = self.entries.map(|entry| {
            let parts = entry.into_iter().flat_map(Entry::parts);
            parts
                .flat_map(|it| &it.rendered.objects)
                .map(|it| it.text())
        });
        before.eq(after)
    }

    pub fn objects(&mut self, twins: Both<&Rendering>) -> anyhow::Result<Vec<ObjectReport>> {
        let side = |number: usize| {
            let pairs = self.entries[number].map(|entry| pair(entry, twins[number]));
            by_identity(pairs.unwrap_or_default())
        };
        let (old, new) = (side(0), side(1));
        let mut reports = Vec::new();
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let sides = [old.get(key), new.get(key)];
            if let [Some(before), Some(after)] = sides
                && is_same(before, after)?
            {
                continue;
            }
            let [before, after] =
                sides.map(|it| it.map(|it| it.masked(&mut self.mask, true)).transpose());
            reports.extend(self.report(key.0, [before?, after?]));
        }
        Ok(reports)
    }

    fn report(&self, identity: &Identity, masked: Both<Node>) -> Option<ObjectReport> {
        let status = match &masked {
            [None, _] => Status::Added,
            [_, None] => Status::Removed,
            _ => Status::Changed,
        };
        // Its name may hold a secret too.
        let root = masked.iter().flatten().last()?;
        let field = |key| {
            Some(
                unified::readable(root.text_at(&["metadata", key])?).replace(char::is_control, " "),
            )
        };
        let generated = || Some(field("generateName")? + "*");
        let shown = Identity {
            name: field("name").or_else(generated).unwrap_or_default(),
            namespace: field("namespace")
                .filter(|_| !identity.namespace.is_empty())
                .unwrap_or_default(),
            ..identity.clone()
        };
        let label = shown.to_string().replace(char::is_control, " ");
        let side = |root: &Option<Node>, version: &str| match root {
            Some(root) => (format!("{label} ({version})"), root.to_yaml()),
            None => ("/dev/null".to_owned(), String::new()),
        };
        let sides = [
            side(&masked[0], self.revision),
            side(&masked[1], "work tree"),
        ];
        let mut fields = BTreeSet::new();
        changed_fields("", [masked[0].as_ref(), masked[1].as_ref()], &mut fields);
        Some(ObjectReport {
            fields,
            diff: unified::diff(&sides, self.context),
            kind: shown.kind,
            namespace: shown.namespace,
            name: shown.name,
            status,
        })
    }
}

/// Adds the paths below `path` at which the two differ. A list's item goes by its name.
fn changed_fields(path: &str, sides: Both<&Node>, found: &mut BTreeSet<String>) {
    match sides {
        [before, after] if before == after => {}
        [Some(before), Some(after)] if before.is_mapping() && after.is_mapping() => {
            let entries = before.entries().iter().chain(after.entries());
            for key in entries.map(|(key, _)| key.text()).collect::<BTreeSet<_>>() {
                let path = format!("{path}.{}", unified::readable(key));
                changed_fields(&path, [before.get(&[key]), after.get(&[key])], found);
            }
        }
        [Some(before), Some(after)]
            if !before.items().is_empty() && before.items().len() == after.items().len() =>
        {
            for (before, after) in before.items().iter().zip(after.items()) {
                let name = unified::readable(after.text_at(&["name"]).unwrap_or_default());
                changed_fields(
                    &format!("{path}[{name}]"),
                    [Some(before), Some(after)],
                    found,
                );
            }
        }
        _ => drop(found.insert(path.to_owned())),
    }
}

/// Argo CD ignores comments, quoting and the order of keys.
fn is_same(before: &Paired, after: &Paired) -> anyhow::Result<bool> {
    if before.object.text() == after.object.text() {
        return Ok(true);
    }
    let (mut before, mut after) = (before.object.parse()?, after.object.parse()?);
    before.normalize();
    after.normalize();
    Ok(before == after)
}

/// Of duplicates the last counts, as in Argo CD. Objects without a name are told apart by position.
fn by_identity(pairs: Vec<Paired<'_>>) -> BTreeMap<(&Identity, usize), Paired<'_>> {
    let mut objects = BTreeMap::new();
    for paired in pairs {
        let identity = paired.object.identity();
        let mut position = 0;
        while !identity.is_named() && objects.contains_key(&(identity, position)) {
            position += 1;
        }
        objects.insert((identity, position), paired);
    }
    objects
}
