//! The running sidecar on a shared Argo CD: what a render can reach, and what it survives.

mod broker;
mod errors;
mod faults;
mod fixture;
mod lifecycle;
mod observability;
mod policy;
mod sandbox;
mod soak;
mod terminal;
mod uploads;
