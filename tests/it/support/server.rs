//! Child processes that serve until the test ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};
use tempfile::NamedTempFile;

use super::{Cmd, Port};

/// Generous, because the machine may be busy.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(500)),
        );
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// A running program. Its process group is killed on drop, and a failing test prints its log.
pub struct Server {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
    command: Cmd,
}

impl Server {
    /// Starts it, without waiting for it to be ready.
    pub fn spawn(name: &str, mut command: Cmd) -> Self {
        let log = NamedTempFile::new_in(command.home()).unwrap();
        let append = || File::options().append(true).open(log.path()).unwrap();
        command
            .raw()
            .stdout(append())
            .stderr(append())
            .process_group(0);
        let (child, command) = spawn_tied(command);
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name: name.into(),
            child: Mutex::new(child),
            log,
            command,
        }
    }

    /// Starts it and waits until it listens on `port`.
    pub fn listening(name: &str, command: Cmd, port: &Port) -> Self {
        let server = Self::spawn(name, command);
        server.wait_until(|| port.is_open());
        server
    }

    /// Polls until `ready` holds, and fails at once if the program ends first.
    #[track_caller]
    pub fn wait_until(&self, mut ready: impl FnMut() -> bool) {
        wait_until(&self.name, || {
            let ended = self.exit_status();
            let ready = ready();
            assert!(
                ready || ended.is_none(),
                "{} ended early: {ended:?}",
                self.name
            );
            ready
        });
    }

    /// Its stdout and stderr so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    pub fn home(&self) -> &Path {
        self.command.home()
    }

    /// A variable of its environment.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.command.variable(name)
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Signals the program alone, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            process::kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// Waits for it to end.
    pub fn wait(&self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.exit_status())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Once the leader is reaped, its number may be another's.
        if let Ok(child) = self.child.get_mut()
            && matches!(child.try_wait(), Ok(None))
        {
            let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
            let _ = child.wait();
        }
        if thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("---- end of the log of {} ----", self.name);
            for line in &lines[lines.len().saturating_sub(25)..] {
                eprintln!("{line:.600}");
            }
        }
    }
}

/// Starts a child that the kernel kills when this process dies, even by SIGKILL.
///
/// The kernel watches the thread that forked, so one thread that never ends does all the forking.
pub(super) fn spawn_tied(mut command: Cmd) -> (io::Result<Child>, Cmd) {
    type Job = (Cmd, mpsc::Sender<(io::Result<Child>, Cmd)>);
    static FORKER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                let _ = reply.send((command.raw().spawn(), command));
            }
        });
        sender
    });
    let tie = || {
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    #[allow(unsafe_code, reason = "the signal must be set between fork and exec")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.raw().pre_exec(tie)
    };
    let (reply, answer) = mpsc::channel();
    FORKER.send((command, reply)).unwrap();
    answer.recv().unwrap()
}
