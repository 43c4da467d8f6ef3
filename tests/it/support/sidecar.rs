//! `tiphys serve`.

use std::ffi::OsStr;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::{App, Cmd, Helm, Objects, Plugin, Port, Server, net, tools};

/// A running sidecar. It dereferences to its [`Server`], for logs, pid and signals.
pub struct Sidecar {
    server: Server,
    port: Port,
}

/// A sidecar's settings.
pub struct SidecarBuilder {
    command: Cmd,
    port: Port,
}

impl Sidecar {
    /// With the default settings and no keys.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> SidecarBuilder {
        Self::builder_for(tools::binary())
    }

    /// Of another build, or of a copy that another user can reach.
    pub fn builder_for(binary: impl AsRef<Path>) -> SidecarBuilder {
        let port = Port::reserve();
        let mut command = Cmd::new(binary.as_ref())
            .arg("serve")
            .env("TIPHYS_HTTP_ADDR", port.addr());
        for (variable, name) in [
            ("ARGOCD_PLUGINSOCKFILEPATH", "sockets"),
            ("ARGOCD_CMP_WORKDIR", "work"),
            ("TIPHYS_CACHE_DIR", "cache"),
        ] {
            let dir = command.home().join(name);
            fs::create_dir(&dir).unwrap();
            command = command.env(variable, dir);
        }
        SidecarBuilder { command, port }
    }

    /// The directory to give a repo-server.
    pub fn sockets(&self) -> PathBuf {
        self.dir("ARGOCD_PLUGINSOCKFILEPATH")
    }

    pub fn work_dir(&self) -> PathBuf {
        self.dir("ARGOCD_CMP_WORKDIR")
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.dir("TIPHYS_CACHE_DIR")
    }

    /// Replaces the file that [`SidecarBuilder::config`] wrote.
    pub fn set_config(&self, text: &str) {
        let draft = self.home().join("config.new");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.dir("TIPHYS_CONFIG")).unwrap();
    }

    /// A client of `helmfile.sock`.
    pub fn plugin(&self) -> Plugin {
        Plugin::at(self.sockets().join("helmfile.sock"))
    }

    /// Renders the app's work tree: the objects, or the error's text.
    pub fn generate(&self, app: &App) -> Result<Objects, String> {
        self.plugin().generate(app)
    }

    /// The status and body of `/healthz`, `/readyz` or `/metrics`, if it answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        net::get(&format!("{}{path}", self.port.url()))
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics").expect("the sidecar serves metrics").1
    }

    /// The sum of the series of `name` that have these labels; 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let has =
                |(label, value): &(&str, &str)| series.contains(&format!("{label}=\"{value}\""));
            let wanted = series.split('{').next() == Some(name) && labels.iter().all(has);
            wanted.then(|| value.parse::<f64>().unwrap())
        };
        self.metrics().lines().filter_map(value).sum()
    }

    fn dir(&self, variable: &str) -> PathBuf {
        self.server
            .variable(variable)
            .unwrap_or_else(|| panic!("{variable} is not set"))
            .into()
    }
}

impl Deref for Sidecar {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl SidecarBuilder {
    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    pub fn envs(
        self,
        pairs: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.with(|command| command.envs(pairs))
    }

    pub fn helm(self, helm: Helm) -> Self {
        self.with(|command| command.helm(helm))
    }

    /// The text of its configuration file.
    pub fn config(self, text: &str) -> Self {
        let path = self.command.home().join("config.yaml");
        fs::write(&path, text).unwrap();
        self.env("TIPHYS_CONFIG", path)
    }

    /// Runs it as this user and group, which takes root.
    pub fn user(mut self, id: u32) -> Self {
        for name in ["", "tmp", "sockets", "work", "cache"] {
            chown(self.command.home().join(name), Some(id), Some(id)).unwrap();
        }
        self.command.raw().uid(id).gid(id);
        self
    }

    /// Any other change to its command, such as [`Cmd::on_path`].
    pub fn with(self, adjust: impl FnOnce(Cmd) -> Cmd) -> Self {
        Self {
            command: adjust(self.command),
            ..self
        }
    }

    /// Starts it without waiting, for one that should refuse to start.
    pub fn spawn(self) -> Sidecar {
        Sidecar {
            server: Server::spawn("tiphys serve", self.command),
            port: self.port,
        }
    }

    /// Starts it and waits until it is ready.
    pub fn start(self) -> Sidecar {
        let sidecar = self.spawn();
        sidecar.wait_until(|| matches!(sidecar.get("/readyz"), Some((200, _))));
        sidecar
    }
}
