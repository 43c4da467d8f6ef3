//! Why a request failed, and the one place where that becomes text for a user.

use std::fmt::Display;
use std::sync::LazyLock;

use regex::Regex;

use super::namespace;
use crate::secrets::Redactor;
use crate::telemetry::metrics;
use crate::workspace::{PathError, Workspace};
use crate::{aws, manifest, process, release, repositories, secrets};

const MAX_MESSAGE: usize = 4096;

/// A fault, in words that may still hold secrets and the workspace's paths.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A fault in the Application's settings or the repository, with its fix.
    #[error("{0}")]
    Input(String),
    /// What helmfile or a script said.
    #[error("{0}")]
    Program(String),
    #[error("{0} is not installed; put it on PATH{1}")]
    MissingTool(String, &'static str),
    #[error(
        "the manifests are larger than {0} bytes; split the app, or raise limits.outputSize and Argo CD's ARGOCD_GRPC_MAX_SIZE_MB"
    )]
    OutputSize(u64),
    #[error("release {name} (chart {chart}): {cause}")]
    Release {
        name: String,
        chart: String,
        cause: Box<Error>,
    },
    #[error("cannot {0}: {1}")]
    Io(&'static str, std::io::Error),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Secrets(#[from] secrets::Error),
    #[error(transparent)]
    Chart(#[from] crate::chart::Error),
    #[error(transparent)]
    Charts(#[from] repositories::Error),
    #[error(transparent)]
    Helm(#[from] release::Error),
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    #[error(transparent)]
    Process(#[from] process::Error),
    #[error(transparent)]
    Aws(#[from] aws::Error),
}

impl Error {
    /// Says which release the fault belongs to.
    pub fn in_release(self, name: &str, chart: &str) -> Self {
        Self::Release {
            name: name.into(),
            chart: chart.into(),
            cause: Box::new(self),
        }
    }

    /// The guard that refused, for the guards that don't count their own refusals.
    fn refusal(&self) -> Option<&'static str> {
        match self {
            Self::Release { cause, .. } => cause.refusal(),
            Self::Path(PathError::Outside(_)) => Some("path"),
            Self::Path(PathError::TooLarge { .. }) | Self::OutputSize(_) => Some("limit"),
            Self::Manifest(error) if error.is_ciphertext() => Some("ciphertext"),
            _ => None,
        }
    }
}

/// The message of a failed request: masked, relative to the repository, at most 4 KiB.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    /// A fault from before anything was unpacked or decrypted.
    pub(super) fn plain(error: impl Display) -> Self {
        Self(shorten(Redactor::default().redact(&error.to_string())))
    }

    pub(super) fn of_request(error: &Error, redactor: &Redactor, workspace: &Workspace) -> Self {
        if let Some(reason) = error.refusal() {
            metrics::refusal(reason);
        }
        // Masking comes first: a value that had been edited or cut would no longer be recognised.
        let text = namespace::disarm_text(&redactor.redact(&error.to_string())).into_owned();
        Self(shorten(stable(&text, &workspace.path().to_string_lossy())))
    }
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

/// Compiles a regular expression that is a literal in this module's source.
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("the pattern is a literal that the tests compile")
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
