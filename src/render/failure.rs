//! The one place where a request's fault becomes text for a user.

use std::fmt::Display;
use std::sync::LazyLock;

use regex::Regex;

use crate::request::Error;
use crate::secrets::Redactor;
use crate::telemetry::metrics;
use crate::text::pattern;
use crate::workspace::Workspace;

const MAX_MESSAGE: usize = 4096;

/// The message of a failed request: masked, relative to the repository, at most 4 KiB.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String, Cause);

/// What a diff tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The app has no such environment or release, or no objects.
    Absent,
    /// It was to use no key, and placeholders do not do.
    NeedsKeys,
    /// Anything else.
    Other,
}

impl Failure {
    /// A fault from before anything was unpacked or decrypted.
    pub(super) fn plain(error: impl Display) -> Self {
        Self(
            shorten(Redactor::default().redact(&error.to_string())),
            Cause::Other,
        )
    }

    pub(super) fn of_request(error: &Error, redactor: &Redactor, workspace: &Workspace) -> Self {
        if let Some(reason) = error.refusal() {
            metrics::refusal(reason);
        }
        let cause = match error {
            Error::Absent(_) | Error::Manifest(crate::manifest::Error::Empty) => Cause::Absent,
            _ => Cause::Other,
        };
        Self(presentable(&error.to_string(), redactor, workspace), cause)
    }

    /// The same, put down to the placeholders.
    pub(super) fn for_lack_of_keys(self) -> Self {
        let text = format!("it needs its real secrets, so run without --no-decrypt: {self}");
        Self(shorten(text), Cause::NeedsKeys)
    }

    /// Its kind.
    pub fn cause(&self) -> Cause {
        self.1
    }
}

/// A request's text as it may be shown: masked, the same each time, and short.
pub(super) fn presentable(text: &str, redactor: &Redactor, workspace: &Workspace) -> String {
    // Masking comes first: a value that had been edited or cut would no longer be recognised.
    let text = redactor.redact(text);
    shorten(stable(&text, &workspace.path().to_string_lossy()))
}

/// Removes the workspace's location and the random names that helmfile gives temporary files.
fn stable(text: &str, workspace: &str) -> String {
    static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\b(secret|chartify|helmfile|helmfile-embdedded-secrets-|kustomize-|values|getter|tmp\.)-?[0-9]{5,}|(-values)-[0-9a-z]{8,10}\b",
        )
    });
    let text = text
        .replace(&format!("{workspace}/tree/repo/"), "")
        .replace(&format!("{workspace}/tree/repo"), ".")
        .replace(&format!("{workspace}/private/bin/"), "")
        .replace(&format!("{workspace}/tree/"), "")
        .replace(workspace, "WORKDIR");
    let printable = |c: char| !c.is_control() || c == '\n' || c == '\t';
    RANDOM
        .replace_all(&text, "$1$2")
        .chars()
        .filter(|c| printable(*c))
        .collect()
}

fn shorten(mut text: String) -> String {
    const CUT: &str = "\n… (cut at 4 KiB)";
    if text.len() > MAX_MESSAGE {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE - CUT.len()));
        text.push_str(CUT);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_fault_reads_the_same() {
        let text = "/w/tree/repo/app/secret2877.yaml /w/tree/repo/app/secret287712.yaml /w/tree/tmp/helmfile17181916/n-b-values-7b79946c6 \x1b";
        assert_eq!(
            stable(text, "/w"),
            "app/secret2877.yaml app/secret.yaml tmp/helmfile/n-b-values "
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let text = shorten("é".repeat(5000));
        assert!(text.len() <= MAX_MESSAGE && text.ends_with("é\n… (cut at 4 KiB)"));
    }
}
