//! A program that stands in for this process, as helm does for the wrapper.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;
use tokio::signal::unix::{SignalKind, signal};

const FORWARDED: [Signal; 6] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
];

/// It inherits the environment, the streams, open descriptors and the process group.
#[derive(Debug)]
pub struct Foreground {
    /// An absolute path.
    pub program: PathBuf,
    /// The arguments.
    pub args: Vec<OsString>,
    /// Variables to add.
    pub env: Vec<(&'static str, OsString)>,
}

impl Foreground {
    /// Becomes the program. Returns only on failure.
    pub fn exec(&self) -> io::Error {
        self.command().exec()
    }

    /// Starts it with stderr piped, and stdout if asked. On Linux it dies with the calling thread.
    pub fn spawn(&self, pipe_stdout: bool) -> io::Result<Child> {
        let mut command = self.command();
        command.stderr(Stdio::piped());
        if pipe_stdout {
            command.stdout(Stdio::piped());
        }
        #[cfg(target_os = "linux")]
        #[allow(
            unsafe_code,
            reason = "the parent-death signal can only be set in the child"
        )]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(
                    Signal::KILL,
                ))?)
            });
        }
        tokio::process::Command::from(command).spawn()
    }

    /// Waits for `child`, and passes on the signals that this process gets meanwhile.
    pub async fn wait(child: &mut Child) -> io::Result<ExitStatus> {
        let mut listeners = Vec::new();
        for kind in FORWARDED {
            listeners.push((kind, signal(SignalKind::from_raw(kind.as_raw()))?));
        }
        loop {
            let received = std::future::poll_fn(|context| {
                let ready = listeners.iter_mut().find_map(|(kind, listener)| {
                    listener.poll_recv(context).is_ready().then_some(*kind)
                });
                ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
            });
            tokio::select! {
                status = child.wait() => return status,
                kind = received => {
                    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                        // It may have ended just now.
                        let _ = kill_process(pid, kind);
                    }
                }
            }
        }
    }

    /// Ends as the program did: by its signal, or else with the status that this returns.
    pub fn end_like(status: ExitStatus) -> ExitCode {
        let Some(number) = status.signal() else {
            return ExitCode::from(status.code().unwrap_or(1) as u8);
        };
        // A core file would hold whatever this process has decrypted.
        let none = rustix::process::Rlimit {
            current: Some(0),
            maximum: Some(0),
        };
        let _ = rustix::process::setrlimit(rustix::process::Resource::Core, none);
        #[allow(
            unsafe_code,
            reason = "no safe interface restores a signal's default action"
        )]
        // SAFETY: no handler is installed, and neither call touches memory.
        unsafe {
            libc::signal(number, libc::SIG_DFL);
            libc::raise(number);
        }
        ExitCode::from((128 + number) as u8)
    }

    #[allow(clippy::disallowed_methods, reason = "the one spawner")]
    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}
