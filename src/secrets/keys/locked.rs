//! The report on a file that no key opened.

use std::fmt::Write;

use super::provider::KeyError;
use crate::sops::{self, Metadata, WrappedKey};

/// An error has 4 KiB, so a file with dozens of recipients is cut short.
const MAX_SHOWN: usize = 8;

/// What became of each key of a file that did not open.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{report}")]
pub struct Locked {
    report: String,
    /// A key that the project's policy kept from being tried.
    pub(crate) refused_key: Option<String>,
}

impl Locked {
    pub(super) fn new(
        metadata: &Metadata,
        opened: usize,
        mut failures: Vec<(usize, &WrappedKey, KeyError)>,
    ) -> Self {
        // The likeliest cause first, and the rest in an order that no cache changes.
        failures.sort_by_cached_key(|(group, key, failure)| {
            let local = matches!(key, WrappedKey::Age { .. } | WrappedKey::Pgp { .. });
            (
                matches!(failure, KeyError::NotHeld(_)),
                local,
                *group,
                label(key),
            )
        });
        let grouped = metadata.groups.len() > 1;
        let mut report = match &failures[..] {
            _ if grouped => format!(
                "{} of its {} key groups must open, and {opened} did:",
                metadata.threshold,
                metadata.groups.len()
            ),
            [_] => String::new(),
            _ => format!("none of its {} keys worked:", failures.len()),
        };
        for (group, key, failure) in failures.iter().take(MAX_SHOWN) {
            if grouped {
                let _ = write!(report, "\n  group {}, ", group + 1);
            } else if failures.len() > 1 {
                report.push_str("\n  ");
            }
            let _ = write!(report, "{}: {failure}", label(key));
        }
        if failures.len() > MAX_SHOWN {
            let _ = write!(report, "\n  and {} more", failures.len() - MAX_SHOWN);
        }
        let refused = failures
            .iter()
            .find(|(.., failure)| matches!(failure, KeyError::Refused(_)));
        Self {
            report,
            refused_key: refused.map(|(_, key, _)| label(key)),
        }
    }

    pub(crate) fn withheld() -> Self {
        Self {
            report: "no placeholder can stand in for it, and no key may be used".into(),
            refused_key: None,
        }
    }

    pub(super) fn damaged(cause: sops::Error) -> Self {
        Self {
            report: cause.to_string(),
            refused_key: None,
        }
    }
}

/// A key's kind and name on one short line. Post-quantum and RSA recipients run to kilobytes.
pub fn label(key: &WrappedKey) -> String {
    let most = if matches!(key, WrappedKey::Age { .. }) {
        80
    } else {
        300
    };
    let mut id = key.id().trim().chars().filter(|c| !c.is_control());
    let shown: String = id.by_ref().take(most).collect();
    let cut = if id.next().is_some() { "…" } else { "" };
    format!("{} {shown}{cut}", key.kind())
}
