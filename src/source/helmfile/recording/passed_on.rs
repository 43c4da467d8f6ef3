//! The files that helmfile only passed on to helm, so that a replay may give helm their new bytes.
//!
//! For a release's plain value file, helmfile looks at the path, opens it and creates a copy, with
//! no call in between; no template function does that. A `secrets:` file's plaintext goes the same
//! way, from a file that helmfile writes beside it. A file counts only if every one of its openings
//! was such, and each copy had its bytes and went to nothing but a release's last `helm template`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use crate::digest::Digest;
use crate::process::{Passed, Run, Use};
use crate::request::Target;
use crate::source::helmfile::broker::Tape;
use crate::source::helmfile::unseen;

/// The copies that helmfile made of each such file. Paths are relative to the workspace.
#[derive(Default)]
pub struct PassedOn {
    pub files: HashMap<PathBuf, Vec<PathBuf>>,
    /// By the number of the call that decrypted it.
    pub plaintexts: HashMap<usize, Vec<PathBuf>>,
}

impl PassedOn {
    /// Blocks.
    pub fn of(target: &Target, run: &Run, tape: &Tape) -> Self {
        // The contents of each file that only final calls were given.
        let mut given: HashMap<&Path, Option<&Digest>> = HashMap::new();
        for call in &tape.calls {
            let is_final = call.is_final();
            for made in &call.made {
                let digest = made.file().filter(|_| is_final);
                let known = given.entry(&made.root).or_insert(digest);
                *known = known.filter(|_| *known == digest);
            }
        }
        let copies = |passed: &Passed, digest: &Digest| -> Option<Vec<PathBuf>> {
            let is_copy = |(spelled, copy): &(PathBuf, PathBuf)| {
                !spelled.as_os_str().as_encoded_bytes().ends_with(b"gotmpl")
                    && given.get(copy.as_path()) == Some(&Some(digest))
                    && !run.passed.contains_key(copy)
            };
            (passed.reads == passed.copies.len() && passed.copies.iter().all(is_copy))
                .then(|| passed.copies.iter().map(|it| it.1.clone()).collect())
        };

        let mut found = Self::default();
        let tree = target.tree().watched_by(None);
        for (path, _) in run.inputs.uses().filter(|it| it.1 == Use::Read) {
            let limit = target.scope.config.limits.chart_size;
            if let Some(passed) = run.passed.get(path).filter(|it| !it.copies.is_empty())
                && let Ok(bytes) = tree.read(&target.workspace.path().join(path), limit, "")
                && !unseen::has_refs(&bytes)
                && let Some(copies) = copies(passed, &Sha256::digest(&bytes).into())
            {
                found.files.insert(path.into(), copies);
            }
        }
        for (number, call) in tape.calls.iter().enumerate() {
            let twins = tape.calls.iter().filter(|it| it.answer == call.answer);
            // Of two equal plaintexts, nothing tells which went where.
            if !call.decrypts() || call.answer_has_refs || twins.count() > 1 {
                continue;
            }
            let written = run
                .passed
                .values()
                .filter(|it| it.made == Some(call.answer));
            let all: Option<Vec<_>> = written.map(|it| copies(it, &call.answer)).collect();
            if let Some(all) = all.filter(|all| !all.is_empty()) {
                found.plaintexts.insert(number, all.concat());
            }
        }
        found
    }
}
