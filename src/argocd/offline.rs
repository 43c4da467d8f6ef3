//! What only a running Argo CD knows.

/// Why something cannot be known from this checkout. It is no fault of the app.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknowable(pub String);
