//! What one request is doing and where its time went.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::mask::{Mask, Masks};
use crate::task;

/// A kind of work. Phases overlap, so their times do not add up to the request's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Waiting for a turn.
    Queue,
    /// Receiving and unpacking the repository.
    Upload,
    /// Running helmfile.
    Helmfile,
    /// Running kustomize.
    Kustomize,
    /// Unwrapping keys and decrypting.
    Decrypt,
    /// Fetching indexes and charts.
    Charts,
    /// Running helm.
    Helm,
    /// Cleaning and checking the output.
    Manifests,
}

impl Phase {
    /// Every phase.
    pub const ALL: [Self; 8] = [
        Self::Queue,
        Self::Upload,
        Self::Helmfile,
        Self::Kustomize,
        Self::Decrypt,
        Self::Charts,
        Self::Helm,
        Self::Manifests,
    ];

    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Upload => "upload",
            Self::Helmfile => "helmfile",
            Self::Kustomize => "kustomize",
            Self::Decrypt => "decrypt",
            Self::Charts => "charts",
            Self::Helm => "helm",
            Self::Manifests => "manifests",
        }
    }
}

/// How one of helmfile's answers came about. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HelmfileRun {
    /// From a recording.
    Replayed,
    /// From helmfile itself.
    Ran {
        /// Why no recording served.
        because: String,
        /// Why this run will not serve either, reading on from "it".
        unfit: Option<String>,
    },
}

impl std::fmt::Display for HelmfileRun {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Replayed => out.write_str("replayed"),
            Self::Ran { because, unfit } => {
                write!(out, "ran, because {because}")?;
                let mut unfit = unfit.iter();
                unfit.try_for_each(|why| write!(out, ", and will again, because it {why}"))
            }
        }
    }
}

/// A shared view of one request.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Tally>>);

#[derive(Debug, Default)]
struct Tally {
    next_step: u64,
    running: BTreeMap<u64, (Phase, String)>,
    /// Since when each phase has had a running step.
    since: BTreeMap<Phase, Instant>,
    spent: BTreeMap<Phase, Duration>,
    releases: usize,
    finished: Vec<String>,
    helmfile_runs: Vec<HelmfileRun>,
    masks: Masks,
}

/// A running step, which ends when this is dropped.
#[must_use]
pub struct Step {
    progress: Progress,
    id: u64,
}

impl Progress {
    /// Starts a step. `what` reads like "helm template for release web".
    pub fn step(&self, phase: Phase, what: impl Into<String>) -> Step {
        let mut state = self.state();
        let id = state.next_step;
        state.next_step += 1;
        state.running.insert(id, (phase, what.into()));
        state.since.entry(phase).or_insert_with(Instant::now);
        Step {
            progress: self.clone(),
            id,
        }
    }

    /// Hides what `mask` knows in the running steps and in the log, until the request is gone.
    pub fn hide(&self, mask: Arc<dyn Mask>) {
        self.state().masks.add(mask);
    }

    /// The running steps, oldest first, masked.
    pub fn running(&self) -> Vec<String> {
        let state = self.state();
        let (steps, masks) = (state.running.clone(), state.masks.clone());
        drop(state);
        steps.values().map(|(_, what)| masks.apply(what)).collect()
    }

    /// Whether a repository or key service has been waited for this long, and all other work is
    /// done. helmfile and kustomize count as waiting, since they are what asked, and as the cause
    /// if a program `is_online` itself.
    pub fn is_stalled(&self, patience: Duration, is_online: bool) -> bool {
        let asks = |phase: &Phase| matches!(phase, Phase::Helmfile | Phase::Kustomize);
        let is_remote = |phase: &Phase| {
            matches!(phase, Phase::Charts | Phase::Decrypt) || is_online && asks(phase)
        };
        let state = self.state();
        let mut phases = state.since.iter();
        phases
            .clone()
            .any(|(phase, since)| is_remote(phase) && since.elapsed() >= patience)
            && phases.all(|(phase, _)| is_remote(phase) || asks(phase))
    }

    /// For how long `phase` has had at least one running step.
    pub fn spent(&self, phase: Phase) -> Duration {
        let state = self.state();
        let open = state
            .since
            .get(&phase)
            .map(Instant::elapsed)
            .unwrap_or_default();
        state.spent.get(&phase).copied().unwrap_or_default() + open
    }

    /// Notes how an answer of helmfile's came about.
    pub fn helmfile_run(&self, run: HelmfileRun) {
        self.state().helmfile_runs.push(run);
    }

    /// All such notes, in order.
    pub fn helmfile_runs(&self) -> Vec<HelmfileRun> {
        self.state().helmfile_runs.clone()
    }

    /// Forgets the releases beyond the first `count`, which will be found again.
    pub fn forget_releases(&self, count: usize) {
        let mut state = self.state();
        state.releases = state.releases.min(count);
        state.finished.truncate(count);
    }

    /// Counts a release that will be rendered.
    pub fn release_found(&self) {
        self.state().releases += 1;
    }

    /// Notes that a release has been rendered.
    pub fn release_finished(&self, name: &str) {
        self.state().finished.push(name.to_owned());
    }

    /// The releases rendered so far, and how many are known.
    pub fn releases(&self) -> (Vec<String>, usize) {
        let state = self.state();
        (state.finished.clone(), state.releases)
    }

    fn state(&self) -> MutexGuard<'_, Tally> {
        task::lock(&self.0)
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let mut state = self.progress.state();
        if let Some((phase, _)) = state.running.remove(&self.id)
            && !state.running.values().any(|(other, _)| *other == phase)
            && let Some(since) = state.since.remove(&phase)
        {
            *state.spent.entry(phase).or_default() += since.elapsed();
        }
    }
}
