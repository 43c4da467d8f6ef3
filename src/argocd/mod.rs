//! Argo CD's side of a render: from ApplicationSets to Applications, and from an Application and its
//! `.argocd-source*.yaml` files to requests.

mod application;
pub mod appset;
pub mod definition;
mod fields;
pub mod generate_paths;
mod glob;
mod inputs;
mod kustomize;
mod native;
mod offline;
mod overrides;
mod request;
mod source;
mod tool;

pub use application::Application;
pub use fields::documents;
pub use offline::Unknowable;
pub use overrides::{Cluster, Overrides, kube_version};
pub use request::Provenance;
pub use source::{Source, repository};
