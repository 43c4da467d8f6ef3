//! What the programs of one request start from: their environment and their sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use super::Tools;
use crate::config::{Env, Scope};
use crate::process::{Access, Spawner, TRUST_VARIABLES};
use crate::request::Error;

const PROXY_VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

/// How one request runs programs.
#[derive(Clone)]
pub struct Programs {
    pub(super) tools: Arc<Tools>,
    pub(super) spawner: Spawner,
    /// The environment of this process.
    pub(super) own_env: Env,
    /// What every child's environment starts from.
    pub(super) env: Env,
    /// What every child's sandbox starts from; `None` when programs run as the user.
    pub(super) access: Option<Access>,
    /// The helm that the app chose.
    helm: Option<PathBuf>,
}

impl Programs {
    /// Without `sandbox`, children get all of `own_env` and run as the user.
    pub fn new(
        tools: &Arc<Tools>,
        spawner: &Spawner,
        own_env: &Env,
        scope: &Scope,
        sandbox: bool,
    ) -> Self {
        let inherited = own_env.iter().filter(|(name, _)| !sandbox || passes(name));
        Self {
            tools: tools.clone(),
            spawner: spawner.clone(),
            own_env: own_env.clone(),
            // A short-lived helm or helmfile spends much of its time collecting garbage.
            env: [("GOGC", "400")].into_iter().chain(inherited).collect(),
            access: sandbox.then(|| access(own_env, scope)),
            helm: None,
        }
    }

    /// With the helm of this major version, if one is named.
    pub async fn with_helm(mut self, version: Option<&str>) -> Result<Self, Error> {
        if let Some(version) = version {
            self.helm = Some(self.tools.helm_of(version).await?);
        }
        Ok(self)
    }

    /// The request's real helm.
    pub(super) fn helm(&self) -> Result<PathBuf, Error> {
        self.helm
            .clone()
            .map_or_else(|| self.tools.locate("helm"), Ok)
    }
}

fn is_proxy_variable(name: &str) -> bool {
    PROXY_VARIABLES
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

fn passes(name: &str) -> bool {
    [
        "PATH", "GOGC", "LANG", "LANGUAGE", "TZ", "NO_PROXY", "no_proxy", "HOSTNAME", "USER",
        "LOGNAME", "SHELL",
    ]
    .contains(&name)
        || name.starts_with("LC_")
        || TRUST_VARIABLES.split(' ').any(|known| known == name)
        || is_proxy_variable(name)
}

fn access(own: &Env, scope: &Scope) -> Access {
    let proxies = own.iter().filter(|(name, _)| is_proxy_variable(name));
    let proxy_ports = proxies.filter_map(|(_, proxy)| {
        let scheme = if proxy.contains("://") { "" } else { "http://" };
        let url = url::Url::parse(&format!("{scheme}{proxy}")).ok()?;
        Some(url.port_or_known_default().unwrap_or(1080))
    });
    let listed = scope.policy.ports.iter().copied();
    Access {
        read: scope.config.read_paths.clone(),
        ports: listed.chain(proxy_ports).collect(),
        ..Access::default()
    }
}
