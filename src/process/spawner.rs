//! Our side of a supervised program.

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::budget::{Account, Budget, Lease};
use super::confinement::parts;
use super::grants::Grants;
use super::lookup::is_compiled;
use super::supervisor::{FLAG, Order, Report};
use super::watch::{Unfit, listener};
use super::{Access, Command, Confinement, Error, Output, orphans, sandbox};
use crate::config::{Config, SandboxMode, Settings};
use crate::task;
use crate::telemetry::{Progress, metrics};

/// How much of standard error is kept.
const STDERR_TAIL: usize = 256 << 10;

/// The lines to supervisors that have been told to stop and may not have finished.
static CANCELLED: Mutex<Vec<Arc<UnixStream>>> = Mutex::new(Vec::new());

/// Starts programs, as tightly confined as the settings ask and the kernel allows.
#[derive(Clone, Debug)]
pub struct Spawner {
    parts: Vec<Confinement>,
    /// `None` if the sandbox is off.
    grants: Option<Arc<Grants>>,
    watches: bool,
    budget: Arc<Budget>,
}

impl Spawner {
    /// Probes the kernel. Fails if the settings are `strict` and a part cannot be enforced.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let on = settings.sandbox != SandboxMode::Off;
        let parts = parts(if on { sandbox::probe() } else { (0, false) });
        // Where `sockets` is missing, the plugin's socket refuses our descendants instead.
        let missing: Vec<String> = parts
            .iter()
            .filter(|part| !part.enforced && part.name != "sockets")
            .map(|part| format!("{} (needs {})", part.name, part.needs))
            .collect();
        if settings.sandbox == SandboxMode::Strict && !missing.is_empty() {
            return Err(Error::Unenforceable(missing.join(", ")));
        }
        for part in &parts {
            metrics::sandbox_enforced(part.name, part.enforced);
        }
        if on {
            sandbox::hide_own_memory();
        }
        Ok(Self {
            parts,
            grants: on.then(|| Arc::new(Grants::new(settings))),
            watches: settings.watch,
            budget: Budget::new(settings),
        })
    }

    /// Which parts of the sandbox are in force.
    pub fn enforcement(&self) -> Vec<Confinement> {
        self.parts.clone()
    }

    /// Whether a program that is given a watch is likely to be watched.
    pub fn watches(&self) -> bool {
        self.watches && listener::is_possible()
    }

    /// Keeps the keys and credentials that `config` names from programs, wherever they lie.
    pub fn hide(&self, config: &Config) {
        if let Some(grants) = &self.grants {
            grants.hide(config);
        }
    }

    /// The memory limit that programs are kept within, in bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        self.budget.limit()
    }

    /// Has the programs that run in `workspace` take turns for memory, after earlier requests'.
    pub fn open_account(&self, workspace: &Path, progress: &Progress) -> Account {
        self.budget.open(workspace, progress)
    }

    /// If a program with `access` may read `path`, which has no links: a directory above it,
    /// beneath which this process can open it in the program's place. Programs and libraries are
    /// left out: they are large, every run opens some, and none is an input.
    pub fn readable_above(&self, access: Option<&Access>, path: &Path) -> Option<PathBuf> {
        // These would show this process, and not the program.
        if path.starts_with("/proc") || path.starts_with("/dev/fd") || is_compiled(path) {
            return None;
        }
        let Some((own, grants)) = access.zip(self.grants.as_ref()) else {
            return Some("/".into());
        };
        let mut granted = grants.around(own.clone()).read.into_iter();
        match granted.find(|granted| path.starts_with(granted))? {
            dir if dir.is_dir() => Some(dir),
            file => file.parent().map(Into::into),
        }
    }

    /// Runs `command`. When it exits or this future is dropped, all that it started is ended.
    pub async fn run(&self, mut command: Command) -> Result<Output, Error> {
        let name = command.program.file_name().unwrap_or_default();
        let program = name.to_string_lossy().into_owned();
        let limit = command.max_output.unwrap_or(u64::MAX);
        let lease = self.budget.admit(&mut command).await;
        let outcome = self.supervised(command, limit, &lease).await;
        lease.check(&program)?;
        outcome.map_err(|cause| {
            if cause.kind() == io::ErrorKind::FileTooLarge {
                metrics::refusal("limit");
                Error::TooMuchOutput { program, limit }
            } else {
                Error::Io { program, cause }
            }
        })
    }

    async fn supervised(&self, command: Command, limit: u64, lease: &Lease) -> io::Result<Output> {
        if let Some(watch) = &command.watch
            && !self.watches()
        {
            watch.lose(Unfit::Unwatched);
        }
        if let Some(watch) = &command.watch {
            watch.prepare().await?;
        }
        let watch = command.watch.filter(|watch| !watch.is_blind());
        let order = Order {
            watch: watch.is_some(),
            env: command
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            stdin_bytes: command.stdin.len(),
            detach: command.access.is_some(),
            access: command
                .access
                .zip(self.grants.as_ref())
                .map(|(own, grants)| grants.around(own)),
        };
        let writable = order.access.as_ref().map(|access| access.write.clone());
        let mut order = zeroize::Zeroizing::new(serde_json::to_vec(&order)?);
        order.push(b'\n');

        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut channel = tokio::net::UnixStream::from_std(ours.try_clone()?)?;
        #[allow(clippy::disallowed_methods, reason = "the one spawner")]
        let mut launch = tokio::process::Command::new(own_binary()?);
        launch
            .arg0("tiphys")
            .arg(FLAG)
            .arg(&command.program)
            .args(&command.args)
            // The program's variables travel in the order: they must not steer the supervisor.
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if !command.cwd.as_os_str().is_empty() {
            launch.current_dir(&command.cwd);
        }
        let supervisor = orphans::spawn(launch)?;
        lease.started(supervisor.pid);
        let mut line = Line(Some(ours));

        let exchange = async {
            // A supervisor that stops reading has failed, and its report or its absence says so.
            let _ = channel.write_all(&order).await;
            let _ = channel.write_all(&command.stdin).await;
            let mut report = match &watch {
                Some(watch) => {
                    listener::accept(&channel, watch, writable.unwrap_or_default()).await?
                }
                None => Vec::new(),
            };
            let _ = channel.read_to_end(&mut report).await;
            match serde_json::from_slice::<Report>(&report) {
                Ok(Ok(status)) => Ok(ExitStatus::from_raw(status)),
                Ok(Err(cause)) => Err(io::Error::other(cause)),
                Err(_) => Err(io::Error::other("its supervisor was killed")),
            }
        };
        let errors = async {
            if command.whole_stderr {
                read_all(supervisor.stderr, limit).await
            } else {
                read_tail(supervisor.stderr).await
            }
        };
        let (status, stdout, stderr) =
            tokio::try_join!(exchange, read_all(supervisor.stdout, limit), errors)?;
        line.0 = None;
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }
}

