//! Takes back what a run of helmfile has done, so that it can run again.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Broker, Error, lock};
use crate::process::Output;
use crate::source::helmfile::environment::Environment;
use crate::task::blocking;
use crate::workspace::Journal;

/// A state of the broker to go back to.
pub struct Mark {
    jobs: usize,
    first_passes: usize,
    releases: usize,
    output: usize,
}

impl Broker {
    /// Runs helmfile, and again for as long as the gateway can mend what its sops failed on.
    pub async fn run(
        &self,
        environment: &Environment,
        args: Vec<String>,
        whole_stderr: bool,
    ) -> Result<Output, Error> {
        let mark = self.mark();
        loop {
            let holds_keys = self
                .gateway
                .is_bypassed(&|name| environment.get(name).map(Into::into));
            let output = environment.helmfile(args.clone(), whole_stderr).await?;
            self.gateway.settle(holds_keys).await;
            let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
            // A hook may have swallowed the refusal, so even a run that succeeded is repeated.
            if !self.gateway.steps_aside()
                && (output.status.success() || !Box::pin(self.gateway.mend(&stderr)).await?)
            {
                return Ok(output);
            }
            self.spoil_tape("needs a second run to open a file");
            self.rewind(&mark);
            // What an earlier helmfile of this run wrote has to stay.
            if mark.jobs == 0 {
                self.take_back().await?;
            }
        }
    }

    /// Undoes what the hooks of a failed run wrote, and keeps what the gateway has mended.
    async fn take_back(&self) -> Result<(), Error> {
        let Some(journal) = lock(&self.journal).clone() else {
            return Ok(());
        };
        let mut mended = Vec::new();
        for path in self.gateway.stand_ins() {
            mended.push((self.target.read(&path)?, path));
        }
        undo(journal).await?;
        for (bytes, path) in mended {
            // A file that a hook made is gone, and the hook makes it again.
            if self.target.read(&path).is_ok() {
                self.target.tree().remove_file(&path)?;
                self.target.tree().write(&path, &bytes)?;
            }
        }
        Ok(())
    }

    /// How far the calls have got.
    pub fn mark(&self) -> Mark {
        let ledger = lock(&self.ledger);
        Mark {
            jobs: ledger.jobs.len(),
            first_passes: ledger.first_passes.len(),
            releases: self.target.scope.progress.releases().1,
            output: self.output.load(Ordering::Relaxed),
        }
    }

    /// Drops the releases that have come since.
    pub fn rewind(&self, mark: &Mark) {
        let mut ledger = lock(&self.ledger);
        ledger.jobs.truncate(mark.jobs);
        ledger.first_passes.truncate(mark.first_passes);
        self.target.scope.progress.forget_releases(mark.releases);
        self.output.store(mark.output, Ordering::Relaxed);
    }
}

/// Puts the files back as `journal` has kept them.
pub async fn undo(journal: Arc<Journal>) -> Result<(), Error> {
    let undone = blocking(move || journal.undo()).await;
    undone.map_err(|cause| Error::Io("take back what helmfile's hooks wrote", cause))
}
