//! Finds the helmfile hooks that `helmfile template` never fires.
//!
//! A helmfile may be a template rather than YAML, so this reads lines: it starts at the helmfile
//! and follows every word that names other YAML files, as `bases` and `helmfiles` do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

use crate::workspace::lexical;

/// Of helmfile's events, only `prepare` and `cleanup` are missing here.
const EVENTS: [&str; 5] = [
    "preapply",
    "presync",
    "postsync",
    "preuninstall",
    "postuninstall",
];
const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".gotmpl"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hook {
    /// Relative to the repository.
    pub file: PathBuf,
    pub line: usize,
    pub event: &'static str,
}

/// `helmfile` is a file or a directory of them, relative to `repo`.
pub fn never_run(repo: &Path, helmfile: &Path) -> BTreeSet<Hook> {
    let helmfile = lexical(helmfile);
    let entries = WalkDir::new(repo).into_iter().flatten();
    let files = entries.filter_map(|entry| Some(entry.path().strip_prefix(repo).ok()?.to_owned()));
    let (mut queue, mut unread): (Vec<_>, Vec<_>) = files
        .filter(|file| *file == helmfile || is_yaml(&file.to_string_lossy()))
        .partition(|file| *file == helmfile || file.parent() == Some(&helmfile));

    let mut hooks = BTreeSet::new();
    while let Some(file) = queue.pop() {
        let bytes = std::fs::read(repo.join(&file)).unwrap_or_default();
        let text = crate::text::decode(&bytes);
        for pattern in patterns(&text) {
            let pattern = lexical(&file.with_file_name(pattern));
            let glob = GlobBuilder::new(&pattern.to_string_lossy())
                .literal_separator(true)
                .build();
            if let Ok(glob) = glob.map(|glob| glob.compile_matcher()) {
                queue.extend(unread.extract_if(.., |other| glob.is_match(&*other)));
            }
        }
        hooks.extend(events(&text).into_iter().map(|(line, event)| Hook {
            file: file.clone(),
            line,
            event,
        }));
    }
    hooks
}

/// The line and name of each such event in the value of an `events` key.
fn events(text: &str) -> Vec<(usize, &'static str)> {
    let mut found = Vec::new();
    let mut open = false;
    for (index, line) in text.lines().map(without_comment).enumerate() {
        let value = match line
            .split_once("events")
            .filter(|(_, rest)| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
        {
            Some((_, value)) => value,
            None if open && !line.split(']').next().unwrap_or_default().contains(':') => line,
            None => "]",
        };
        let (value, rest) = value
            .split_once(']')
            .map_or((value, None), |(value, rest)| (value, Some(rest)));
        open = rest.is_none();
        let words = value.split(|c: char| !c.is_ascii_alphabetic());
        let events = words.filter_map(|word| EVENTS.into_iter().find(|event| *event == word));
        found.extend(events.map(|event| (index + 1, event)));
    }
    found
}

/// The words that name YAML files, with `*` for any template action in them.
fn patterns(text: &str) -> BTreeSet<String> {
    let mut patterns = BTreeSet::new();
    for line in text.lines().map(without_comment) {
        let mut pieces = line.split("{{");
        let mut starred = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            starred.extend(["*", piece.split_once("}}").unwrap_or_default().1]);
        }
        // The line as it is names the files of `readFile`.
        let words = [line, &starred]
            .into_iter()
            .flat_map(|it| it.split(|c| " \t\"'[]{},:()".contains(c)));
        patterns.extend(words.filter(|word| is_yaml(word)).map(str::to_owned));
    }
    patterns
}

fn without_comment(line: &str) -> &str {
    match line.trim_start().starts_with('#') {
        true => "",
        false => line.split(" #").next().unwrap_or_default(),
    }
}

fn is_yaml(name: &str) -> bool {
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_found_in_every_style_and_only_as_events() {
        let text = "hooks:\n- events: [\"prepare\", \"presync\"] # postsync\n  args: [postsync]\n\
                    - events:\n  - cleanup\n\n  - preapply\n  args:\n  - presync\n# - events: [presync]\n\
                    - {\"events\": [\n    postuninstall], args: [presync]}\n";
        assert_eq!(
            events(text),
            [(2, "presync"), (7, "preapply"), (12, "postuninstall")]
        );
    }
}
