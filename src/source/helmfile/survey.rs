//! One pass over the repository before helmfile starts, for all that must be known or changed ahead.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::namespace;
use super::originals::Originals;
use crate::request::{Error, Target};
use crate::text::pattern;

/// No helmfile, template or secret that is worth the look is larger.
const MAX_FILE: u64 = 16 << 20;

const EXTENSIONS: [&str; 13] = [
    "yaml", "yml", "gotmpl", "tpl", "tmpl", "json", "hcl", "env", "ini", "enc", "sops", "txt",
    "conf",
];

#[derive(Default)]
pub struct Survey {
    pub originals: Originals,
}

/// The names of files that templates read: to render them, or to use their text.
#[derive(Default)]
struct ReadFiles {
    rendered: BTreeSet<String>,
    verbatim: BTreeSet<String>,
    /// Whether a file whose name is computed is rendered, which could be any.
    any_rendered: bool,
}

impl Survey {
    /// No child is running, so the tree holds still; links are not followed, so the walk stays in it.
    pub fn take(target: &Target, armed_reads: Option<&namespace::Reads>) -> Result<Self, Error> {
        let (tree, repo, app) = (target.tree(), &target.workspace.repo(), &target.dir);
        if !repo.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            return Err(Error::Input("a script has replaced the repository's directory; let it change only what is inside".into()));
        }
        let mut survey = Self::default();
        let mut reads = ReadFiles::default();
        let mut mentions = Vec::new();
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
            if crate::sops::may_be_encrypted(text.as_bytes()) {
                continue;
            }
            if armed_reads.is_some() && has("readFile") {
                reads.note(&text);
            }
            if armed_reads.is_some() && has(".Namespace") {
                mentions.push(path.to_owned());
            }
        }
        for path in mentions
            .iter()
            .filter(|path| !is_chart_template(path, repo))
        {
            let bytes = target.read(path)?;
            let text = String::from_utf8_lossy(&bytes);
            if let Some(armed_reads) = armed_reads.filter(|_| reads.is_template(path, &text)) {
                let armed = armed_reads.arm(&text, &tree.display(path));
                if armed != text {
                    // Replaced rather than written to, since its mode may forbid that.
                    tree.remove_file(path)?;
                    tree.write(path, armed.as_bytes())?;
                }
            }
        }
        Ok(survey)
    }
}

impl ReadFiles {
    fn note(&mut self, text: &str) {
        static READ: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?-u)(?:(tpl\s*\(\s*)|(=\s*\(?\s*))?readFile\s+(?:"(?u:[^"]*/)?((?u:[^"/])+)")?"#,
            )
        });
        for read in READ.captures_iter(text) {
            // What is kept in a variable may be rendered further on.
            let rendered = read.get(1).is_some() || read.get(2).is_some() && text.contains("tpl $");
            match read.get(3).map(|name| name.as_str().to_owned()) {
                Some(name) if rendered => drop(self.rendered.insert(name)),
                Some(name) => drop(self.verbatim.insert(name)),
                None => self.any_rendered |= rendered,
            }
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
            || (self.any_rendered
                || has_key(&[
                    "releases:",
                    "templates:",
                    "helmfiles:",
                    "environments:",
                    "hooks:",
                    "helmDefaults:",
                ]))
                && !has_key(&["kind:"])
                && !(name == "values.yaml" && path.with_file_name("Chart.yaml").exists())
    }
}

fn is_chart_template(path: &Path, repo: &Path) -> bool {
    let mut above = path.ancestors().take_while(|dir| dir.starts_with(repo));
    above.any(|dir| dir.ends_with("templates") && dir.with_file_name("Chart.yaml").exists())
}
