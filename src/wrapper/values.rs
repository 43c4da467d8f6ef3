//! Finds the value files that helm cannot read by itself, and swaps them for their plaintext.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use bytes::Bytes;

use super::descriptor::Descriptor;
use super::messages::Messages;
use crate::helm::{Invocation, Word, escape_text, split_list, split_settings, unsplit_files};
use crate::request::values::{Loader, Whence};
use crate::secrets::{self, Form, Reference};
use crate::sops;
use crate::workspace::{PathError, Tree};

const COMMANDS: [&str; 5] = ["template", "install", "upgrade", "lint", "diff"];

/// The files to swap, in the order of the command line.
#[derive(Default)]
pub(super) struct Swaps(Vec<Swap>);

struct Swap {
    /// Which word of the command line names it, and which item of that word's list.
    place: (usize, usize),
    /// For messages.
    name: String,
    form: Form,
    whence: Whence,
}

pub(super) fn takes_values(call: &Invocation) -> bool {
    let words = call.positionals();
    words.first().is_some_and(|word| COMMANDS.contains(word))
}

/// Reads the local files. Whatever is plain, or wrong in a way that helm reports, is left alone.
pub(super) fn plan(call: &Invocation) -> anyhow::Result<Swaps> {
    let mut plan = Swaps::default();
    if !takes_values(call) {
        return Ok(plan);
    }
    for file in call.values("set-file").flat_map(unsplit_files) {
        if let Some((name, _)) = source(&file, Form::Native, true)? {
            bail!(
                "cannot decrypt {name} in a --set-file with a {{…}} list or a key without a file; \
                 give each file its own key, as in KEY[0]=FILE,KEY[1]=FILE"
            );
        }
    }
    for (at, word) in call.words.iter().enumerate() {
        let Some((form, items)) = items(word) else {
            continue;
        };
        for (item, (_, text)) in items.iter().enumerate() {
            if let Some((name, whence)) = source(text, form, items.len() > 1)? {
                plan.0.push(Swap {
                    place: (at, item),
                    name,
                    form,
                    whence,
                });
            }
        }
    }
    Ok(plan)
}

/// The files of a `--values` or `--set-file`, the latter's with their keys.
fn items(word: &Word) -> Option<(Form, Vec<(String, String)>)> {
    let Word::Flag {
        name,
        value: Some(value),
        ..
    } = word
    else {
        return None;
    };
    match name.as_str() {
        "values" => {
            let files = split_list(value).into_iter();
            Some((
                Form::Values,
                files.map(|file| (String::new(), file)).collect(),
            ))
        }
        "set-file" => Some((Form::Native, split_settings(value)?)),
        _ => None,
    }
}

/// Argo CD checks that a plain path stays in a checkout. It checks neither what follows a scheme
/// nor what follows a comma, so those are confined here.
fn source(text: &str, form: Form, in_list: bool) -> anyhow::Result<Option<(String, Whence)>> {
    let (location, optional, scheme) = match Reference::parse(text)? {
        Reference::Literal(text) => {
            return Ok(Some(("a literal".into(), Whence::Read(text.into()))));
        }
        Reference::File {
            location,
            optional,
            scheme,
        } => (location, optional, scheme),
    };
    if let Some((protocol, _)) = location.split_once("://") {
        let ours = scheme || matches!(protocol, "http" | "https");
        let name = location
            .rsplit('@')
            .next()
            .and_then(|rest| rest.split('?').next());
        let name = name.unwrap_or_default().to_owned();
        return Ok(ours.then_some((
            name,
            Whence::Url {
                url: location,
                optional,
            },
        )));
    }
    let path = Path::new(&location);
    if !scheme {
        // A pipe can be read only once, and that is helm's to do.
        let bytes = Some(path).filter(|path| location != "-" && path.is_file());
        let Some(Ok(bytes)) = bytes.map(std::fs::read) else {
            return Ok(None);
        };
        let damaged = || form == Form::Values && sops::may_be_encrypted(&bytes);
        if !secrets::is_encrypted(&bytes) && !damaged() {
            return Ok(None);
        }
        if !in_list {
            return Ok(Some((shown(path), Whence::Read(bytes.into()))));
        }
    }
    let cwd = std::env::current_dir()?;
    let root = checkout(&cwd);
    let tree = Tree::open(&root, &root).context("cannot open the checkout")?;
    match tree.read(&cwd.join(path), u64::MAX, "") {
        Ok(bytes) => Ok(Some((shown(path), Whence::Read(bytes.into())))),
        Err(PathError::Missing(_)) if optional => Ok(Some((location, Whence::Read(Bytes::new())))),
        Err(PathError::Outside(_)) => bail!(
            "{location} is outside the repository; use a path inside it, or for a file of another \
             source write $values/PATH without secrets://"
        ),
        Err(error) => Err(error.into()),
    }
}

/// The git work tree around `dir`, beyond any submodule; for a pulled chart, `dir` itself.
fn checkout(dir: &Path) -> PathBuf {
    let find = |has: fn(&Path) -> bool| dir.ancestors().find(|above| has(&above.join(".git")));
    find(Path::is_dir)
        .or_else(|| find(Path::is_file))
        .unwrap_or(dir)
        .into()
}

/// Argo CD's checkouts have random names, which would make each failure look new.
pub(super) fn shown(path: &Path) -> String {
    let root = path.parent().filter(|_| path.is_absolute()).map(checkout);
    let below = root.and_then(|root| path.strip_prefix(root).ok());
    below.unwrap_or(path).display().to_string()
}

impl Swaps {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|file| file.name.as_str())
    }

    /// Every file's plaintext. The keys are unwrapped side by side.
    pub(super) async fn open(&self, loader: &Loader) -> anyhow::Result<Vec<Bytes>> {
        let opening = self.0.iter().map(|file| async move {
            let bytes = loader.fetch(&file.name, &file.whence).await?;
            let plaintext = loader.open(&file.name, &bytes, file.form).await?;
            Ok(plaintext.unwrap_or(bytes))
        });
        futures::future::join_all(opening)
            .await
            .into_iter()
            .collect()
    }

    /// Points `call` at descriptors that hold `contents`. Its other words keep their spelling.
    pub(super) fn apply(
        &self,
        call: &mut Invocation,
        contents: Vec<Bytes>,
        mask: &mut Messages,
    ) -> anyhow::Result<Vec<Descriptor>> {
        let mut descriptors = Vec::new();
        for (file, content) in self.0.iter().zip(contents) {
            let descriptor = Descriptor::holding(content)?;
            let word = &mut call.words[file.place.0];
            if let Some((form, mut items)) = items(word) {
                items[file.place.1].1 = descriptor.path();
                let spell = |(key, path): (String, String)| match form {
                    Form::Native => format!("{key}={}", escape_text(&path)),
                    Form::Values if path.is_empty() || path.contains([',', '"']) => {
                        format!("\"{}\"", path.replace('"', "\"\""))
                    }
                    Form::Values => path,
                };
                *word =
                    word.with_value(&items.into_iter().map(spell).collect::<Vec<_>>().join(","));
            }
            mask.rename(descriptor.path(), &file.name);
            descriptors.push(descriptor);
        }
        Ok(descriptors)
    }
}
