//! Which file names something of which other, outside tests. Method calls are not seen.

use std::collections::{BTreeMap, BTreeSet};

use super::tokens::{is_word, tokens};

/// A path in the code, as its segments. A module's starts below `crate`.
pub type Path<'a> = Vec<&'a str>;

/// One path that leads to a module of the crate.
pub struct Import<'a> {
    pub file: &'a str,
    pub written: String,
    /// The module of `file`.
    pub from: Path<'a>,
    /// The modules that re-export the item, then the one that defines it.
    pub through: Vec<Path<'a>>,
}

#[derive(Default)]
struct Module<'a> {
    file: &'a str,
    defined: BTreeSet<&'a str>,
    used: BTreeMap<&'a str, Path<'a>>,
    globs: Vec<Path<'a>>,
    paths: BTreeSet<Path<'a>>,
}

#[derive(Default)]
struct Crate<'a> {
    modules: BTreeMap<Path<'a>, Module<'a>>,
    tests: Vec<Path<'a>>,
}

/// Bounds the search, because `use a::a` and globs can lead in circles.
const MAX_HOPS: usize = 8;

/// The module of a file below `src`.
pub fn module_of(file: &str) -> Path<'_> {
    let parts = file.trim_end_matches(".rs").split('/');
    parts
        .filter(|part| *part != "mod" && file != "lib.rs")
        .collect()
}

pub fn imports(files: &BTreeMap<String, String>) -> Vec<Import<'_>> {
    let mut all = Crate::default();
    for (file, text) in files {
        all.scan(file, module_of(file), &tokens(text));
    }
    all.modules
        .retain(|name, _| !all.tests.iter().any(|test| name.starts_with(test)));
    let mut imports = Vec::new();
    for (name, module) in &all.modules {
        for path in &module.paths {
            let Some(through) = all.resolve(name, path, MAX_HOPS) else {
                continue;
            };
            imports.push(Import {
                file: module.file,
                written: path.join("::"),
                from: module_of(module.file),
                through: through
                    .iter()
                    .map(|name| module_of(all.modules[name].file))
                    .collect(),
            });
        }
    }
    imports
}

impl<'a> Crate<'a> {
    fn scan(&mut self, file: &'a str, name: Path<'a>, mut rest: &[&'a str]) {
        let mut module = Module {
            file,
            ..Module::default()
        };
        let below = |child| [&name[..], &[child]].concat();
        let mut depth = 0;
        while let [first, after @ ..] = rest {
            rest = match rest {
                ["#", "[", "cfg", "(", "test", ")", ..]
                | ["#", "[", "cfg", "(", "all", "(", "test", ..] => {
                    let (item, after) = rest.split_at(item_length(rest));
                    if let [.., "mod", child, ";"] = item {
                        self.tests.push(below(*child));
                    }
                    after
                }
                ["mod", child, "{", ..] => {
                    let (item, after) = rest.split_at(item_length(rest));
                    self.scan(file, below(*child), &item[3..item.len() - 1]);
                    after
                }
                ["use", next, ..] if *next != "<" => module.use_tree(Vec::new(), after),
                [
                    "struct" | "enum" | "trait" | "type" | "fn" | "const" | "static",
                    item,
                    ..,
                ] if depth == 0 => {
                    module.defined.insert(*item);
                    after
                }
                // A field, a method, or a path that starts outside the crate or at a type.
                [".", word, next, ..] if is_word(word) && *next != "::" => &rest[2..],
                ["::", ..] => path(after).1,
                _ if is_word(first) => {
                    let (path, after) = path(rest);
                    module.paths.insert(path);
                    after
                }
                _ => {
                    depth += i32::from(*first == "{") - i32::from(*first == "}");
                    after
                }
            };
        }
        self.modules.insert(name, module);
    }

    /// As [`Import::through`], for a path that is written in the module `at`.
    fn resolve(&self, at: &Path<'a>, path: &[&'a str], hops: usize) -> Option<Vec<Path<'a>>> {
        let (mut at, mut through) = (at.clone(), Vec::new());
        for (index, segment) in path.iter().enumerate() {
            match *segment {
                "crate" | "tiphys" if index == 0 => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                name => match self.look_up(&at, name, hops) {
                    Some(mut found) => {
                        at = found.pop()?;
                        through.extend(found);
                        // What follows a type is its own, not the module's.
                        if name.starts_with(char::is_uppercase) {
                            break;
                        }
                    }
                    None if index == 0 => return None,
                    None => break,
                },
            }
        }
        through.push(at);
        through.retain(|name| self.modules.contains_key(name));
        Some(through)
    }

    /// The same for one name that the module `at` has.
    fn look_up(&self, at: &Path<'a>, name: &'a str, hops: usize) -> Option<Vec<Path<'a>>> {
        let child = [&at[..], &[name]].concat();
        if self.modules.contains_key(&child) {
            return Some(vec![child]);
        }
        let (module, hops) = (self.modules.get(at)?, hops.checked_sub(1)?);
        let further = if module.defined.contains(name) {
            Vec::new()
        } else if let Some(path) = module.used.get(name) {
            self.resolve(at, path, hops)?
        } else {
            // Fewer hops, since the glob's own first name is looked for among the globs too.
            module.globs.iter().find_map(|glob| {
                self.look_up(self.resolve(at, glob, hops / 2)?.last()?, name, hops)
            })?
        };
        Some([vec![at.clone()], further].concat())
    }
}

impl<'a> Module<'a> {
    /// Takes in what follows `use`, and returns the tokens after it.
    fn use_tree<'t>(&mut self, mut prefix: Path<'a>, tokens: &'t [&'a str]) -> &'t [&'a str] {
        // A leading `::` stays, as a segment that names nothing here.
        let (outside, tokens) = tokens.split_at(usize::from(tokens[0] == "::"));
        let (segments, mut rest) = path(tokens);
        prefix.extend(outside.iter().chain(&segments));
        rest = rest.strip_prefix(&["::"]).unwrap_or(rest);
        if rest[0] == "{" {
            while rest[0] != "}" && rest[1] != "}" {
                rest = self.use_tree(prefix.clone(), &rest[1..]);
            }
            return &rest[if rest[0] == "}" { 1 } else { 2 }..];
        }
        prefix.pop_if(|last| *last == "self");
        self.paths.insert(prefix.clone());
        let (name, after) = match rest {
            ["*", after @ ..] => {
                self.globs.push(prefix);
                return after;
            }
            ["as", name, after @ ..] => (*name, after),
            _ => (*prefix.last().unwrap(), rest),
        };
        self.used.insert(name, prefix);
        after
    }
}

/// The path that `tokens` start with, and the tokens after it.
fn path<'t, 'a>(mut tokens: &'t [&'a str]) -> (Path<'a>, &'t [&'a str]) {
    let mut path = Vec::new();
    loop {
        match tokens {
            [word, rest @ ..] if path.is_empty() && is_word(word) => {
                (path, tokens) = (vec![*word], rest)
            }
            ["::", word, rest @ ..] if is_word(word) => {
                path.push(*word);
                tokens = rest;
            }
            _ => return (path, tokens),
        }
    }
}

/// How many tokens the first item has, its attributes included.
fn item_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 0 => return index,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth == 0 && ["}", ";"].contains(token) {
            return index + 1;
        }
    }
    tokens.len()
}
