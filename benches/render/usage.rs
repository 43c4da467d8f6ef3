//! What a server and its descendants use, from /proc.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

const SAMPLE_EVERY: Duration = Duration::from_millis(10);

/// The cost of one piece of work.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seconds: f64,
    /// Of the server and the programs that it waited for.
    pub cpu_seconds: f64,
    /// The highest sample of their private memory together, in KiB; 0 if it was not sampled.
    pub peak: u64,
}

/// Times `work`. Sampling the memory takes processor time, so it is optional.
pub fn measure<T>(pid: u32, sample: bool, work: impl FnOnce() -> T) -> (T, Usage) {
    let done = AtomicBool::new(!sample);
    let cpu_before = cpu_seconds(pid);
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            while !done.load(Ordering::Relaxed) {
                let started = Instant::now();
                peak = peak.max(private_memory(pid));
                thread::sleep(SAMPLE_EVERY.max(started.elapsed() * 5));
            }
            peak
        });
        let start = Instant::now();
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let seconds = start.elapsed().as_secs_f64();
        done.store(true, Ordering::Relaxed);
        let usage = Usage {
            seconds,
            cpu_seconds: cpu_seconds(pid) - cpu_before,
            peak: sampler.join().unwrap(),
        };
        (
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            usage,
        )
    })
}

/// A line of the process's status, such as `VmRSS` or `VmHWM`, in KiB; 0 if it has ended.
pub fn status(pid: u32, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
    value.map_or(0, |value| value.parse().unwrap())
}

/// Leaves out the programs' own files, which all their processes share.
fn private_memory(pid: u32) -> u64 {
    let parents: Vec<(u32, u32)> = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(|process| Some((process, stat(process)?.split(' ').nth(1)?.parse().ok()?)))
        .collect();
    let (mut family, mut total) = (vec![pid], 0);
    while let Some(member) = family.pop() {
        total += status(member, "RssAnon");
        let children = parents.iter().filter(|(_, parent)| *parent == member);
        family.extend(children.map(|(child, _)| child));
    }
    total
}

/// The fields of the process's `stat` that follow its name.
fn stat(pid: u32) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.to_owned())
}

fn cpu_seconds(pid: u32) -> f64 {
    let stat = stat(pid).unwrap();
    // utime, stime, cutime and cstime.
    let fields = stat.split(' ').skip(11).take(4);
    let ticks: f64 = fields.map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
