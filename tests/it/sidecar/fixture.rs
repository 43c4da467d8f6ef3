//! Sidecars of either user, helmfiles that run a script, and views of what is left behind.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tempfile::TempDir;
use tokio::task::JoinHandle;
use tonic::Status;

use crate::support::plugin::{self, wire};
use crate::support::{App, Plugin, Repo, Sidecar, SidecarBuilder, net, scratch, tools, wait_for};

const NOBODY: u32 = 65534;

/// Who runs the sidecar.
pub enum User {
    Ourselves,
    /// With links to the programs, or copies, since the checkout may be closed to it.
    Nobody(Arc<TempDir>),
}

/// Runs `test` as the user of the tests and, if that is root, as an unprivileged one too.
pub fn as_each_user(test: impl Fn(&User)) {
    test(&User::Ourselves);
    if rustix::process::geteuid().is_root() {
        eprintln!("again, as an unprivileged user");
        test(&User::Nobody(reachable_programs()));
    }
}

fn is_open_to_all(program: &Path) -> bool {
    let is_open = |path: &Path| path.metadata().unwrap().mode() & 0o005 == 0o005;
    let real = program.canonicalize().unwrap();
    program.ancestors().chain(real.ancestors()).all(is_open)
}

fn reachable_programs() -> Arc<TempDir> {
    static SHARED: Mutex<Weak<TempDir>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    shared.upgrade().unwrap_or_else(|| {
        let dir = Arc::new(scratch());
        for program in [
            tools::binary().into(),
            tools::tool("helm"),
            tools::tool("helmfile"),
        ] {
            let link = dir.path().join(program.file_name().unwrap());
            // A hard link would change the program's identity, and empty other tests' caches.
            if is_open_to_all(&program) {
                symlink(&program, link).unwrap();
            } else {
                // By another process: one that we fork meanwhile would hold the copy open.
                crate::support::Cmd::new("cp").arg(&program).arg(&link).ok();
            }
        }
        *shared = Arc::downgrade(&dir);
        dir
    })
}

impl User {
    pub fn sidecar(&self) -> SidecarBuilder {
        self.adopt(Sidecar::builder_for(self.binary()))
    }

    /// One that a shell script starts, with the binary in `$TIPHYS`.
    pub fn sidecar_by(&self, script: &str) -> SidecarBuilder {
        // The builder's one argument is `serve`, which the shell takes for a script's name.
        let builder = Sidecar::builder_for("/bin/sh").with(|command| {
            fs::write(command.home().join("serve"), script).unwrap();
            command.env("TIPHYS", self.binary())
        });
        self.adopt(builder)
    }

    fn binary(&self) -> PathBuf {
        match self {
            Self::Ourselves => tools::binary().into(),
            Self::Nobody(dir) => dir.path().join("tiphys"),
        }
    }

    fn adopt(&self, builder: SidecarBuilder) -> SidecarBuilder {
        match self {
            Self::Ourselves => builder,
            Self::Nobody(dir) => builder
                .env("PATH", format!("{}:/usr/bin:/bin", dir.path().display()))
                .user(NOBODY),
        }
    }
}

/// A repository whose root is a chart.
pub fn chart() -> (Repo, App) {
    let repo = Repo::new();
    repo.chart(".");
    let app = App::new(&repo, ".");
    (repo, app)
}

/// A repository whose root is this `helmfile.yaml.gotmpl`, beside `./chart`.
pub fn helmfile(text: &str) -> (Repo, App) {
    let repo = Repo::new();
    repo.chart("chart").write("helmfile.yaml.gotmpl", text);
    let app = App::new(&repo, ".");
    (repo, app)
}

/// A helmfile that runs a bash script, and renders what it prints as the greeting of `web`.
pub fn running(script: &str) -> (Repo, App) {
    let (repo, app) = helmfile(
        "releases:\n- name: web\n  chart: ./chart\n  values:\n  \
         - greeting: {{ exec \"bash\" (list \"script.sh\") | toJson }}\n",
    );
    repo.write("script.sh", script);
    (repo, app)
}

