//! Releases that chartify renders twice: first the user's chart, then a chart made of that output.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use zeroize::Zeroizing;

use super::{Broker, Caller, Error, lock};
use crate::chart::{ChartFiles, Contents};
use crate::digest::Digest;
use crate::helm::{Invocation, SET_FLAGS};
use crate::source::templater::{ChartRef, Order};

/// Where chartify has kustomize write a release's manifests, below the chart that it makes.
pub const BUILT: &str = "templates/kustomized.yaml";

/// Where it has helm write those of the first pass.
pub const FIRST_OUTPUT: &str = "helmx.1.rendered";

/// A first pass whose release has not come yet.
pub struct FirstPass {
    release: String,
    /// The chart, if chartify made it from a kustomization or from plain manifests.
    made: Option<Digest>,
}

/// Only in this pass does the user's chart see any values.
pub fn is_first_pass(call: &Invocation) -> bool {
    let dir = call.value("output-dir");
    dir.is_some_and(|dir| dir.ends_with(FIRST_OUTPUT))
}

/// chartify keeps finished manifests from being rendered again by moving them to `files/`.
fn is_rendered(files: &ChartFiles) -> bool {
    let mut moved = files
        .0
        .keys()
        .filter_map(|it| it.strip_prefix("files").ok());
    moved.any(|path| files.0.contains_key(path) && path.iter().any(|it| it == "templates"))
}

fn files_of(order: &Order) -> Option<(&ChartFiles, Digest)> {
    let ChartRef::Here(chart) = &order.chart else {
        return None;
    };
    match chart.contents() {
        Contents::Files(files) => Some((files, chart.digest())),
        Contents::Archive(_) => None,
    }
}

impl Broker {
    /// `defaulted` are the releases whose namespace comes from Tiphys alone.
    pub(super) fn note_first_pass(
        &self,
        order: &Order,
        defaulted: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let release = order.name.clone().unwrap_or_default();
        let mut made = None;
        if let Some((files, digest)) = files_of(order) {
            self.reading.add_chart(files, true);
            made = is_rendered(files).then_some(digest);
            let names_one = |bytes: &[u8]| {
                let mut lines = bytes.split(|byte| *byte == b'\n');
                lines.any(|line| line.starts_with(b"namespace:"))
            };
            if defaulted.contains(&release)
                && files.0.contains_key(Path::new(BUILT))
                && order.inputs.iter().any(|input| names_one(&input.bytes))
            {
                return Err(Error::Input(format!(
                    "the values of release {release} give its kustomization a namespace, which helmfile's --namespace overrides"
                )));
            }
        }
        let pass = FirstPass { release, made };
        lock(&self.ledger).first_passes.push(pass);
        Ok(())
    }

    /// The first pass of a release's last call. Without one, a chart that chartify has rendered
    /// already never saw the app's settings.
    pub(super) fn take_first_pass(
        &self,
        order: &Order,
        chart: &Path,
        has_settings: bool,
    ) -> Result<Option<FirstPass>, Error> {
        let release = order.name.as_deref().unwrap_or_default();
        let is_copy = chart.starts_with(self.target.workspace.tmp());
        let pass = {
            let passes = &mut lock(&self.ledger).first_passes;
            let at = passes
                .iter()
                .position(|it| is_copy && it.release == release);
            at.map(|at| passes.remove(at))
        };
        let Some((files, _)) = files_of(order).filter(|_| pass.is_none()) else {
            return Ok(pass);
        };
        self.reading.add_chart(files, false);
        if is_copy && has_settings && is_rendered(files) {
            return Err(Error::Program(format!(
                "release {release} is patched, but helmfile's first render of it was not recognised, so the \
                 Application's settings would be lost; TIPHYS_HELMFILE must be a supported helmfile"
            )));
        }
        Ok(None)
    }

    /// Whether this call of kustomize would move all of a release's objects into a namespace that is
    /// only its default.
    pub(super) fn would_move_objects(&self, caller: &Caller, args: &[String]) -> bool {
        let plan = lock(&self.plan).clone();
        let release = caller.cwd.file_name().unwrap_or_default().to_string_lossy();
        args.iter().take(3).eq(["edit", "set", "namespace"])
            && caller.cwd.starts_with(self.target.workspace.tmp())
            && plan.is_some_and(|plan| plan.defaulted.contains(&*release))
    }
}

/// What a release is given, less its namespace, as text that is equal between two runs.
pub fn summary(order: &Order, first_pass: Option<FirstPass>) -> Zeroizing<String> {
    // A chart that chartify made has the namespace written into its objects by now.
    let mut text = Zeroizing::new(match (first_pass.and_then(|it| it.made), &order.chart) {
        (Some(made), _) => hex::encode(made),
        (None, ChartRef::Here(chart)) => hex::encode(chart.digest()),
        (None, ChartRef::Remote(wanted)) => format!("{} {:?}", wanted.chart, wanted.version),
    });
    for (flag, value) in order.flags.flags() {
        if SET_FLAGS.contains(&flag) || flag.starts_with("post-renderer") {
            let _ = write!(text, "\n{flag} {}", value.unwrap_or_default());
        }
    }
    for input in &order.inputs {
        let values = String::from_utf8_lossy(&input.bytes);
        let _ = write!(text, "\n{:?}\n{values}", input.key);
    }
    text
}
