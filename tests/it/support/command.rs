//! Programs started in a clean environment.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{Seek, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::tools::{self, Helm};
use super::{Objects, Port};

/// A directory that is removed on drop. Its path is short enough for Unix sockets.
pub fn scratch() -> TempDir {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("it-")
        .permissions(Permissions::from_mode(0o755));
    builder.tempdir_in("/tmp").unwrap()
}

/// The binary under test, with these arguments.
pub fn tiphys<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Cmd {
    Cmd::new(tools::binary()).args(args)
}

/// A command that inherits nothing. It has its own `HOME` and `TMPDIR`, [`Helm::search_path`], and
/// AWS endpoints that refuse connections until [`Moto::env`](super::Moto::env) replaces them.
pub struct Cmd {
    command: Command,
    home: TempDir,
    helm: Helm,
    first_on_path: String,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        static NO_AWS: LazyLock<Port> = LazyLock::new(Port::reserve);
        let home = scratch();
        let temp = home.path().join("tmp");
        fs::create_dir(&temp).unwrap();
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", home.path())
            .env("TMPDIR", temp)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ENDPOINT_URL", NO_AWS.url())
            .env("AWS_ENDPOINT_URL_STS", NO_AWS.url())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
            .env("SOPS_DISABLE_VERSION_CHECK", "1")
            .current_dir(home.path())
            .stdin(Stdio::null());
        let helm = Helm::default();
        Self {
            command,
            home,
            helm,
            first_on_path: String::new(),
        }
        .helm(helm)
    }

    /// One of [`tools::tool`].
    pub fn tool(name: &str) -> Self {
        Self::new(tools::tool(name))
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn envs(
        mut self,
        pairs: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(pairs);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// The working directory, instead of `HOME`.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    /// Chooses the helm on `PATH`.
    pub fn helm(mut self, helm: Helm) -> Self {
        self.helm = helm;
        let path = format!("{}{}", self.first_on_path, helm.search_path());
        self.env("PATH", path)
    }

    /// Puts `program` first on `PATH`, under `name`: sops for those who want it, or the wrapper.
    pub fn on_path(mut self, name: &str, program: impl AsRef<Path>) -> Self {
        let bin = self.home().join("bin");
        fs::create_dir_all(&bin).unwrap();
        symlink(program, bin.join(name)).unwrap();
        self.first_on_path = format!("{}:", bin.display());
        let helm = self.helm;
        self.helm(helm)
    }

    /// Its `HOME`, which lasts as long as this value or the [`Server`](super::Server) made of it.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// A variable of its environment.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.command.get_envs().find(|(set, _)| *set == name)?.1
    }

    /// The command itself, for pipes, signals and terminals.
    pub fn raw(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Runs it to the end.
    pub fn run(mut self) -> Outcome {
        let program = self.command.get_program().to_owned();
        let line = format!(
            "{program:?} {:?}",
            self.command.get_args().collect::<Vec<_>>()
        );
        let output = self
            .command
            .output()
            .unwrap_or_else(|error| panic!("{line}: {error}"));
        Outcome {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            raw_stdout: output.stdout,
            line,
        }
    }

    /// Runs it, expects success and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().ok()
    }

    /// Runs it, expects failure and returns stderr.
    #[track_caller]
    pub fn err(self) -> String {
        self.run().err()
    }

    /// Runs it, expects success and parses stdout as manifests.
    #[track_caller]
    pub fn objects(self) -> Objects {
        Objects::parse(&self.ok())
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub raw_stdout: Vec<u8>,
    line: String,
}

impl Outcome {
    /// Stdout, of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(
            self.status.success(),
            "{}: {}\n{}{}",
            self.line,
            self.status,
            self.stderr,
            self.stdout
        );
        self.stdout
    }

    /// Stderr, of a command that must have failed.
    #[track_caller]
    pub fn err(self) -> String {
        assert!(
            !self.status.success(),
            "{} should have failed\n{}{}",
            self.line,
            self.stderr,
            self.stdout
        );
        self.stderr
    }
}
