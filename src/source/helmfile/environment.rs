//! The world that helmfile runs in: its variables, its `helm`, its helm plugins and its sandbox.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tokio::net::UnixListener;

use super::gateway::{Files, Gateway};
use super::granted::granted;
use super::{git_credentials, git_logins, legacy, plugins, variables};
use crate::helm::call;
use crate::process::{Access, Command, Output, Peer, Watch};
use crate::request::{Error, Target, parameters};
use crate::secrets::Redactor;
use crate::source::{Context, Programs};
use crate::telemetry::{Phase, metrics};

/// Linux refuses to start a program with a longer variable.
const MAX_VARIABLE: usize = 128 * 1024 - 2;

/// A socket's path must fit in about 100 bytes.
const MAX_SOCKET_PATH: usize = 100;

pub struct Environment {
    pub target: Arc<Target>,
    pub programs: Programs,
    pub redactor: Redactor,
    /// What the app's author may replace.
    base: BTreeMap<String, String>,
    /// The author's own: plugin env, then the env file.
    pub own: BTreeMap<String, String>,
    /// What the author may not replace.
    fixed: BTreeMap<String, String>,
    /// `None` when programs run as the user.
    pub access: Option<Access>,
    /// What its programs have read.
    pub watch: Watch,
    /// What answers sops and vals.
    pub gateway: Arc<Gateway>,
    /// The shim.
    pub helm: PathBuf,
    _socket_dir: Option<tempfile::TempDir>,
}

impl Environment {
    /// Also gives the socket on which the shim will call.
    pub async fn prepare(
        context: &Context<'_>,
        helm: &Path,
    ) -> Result<(Self, UnixListener), Error> {
        let Context {
            target, programs, ..
        } = context;
        let redactor = context.loader.secrets.redactor();
        let (workspace, private) = (&target.workspace, target.workspace.private());
        let (bin, plugins) = (private.join("bin"), private.join("plugins"));
        let set_up = |cause| Error::Io("prepare helmfile's directory in ARGOCD_CMP_WORKDIR", cause);
        let mut readable = vec![bin.clone(), plugins.clone(), helm.into()];
        let shim = install_shim(&bin).map_err(set_up)?;
        if let Ok(kustomize) = programs.tools.locate("kustomize") {
            symlink(&shim, bin.join("kustomize")).map_err(set_up)?;
            readable.push(kustomize);
        }
        readable.push(shim);
        readable.extend(plugins::merge(&plugins, &programs.own_env).map_err(set_up)?);
        readable.extend(programs.tools.locate("helmfile"));
        let (listener, socket, socket_dir) = listen(&private).map_err(set_up)?;
        workspace.watch().expect(Peer::Socket(socket.clone()));

        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut fixed: BTreeMap<String, String> = [
            (
                "PATH",
                format!(
                    "{}:{}",
                    bin.display(),
                    programs.own_env.get("PATH").unwrap_or("/usr/bin:/bin")
                ),
            ),
            ("PWD", text(target.dir.clone())),
            ("TMPDIR", text(workspace.tmp())),
            // Or git could take a repository above the work directory for the app's.
            ("GIT_CEILING_DIRECTORIES", text(target.tree().root().into())),
            // Never shared or kept: helmfile files charts by alias and version text.
            (
                "HELMFILE_CACHE_HOME",
                text(workspace.home().join("helmfile")),
            ),
            ("HELMFILE_UPGRADE_NOTICE_DISABLED", "true".into()),
            ("HELM_PLUGINS", text(plugins)),
            ("HELM_NAMESPACE", target.app.helm_namespace().into()),
            (call::SOCKET_VARIABLE, text(socket.clone())),
        ]
        .into_iter()
        .chain(target.app.facts().map(|(name, value)| (name, value.into())))
        .map(|(name, value)| (name.to_owned(), value))
        .collect();

        let mut access = programs.access.clone();
        let gateway = Gateway::new(context, Files::new(target, access.is_none())).await?;
        if let Some(access) = &mut access {
            gateway.admit(access);
            fixed.insert("HOME".into(), text(workspace.home()));
            fixed.extend(granted(target, &programs.own_env, context.aws, &redactor).await?);
            let (own, ask) = (&programs.own_env, context.ask_pass);
            readable.extend(git_credentials::add(target, own, ask, &redactor, &mut fixed).await?);
            readable.extend(git_logins::add(&target.scope, &redactor, &mut fixed));
            access.read.extend(readable);
            access.write.push(target.tree().root().into());
            access.sockets.push(socket);
        }
        // What helmfile may read itself, it may hand to helm.
        let (spawner, granted) = (programs.spawner.clone(), programs.access.clone());
        target
            .tree()
            .allow_reading(move |path| spawner.readable_above(granted.as_ref(), path));
        let base = programs
            .env
            .iter()
            .filter(|(name, _)| *name != "HELMFILE_TEMPDIR");
        let base = base
            .map(|(name, value)| (name.into(), value.into()))
            .chain(parameters::as_variables(&target.app))
            .collect();
        let mut environment = Self {
            target: target.clone(),
            programs: programs.clone(),
            redactor,
            base,
            own: BTreeMap::new(),
            fixed,
            access,
            watch: workspace.watch().clone(),
            gateway,
            helm: bin.join("helm"),
            _socket_dir: socket_dir,
        };
        for (name, value) in &target.app.variables {
            environment
                .fixed
                .insert(format!("ARGOCD_ENV_{name}"), value.clone());
            environment.set_own(name, value);
        }
        Ok((environment, listener))
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.fixed.insert(name.into(), value.into());
    }

