//! The running sidecar on a shared Argo CD: what a render can reach, and what it survives.

mod broker;
mod errors;
mod faults;
mod fixture;
mod git_logins;
mod leaks;
mod lifecycle;
mod memory;
mod nodes;
mod observability;
mod policy;
mod recovery;
mod sandbox;
mod soak;
mod terminal;
mod uploads;
