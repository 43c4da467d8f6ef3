//! What a caller says about an app, over anything that its files say.

use std::num::NonZeroUsize;

#[derive(Clone)]
pub struct Overrides {
    /// The Application's name, which also picks one of a file's several.
    pub name: Option<String>,
    pub project: Option<String>,
    pub cluster: Cluster,
    /// Plugin parameters, each `NAME=VALUE` or `NAME=KEY=VALUE`.
    pub parameters: Vec<String>,
    /// Plugin env, without the prefix.
    pub env: Vec<(String, String)>,
    /// Only this source, counted from 1.
    pub source: Option<NonZeroUsize>,
    /// Where Argo CD runs.
    pub argocd_namespace: String,
}

/// What is known of the destination.
#[derive(Clone)]
pub struct Cluster {
    pub namespace: Option<String>,
    pub kube_version: Option<String>,
    /// Separated by commas.
    pub api_versions: String,
}

/// Only the numbers, as Argo CD passes them on: `v1.30.4-eks-1` is `1.30.4`.
pub fn kube_version(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches(['v', 'V']);
    let numbers = text.split(['-', '+']).next().unwrap_or_default();
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    if (2..=3).contains(&numbers.split('.').count()) && numbers.split('.').all(is_number) {
        Ok(numbers.to_owned())
    } else {
        Err("write a version such as 1.31 or 1.31.2")
    }
}
