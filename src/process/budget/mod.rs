//! One memory budget for the programs of all requests.
//!
//! When the kernel kills for memory it takes the whole container, and the repo-server's readiness
//! with it. So programs start only while there is room, are paused while older ones grow, and as
//! a last resort the largest is killed here, which fails one request.

mod gauge;
mod plan;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::process::{self as sys, Pid, Signal};
use tokio::sync::oneshot;

use super::family::Process;
use super::{Command, Error};
use crate::config::Settings;
use crate::task;
use crate::telemetry::{Phase, Progress, Step, metrics};
use gauge::{Brood, Gauge};
use plan::{Need, plan};

const MIB: u64 = 1 << 20;
/// The room that a program gets at least, where the limit is ample.
const STEP: u64 = 128 * MIB;
/// A program rests once it has, for this long, neither grown by `GROWTH` nor used `WORK` ticks of
/// CPU. Size alone would not tell: a Go heap stays level between its leaps.
const REST_AFTER: Duration = Duration::from_secs(1);
const GROWTH: u64 = 2 * MIB;
const WORK: u64 = 3;
/// Resting programs get this long to end, before they are taken to be waiting for another.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// Memory is measured often enough for programs that take this many bytes a millisecond.
const FASTEST_GROWTH: u64 = 8 * MIB;

/// The limit, and who is using it.
pub(super) struct Budget {
    gauge: Option<Gauge>,
    /// What Go programs are told. In the sandbox they cannot read the cgroup for themselves.
    shares: Vec<(&'static str, String)>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    next_number: u64,
    requests: BTreeMap<u64, (PathBuf, Progress)>,
    runs: BTreeMap<u64, Run>,
    /// The bytes in use by anything but `runs`.
    others: u64,
    /// When a program last ended, or an awaited one came.
    last_change: Option<Instant>,
    is_watched: bool,
}

struct Run {
    request: u64,
    is_awaited: bool,
    progress: Progress,
    /// Until it may start.
    start: Option<oneshot::Sender<()>>,
    /// While it may not run.
    held: Option<Step>,
    supervisor: Option<Pid>,
    is_frozen: bool,
    is_killed: bool,
    bytes: u64,
    /// When it was last seen at work, with its bytes and ticks then.
    stirred: (Instant, u64, u64),
}

/// Until this is dropped, the programs that run in a request's workspace are within the budget.
#[must_use]
pub struct Account(Arc<Budget>, u64);

/// One program's place in the budget, if it has one.
pub(super) struct Lease(Option<(Arc<Budget>, u64)>);

impl Budget {
    pub(super) fn new(settings: &Settings) -> Arc<Self> {
        let gauge = Gauge::new(settings.memory_limit);
        let cores = std::thread::available_parallelism().ok();
        // A soft limit: near it, Go collects garbage sooner than GOGC says.
        let heap = gauge.as_ref().map(|gauge| ceiling(gauge) / 4);
        let share = |(name, ours): (&'static str, Option<String>)| {
            Some((name, settings.env.get(name).map(str::to_owned).or(ours)?))
        };
        let shares = [
            ("GOMAXPROCS", cores.map(|it| it.to_string())),
            ("GOMEMLIMIT", heap.map(|it| format!("{}MiB", it / MIB))),
        ];
        Arc::new(Self {
            gauge,
            shares: shares.into_iter().filter_map(share).collect(),
            ledger: Mutex::default(),
        })
    }

    pub(super) fn limit(&self) -> Option<u64> {
        self.gauge.as_ref().map(|gauge| gauge.limit)
    }

    pub(super) fn open(self: &Arc<Self>, workspace: &Path, progress: &Progress) -> Account {
        let mut ledger = self.ledger();
        let number = ledger.number();
        let request = (workspace.to_owned(), progress.clone());
        ledger.requests.insert(number, request);
        Account(self.clone(), number)
    }

    /// Tells `command` its share, and waits until it may start. What runs outside a workspace is
    /// one of the operator's small helpers, and never waits.
    pub(super) async fn admit(self: &Arc<Self>, command: &mut Command) -> Lease {
        let (start, started) = oneshot::channel();
        let lease = Lease(self.enter(command, start).map(|run| (self.clone(), run)));
        let _ = started.await;
        lease
    }

    fn enter(self: &Arc<Self>, command: &mut Command, start: oneshot::Sender<()>) -> Option<u64> {
        let mut ledger = self.ledger();
        let (request, progress) = ledger.requests.iter().find_map(|(number, request)| {
            let is_inside = command.cwd.starts_with(&request.0);
            is_inside.then(|| (*number, request.1.clone()))
        })?;
        let shares = self.shares.iter().map(|(name, value)| (*name, &**value));
        command.env = shares.chain(command.env.iter()).collect();

        let gauge = self.gauge.as_ref()?;
        let number = ledger.number();
        let is_nested = ledger.runs.values().any(|run| run.request == request);
        let run = Run {
            request,
            is_awaited: command.is_awaited || is_nested,
            progress,
            start: Some(start),
            held: None,
            supervisor: None,
            is_frozen: false,
            is_killed: false,
            bytes: 0,
            stirred: (Instant::now(), 0, 0),
        };
        if run.is_awaited {
            ledger.last_change = Some(Instant::now());
        }
        ledger.runs.insert(number, run);
        ledger.settle(gauge);
        if !ledger.is_watched {
            // A thread of its own, since a busy runtime would look too late.
            let budget = self.clone();
            let watcher = std::thread::Builder::new().spawn(move || budget.watch());
            ledger.is_watched = watcher.is_ok();
        }
        Some(number)
    }

