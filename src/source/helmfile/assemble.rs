//! Replaces each marker in helmfile's output with its release's manifests.

use super::run::Run;
use crate::manifest::{self, Origin};
use crate::request::Error;
use crate::source::Outputs;

/// A release without a marker, or with two, would make a partial or doubled answer.
pub async fn assemble(
    destination: &str,
    marker: &str,
    run: Run,
    depths: Option<Vec<u32>>,
) -> Result<Outputs, Error> {
    let mut jobs: Vec<_> = run.jobs.into_iter().map(Some).collect();
    let mut outputs = Vec::new();
    for output in run.outputs {
        let stdout = String::from_utf8(output.stdout)
            .map_err(|_| Error::Program("helmfile printed text that is not UTF-8".into()))?;
        let mut pieces = stdout.split(marker);
        check_between(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            let (number, rest) = piece.split_once('\n').unwrap_or((piece, ""));
            check_between(rest)?;
            let number = number.parse::<usize>().unwrap_or(usize::MAX);
            let job = jobs.get_mut(number).and_then(Option::take);
            let job = job.ok_or(Error::Program(
                "helmfile printed a release twice, or one that it never asked for".into(),
            ))?;
            let manifests = job.manifests.await.map_err(|_| {
                Error::Program(format!(
                    "release {}: the render crashed; please report this",
                    job.name
                ))
            })??;
            let origin = Origin {
                release: Some(job.name),
                namespace: job.namespace.unwrap_or_else(|| destination.into()),
                depth: depths.as_ref().and_then(|all| all.get(number).copied()),
            };
            outputs.push((origin, manifests));
        }
    }
    match jobs.into_iter().flatten().next() {
        Some(job) => Err(Error::Program(format!(
            "helmfile did not print the manifests of release {}; remove options that redirect its output",
            job.name
        ))),
        None => Ok(outputs),
    }
}

/// An object there comes from a helm call that was not recognised as a release's, and so has
/// neither the app's settings nor its release's namespace.
fn check_between(text: &str) -> Result<(), Error> {
    let options = manifest::Options {
        allow_empty: true,
        allow_ciphertext: true,
        ..manifest::Options::default()
    };
    match manifest::finish(&[(Origin::default(), text)], &options)?.first() {
        None => Ok(()),
        Some(object) => Err(Error::Program(format!(
            "helmfile printed a {} that belongs to no release, so the Application's settings and namespace would not \
             reach it; TIPHYS_HELMFILE must be a supported helmfile, and get --args and --helm-binary as they are given",
            object.identity().kind
        ))),
    }
}
