//! Argo CD's side of a render: from an Application and its `.argocd-source*.yaml` files to requests.

mod application;
mod fields;
mod inputs;
mod native;
mod overrides;
mod request;
mod source;

pub use application::Application;
pub use overrides::{Cluster, Overrides, kube_version};
pub use request::Provenance;