/// Tells the supervisor to stop when it is dropped.
struct Line(Option<UnixStream>);

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(line) = self.0.take() {
            let _ = line.shutdown(Shutdown::Write);
            cancelled().push(Arc::new(line));
        }
    }
}

/// Blocks until the programs of every dropped [`Spawner::run`] have ended.
pub fn wait_for_cancelled() {
    let lines = cancelled().clone();
    for line in lines {
        // A supervisor's end closes when it exits, which is after all that it supervised.
        let _ = line
            .set_nonblocking(false)
            .and_then(|()| line.set_read_timeout(Some(orphans::GRACE + Duration::from_secs(1))))
            .and_then(|()| io::copy(&mut &*line, &mut io::sink()));
        cancelled().retain(|other| !Arc::ptr_eq(other, &line));
    }
}

fn cancelled() -> MutexGuard<'static, Vec<Arc<UnixStream>>> {
    task::lock(&CANCELLED)
}

fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // Works even after the file has been replaced.
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

async fn read_all(pipe: impl AsyncRead + Unpin, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .await?;
    if bytes.len() as u64 > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

async fn read_tail(mut pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut is_cut = false;
    // Of a line that would fill the tail, the start says most. `line` is the length of the last one.
    let (mut chunk, mut line) = (Vec::with_capacity(16 << 10), 0);
    while pipe.read_buf(&mut chunk).await? > 0 {
        bytes.extend(chunk.drain(..).filter(|byte| {
            line = if *byte == b'\n' { 0 } else { line + 1 };
            line <= STDERR_TAIL / 4
        }));
        if bytes.len() > 2 * STDERR_TAIL {
            bytes.drain(..bytes.len() - STDERR_TAIL);
            is_cut = true;
        }
    }
    if is_cut || bytes.len() > STDERR_TAIL {
        // From a line's start: the end of a secret would not be recognised, and so not masked.
        let tail = &bytes[bytes.len() - STDERR_TAIL..];
        let start = memchr::memchr(b'\n', tail).map_or(tail.len(), |at| at + 1);
        return Ok(tail[start..].to_vec());
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_stderr_keeps_its_last_whole_lines() {
        let text = format!("{}the cause\n", "a line of chatter\n".repeat(100_000));
        let tail = read_tail(text.as_bytes()).await.unwrap();
        assert!(tail.starts_with(b"a line") && tail.ends_with(b"the cause\n"));
        assert!((STDERR_TAIL - 20..=STDERR_TAIL).contains(&tail.len()));
    }
}
