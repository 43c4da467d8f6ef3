//! The git generator: parameters from a repository's directories or files.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::evaluation::Files;
use super::parameters::{Parameters, flag, flatten, list, normalized, only, parse, word};
use crate::argocd::glob;
use crate::text;

/// `nested` is for Go templates.
pub fn parameters(git: &Value, files: &Files, nested: bool) -> anyhow::Result<Vec<Parameters>> {
    let prefix = word(git, "pathParamPrefix")?;
    let with_path = |mut parameters: Parameters, dir: &str, file: Option<&str>| {
        if !nested {
            let flat = flatten(&parameters).into_iter();
            parameters = flat.map(|(key, text)| (key, text.into())).collect();
        }
        parameters.extend(path_parameters(dir, file, &prefix, nested));
        parameters
    };
    let mut all = Vec::new();
    match (list(git, "directories")?, list(git, "files")?) {
        ([], []) => bail!("a git generator needs directories or files"),
        ([], patterns) => {
            for path in select(files.paths.iter().map(String::as_str), patterns, true)? {
                let (dir, file) = path.rsplit_once('/').unwrap_or((".", path));
                let objects = read(files, path).context(path.to_owned())?;
                all.extend(objects.into_iter().map(|it| with_path(it, dir, Some(file))));
            }
        }
        (patterns, _) => {
            for dir in select(directories(files), patterns, false)? {
                all.push(with_path(Parameters::new(), dir, None));
            }
        }
    }
    Ok(all)
}

/// Hidden ones are left out.
fn directories(files: &Files) -> impl Iterator<Item = &str> {
    let above = files.paths.iter().flat_map(|path| {
        let ends = path.match_indices('/');
        ends.map(move |(end, _)| &path[..end])
    });
    above.filter(|dir| !dir.starts_with('.') && !dir.contains("/."))
}

/// Argo CD asks git for files, and matches directories itself.
fn select<'a>(
    paths: impl Iterator<Item = &'a str>,
    patterns: &[Value],
    as_git: bool,
) -> anyhow::Result<BTreeSet<&'a str>> {
    let paths: BTreeSet<_> = paths.collect();
    let (mut included, mut excluded) = (BTreeSet::new(), BTreeSet::new());
    for item in patterns {
        only(item, "a git generator's path", &["path", "exclude"])?;
        let written = word(item, "path")?;
        let (glob, below) = if as_git {
            let pattern = written.trim_start_matches("./");
            let below = match pattern.trim_end_matches('/') {
                "" | "." => String::new(),
                dir => format!("{dir}/"),
            };
            (glob::of_git(pattern)?, Some(below))
        } else {
            (glob::of_go(&written)?, None)
        };
        let matching = paths.iter().copied().filter(|path| {
            glob.is_match(path) || below.as_ref().is_some_and(|dir| path.starts_with(dir))
        });
        match flag(item, "exclude")? {
            true => excluded.extend(matching),
            false => included.extend(matching),
        }
    }
    Ok(&included - &excluded)
}

/// A file holds one set of parameters, or a list of them.
fn read(files: &Files, path: &str) -> anyhow::Result<Vec<Parameters>> {
    let objects = match parse(&text::decode(&std::fs::read(files.root.join(path))?))? {
        Value::Array(items) => items,
        one => vec![one],
    };
    let parameters = |object| match object {
        Value::Null => Ok(Parameters::new()),
        Value::Object(parameters) => Ok(parameters),
        _ => bail!("it must hold a mapping, or a list of mappings"),
    };
    objects.into_iter().map(parameters).collect()
}

fn path_parameters(dir: &str, file: Option<&str>, prefix: &str, nested: bool) -> Parameters {
    let mut names = Parameters::new();
    for (key, name) in [("basename", dir.rsplit('/').next()), ("filename", file)] {
        if let Some(name) = name {
            names.insert(key.into(), name.into());
            names.insert(format!("{key}Normalized"), normalized(name).into());
        }
    }
    if nested {
        names.insert("path".into(), dir.into());
        names.insert("segments".into(), dir.split('/').collect());
        return Parameters::from_iter([match prefix {
            "" => ("path".into(), names.into()),
            _ => (prefix.into(), json!({ "path": names })),
        }]);
    }
    let path = match prefix {
        "" => "path".to_owned(),
        _ => format!("{prefix}.path"),
    };
    let mut flat = Parameters::from_iter([(path.clone(), dir.into())]);
    for (key, name) in names {
        flat.insert(format!("{path}.{key}"), name);
    }
    for (index, segment) in dir.split('/').enumerate() {
        flat.insert(format!("{path}[{index}]"), segment.into());
    }
    flat
}
