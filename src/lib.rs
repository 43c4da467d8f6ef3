//! Tiphys renders helmfiles, Helm charts, kustomizations and manifests with SOPS secrets for Argo CD.
//!
//! The modules are listed by layer, and each imports only from its own layer and those below it.
//! The library exists for the binary and its tests; it is not a stable interface.

// Showing that a render's future is `Send` goes through every layer.
#![recursion_limit = "256"]

// Entries.
pub mod cli;
pub mod cmp;
pub mod http;
pub mod shim;
pub mod wrapper;

// Apps.
mod argocd;
mod checkout;
mod fleet;

// One request.
pub mod render;

// Kinds of source, and what they share.
pub mod request;
pub mod source;

// Services.
pub mod release;
pub mod repositories;
pub mod secrets;

// Parts.
pub mod aws;
pub mod chart;
pub mod helm;
pub mod manifest;
pub mod net;
pub mod process;
pub mod sops;
pub mod workspace;

// Base.
pub mod config;
pub mod digest;
pub mod task;
pub mod telemetry;
pub mod text;