/// Tries each named shell command from within a helmfile, and tells which ones succeeded.
pub fn attempts(
    sidecar: &Sidecar,
    project: &str,
    commands: &[(&str, String)],
) -> BTreeMap<String, bool> {
    let line = |(name, command): &(&str, String)| {
        format!("if ({command}) >/dev/null 2>&1; then echo '+{name}'; else echo '-{name}'; fi\n")
    };
    let (_repo, app) = running(&commands.iter().map(line).collect::<String>());
    let objects = sidecar.generate(&app.project(project)).unwrap();
    let lines = objects.config("web", "greeting").lines();
    let results: BTreeMap<_, _> = lines
        .map(|line| (line[1..].into(), line.starts_with('+')))
        .collect();
    assert_eq!(results.len(), commands.len(), "{results:?}");
    results
}

/// The end of a script: says that it has started, and waits for [`Held::release`].
pub const HOLD: &str = "touch started; until [ -e go ]; do sleep 0.05; done; printf released";

/// A call in flight. Dropping it cancels the call.
pub struct Pending(JoinHandle<Result<wire::Manifests, Status>>);

impl Pending {
    pub fn start(plugin: Plugin, app: &App) -> Self {
        let messages = plugin::upload(app, &plugin::archive(&app.root));
        Self::of(plugin, futures::stream::iter(messages))
    }

    pub fn of(
        plugin: Plugin,
        messages: impl futures::Stream<Item = wire::Upload> + Send + 'static,
    ) -> Self {
        Self(net::runtime().spawn(async move { plugin.call("GenerateManifest", messages).await }))
    }

    pub fn answer(mut self) -> Result<wire::Manifests, Status> {
        net::block_on(&mut self.0).unwrap()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A render whose script has reached [`HOLD`].
pub struct Held {
    pub call: Pending,
    /// The repository's copy in the workspace.
    pub dir: PathBuf,
}

impl Held {
    pub fn start(sidecar: &Sidecar, app: &App) -> Self {
        let before = entries(&sidecar.work_dir());
        let call = Pending::start(sidecar.plugin(), app);
        let started = wait_for("the script to start", || {
            if call.0.is_finished() {
                return Some(None);
            }
            let new = entries(&sidecar.work_dir())
                .into_iter()
                .filter(|dir| !before.contains(dir));
            new.map(|dir| dir.join("tree/repo"))
                .find(|dir| dir.join("started").exists())
                .map(Some)
        });
        match started {
            Some(dir) => Self { call, dir },
            None => panic!("it ended early: {:?}", call.answer()),
        }
    }

    pub fn release(self) -> Result<wire::Manifests, Status> {
        fs::write(self.dir.join("go"), "").unwrap();
        self.call.answer()
    }
}

pub fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

/// A process, as `/proc` shows it.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub is_zombie: bool,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        Some(Self {
            pid,
            parent: rest.split(' ').nth(1)?.parse().ok()?,
            name: name.into(),
            is_zombie: rest.starts_with('Z'),
        })
    }

    pub fn is_running(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| !now.is_zombie && now.name == self.name)
    }

    pub fn kill(&self) {
        let pid = rustix::process::Pid::from_raw(self.pid as i32).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    }
}

/// Every process below `root`, zombies too, parents first.
pub fn descendants(root: u32) -> Vec<Process> {
    let pids = fs::read_dir("/proc").unwrap().flatten();
    let all: Vec<_> = pids
        .filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
        .collect();
    let children = |pid| {
        all.iter()
            .filter(move |process| process.parent == pid)
            .cloned()
    };
    let mut found: Vec<_> = children(root).collect();
    let mut next = 0;
    while let Some(pid) = found.get(next).map(|process| process.pid) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// Waits until the sidecar has no process, workspace or request left.
#[track_caller]
pub fn wait_until_clean(sidecar: &Sidecar) {
    sidecar.wait_until(|| {
        descendants(sidecar.pid()).is_empty()
            && entries(&sidecar.work_dir()).is_empty()
            && sidecar.metric("tiphys_requests_active", &[]) == 0.0
    });
}

#[track_caller]
pub fn assert_still_serves(sidecar: &Sidecar) {
    let (_repo, app) = chart();
    assert_eq!(
        sidecar.generate(&app).unwrap().config("app", "greeting"),
        "hello"
    );
}

/// The log's lines with this message.
pub fn logged(sidecar: &Sidecar, message: &str) -> Vec<serde_json::Value> {
    let lines = sidecar.logs();
    let lines = lines
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    lines.filter(|line| line["message"] == message).collect()
}
