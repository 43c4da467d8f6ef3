//! Who descends from whom, as `/proc` tells it.

use std::io;

use rustix::io::Errno;
use rustix::process::{self as sys, Pid};

const PF_FORKNOEXEC: u32 = 0x40;

/// A line of `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process {
    pub(super) pid: Pid,
    /// `None` if it is outside this PID namespace.
    pub(super) parent: Option<Pid>,
    pub(super) session: Option<Pid>,
    pub(super) is_zombie: bool,
    /// Whether it still runs its parent's program.
    pub(super) is_fork: bool,
    /// Its CPU time, in hundredths of a second.
    pub(super) ticks: u64,
}

impl Process {
    pub(super) fn read(pid: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        Self::parse(pid, &stat)
    }

    fn parse(pid: Pid, stat: &[u8]) -> Option<Self> {
        // A process chooses its own name, which may hold anything; the last bracket ends it.
        let after_name = &stat[memchr::memrchr(b')', stat)? + 1..];
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let is_zombie = fields.next()? == "Z";
        let mut number = || Some(Pid::from_raw(fields.next()?.parse::<i32>().ok()?.max(0)));
        let (parent, _group, session) = (number()?, number()?, number()?);
        let flags = fields.nth(2).and_then(|flags| flags.parse::<u32>().ok());
        let ticks = fields
            .skip(4)
            .take(2)
            .filter_map(|it| it.parse::<u64>().ok());
        Some(Self {
            pid,
            parent,
            session,
            is_zombie,
            is_fork: flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0),
            ticks: ticks.sum(),
        })
    }

    pub(super) fn all() -> Vec<Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .filter_map(Self::read)
            .collect()
    }
}

/// Everything below `roots`, parents first.
pub(super) fn descendants(mut roots: Vec<Pid>) -> Vec<Pid> {
    let mut others = Process::all();
    let (given, mut next) = (roots.len(), 0);
    while let Some(&parent) = roots.get(next) {
        let children = others.extract_if(.., |process| process.parent == Some(parent));
        roots.extend(children.map(|child| child.pid));
        next += 1;
    }
    roots.split_off(given)
}

/// Makes this process, rather than init, the parent of its orphaned descendants.
pub(super) fn become_subreaper() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    sys::set_child_subreaper(Some(sys::getpid()))?;
    Ok(())
}

/// Whether `pid` is our descendant, or has vanished so that nobody can tell. 0 is a process in
/// another PID namespace.
pub fn may_descend_from_us(pid: i32) -> bool {
    let us = sys::getpid();
    let ancestry = || {
        let mut next = Pid::from_raw(pid.max(0));
        while let Some(pid) = next {
            next = match Process::read(pid) {
                Some(process) if process.parent == Some(us) => return Some(true),
                Some(process) => process.parent,
                // Another user's, which `hidepid` conceals.
                None if sys::test_kill_process(pid) == Err(Errno::PERM) => None,
                None => return None,
            };
        }
        Some(false)
    };
    // An ancestor may exit during the walk.
    ancestry().or_else(ancestry).unwrap_or(true)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_a_parent() {
        let process = Process::parse(sys::getpid(), b"7 (x) S 1 1 \xff) Z 42 7 9 0").unwrap();
        assert_eq!(process.parent, Pid::from_raw(42));
        assert!(process.is_zombie && process.session == Pid::from_raw(9));
    }

    #[test]
    fn only_strangers_are_cleared_of_descent() {
        #[allow(clippy::disallowed_methods, reason = "a child to look at")]
        let mut child = std::process::Command::new("true").spawn().unwrap();
        assert!(may_descend_from_us(child.id() as i32));
        assert!(descendants(vec![sys::getpid()]).contains(&Pid::from_child(&child)));
        child.wait().unwrap();
        assert!(may_descend_from_us(child.id() as i32), "it has vanished");
        assert!(!may_descend_from_us(0) && !may_descend_from_us(std::process::id() as i32));
    }
}