    /// Measures and acts, until no program is left.
    fn watch(&self) {
        let Some(gauge) = &self.gauge else { return };
        loop {
            let room = self.ledger().room(gauge);
            std::thread::sleep(Duration::from_millis((room / FASTEST_GROWTH).clamp(10, 50)));
            let (supervisors, was_killing) = {
                let mut ledger = self.ledger();
                if ledger.runs.is_empty() {
                    ledger.is_watched = false;
                    return;
                }
                let runs = ledger.runs.iter();
                let runs = runs.filter_map(|(number, run)| Some((*number, run.supervisor?)));
                let is_killing = ledger.runs.values().any(|run| run.is_killed);
                (Vec::from_iter(runs), is_killing)
            };
            let all = Process::all();
            let brood = |(number, supervisor)| (number, Brood::below(supervisor, &all));
            let broods: BTreeMap<u64, Brood> = supervisors.into_iter().map(brood).collect();
            let programs = broods.values().map(|brood| brood.bytes).sum();
            let used = gauge.used(programs);

            let mut ledger = self.ledger();
            ledger.others = used.saturating_sub(programs);
            for (number, run) in &mut ledger.runs {
                run.measured(broods.get(number).unwrap_or(&Brood::default()));
            }
            // One at a time: the memory of the last takes a moment to come back.
            if ledger.room(gauge) == 0 && !was_killing {
                ledger.condemn_largest();
            }
            ledger.settle(gauge);
            for (number, brood) in &broods {
                if let Some(signal) = ledger.runs.get_mut(number).and_then(Run::signal) {
                    for pid in &brood.members {
                        let _ = sys::kill_process(*pid, signal);
                    }
                }
            }
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        task::lock(&self.ledger)
    }
}

impl std::fmt::Debug for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.gauge.fmt(f)
    }
}

/// The rest of the limit is for the programs' code, and for growth between two measurements.
fn ceiling(gauge: &Gauge) -> u64 {
    gauge.limit / 10 * 9
}

impl Ledger {
    fn number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number
    }

    fn room(&self, gauge: &Gauge) -> u64 {
        let programs: u64 = self.runs.values().map(|run| run.bytes).sum();
        ceiling(gauge).saturating_sub(self.others + programs)
    }

    fn condemn_largest(&mut self) {
        if let Some(run) = self.runs.values_mut().max_by_key(|run| run.bytes)
            && run.bytes > 0
        {
            run.is_killed = true;
        }
    }

    /// Starts, holds and releases programs by the plan. The watcher sends the signals.
    fn settle(&mut self, gauge: &Gauge) {
        let needs: Vec<Need> = self.runs.values().map(Run::need).collect();
        let is_stuck = self.last_change.is_none_or(|at| at.elapsed() > STUCK_AFTER);
        let step = STEP.min(gauge.limit / 8);
        let may_run = plan(&needs, self.room(gauge), step, is_stuck);
        for (run, may_run) in self.runs.values_mut().zip(may_run) {
            if !may_run {
                let why = "waiting for memory behind other programs";
                run.held
                    .get_or_insert_with(|| run.progress.step(Phase::Queue, why));
                continue;
            }
            if run.held.take().is_some() {
                run.stirred.0 = Instant::now();
            }
            if let Some(start) = run.start.take() {
                let _ = start.send(());
            }
        }
    }
}

impl Run {
    fn measured(&mut self, now: &Brood) {
        self.bytes = now.bytes;
        let (when, bytes, ticks) = self.stirred;
        self.stirred = if now.bytes > bytes + GROWTH || now.ticks >= ticks + WORK {
            (Instant::now(), now.bytes, now.ticks)
        } else {
            (when, bytes.min(now.bytes), ticks.min(now.ticks))
        };
    }

    fn need(&self) -> Need {
        let is_running = self.start.is_none() && self.held.is_none();
        let is_steady = is_running && self.stirred.0.elapsed() > REST_AFTER;
        Need {
            request: self.request,
            is_awaited: self.is_awaited,
            has_started: self.start.is_none(),
            is_resting: is_steady || self.is_killed,
            bytes: self.bytes,
        }
    }

    /// What its processes must be sent. The first two are repeated, for those that were born late.
    fn signal(&mut self) -> Option<Signal> {
        let was_frozen = std::mem::replace(&mut self.is_frozen, self.held.is_some());
        if self.is_killed {
            Some(Signal::KILL)
        } else if self.is_frozen {
            Some(Signal::STOP)
        } else {
            was_frozen.then_some(Signal::CONT)
        }
    }
}

impl Lease {
    pub(super) fn started(&self, supervisor: Option<Pid>) {
        if let Some((budget, number)) = &self.0
            && let Some(run) = budget.ledger().runs.get_mut(number)
        {
            run.supervisor = supervisor;
        }
    }

    /// Fails if `program` was killed for its memory.
    pub(super) fn check(&self, program: &str) -> Result<(), Error> {
        let killed = self.0.as_ref().and_then(|(budget, number)| {
            let is_killed = budget.ledger().runs.get(number)?.is_killed;
            budget.limit().filter(|_| is_killed)
        });
        let Some(limit) = killed else { return Ok(()) };
        metrics::refusal("limit");
        Err(Error::TooMuchMemory {
            program: program.into(),
            limit_mib: limit / MIB,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((budget, number)) = &self.0
            && let Some(gauge) = &budget.gauge
        {
            let mut ledger = budget.ledger();
            ledger.runs.remove(number);
            ledger.last_change = Some(Instant::now());
            ledger.settle(gauge);
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.0.ledger().requests.remove(&self.1);
    }
}
