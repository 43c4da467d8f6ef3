//! Makes a recording's calls again, for as long as helmfile would have made the same.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zeroize::Zeroizing;

use super::store::Recording;
use crate::config::Env;
use crate::digest::Digest;
use crate::request::{Error, Target};
use crate::source::helmfile::broker::{Blob, Broker};
use crate::source::helmfile::spelling::Spelling;
use crate::source::helmfile::unseen;
use crate::task::blocking;

/// New contents for helmfile's copies of files that it only passed on.
type Fresh = HashMap<PathBuf, Blob>;

/// Why a replay gave no answer.
pub enum Stop {
    /// helmfile must run, because of this.
    Stale(String),
    /// helmfile would have failed with this.
    Refused(Error),
}

/// Compares the files with the recording's, and if they serve, counts them as read. Blocks.
pub fn check_files(target: &Target, recording: &Recording) -> Result<Fresh, String> {
    let now = target.app.env.get(unseen::TARGET_REVISION);
    if let Some(then) = &recording.target_revision
        && then != now.unwrap_or_default()
    {
        return Err("the target revision has changed".into());
    }
    let mut fresh = Fresh::new();
    for change in target.workspace.changes(&recording.inputs) {
        let copies = recording.passed_on.files.get(&change.path);
        let bytes = copies
            .filter(|_| change.contents_only)
            .and_then(|_| {
                target
                    .read(&target.workspace.path().join(&change.path))
                    .ok()
            })
            .filter(|bytes| !unseen::has_refs(bytes));
        let (copies, bytes) = copies.zip(bytes).ok_or(change.to_string())?;
        add(&mut fresh, copies, bytes);
    }
    target.workspace.watch().assume(&recording.inputs);
    Ok(fresh)
}

fn add(fresh: &mut Fresh, copies: &[PathBuf], bytes: Vec<u8>) {
    let blob = Arc::new(Zeroizing::new(bytes));
    fresh.extend(copies.iter().map(|copy| (copy.clone(), blob.clone())));
}

/// The watch must have begun a record, so that what the calls write can be compared and undone.
pub async fn calls(
    target: &Arc<Target>,
    broker: &Broker,
    recording: &Arc<Recording>,
    (spelling, env): (&Spelling, &Env),
    fresh: Fresh,
) -> Result<(), Stop> {
    let mut fresh = Arc::new(fresh);
    for (number, call) in recording.tape.calls.iter().enumerate() {
        if !call.made.is_empty() {
            let (target, recording) = (target.clone(), recording.clone());
            let (spelling, fresh) = (spelling.clone(), fresh.clone());
            let restored =
                blocking(move || restore(&target, &recording, number, &spelling, &fresh));
            restored.await.map_err(|it| Stop::Stale(it.to_string()))?;
        }
        let changed = || Stop::Stale(format!("{} has changed", call.name()));
        let again = match broker.call_again(call, spelling, env).await {
            Err(error) if call.decrypts() => return Err(Stop::Refused(error)),
            again => again.ok().flatten().ok_or_else(changed)?,
        };
        if again.digest != call.answer {
            let copies = recording.passed_on.plaintexts.get(&number);
            let copies = copies.filter(|_| !unseen::has_refs(&again.printed));
            let copies = copies.ok_or_else(changed)?;
            add(Arc::make_mut(&mut fresh), copies, again.printed.to_vec());
        }
    }
    if target.workspace.watch().given(&recording.inputs) != Some(recording.given) {
        return Err(Stop::Stale("a chart that it is handed has changed".into()));
    }
    Ok(())
}

fn restore(
    target: &Target,
    recording: &Recording,
    number: usize,
    spelling: &Spelling,
    fresh: &Fresh,
) -> Result<(), Error> {
    let (tape, call) = (&recording.tape, &recording.tape.calls[number]);
    // Files can name the workspace, as a patched chart's `file://` dependencies do. A rehearsal
    // only compares them with what they were.
    let is_rehearsal = call.renders() && !call.is_final();
    let contents = |path: &Path, digest: &Digest| {
        let blob = fresh.get(path).or(tape.blobs.get(digest))?;
        Some(match !is_rehearsal && tape.spelling.shows_in(blob) {
            true => Arc::new(spelling.translate(&tape.spelling, blob)),
            false => blob.clone(),
        })
    };
    let mut made = call.made.iter();
    made.try_for_each(|made| made.restore(&target.workspace, spelling, contents))
}
