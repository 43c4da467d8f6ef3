//! Watches supervisors, and deals with the processes that have lost theirs.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::{self as sys, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::family::{self, Process};

use crate::task;

/// How long a supervisor has to finish once nobody waits for it.
pub(super) const GRACE: Duration = Duration::from_secs(10);
/// How long a zombie is left to the library that may have started it, such as the AWS SDK.
const REAP_AFTER: Duration = Duration::from_secs(1);

static SUPERVISORS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
static ADOPTING: AtomicBool = AtomicBool::new(false);

/// A running supervisor's pipes.
pub(super) struct Supervisor {
    pub(super) pid: Option<Pid>,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
    _wanted: oneshot::Sender<()>,
}

/// Starts a supervisor, and a task that reaps it.
pub(super) fn spawn(mut command: Command) -> io::Result<Supervisor> {
    // Locked across the start, or it could be taken for a stray.
    let mut known = supervisors();
    let mut child = command.spawn()?;
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
    known.extend(pid);
    drop(known);

    let pipes = child.stdout.take().zip(child.stderr.take());
    let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (wanted, unwanted) = oneshot::channel();
    tokio::spawn(async move {
        let overdue = async {
            let _ = unwanted.await;
            tokio::time::sleep(GRACE).await;
        };
        let ended_well = tokio::select! {
            status = child.wait() => status.is_ok_and(|status| status.success()),
            () = overdue => child.kill().await.is_err(),
        };
        supervisors().retain(|known| Some(*known) != pid);
        if !ended_well && ADOPTING.load(Ordering::Relaxed) {
            spawn_blocking(kill_strays);
        }
    });
    Ok(Supervisor {
        pid,
        stdout,
        stderr,
        _wanted: wanted,
    })
}

/// Does init's job from now on, whether or not this is process 1: inherits orphans and reaps them.
/// No descendant can then escape its ancestry by killing its supervisor.
pub fn adopt_orphans() -> io::Result<()> {
    family::become_subreaper()?;
    ADOPTING.store(true, Ordering::Relaxed);
    let mut exits = signal(SignalKind::child())?;
    tokio::spawn(async move {
        while exits.recv().await.is_some() {
            let mut seen = Vec::new();
            loop {
                tokio::time::sleep(REAP_AFTER).await;
                seen = spawn_blocking(move || reap(&seen))
                    .await
                    .unwrap_or_default();
                if seen.is_empty() {
                    break;
                }
            }
        }
    });
    Ok(())
}

/// Reaps the zombies that were `seen` last time, and returns the others.
fn reap(seen: &[Pid]) -> Vec<Pid> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if !matches!(sys::waitid(WaitId::All, peek), Ok(Some(_))) {
        return Vec::new();
    }
    let zombies = unknown_children()
        .into_iter()
        .filter(|child| child.is_zombie);
    let (old, new) = zombies
        .map(|zombie| zombie.pid)
        .partition(|pid| seen.contains(pid));
    for pid in old as Vec<Pid> {
        let _ = sys::waitpid(Some(pid), WaitOptions::NOHANG);
    }
    new
}

/// Ends what a killed supervisor left. A library's children are told by sharing our session.
fn kill_strays() {
    let session = Process::read(sys::getpid()).and_then(|us| us.session);
    let mut killed = Vec::new();
    loop {
        let strays: Vec<Pid> = unknown_children()
            .into_iter()
            .filter(|child| child.session != session)
            .map(|child| child.pid)
            .collect();
        // Zombies count, once: so does a process whose main thread has left the others running.
        let mut all = [family::descendants(strays.clone()), strays].concat();
        all.retain(|pid| !killed.contains(pid));
        if all.is_empty() {
            return;
        }
        for pid in all {
            let _ = sys::kill_process(pid, Signal::KILL);
            killed.push(pid);
        }
    }
}

fn unknown_children() -> Vec<Process> {
    let mut children = Process::all();
    let (us, known) = (sys::getpid(), supervisors());
    children.retain(|child| child.parent == Some(us) && !known.contains(&child.pid));
    children
}

fn supervisors() -> MutexGuard<'static, Vec<Pid>> {
    task::lock(&SUPERVISORS)
}
