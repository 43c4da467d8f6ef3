//! Runs the real helmfile against the broker, and puts the deferred renders in their places.

mod broker;
mod command;
mod environment;
mod gateway;
mod git_credentials;
mod guest;
mod legacy;
mod matching;
mod namespace;
mod originals;
mod refs;
mod scripts;
mod stderr;
mod survey;
mod variables;
mod waves;

pub(super) use guest::with_helm;
pub use legacy::{discovery_answer, is_given_by_variables, may_be_written};
pub(super) use refs::resolve_refs;

use std::path::Path;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::templater::Templater;
use super::{Context, Outputs};
use crate::manifest::Origin;
use crate::process::Output;
use crate::request::values::Loader;
use crate::request::{Error, Overrides};
use crate::task::blocking;
use crate::workspace::{Kind, Tree};
use broker::{Broker, Job, Plan};
use command::CommandLine;
use environment::Environment;
use survey::Survey;

/// helmfile's exit status when no release matched.
const NO_MATCH: i32 = 3;

const HELMFILES: [(&str, Kind); 3] = [
    ("helmfile.yaml", Kind::File),
    ("helmfile.yaml.gotmpl", Kind::File),
    ("helmfile.d", Kind::Directory),
];

/// The helmfile that helmfile itself would find in `dir`.
pub fn default_file(tree: &Tree, dir: &Path) -> Option<&'static str> {
    let present = |(name, kind): &&(&str, Kind)| tree.has(&dir.join(name), *kind);
    HELMFILES.iter().find(present).map(|(name, _)| *name)
}

pub(super) async fn render(context: &Context<'_>) -> Result<Outputs, Error> {
    let templater = Templater::new(context)?;
    let (mut environment, listener) = Environment::prepare(context, templater.helm()).await?;
    let broker = Broker::new(context, templater, &environment)?;
    environment.set_token(broker.token());
    tokio::select! {
        outputs = template(&context.loader, &broker, environment) => outputs,
        Err(error) = broker.serve(listener) => Err(error),
    }
}

async fn template(
    loader: &Loader,
    broker: &Broker,
    mut environment: Environment,
) -> Result<Outputs, Error> {
    let (target, reads) = (&environment.target.clone(), &broker.namespace_reads);
    scripts::run(target, &mut environment).await?;
    let line = CommandLine::of(target, loader, &environment).await?;
    let value_files = loader
        .listed(target, &target.parameters.value_files)
        .await?;

    let arm = line.namespace_is_open;
    let (surveyed, armed) = (target.clone(), arm.then(|| reads.clone()));
    let mut survey = blocking(move || Survey::take(&surveyed, armed.as_deref())).await?;
    let overrides = Arc::new(Overrides::of(target));
    let plan = Plan {
        value_files,
        overrides: overrides.clone(),
        options: line.helm_options.clone(),
        originals: std::mem::take(&mut survey.originals),
        namespace_is_open: arm,
    };
    broker.start(plan);

    let mut finished = Vec::new();
    for file in &line.files {
        let output = broker
            .run(&environment, line.template(file), line.waves)
            .await?;
        match output.status.code() {
            Some(0) => finished.push(output),
            Some(NO_MATCH) => matching::check_environment(&environment, &line, file).await?,
            _ => {
                return Err(stderr::explain(
                    &environment,
                    &output,
                    reads,
                    broker.take_ledger(),
                ));
            }
        }
    }
    let record = broker.take_ledger();
    let namespaces = record
        .jobs
        .iter()
        .filter_map(|job| Some((job.name.as_str(), job.namespace.as_deref()?)));
    reads.check(&target.app.namespace, namespaces)?;
    let names: Vec<&str> = record.jobs.iter().map(|job| job.name.as_str()).collect();
    matching::check_selectors(&environment, &line, &names, !finished.is_empty()).await?;
    overrides.check_targets(&names)?;

    let depths = if line.waves {
        Some(waves::depths(&finished, &names)?)
    } else {
        None
    };
    let outputs = assemble(
        &target.app.namespace,
        &broker.marker(),
        finished,
        record.jobs,
        depths,
    )
    .await?;
    outputs
        .iter()
        .try_for_each(|(_, text)| reads.check_output(text))?;
    Ok(outputs)
}

/// Replaces each marker in helmfile's output with its release's manifests. A release without a
/// marker, or with two, would make a partial or doubled answer.
async fn assemble(
    destination: &str,
    marker: &str,
    runs: Vec<Output>,
    jobs: Vec<Job>,
    depths: Option<Vec<u32>>,
) -> Result<Outputs, Error> {
    let mut jobs: Vec<Option<Job>> = jobs.into_iter().map(Some).collect();
    let mut outputs = Vec::new();
    let between = |text: &str| (Origin::default(), Arc::new(Zeroizing::new(text.to_owned())));
    for run in runs {
        let stdout = String::from_utf8(run.stdout)
            .map_err(|_| Error::Program("helmfile printed text that is not UTF-8".into()))?;
        let mut pieces = stdout.split(marker);
        outputs.extend(pieces.next().map(between));
        for piece in pieces {
            let (number, rest) = piece.split_once('\n').unwrap_or((piece, ""));
            let number = number.parse::<usize>().unwrap_or(usize::MAX);
            let job = jobs.get_mut(number).and_then(Option::take);
            let job = job.ok_or(Error::Program(
                "helmfile printed a release twice, or one that it never asked for".into(),
            ))?;
            let manifests = match job.manifests.await {
                Ok(manifests) => manifests?,
                Err(_) => {
                    return Err(Error::Program(format!(
                        "release {}: the render crashed; please report this",
                        job.name
                    )));
                }
            };
            let origin = Origin {
                release: Some(job.name),
                namespace: job.namespace.unwrap_or_else(|| destination.into()),
                depth: depths
                    .as_ref()
                    .and_then(|depths| depths.get(number).copied()),
            };
            outputs.extend([(origin, manifests), between(rest)]);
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
