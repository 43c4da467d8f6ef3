//! Tests that run where no address but loopback exists.
#![allow(unsafe_code, reason = "namespaces are entered between fork and exec")]

use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{getegid, geteuid};

use super::Cmd;
use super::server::spawn_tied;

const INSIDE: &str = "TIPHYS_TEST_IN_NAMESPACE";

/// Runs the calling test again, in a process with a network namespace of its own, and calls `test`
/// there. Make it the test's only statement: servers outside cannot be reached from inside.
pub fn in_network_namespace(test: impl FnOnce()) {
    let Some(command) = self_in_namespace() else {
        return test();
    };
    let thread = std::thread::current();
    let name = thread.name().expect("call this on the test's own thread");
    let mut command = command.args([name, "--exact", "--include-ignored", "--nocapture"]);
    command.raw().stdout(Stdio::piped()).stderr(Stdio::piped());

    let (child, _home) = spawn_tied(command);
    let child = child.expect("this test needs root or unprivileged user namespaces");
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    // The inner summary is left out, so that nothing counts the test twice.
    let (printed, summary) = stdout.rsplit_once("test result:").unwrap_or((&stdout, ""));
    print!("{printed}");
    assert!(
        output.status.success() && summary.contains(" 1 passed"),
        "{name} failed in its namespace"
    );
}

/// This program, to be started in a network namespace of its own. `None` if it is in one.
pub fn self_in_namespace() -> Option<Cmd> {
    if std::env::var_os(INSIDE).is_some() {
        return None;
    }
    let mut command = Cmd::new(std::env::current_exe().unwrap())
        .envs(std::env::vars_os())
        .env(INSIDE, "1")
        .dir(std::env::current_dir().unwrap());
    let users = format!("{0} {0} 1", geteuid().as_raw());
    let groups = format!("{0} {0} 1", getegid().as_raw());
    // SAFETY: `enter` makes only system calls, on buffers that exist already.
    unsafe { command.raw().pre_exec(move || enter(&users, &groups)) };
    Some(command)
}

fn enter(users: &str, groups: &str) -> io::Result<()> {
    // SAFETY: the forked child has one thread, and neither flag affects its memory or descriptors.
    let unshare = |flags| check(unsafe { libc::unshare(flags) });
    if unshare(libc::CLONE_NEWNET).is_err() {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", users)?;
        write(c"/proc/self/gid_map", groups)?;
    }
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which outlives the call.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
