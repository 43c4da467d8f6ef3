//! One pass over the repository before helmfile starts, for all that must be known or changed ahead.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::namespace;
use crate::render::Error;
use crate::render::failure::pattern;

/// No helmfile, template or secret that is worth the look is larger.
const MAX_FILE: u64 = 16 << 20;

const EXTENSIONS: [&str; 13] = [
    "yaml", "yml", "gotmpl", "tpl", "tmpl", "json", "hcl", "env", "ini", "enc", "sops", "txt",
    "conf",
];

#[derive(Default)]
pub struct Survey {
    /// Files that hold SOPS ciphertext, in path order.
    pub encrypted: Vec<PathBuf>,
    /// Each `ref+sops://` path as it is spelled, and the file that has it.
    pub sops_refs: Vec<(String, PathBuf)>,
    /// Paths in the app's own files that lead out of its directory.
    pub outward: Vec<String>,
    /// The rewritten reads of the namespace.
    pub places: Vec<String>,
    pub originals: Originals,
}

/// The repository's files by a hash of their contents. Of equal files, one of the app's own is kept.
#[derive(Default)]
pub struct Originals(HashMap<u64, PathBuf>);

impl Originals {
    pub fn of(&self, copy: &[u8]) -> Option<&Path> {
        self.0
            .get(&self.0.hasher().hash_one(copy))
            .map(PathBuf::as_path)
    }

    fn add(&mut self, bytes: &[u8], path: &Path, app: &Path) {
        let known = self
            .0
            .entry(self.0.hasher().hash_one(bytes))
            .or_insert_with(|| path.into());
        if !known.starts_with(app) {
            *known = path.into();
        }
    }
}

/// The names of files that templates read: to render them, or to use their text.
#[derive(Default)]
struct Reads {
    rendered: BTreeSet<String>,
    verbatim: BTreeSet<String>,
}

impl Survey {
    /// No child is running, so the tree holds still; links are not followed, so the walk stays in it.
    pub fn take(repo: &Path, app: &Path, arm: bool) -> Result<Self, Error> {
        let mut survey = Self::default();
        let mut reads = Reads::default();
        let mut mentions = Vec::new();
        let failed = |cause| Error::Io("read the repository's copy", cause);
        for entry in walkdir::WalkDir::new(repo)
            .sort_by_file_name()
            .into_iter()
            .flatten()
        {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
            let likely = name.contains("secret")
                || name.contains("helmfile")
                || name
                    .rsplit_once('.')
                    .is_some_and(|(_, end)| EXTENSIONS.contains(&end));
            if !entry.file_type().is_file()
                || !likely
                || entry.metadata().is_ok_and(|meta| meta.len() > MAX_FILE)
            {
                continue;
            }
            let Ok(text) = fs::read_to_string(path) else {
                continue;
            };
            survey.originals.add(text.as_bytes(), path, app);
            let has =
                |needle: &str| memchr::memmem::find(text.as_bytes(), needle.as_bytes()).is_some();
            if has("ref+sops://") {
                survey
                    .sops_refs
                    .extend(sops_refs(&text).map(|spelled| (spelled, path.into())));
            }
            if has("ENC[AES256_GCM,") {
                survey.encrypted.push(path.into());
                continue;
            }
            if path.starts_with(app) && has("../") {
                survey.outward.extend(
                    text.lines()
                        .filter_map(|line| Some(line[line.find("../")?..].to_owned())),
                );
            }
            if arm && has("readFile") {
                reads.note(&text);
            }
            if arm && has(".Namespace") {
                mentions.push(path.to_owned());
            }
        }
        for path in mentions
            .iter()
            .filter(|path| !is_chart_template(path, repo))
        {
            let text = fs::read_to_string(path).map_err(failed)?;
            if reads.is_template(path, &text) {
                let shown = path.strip_prefix(repo).unwrap_or(path).to_string_lossy();
                let armed = namespace::arm(&text, &shown, &mut survey.places);
                if armed != text {
                    // Replaced rather than written to, since its mode may forbid that.
                    fs::remove_file(path)
                        .and_then(|()| fs::write(path, armed.as_bytes()))
                        .map_err(failed)?;
                }
            }
        }
        Ok(survey)
    }
}

impl Reads {
    fn note(&mut self, text: &str) {
        static READ: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r#"(?-u)(tpl\s*\(\s*)?readFile\s+"(?u:[^"]*/)?((?u:[^"/])+)""#)
        });
        for read in READ.captures_iter(text) {
            let names = if read.get(1).is_some() {
                &mut self.rendered
            } else {
                &mut self.verbatim
            };
            names.insert(read[2].to_owned());
        }
    }

    /// Whether helmfile renders this file, as far as its name and keys tell.
    fn is_template(&self, path: &Path, text: &str) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_key = |keys: &[&str]| {
            text.lines()
                .any(|line| keys.iter().any(|key| line.starts_with(key)))
        };
        if self.rendered.contains(&*name) || self.verbatim.contains(&*name) {
            return self.rendered.contains(&*name);
        }
        name.contains(".gotmpl")
            || name.starts_with('_') && name.ends_with(".tpl")
            || has_key(&[
                "releases:",
                "templates:",
                "helmfiles:",
                "environments:",
                "hooks:",
                "helmDefaults:",
            ]) && !has_key(&["kind:"])
                && !(name == "values.yaml" && path.with_file_name("Chart.yaml").exists())
    }
}

fn is_chart_template(path: &Path, repo: &Path) -> bool {
    let mut above = path.ancestors().take_while(|dir| dir.starts_with(repo));
    above.any(|dir| dir.ends_with("templates") && dir.with_file_name("Chart.yaml").exists())
}

fn sops_refs(text: &str) -> impl Iterator<Item = String> {
    static REF: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"ref\+sops://((?:\{\{.*?\}\}|[^ \t\r\n#?"'+])*)"#));
    REF.captures_iter(text).map(|found| found[1].to_owned())
}
