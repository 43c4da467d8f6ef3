//! The flags that say what Argo CD would say about an app.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::argocd::{Cluster, Overrides, kube_version};
use crate::config::Settings;
use crate::render::{Failure, Renderer, Rules};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The app")]
pub struct Flags {
    /// Take the app from this Application's manifest (- for stdin); other flags override it
    #[arg(long, value_name = "FILE")]
    pub application: Option<PathBuf>,
    /// Take every Application that the files under PATH define or generate; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "application")]
    pub apps: Vec<PathBuf>,
    /// The Application's name [default: the directory's]; picks one of FILE's, or as a glob some of --apps
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// The destination namespace [default: default]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The AppProject [default: default]
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// The cluster's version, such as 1.31.2 [default: helm's]
    #[arg(long, value_name = "VERSION", value_parser = kube_version)]
    pub kube_version: Option<String>,
    /// The cluster's API versions, separated by commas or repeated
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub api_versions: Vec<String>,
    /// A plugin parameter; repeat it for an array, and write NAME=KEY=VALUE for a map
    #[arg(short, long = "parameter", value_name = "NAME=VALUE")]
    pub parameters: Vec<String>,
    /// A plugin env variable
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Only this one of the Application's sources, counted from 1
    #[arg(long, value_name = "NUMBER", requires = "application")]
    pub source: Option<NonZeroUsize>,
    #[command(flatten)]
    pub finding: Finding,
}

/// The flags that decide which Applications there are.
#[derive(clap::Args, Default)]
pub struct Finding {
    /// Argo CD's cluster Secrets, for the clusters generator
    #[arg(long, value_name = "FILE")]
    pub clusters: Option<PathBuf>,
    /// A repoURL that means this repository, besides its git remotes; may be repeated
    #[arg(long, value_name = "URL")]
    pub repo: Vec<String>,
    /// The targetRevision that these files stand in for [default: the branch of a diff's REV, else the current and the default one]
    #[arg(long, value_name = "NAME")]
    pub branch: Vec<String>,
    /// Use no key: put a placeholder in the place of each encrypted value
    #[arg(long)]
    pub no_decrypt: bool,
    /// Where Argo CD runs; it calls an Application in any other namespace NAMESPACE_NAME
    #[arg(long, value_name = "NAME", default_value = "argocd")]
    pub argocd_namespace: String,
    /// Follow the sidecar's rules: a clean environment, a private HOME and the sandbox
    #[arg(long)]
    pub sandbox: bool,
}

impl Flags {
    pub fn overrides(&self) -> Overrides {
        let api_versions: Vec<_> = self.api_versions.iter().map(|it| it.trim()).collect();
        Overrides {
            name: self.app.clone(),
            project: self.project.clone(),
            cluster: Cluster {
                namespace: self.namespace.clone(),
                kube_version: self.kube_version.clone(),
                api_versions: api_versions.join(","),
            },
            parameters: self.parameters.clone(),
            env: self.env.clone(),
            source: self.source,
            argocd_namespace: self.finding.argocd_namespace.clone(),
        }
    }

    /// The pipeline, under the rules that were asked for.
    pub fn renderer(&self, settings: Settings) -> Result<Renderer, Failure> {
        Renderer::new(settings, Rules::local(self.finding.sandbox))
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        _ => Err("write NAME=VALUE (a helmfile's environment is -p environment=NAME)"),
    }
}
