//! The fields of Argo CD's repo-server messages that the tests use.

use std::collections::BTreeMap;

use prost::Message;

use super::super::plugin::wire::{Announcements, Variable};

#[derive(Clone, PartialEq, Message)]
pub struct ManifestRequest {
    #[prost(message, tag = "1")]
    pub repo: Option<Repository>,
    #[prost(string, tag = "2")]
    pub revision: String,
    #[prost(bool, tag = "3")]
    pub no_cache: bool,
    #[prost(string, tag = "5")]
    pub app_name: String,
    #[prost(string, tag = "8")]
    pub namespace: String,
    #[prost(message, tag = "10")]
    pub source: Option<Source>,
    #[prost(message, repeated, tag = "11")]
    pub helm_repos: Vec<Repository>,
    #[prost(message, tag = "13")]
    pub kustomize_options: Option<KustomizeOptions>,
    #[prost(string, tag = "14")]
    pub kube_version: String,
    #[prost(string, repeated, tag = "15")]
    pub api_versions: Vec<String>,
    #[prost(bool, tag = "18")]
    pub no_revision_cache: bool,
    #[prost(message, tag = "21")]
    pub helm_options: Option<Strings>,
    #[prost(bool, tag = "22")]
    pub has_multiple_sources: bool,
    #[prost(btree_map = "string, message", tag = "23")]
    pub ref_sources: BTreeMap<String, RefTarget>,
    #[prost(string, repeated, tag = "24")]
    pub project_source_repos: Vec<String>,
    #[prost(string, tag = "25")]
    pub project: String,
    #[prost(string, tag = "26")]
    pub generate_paths: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ManifestResponse {
    #[prost(string, repeated, tag = "1")]
    pub manifests: Vec<String>,
    #[prost(string, tag = "4")]
    pub revision: String,
    #[prost(string, tag = "6")]
    pub source_type: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct DetailsRequest {
    #[prost(message, tag = "1")]
    pub repo: Option<Repository>,
    #[prost(message, tag = "2")]
    pub source: Option<Source>,
    #[prost(string, tag = "5")]
    pub app_name: String,
    #[prost(bool, tag = "6")]
    pub no_cache: bool,
    #[prost(bool, tag = "7")]
    pub no_revision_cache: bool,
    #[prost(message, tag = "10")]
    pub helm_options: Option<Strings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Details {
    #[prost(string, tag = "1")]
    pub source_type: String,
    #[prost(message, tag = "6")]
    pub plugin: Option<Announcements>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Repository {
    #[prost(string, tag = "1")]
    pub url: String,
    #[prost(string, tag = "2")]
    pub username: String,
    #[prost(string, tag = "3")]
    pub password: String,
    #[prost(string, tag = "4")]
    pub ssh_private_key: String,
    #[prost(bool, tag = "7")]
    pub insecure: bool,
    #[prost(string, tag = "12")]
    pub name: String,
    #[prost(bool, tag = "14")]
    pub enable_oci: bool,
    #[prost(string, tag = "25")]
    pub bearer_token: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct RefTarget {
    #[prost(message, tag = "1")]
    pub repo: Option<Repository>,
    #[prost(string, tag = "2")]
    pub target_revision: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Source {
    #[prost(string, tag = "1")]
    pub repo_url: String,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(string, tag = "4")]
    pub target_revision: String,
    #[prost(message, tag = "7")]
    pub helm: Option<HelmSource>,
    #[prost(message, tag = "8")]
    pub kustomize: Option<KustomizeSource>,
    #[prost(message, tag = "10")]
    pub directory: Option<DirectorySource>,
    #[prost(message, tag = "11")]
    pub plugin: Option<PluginSource>,
    #[prost(string, tag = "12")]
    pub chart: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct KustomizeOptions {
    #[prost(string, tag = "1")]
    pub build_options: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct KustomizeSource {
    #[prost(string, repeated, tag = "3")]
    pub images: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DirectorySource {
    #[prost(bool, tag = "1")]
    pub recurse: bool,
    #[prost(string, tag = "3")]
    pub exclude: String,
    #[prost(string, tag = "4")]
    pub include: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct HelmSource {
    #[prost(string, repeated, tag = "1")]
    pub value_files: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub parameters: Vec<Variable>,
    #[prost(string, tag = "3")]
    pub release_name: String,
    #[prost(string, tag = "4")]
    pub values: String,
    /// Each value is a path.
    #[prost(message, repeated, tag = "5")]
    pub file_parameters: Vec<Variable>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PluginSource {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub env: Vec<Variable>,
    #[prost(message, repeated, tag = "3")]
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, PartialEq, Message, serde::Deserialize)]
pub struct Parameter {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, tag = "3")]
    pub map: Option<Map>,
    #[prost(message, tag = "4")]
    pub array: Option<Strings>,
    #[prost(string, optional, tag = "5")]
    pub string: Option<String>,
}

#[derive(Clone, PartialEq, Message, serde::Deserialize)]
#[serde(transparent)]
pub struct Map {
    #[prost(btree_map = "string, string", tag = "1")]
    pub entries: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message, serde::Deserialize)]
#[serde(transparent)]
pub struct Strings {
    #[prost(string, repeated, tag = "1")]
    pub items: Vec<String>,
}