    /// Takes a variable of the app's author, unless it is not theirs to set.
    pub fn set_own(&mut self, name: &str, value: &str) {
        let taken = self
            .fixed
            .contains_key(name)
            .then_some("the sidecar sets it");
        match variables::reserved(name).or(taken) {
            Some(reason) => self.target.scope.warnings.add(
                "variable",
                format!("ignoring a variable of the app, {name}: {reason}; remove it"),
            ),
            None => drop(self.own.insert(name.into(), value.into())),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        [&self.fixed, &self.own, &self.base]
            .into_iter()
            .find_map(|layer| layer.get(name))
            .map(String::as_str)
    }

    /// One of argo-cd-helmfile's settings, with variables expanded.
    pub fn setting(&self, name: &str) -> Option<String> {
        legacy::given(&self.own, name).map(|text| legacy::expand(text, |name| self.get(name)))
    }

    /// One of its option strings, as words.
    pub fn options(&self, name: &str) -> Result<Vec<String>, Error> {
        legacy::split(legacy::given(&self.own, name).unwrap_or_default(), |name| {
            self.get(name)
        })
        .map_err(|_| Error::Input(format!("{name} has a quote that is never closed; close it")))
    }

    /// Runs a program in the app's directory.
    pub async fn run(
        &self,
        program: &Path,
        args: Vec<String>,
        whole_stderr: bool,
    ) -> Result<Output, Error> {
        let command = Command {
            whole_stderr,
            ..self.command(program, args)?
        };
        Ok(self.programs.spawner.run(command).await?)
    }

    /// helmfile with these arguments, for someone else to run.
    pub fn helmfile_command(&self, args: Vec<String>) -> Result<Command, Error> {
        self.command(&self.programs.tools.locate("helmfile")?, args)
    }

    fn command(&self, program: &Path, args: Vec<String>) -> Result<Command, Error> {
        // A cluster with thousands of CRDs outgrows KUBE_API_VERSIONS. Charts still get them all, as flags.
        let fits = |(name, value): &(&String, &String)| {
            *name != "KUBE_API_VERSIONS" || name.len() + value.len() < MAX_VARIABLE
        };
        let asking = self
            .gateway
            .variables(&|name| self.get(name).map(Into::into))?;
        Ok(Command {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: self
                .base
                .iter()
                .chain(&self.own)
                .chain(&self.fixed)
                .filter(fits)
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .chain(asking.iter().map(|(name, value)| (*name, value.as_str())))
                .collect(),
            cwd: self.target.dir.clone(),
            access: self.access.clone(),
            max_output: Some(self.target.scope.config.limits.output_size),
            watch: Some(self.watch.clone()),
            ..Command::default()
        })
    }

    pub async fn helmfile(&self, args: Vec<String>, whole_stderr: bool) -> Result<Output, Error> {
        let _step = self.target.scope.progress.step(
            Phase::Helmfile,
            format!("helmfile {}", args.first().map_or("", String::as_str)),
        );
        let helmfile = self.programs.tools.locate("helmfile")?;
        metrics::helmfile_run();
        let output = self.run(&helmfile, args, whole_stderr).await?;
        if !output.status.success()
            && memchr::memmem::find(&output.stderr, b"unknown flag").is_some()
        {
            self.programs.tools.refuse_old("helmfile").await?;
        }
        Ok(output)
    }
}

/// Gives the path of this program.
fn install_shim(bin: &Path) -> io::Result<PathBuf> {
    let program = std::env::current_exe()?;
    fs::create_dir(bin)?;
    for name in ["helm", call::AGE_PROGRAM, call::GPG_PROGRAM] {
        symlink(&program, bin.join(name))?;
    }
    Ok(program)
}

fn listen(private: &Path) -> io::Result<(UnixListener, PathBuf, Option<tempfile::TempDir>)> {
    use std::os::unix::fs::PermissionsExt;
    let too_long = private.join("broker").as_os_str().len() > MAX_SOCKET_PATH;
    let elsewhere = || {
        tempfile::Builder::new()
            .prefix("tiphys-socket-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")
    };
    let dir = too_long.then(elsewhere).transpose()?;
    let socket = dir
        .as_ref()
        .map_or(private, |dir| dir.path())
        .join("broker");
    Ok((UnixListener::bind(&socket)?, socket, dir))
}
