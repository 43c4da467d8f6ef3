//! Every integration test, in one binary. They start real programs from `.tools/`, on loopback.
#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

mod support;

mod argocd;

mod charts;

mod cli;

mod ecr;

mod install;

mod interface;

mod kustomize;
mod layers;

mod manual;

mod render;

mod secrets;

mod sidecar;

mod stock;

mod wrapper;
