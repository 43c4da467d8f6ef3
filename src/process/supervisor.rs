//! The small process between us and a program.
//!
//! Its standard input is a socket. It reads an [`Order`] and the program's input from it, takes its
//! closing as the word to stop, and writes a [`Report`] once no descendant is left.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self as sys, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use super::watch::listener;
use super::{Access, family, sandbox};

use crate::task;

/// The first argument of a supervisor; the program and its arguments follow.
pub(super) const FLAG: &str = "--supervise";

/// One line of JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) env: Vec<(String, String)>,
    pub(super) stdin_bytes: usize,
    /// Whether to leave the terminal. A user's own programs stay, to prompt and to hear Ctrl-C.
    pub(super) detach: bool,
    /// All that the program may touch, by paths without links; `None` is everything.
    pub(super) access: Option<Access>,
    /// Whether to hand over a listener for its system calls.
    pub(super) watch: bool,
}

/// The program's raw wait status, or why it did not start.
pub(super) type Report = Result<i32, String>;

/// The program, until it has been reaped and its number may mean another process.
static RUNNING: Mutex<Option<Pid>> = Mutex::new(None);

/// Acts as a command's supervisor, if `args` say that this process was started as one.
pub fn supervise(args: &[OsString]) -> Option<ExitCode> {
    let [name, flag, program, args @ ..] = args else {
        return None;
    };
    if name != "tiphys" || flag != FLAG {
        return None;
    }
    let report: Report = run(program, args).map_err(|error| error.to_string());
    if cfg!(target_os = "linux") {
        end_descendants();
    }
    // Nobody listens if the caller has died.
    let _ = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|line| File::from(line).write_all(&serde_json::to_vec(&report)?));
    Some(ExitCode::SUCCESS)
}

fn run(program: &OsString, args: &[OsString]) -> io::Result<i32> {
    sandbox::hide_own_memory();
    family::become_subreaper()?;
    outlive_signals();
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line).map_err(|_| io::ErrorKind::InvalidData)?;
    let mut input = vec![0; order.stdin_bytes];
    io::stdin().read_exact(&mut input)?;

    #[allow(clippy::disallowed_methods, reason = "the one spawner")]
    let mut command = Command::new(program);
    command.args(args).envs(order.env);
    command.stdin(if input.is_empty() {
        Stdio::null()
    } else {
        Stdio::piped()
    });
    if order.detach {
        sys::setsid()?;
        command.process_group(0);
    }
    if let Some(access) = &order.access {
        sandbox::confine(&mut command, access)?;
    }
    if order.watch {
        listener::offer(&mut command)?;
    }
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    *task::lock(&RUNNING) = Some(pid);

    if let Some(mut pipe) = child.stdin.take() {
        std::thread::Builder::new().spawn(move || pipe.write_all(&input))?;
    }
    std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if let Some(pid) = *task::lock(&RUNNING) {
            let _ = sys::kill_process(pid, Signal::KILL);
        }
    })?;
    let status = loop {
        match sys::wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended == pid => break status,
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    };
    *task::lock(&RUNNING) = None;
    if order.detach {
        let _ = sys::kill_process_group(pid, Signal::KILL);
    }
    Ok(status.as_raw())
}

/// Returns when this process has no child. Every orphan becomes its child, so nothing is left then.
fn end_descendants() {
    loop {
        match sys::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                let below = family::descendants(vec![sys::getpid()]);
                let refused =
                    |pid: &&Pid| sys::kill_process(**pid, Signal::KILL) == Err(Errno::PERM);
                // What `sudo` started cannot be killed, and is not waited for.
                if !below.is_empty() && below.iter().filter(refused).count() == below.len() {
                    return;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return,
        }
    }
}

/// Ctrl-C and a hang-up reach the whole group, and the supervisor must stay to clean up. Unlike an
/// ignored signal, a handled one is back to its default in the program.
#[allow(unsafe_code, reason = "only a runtime offers signal handlers safely")]
fn outlive_signals() {
    extern "C" fn carry_on(_: libc::c_int) {}
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: the handler does nothing, so it may run at any point.
        unsafe { libc::signal(signal, carry_on as *const () as libc::sighandler_t) };
    }
}
