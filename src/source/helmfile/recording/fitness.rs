//! Whether a run may depend on something that the watch cannot see.

use std::fs::File;
use std::io::Read;

use super::store::Recording;
use crate::process::Use;
use crate::request::Target;
use crate::source::helmfile::unseen;

/// Why the run must not be replayed, reading on from "it". Blocks.
pub fn objection(target: &Target, recording: &Recording) -> Option<String> {
    let mut signs = recording.command.signs.clone();
    signs.merge(&recording.tape.signs);
    let limit = target.scope.config.limits.chart_size;
    for (key, how) in recording.inputs.uses() {
        if how != Use::Read || recording.passed_on.files.contains_key(key) {
            continue;
        }
        let path = target.workspace.path().join(key);
        let place = || target.tree().display(&path);
        match text_of(&path, limit) {
            Some(text) => signs.add(&text, place),
            None => return Some(format!("cannot be checked, going by {}", place())),
        }
    }
    signs.objection().or_else(|| {
        let shows = |text| unseen::shows(&target.app.revision, text);
        told(recording)
            .any(shows)
            .then(|| "gives helm the revision".into())
    })
}

/// The app's target revision, if it shows in the run's outcome and so has to stay the same.
pub fn shown_target(target: &Target, recording: &Recording) -> Option<String> {
    let name = target.app.env.get(unseen::TARGET_REVISION);
    let name = name.unwrap_or_default();
    let shows = |text: &[u8]| memchr::memmem::find(text, name.as_bytes()).is_some();
    told(recording).any(shows).then(|| name.to_owned())
}

/// All that helmfile gave helm, or printed.
fn told(recording: &Recording) -> impl Iterator<Item = &[u8]> {
    let tape = &recording.tape;
    let args = tape.calls.iter().flat_map(|call| &call.args);
    let streams = tape.calls.iter().flat_map(|call| &call.streams);
    let files = tape.blobs.values().chain(streams).map(|blob| &blob[..]);
    args.map(|arg| arg.as_bytes())
        .chain(files)
        .chain([&recording.stdout[..]])
}

/// Nothing for a program or a library, which is no template.
fn text_of(path: &std::path::Path, limit: u64) -> Option<Vec<u8>> {
    let (mut file, mut text) = (File::open(path).ok()?, Vec::new());
    file.by_ref().take(4).read_to_end(&mut text).ok()?;
    if text != b"\x7fELF" {
        file.take(limit).read_to_end(&mut text).ok()?;
    }
    (text.len() as u64 <= limit).then_some(text)
}
