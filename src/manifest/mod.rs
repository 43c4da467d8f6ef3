//! Rendered manifests, kept as text: split, check and edit in place.
//!
//! Argo CD reads YAML 1.1, so a round trip through another library could change what `0755` or
//! `yes` means. Documents are parsed only to be inspected, and changes are spliced into the text.
//!
//! This module imports only a constant of `sops`, so that a fuzz target can include the two.

mod ciphertext;
mod draft;
mod edit;
mod emit;
mod error;
mod file;
mod json;
mod node;
mod object;
mod parse;
mod relax;
mod scalar;
mod scope;
mod split;
mod sync;
#[cfg(test)]
mod tests;

pub use ciphertext::is_for_operator;
pub use draft::Options;
pub use error::{Defect, Error, Place};
pub use file::{documents, from_source, parse_file};
pub use node::{Content, Node};
pub use object::{Identity, Object, Origin};
pub use scalar::Scalar;

use std::sync::Arc;

use draft::Draft;
use edit::Patch;

/// One output's objects, and what ties them to the other outputs of an app.
pub struct Finished {
    /// In order.
    pub objects: Vec<Object>,
    /// Each object's wave before it was moved, and the kind that it defines.
    ties: Vec<(i64, Option<(String, String)>)>,
    /// What all outputs together said when they were finished.
    setting: Arc<(scope::Scopes, sync::Shifts)>,
}

/// Turns each release's output into checked objects, in order. Blocks.
pub fn finish(outputs: &[(Origin, &str)], options: &Options) -> Result<Vec<Object>, Error> {
    let all = finish_rest(outputs, options, &vec![None; outputs.len()])?;
    Ok(all
        .into_iter()
        .flatten()
        .flat_map(|it| it.objects)
        .collect())
}

/// As [`finish`], given for each output what the same origin, text and options came to earlier, if
/// anything. Gives `None` where that still holds.
pub fn finish_rest(
    outputs: &[(Origin, &str)],
    options: &Options,
    known: &[Option<&Finished>],
) -> Result<Vec<Option<Finished>>, Error> {
    let mut room = parse::Room::for_text(outputs.iter().map(|(_, text)| text.len()).sum());
    let mut read = |number: usize| {
        let ((origin, output), mut drafts) = (&outputs[number], Vec::new());
        for document in split::documents(output) {
            draft::read(origin, &document, options, &mut room, &mut drafts)?;
        }
        Ok::<_, Error>(drafts)
    };
    let (mut drafted, mut ties) = (Vec::new(), Vec::new());
    for (number, known) in known.iter().enumerate() {
        let drafts = known.is_none().then(|| read(number)).transpose()?;
        let own = drafts
            .iter()
            .flatten()
            .map(|it| (it.wave, it.defines.clone()));
        ties.push(known.map_or_else(|| own.collect(), |known| known.ties.clone()));
        drafted.push(drafts);
    }
    if ties.iter().all(Vec::is_empty) && !options.allow_empty {
        return Err(Error::Empty);
    }

    let scopes = scope::Scopes::new(ties.iter().flatten().filter_map(|it| it.1.clone()));
    let waves = outputs.iter().zip(&ties).flat_map(|((origin, _), ties)| {
        ties.iter()
            .filter_map(|(wave, _)| Some((origin.depth?, *wave)))
    });
    let setting = Arc::new((scopes, sync::Shifts::new(waves)));
    let mut all = Vec::new();
    for (number, (drafts, ties)) in drafted.into_iter().zip(ties).enumerate() {
        if known[number].is_some_and(|known| known.setting == setting) {
            all.push(None);
            continue;
        }
        let drafts = drafts.map_or_else(|| read(number), Ok)?.into_iter();
        let objects = drafts.map(|draft| complete(draft, &setting.0, &setting.1));
        all.push(Some(Finished {
            objects: objects.collect::<Result<_, _>>()?,
            ties,
            setting: setting.clone(),
        }));
    }
    Ok(all)
}

/// Makes the changes to one object, some of which depend on all the others.
fn complete(
    mut draft: Draft<'_>,
    scopes: &scope::Scopes,
    shifts: &sync::Shifts,
) -> Result<Object, Error> {
    let mut patch = Patch::default();
    if let Some(api_version) = draft.new_api_version {
        patch.set(&["apiVersion"], api_version);
    }
    let identity = &mut draft.identity;
    if scopes.is_cluster_scoped(&identity.group, &identity.kind) {
        identity.namespace.clear();
    } else if identity.namespace.is_empty() && !draft.origin.namespace.is_empty() {
        identity.namespace.clone_from(&draft.origin.namespace);
        patch.set(&["metadata", "namespace"], &identity.namespace);
    }
    if let Some(wave) = shifts.moved(draft.origin.depth, draft.wave) {
        patch.set(&["metadata", "annotations", sync::WAVE], &wave.to_string());
    }
    if let Some(sync_options) = &draft.new_sync_options {
        patch.set(&["metadata", "annotations", sync::OPTIONS], sync_options);
    }
    draft.into_object(&patch)
}
