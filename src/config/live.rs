//! Follows the configuration file as it changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{Config, Error};
use crate::task;
use crate::telemetry::metrics;

/// Checks what only a higher layer understands, such as the parameters under `defaults`.
type Check = fn(&Config) -> Result<(), String>;

/// The last good configuration.
pub struct LiveConfig {
    path: Option<PathBuf>,
    check: Check,
    state: Mutex<Loaded>,
}

struct Loaded {
    /// The file's text at the last look, or why it could not be read.
    seen: Result<String, String>,
    config: Arc<Config>,
    /// Whether `config` came from a file that says nothing.
    is_blank: bool,
}

impl LiveConfig {
    /// Loads the file, if there is one. At start a bad file is an error: there is no good one to keep.
    pub fn load(path: Option<PathBuf>, check: Check) -> Result<Self, Error> {
        let seen = path.as_deref().map_or(Ok(String::new()), read);
        let config = parse(&seen, check).map_err(|cause| Error::File {
            path: path.clone().unwrap_or_default(),
            cause,
        })?;
        metrics::config_valid(true);
        Ok(Self {
            path,
            check,
            state: Mutex::new(Loaded {
                is_blank: seen.as_deref().is_ok_and(is_blank),
                seen,
                config,
            }),
        })
    }

    /// The configuration as of now. Comparing the text costs microseconds and, unlike a watch on
    /// the file, cannot miss the symlink swap by which Kubernetes updates a ConfigMap.
    pub fn current(&self) -> Arc<Config> {
        let mut state = task::lock(&self.state);
        let Some(path) = &self.path else {
            return state.config.clone();
        };
        let now = read(path);
        if now != state.seen {
            // A file that is being rewritten says nothing for a moment, and that means "allow all".
            let parsed = match &now {
                Ok(text) if is_blank(text) && !state.is_blank => {
                    Err("it is empty, or only comments; write {} to mean that".into())
                }
                _ => parse(&now, self.check),
            };
            metrics::config_valid(parsed.is_ok());
            match parsed {
                Ok(config) => {
                    tracing::info!(file = %path.display(), "configuration reloaded");
                    state.config = config;
                    state.is_blank = now.as_deref().is_ok_and(is_blank);
                }
                Err(cause) => tracing::error!(
                    file = %path.display(),
                    cause,
                    "the changed configuration is not valid; keeping the last good one"
                ),
            }
            state.seen = now;
        }
        state.config.clone()
    }
}

fn read(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    Ok(crate::text::decode(&bytes).into_owned())
}

/// Whether `text` has no setting, not even `{}`.
fn is_blank(text: &str) -> bool {
    matches!(
        serde_saphyr::from_str(text),
        Ok(None::<serde::de::IgnoredAny>)
    )
}

fn parse(text: &Result<String, String>, check: Check) -> Result<Arc<Config>, String> {
    let config = Config::parse(text.as_ref()?)?;
    check(&config)?;
    Ok(Arc::new(config))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_emptied_or_removed_file_keeps_the_last_good_one() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.yaml");
        std::fs::write(&path, "ports: [1]").unwrap();
        let live = LiveConfig::load(Some(path.clone()), |_| Ok(())).unwrap();
        for (text, port) in [
            ("ports: [2]", 2),
            ("port: [3]", 2),
            ("", 2),
            ("ports: [4]", 4),
        ] {
            std::fs::write(&path, text).unwrap();
            assert_eq!(live.current().ports, Some(vec![port]), "{text}");
        }
        std::fs::remove_file(&path).unwrap();
        assert_eq!(live.current().ports, Some(vec![4]));
    }
}
