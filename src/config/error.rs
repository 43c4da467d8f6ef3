//! What can be wrong with the settings.

use std::path::PathBuf;

/// A setting or a configuration file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every bad variable, one per line.
    #[error("{}", .0.join("\n"))]
    Variables(Vec<String>),
    /// The file is unreadable or wrong.
    #[error("configuration file {}: {cause}", path.display())]
    File {
        /// The value of `TIPHYS_CONFIG`.
        path: PathBuf,
        /// What is wrong, with the line if there is one.
        cause: String,
    },
}
