//! What every step of one render has to hand.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::app::App;
use super::parameters::Parameters;
use super::tools::Tools;
use super::{Error, Mode, Renderer, namespace};
use crate::aws::Aws;
use crate::config::{Env, Scope};
use crate::process::{Access, Spawner, TRUST_VARIABLES};
use crate::workspace::{Tree, Workspace};
use crate::{release, repositories, secrets};

const PROXY_VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

pub struct Context {
    pub scope: Scope,
    pub app: App,
    pub parameters: Parameters,
    pub workspace: Arc<Workspace>,
    /// The app's directory in the workspace, without links.
    pub dir: PathBuf,
    /// The real helm.
    pub helm: PathBuf,
    /// The environment of this process.
    pub own_env: Env,
    /// What every child's environment starts from.
    pub base_env: Env,
    /// What every child's sandbox starts from; `None` when programs run as the user.
    pub base_access: Option<Access>,
    pub secrets: secrets::Session,
    pub charts: repositories::Session,
    pub releases: release::Session,
    pub tools: Arc<Tools>,
    pub spawner: Spawner,
    pub aws: Aws,
    pub namespace_reads: namespace::Reads,
    /// Bytes of value files that are in memory.
    pub held: Arc<AtomicU64>,
}

impl Context {
    pub fn new(
        renderer: &Renderer,
        scope: Scope,
        app: App,
        parameters: Parameters,
        workspace: &Arc<Workspace>,
        path: &Path,
    ) -> Result<Self, Error> {
        let dir = super::inputs::confine(workspace, &workspace.repo(), path)?;
        let helm = renderer.tools.locate("helm")?;
        let own_env = renderer.settings.env.clone();
        let (base_env, base_access) = match renderer.mode {
            Mode::User => (own_env.clone(), None),
            Mode::Sidecar => (clean_env(&own_env), Some(access(&own_env, &scope, &helm))),
        };
        // A short-lived helm or helmfile spends much of its time collecting garbage.
        let base_env: Env = [("GOGC", "400")]
            .into_iter()
            .chain(base_env.iter())
            .collect();
        let runner = release::Helm {
            program: helm.clone(),
            namespace: app.namespace.clone(),
            env: base_env.clone(),
            access: base_access.clone(),
        };
        Ok(Self {
            secrets: renderer.secrets.session(&scope),
            charts: renderer.charts.session(&scope),
            releases: renderer.releases.session(&scope, workspace, runner),
            tools: renderer.tools.clone(),
            spawner: renderer.spawner.clone(),
            aws: renderer.aws.clone(),
            namespace_reads: namespace::Reads::default(),
            held: Arc::default(),
            workspace: workspace.clone(),
            scope,
            app,
            parameters,
            dir,
            helm,
            own_env,
            base_env,
            base_access,
        })
    }

    pub fn tree(&self) -> &Tree {
        self.workspace.tree()
    }

    /// A file in the request's tree.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(self.tree().read(
            path,
            self.scope.config.limits.chart_size,
            "limits.chartSize",
        )?)
    }

    pub fn check_output_size(&self, bytes: usize) -> Result<(), Error> {
        let limit = self.scope.config.limits.output_size;
        if bytes as u64 > limit {
            Err(Error::OutputSize(limit))
        } else {
            Ok(())
        }
    }
}

fn is_proxy_variable(name: &str) -> bool {
    PROXY_VARIABLES
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

fn clean_env(own: &Env) -> Env {
    let passes = |name: &str| {
        [
            "PATH", "GOGC", "LANG", "LC_ALL", "TZ", "NO_PROXY", "no_proxy",
        ]
        .contains(&name)
            || TRUST_VARIABLES.split(' ').any(|known| known == name)
            || is_proxy_variable(name)
    };
    own.iter().filter(|(name, _)| passes(name)).collect()
}

fn access(own: &Env, scope: &Scope, helm: &Path) -> Access {
    let proxy_ports = own
        .iter()
        .filter(|(name, _)| is_proxy_variable(name))
        .filter_map(|(_, proxy)| {
            let url = if proxy.contains("://") {
                proxy.to_owned()
            } else {
                format!("http://{proxy}")
            };
            Some(
                url::Url::parse(&url)
                    .ok()?
                    .port_or_known_default()
                    .unwrap_or(1080),
            )
        });
    Access {
        read: scope
            .config
            .read_paths
            .iter()
            .cloned()
            .chain([helm.into()])
            .collect(),
        ports: scope
            .policy
            .ports
            .iter()
            .copied()
            .chain(proxy_ports)
            .collect(),
        ..Access::default()
    }
}
