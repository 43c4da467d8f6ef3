//! How much memory there is, and how much of it cannot be reclaimed.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use rustix::process::{self as sys, Pid};

use crate::process::family::Process;

/// cgroup v1 writes "no limit" as a number above this.
const NO_LIMIT: u64 = 1 << 60;

/// Where a version of cgroups keeps what is needed here.
#[derive(Debug)]
struct Layout {
    /// As `/proc/self/cgroup` names it, which is also its directory.
    controller: &'static str,
    limit: &'static str,
    /// The lines of `memory.stat` that the kernel cannot drop. Memory volumes are `shmem`.
    held: &'static [&'static str],
}

static LAYOUTS: [Layout; 2] = [
    Layout {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        held: &["total_rss", "total_shmem"],
    },
    Layout {
        controller: "",
        limit: "memory.max",
        held: &["anon", "shmem", "pagetables", "slab_unreclaimable"],
    },
];

/// A limit, and the way to measure against it.
#[derive(Debug)]
pub(super) struct Gauge {
    pub(super) limit: u64,
    /// The cgroup that sets the limit. Without one, only our own processes count.
    cgroup: Option<(PathBuf, &'static Layout)>,
}

/// A program with all that it has started.
#[derive(Default)]
pub(super) struct Brood {
    pub(super) members: Vec<Pid>,
    pub(super) bytes: u64,
    /// The CPU time of those that are alive.
    pub(super) ticks: u64,
}

impl Gauge {
    /// For the operator's limit, or else the container's, if there is one.
    pub(super) fn new(given: Option<u64>) -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let cgroup = None;
        given.map(|limit| Self { limit, cgroup }).or_else(|| {
            let groups = read_to_string("/proc/self/cgroup").ok()?;
            Self::of_cgroup(Path::new("/sys/fs/cgroup"), &groups)
        })
    }

    /// The tightest limit from our cgroup upwards. A container without a cgroup namespace is told
    /// a path that it cannot see, and has its own cgroup at the top.
    fn of_cgroup(mounts: &Path, groups: &str) -> Option<Self> {
        let limits = |layout: &'static Layout| {
            let own = groups.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                let is_ours = controllers.split(',').any(|it| it == layout.controller);
                is_ours.then(|| Path::new(path.trim_start_matches('/')))
            });
            own.into_iter()
                .flat_map(Path::ancestors)
                .filter_map(move |group| {
                    let dir = mounts.join(layout.controller).join(group);
                    let text = read_to_string(dir.join(layout.limit)).ok()?;
                    let limit = text
                        .trim()
                        .parse::<u64>()
                        .ok()
                        .filter(|it| *it < NO_LIMIT)?;
                    let cgroup = Some((dir, layout));
                    Some(Self { limit, cgroup })
                })
        };
        let all = LAYOUTS.iter().flat_map(limits);
        all.min_by_key(|gauge: &Self| gauge.limit)
    }

    /// The bytes in use, of which our programs hold `programs`.
    pub(super) fn used(&self, programs: u64) -> u64 {
        let in_cgroup = self.cgroup.as_ref().and_then(|(dir, layout)| {
            let stat = read_to_string(dir.join("memory.stat")).ok()?;
            let lines = stat.lines().filter_map(|line| line.split_once(' '));
            let held = lines.filter(|(name, _)| layout.held.contains(name));
            Some(held.filter_map(|(_, it)| it.parse::<u64>().ok()).sum())
        });
        in_cgroup.unwrap_or_else(|| private_bytes(sys::getpid()) + programs)
    }
}

impl Brood {
    /// What lies below `supervisor` among `all`.
    pub(super) fn below(supervisor: Pid, all: &[Process]) -> Self {
        let mut brood = Self::default();
        let mut parents = vec![(supervisor, 0)];
        while let Some((parent, parents_bytes)) = parents.pop() {
            for child in all.iter().filter(|it| it.parent == Some(parent)) {
                let bytes = private_bytes(child.pid);
                // Until it starts a program of its own, a child shows its parent's memory too.
                let shared = if child.is_fork { parents_bytes } else { 0 };
                brood.bytes += bytes.saturating_sub(shared);
                brood.ticks += child.ticks;
                brood.members.push(child.pid);
                parents.push((child.pid, bytes));
            }
        }
        brood
    }
}

/// Resident memory without mapped files; 0 for a process that has gone.
fn private_bytes(pid: Pid) -> u64 {
    let text = read_to_string(format!("/proc/{}/statm", pid.as_raw_pid())).unwrap_or_default();
    let field = |at| {
        text.split(' ')
            .nth(at)
            .and_then(|it| it.parse::<u64>().ok())
    };
    let pages = field(1).unwrap_or(0).saturating_sub(field(2).unwrap_or(0));
    pages * rustix::param::page_size() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(groups: &str, files: &[(&str, &str)]) -> Option<(u64, u64)> {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = dir.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Gauge::of_cgroup(dir.path(), groups).map(|gauge| (gauge.limit, gauge.used(0)))
    }

    #[test]
    fn finds_the_tightest_limit_in_either_version() {
        let two = [
            ("pod/box/memory.max", "max\n"),
            ("pod/memory.max", "1000\n"),
            (
                "pod/memory.stat",
                "anon 10\nfile 500\nshmem 5\nanon_thp 8\n",
            ),
            ("memory.max", "2000\n"),
        ];
        assert_eq!(read("0::/pod/box\n", &two), Some((1000, 15)));
        let one = [
            ("memory/memory.limit_in_bytes", "3000\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 20\ntotal_shmem 2\n"),
        ];
        assert_eq!(read("4:memory:/not/seen\n0::/\n", &one), Some((3000, 22)));
        let none = [("memory/memory.limit_in_bytes", "9223372036854771712\n")];
        assert_eq!(read("4:memory:/\n", &none), None);
        assert_eq!(read("0::/\n", &[("memory.max", "max\n")]), None);
    }
}
