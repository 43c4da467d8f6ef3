//! Holds `src` to the table of layers in ARCHITECTURE.md.

mod cases;
mod imports;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use imports::{Path, imports, module_of};

use crate::support::project::{captures, files_of_type, read};
use crate::support::tools::checkout;

/// The modules of `source` that must not import each other.
const KINDS: [&str; 4] = ["helmfile", "chart", "kustomize", "directory"];
const KINDS_MAY_USE: [(&str, &str); 2] = [("helmfile", "kustomize"), ("helmfile", "directory")];

/// What belongs to `source/helmfile`, and so is no word of `render`.
const HELMFILES_OWN: [&str; 3] = ["broker", "marker", "legacy"];

/// Imports between modules that have the same parent, each with one place that shows it.
type Graph<'a> = BTreeMap<(Path<'a>, Path<'a>), String>;

/// Each top-level module's row in the table, from the top.
fn layers(page: &str) -> BTreeMap<String, usize> {
    let table = page.split_once("| Layer | Modules |\n").unwrap().1;
    let rows = table.lines().take_while(|line| line.starts_with('|'));
    let mut layers = BTreeMap::new();
    for (number, row) in rows.enumerate() {
        for name in captures(r"`(\w+)`", row) {
            assert!(
                layers.insert(name, number).is_none(),
                "a module is in two layers: {row}"
            );
        }
    }
    layers
}

/// What is wrong with these files, which are given by their paths below `src`.
fn faults(layers: &BTreeMap<String, usize>, files: &BTreeMap<String, String>) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    let modules: BTreeSet<_> = files
        .keys()
        .filter_map(|file| module_of(file).first().copied())
        .collect();
    for name in modules.iter().filter(|name| !layers.contains_key(**name)) {
        faults.insert(format!("{name} is in no layer"));
    }
    for name in layers
        .keys()
        .filter(|name| !modules.contains(name.as_str()))
    {
        faults.insert(format!("{name} is in a layer, but is no module"));
    }

    let mut graph = Graph::new();
    for import in imports(files) {
        let place = format!("{} uses {}", import.file, import.written);
        for (index, to) in import.through.iter().enumerate() {
            // A parent and its own children may use each other.
            let Some(fork) = import.from.iter().zip(to).position(|(a, b)| a != b) else {
                continue;
            };
            let (a, b) = (import.from[fork], to[fork]);
            let are_kinds = to[..fork] == ["source"] && KINDS.contains(&a) && KINDS.contains(&b);
            let rows = layers.get(a).zip(layers.get(b));
            if fork == 0 && rows.is_some_and(|(from, to)| to < from) {
                faults.insert(format!("upward: {} uses {b}", import.file));
            } else if are_kinds && !KINDS_MAY_USE.contains(&(a, b)) {
                faults.insert(format!("between kinds of source: {} uses {b}", import.file));
            } else if fork == 0 || index + 1 == import.through.len() {
                let edge = (import.from[..=fork].to_vec(), to[..=fork].to_vec());
                graph.entry(edge).or_insert_with(|| place.clone());
            }
        }
    }
    faults.extend(
        graph
            .keys()
            .filter_map(|(from, to)| cycle(&graph, from, to)),
    );

    for (file, text) in files
        .iter()
        .filter(|(file, _)| module_of(file).starts_with(&["render"]))
    {
        let text = text.to_lowercase();
        let words = HELMFILES_OWN.iter().filter(|word| text.contains(**word));
        faults.extend(words.map(|word| format!("{file} mentions {word}")));
    }
    faults
}

/// The shortest cycle that the import from `from` to `to` is part of.
fn cycle<'a>(graph: &Graph<'a>, from: &Path<'a>, to: &Path<'a>) -> Option<String> {
    let mut ways = BTreeMap::from([(to, vec![graph[&(from.clone(), to.clone())].as_str()])]);
    let mut pending = std::collections::VecDeque::from([to]);
    while !ways.contains_key(from) {
        let here = pending.pop_front()?;
        for ((start, next), place) in graph {
            if start == here && !ways.contains_key(next) {
                ways.insert(next, [&ways[here][..], &[place.as_str()]].concat());
                pending.push_back(next);
            }
        }
    }
    let mut places = ways.remove(from)?;
    places.sort_unstable();
    Some(format!("cycle: {}", places.join(", ")))
}

#[test]
fn the_code_keeps_to_its_layers() {
    let top = checkout("src");
    let files = files_of_type("src", "rs").map(|path| {
        (
            path.strip_prefix(&top).unwrap().display().to_string(),
            read(&path),
        )
    });
    let faults = Vec::from_iter(faults(&layers(&read("ARCHITECTURE.md")), &files.collect()));
    assert!(
        faults.is_empty(),
        "see Layout in ARCHITECTURE.md:\n{}",
        faults.join("\n")
    );
}
