//! Runs the real helmfile against the broker, and puts the deferred renders in their places.

mod command;
mod environment;
mod git_credentials;
mod matching;
mod scripts;
mod sops_refs;
mod stderr;
mod survey;
mod variables;
mod waves;

use std::sync::Arc;

use zeroize::Zeroizing;

use super::broker::{Broker, Job, Plan};
use super::context::Context;
use super::overrides::Overrides;
use super::{Error, Outputs, inputs};
use crate::manifest::Origin;
use crate::process::Output;
use crate::task::blocking;
use command::CommandLine;
use environment::Environment;
use survey::Survey;

/// helmfile's exit status when no release matched.
const NO_MATCH: i32 = 3;

pub async fn render(context: &Arc<Context>) -> Result<Outputs, Error> {
    let (mut environment, listener) = Environment::prepare(context).await?;
    let broker = Broker::new(context, environment.access.clone())?;
    environment.set_token(broker.token());
    tokio::select! {
        outputs = template(context, &broker, environment) => outputs,
        Err(error) = broker.serve(listener) => Err(error),
    }
}

async fn template(
    context: &Arc<Context>,
    broker: &Broker,
    mut environment: Environment,
) -> Result<Outputs, Error> {
    scripts::run(context, &mut environment).await?;
    let line = CommandLine::of(context, &environment).await?;

    let shared = context.clone();
    let arm = line.namespace_is_open;
    let (survey, value_files) = tokio::join!(
        blocking(move || Survey::take(&shared, arm)),
        inputs::listed(context, context.parameters.list("value-files")),
    );
    let (mut survey, value_files) = (survey?, value_files?);
    let unopened = sops_refs::prepare(
        context,
        &survey,
        line.environment.as_deref(),
        &mut environment,
    )
    .await?;
    let overrides = Arc::new(Overrides::of(context));
    let plan = Plan {
        value_files,
        overrides: overrides.clone(),
        options: line.helm_options.clone(),
        originals: std::mem::take(&mut survey.originals),
        namespace_is_open: arm,
        fetches_secrets: survey.fetches_secrets,
    };
    broker.start(plan, survey.encrypted.clone());

    let mut finished = Vec::new();
    for file in &line.files {
        let output = environment
            .helmfile(context, line.template(file), line.waves)
            .await?;
        match output.status.code() {
            Some(0) => finished.push(output),
            Some(NO_MATCH) => {
                matching::check_environment(context, &environment, &line, file).await?
            }
            _ => {
                return Err(stderr::explain(
                    context,
                    &output,
                    broker.take_record(),
                    unopened,
                ));
            }
        }
    }
    let record = broker.take_record();
    let namespaces = record
        .jobs
        .iter()
        .filter_map(|job| Some((job.name.as_str(), job.namespace.as_deref()?)));
    context
        .namespace_reads
        .check(&context.app.namespace, namespaces)?;
    let names: Vec<&str> = record.jobs.iter().map(|job| job.name.as_str()).collect();
    matching::check_selectors(context, &environment, &line, &names, !finished.is_empty()).await?;
    overrides.check_targets(&names)?;

    let depths = if line.waves {
        Some(waves::depths(&finished, &names)?)
    } else {
        None
    };
    let outputs = assemble(context, &broker.marker(), finished, record.jobs, depths).await?;
    outputs
        .iter()
        .try_for_each(|(_, text)| context.namespace_reads.check_output(text))?;
    Ok(outputs)
}

/// Replaces each marker in helmfile's output with its release's manifests. A release without a
/// marker, or with two, would make a partial or doubled answer.
async fn assemble(
    context: &Context,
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
                namespace: job
                    .namespace
                    .unwrap_or_else(|| context.app.namespace.clone()),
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
