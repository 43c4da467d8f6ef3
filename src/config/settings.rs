//! Settings that come from environment variables.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::limits::parse_size;
use super::{Env, Error, parse_bool};

/// How much of the sandbox is demanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SandboxMode {
    /// As much as the kernel allows.
    Auto,
    /// All of it, or refuse to start.
    Strict,
    /// None.
    Off,
}

/// The effective settings. Safe to log.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The environment that they were read from.
    pub env: Env,
    /// The name by which Applications choose the plugin.
    pub plugin_name: String,
    /// Where the plugin's sockets are made.
    pub socket_dir: PathBuf,
    /// Where requests are unpacked.
    pub work_dir: PathBuf,
    /// Where probes and metrics are served.
    pub http_addr: SocketAddr,
    /// The chart store.
    pub cache_dir: PathBuf,
    /// The configuration file.
    pub config_file: Option<PathBuf>,
    /// Whether to take part in auto-discovery.
    pub discovery: bool,
    /// The real helm, if not the one on `PATH`.
    pub helm: Option<PathBuf>,
    /// The helm for apps that ask for version 3.
    pub helm3: Option<PathBuf>,
    /// The real helmfile, if not the one on `PATH`.
    pub helmfile: Option<PathBuf>,
    /// How much of the sandbox is demanded.
    pub sandbox: SandboxMode,
    /// Whether to watch what programs read, where the kernel allows.
    pub watch: bool,
    /// How many helm processes run at once.
    pub concurrency: usize,
    /// The bytes that Tiphys and its programs may use, if not the container's limit.
    pub memory_limit: Option<u64>,
    /// Whether logs are JSON rather than text, if the operator said.
    pub log_json: Option<bool>,
    /// The least level that is logged, if the operator said.
    pub log_level: Option<tracing::Level>,
}

impl Settings {
    /// Reads every setting, and reports all bad ones together.
    pub fn from_env(env: Env) -> Result<Self, Error> {
        let mut reader = EnvReader {
            env: &env,
            faults: Vec::new(),
        };
        let http_addr = reader.read(
            "TIPHYS_HTTP_ADDR",
            "an address such as :8086 or 127.0.0.1:8086",
            |text| match text.strip_prefix(':') {
                Some(port) => format!("[::]:{port}").parse().ok(),
                None => text.replace("localhost", "127.0.0.1").parse().ok(),
            },
        );
        let discovery = reader.read("TIPHYS_DISCOVERY", "true or false", parse_bool);
        let sandbox = reader.read("TIPHYS_SANDBOX", "auto, strict or off", |text| match text {
            "auto" => Some(SandboxMode::Auto),
            "strict" => Some(SandboxMode::Strict),
            "off" => Some(SandboxMode::Off),
            _ => None,
        });
        let watch = reader.read("TIPHYS_WATCH", "true or false", parse_bool);
        let concurrency = reader.read("TIPHYS_CONCURRENCY", "a number from 1 to 1024", |text| {
            text.parse().ok().filter(|count| (1..=1024).contains(count))
        });
        let memory_limit = reader.read(
            "TIPHYS_MEMORY_LIMIT",
            "a size such as 3Gi, at least 64Mi",
            |text| parse_size(text).filter(|bytes| *bytes >= 64 << 20),
        );
        let log_json = reader.read("TIPHYS_LOG_FORMAT", "json or text", |text| match text {
            "json" => Some(true),
            "text" => Some(false),
            _ => None,
        });
        let log_level = reader.read("TIPHYS_LOG_LEVEL", "debug, info, warn or error", |text| {
            text.parse().ok()
        });
        let plugin_name = env
            .get("TIPHYS_PLUGIN_NAME")
            .unwrap_or("helmfile")
            .trim()
            .to_owned();
        reader.read(
            "TIPHYS_PLUGIN_NAME",
            "a name of letters, digits, dots, _ and -",
            |text| {
                let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
                (!text.is_empty() && text.chars().all(plain)).then_some(())
            },
        );
        if !reader.faults.is_empty() {
            return Err(Error::Variables(reader.faults));
        }

        let temp = env.path("TMPDIR").unwrap_or_else(|| "/tmp".into());
        let user_cache = env.path("XDG_CACHE_HOME").or_else(|| {
            let below = if cfg!(target_os = "macos") {
                "Library/Caches"
            } else {
                ".cache"
            };
            Some(env.path("HOME")?.join(below))
        });
        Ok(Self {
            plugin_name,
            socket_dir: env
                .path("ARGOCD_PLUGINSOCKFILEPATH")
                .unwrap_or_else(|| "/home/argocd/cmp-server/plugins".into()),
            work_dir: env
                .path("ARGOCD_CMP_WORKDIR")
                .unwrap_or_else(|| temp.clone()),
            http_addr: http_addr.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 8086))),
            cache_dir: env
                .path("TIPHYS_CACHE_DIR")
                .unwrap_or_else(|| user_cache.unwrap_or(temp).join("tiphys")),
            config_file: env.path("TIPHYS_CONFIG"),
            discovery: discovery.unwrap_or(false),
            helm: env.path("TIPHYS_HELM"),
            helm3: env.path("TIPHYS_HELM3"),
            helmfile: env.path("TIPHYS_HELMFILE"),
            sandbox: sandbox.unwrap_or(SandboxMode::Auto),
            watch: watch.unwrap_or(true),
            // The standard library honours the cgroup's CPU quota.
            concurrency: concurrency.unwrap_or_else(|| {
                std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
            }),
            memory_limit,
            log_json,
            log_level,
            env,
        })
    }
}

struct EnvReader<'a> {
    env: &'a Env,
    faults: Vec<String>,
}

impl EnvReader<'_> {
    fn read<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.env.get(name)?;
        let value = parse(&text.trim().to_ascii_lowercase());
        if value.is_none() {
            self.faults
                .push(format!("{name} is {text:?}; set it to {expected}"));
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_every_bad_variable_together() {
        let env = [("TIPHYS_SANDBOX", "on"), ("TIPHYS_CONCURRENCY", "0")]
            .into_iter()
            .collect();
        assert_eq!(
            Settings::from_env(env).unwrap_err().to_string(),
            "TIPHYS_SANDBOX is \"on\"; set it to auto, strict or off\n\
             TIPHYS_CONCURRENCY is \"0\"; set it to a number from 1 to 1024"
        );
    }

    #[test]
    fn takes_values_as_people_type_them() {
        let env = [
            ("TIPHYS_SANDBOX", " Strict\r"),
            ("TIPHYS_DISCOVERY", "True"),
            ("TIPHYS_HTTP_ADDR", ":9000"),
            ("TIPHYS_CONCURRENCY", ""),
        ];
        let settings = Settings::from_env(env.into_iter().collect()).unwrap();
        assert_eq!(settings.sandbox, SandboxMode::Strict);
        assert!(settings.discovery);
        assert_eq!(settings.http_addr.to_string(), "[::]:9000");
    }
}
