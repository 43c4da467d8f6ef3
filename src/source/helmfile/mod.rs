//! Runs the real helmfile against the broker, and puts the deferred renders in their places.

mod assemble;
mod broker;
mod command;
mod described;
mod environment;
mod gateway;
mod git_config;
mod git_credentials;
mod git_logins;
mod granted;
mod guest;
mod hooks;
mod legacy;
mod matching;
mod mentions;
mod namespace;
mod plugins;
mod reading;
mod recording;
mod refs;
mod run;
mod scripts;
mod spelling;
mod stderr;
mod unseen;
mod variables;
mod waves;

pub(super) use guest::with_helm;
pub use legacy::{discovery_answer, is_given_by_variables, may_be_written};
pub use recording::Recordings;
pub(super) use refs::resolve_refs;

use std::path::Path;
use std::sync::Arc;

use super::{Context, Notes, Outputs};
use crate::request::{Error, Overrides};
use crate::task::lock;
use crate::workspace::{Kind, Tree};
use broker::{Broker, Plan};
use command::{Choice, CommandLine};
use environment::Environment;
use recording::Recorder;
use run::{Runner, Variant};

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
    let (broker, environment, listener) = Broker::open(context).await?;
    let work = Box::pin(template(context, &broker, environment));
    broker.serve(listener, work).await
}

async fn template(
    context: &Context<'_>,
    broker: &Broker,
    mut environment: Environment,
) -> Result<Outputs, Error> {
    let Context { target, loader, .. } = context;
    scripts::run(target, &mut environment).await?;
    let repo = target.workspace.repo().symlink_metadata();
    if !repo.is_ok_and(|meta| meta.is_dir()) {
        return Err(Error::Input(
            "a script has replaced the repository's directory; let it change only what is inside"
                .into(),
        ));
    }
    let line = CommandLine::of(target, loader, &environment).await?;
    let value_files = loader.of_app(target).await?;
    let overrides = Arc::new(Overrides::of(target).after(line.own_settings()));
    let is_open = line.namespace_is_open;
    let plan = Plan {
        has_settings: !(value_files.is_empty()
            && overrides.is_empty()
            && line.helm_options.words.is_empty()),
        value_files,
        overrides: overrides.clone(),
        options: line.helm_options.clone(),
        is_summarised: is_open,
        ..Plan::default()
    };
    let repos =
        |file| environment.helmfile_command(line.other(&["repos"], file, &Choice::default()));
    broker.declare_with(line.files.iter().map(repos).collect::<Result<_, _>>()?);

    let may_repeat = is_open || context.list_hooks;
    let recorder = Recorder::new(context.recordings, &loader.secrets, &environment, broker);
    let runner = Runner::new(recorder, &line, plan, may_repeat).await?;
    let run = match is_open {
        true => Box::pin(namespace::render(&runner)).await?,
        false => runner.template(&Variant::default()).await?,
    };
    let names: Vec<&str> = run.jobs.iter().map(|job| job.name.as_str()).collect();
    let matched = !run.outputs.is_empty();
    matching::check_selectors(&runner.recorder, &line, &run.choice, &names, matched).await?;
    overrides.check_targets(&names)?;
    let depths = line.waves.then(|| waves::depths(&run.outputs, &names));
    let depths = depths.transpose()?;
    if let Some(file) = broker.reading.names_helm_binary() {
        let message = format!(
            "{file} has a helmBinary, which renders nothing here; remove it. The operator chooses helm, with TIPHYS_HELM"
        );
        target.scope.warnings.add("helm-binary", message);
    }

    let mut notes = Notes {
        runs: runner.runs(),
        is_switched_off: line.allows_no_match && names.is_empty() && !line.selectors.is_empty(),
        unfired_hooks: None,
    };
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    let (choice, marker) = (run.choice.clone(), broker.marker());
    let outputs = assemble::assemble(&target.app.namespace, &marker, run, depths).await?;
    if context.list_hooks {
        let hooks = hooks::unfired(&runner, &choice, &names).await;
        notes.unfired_hooks = Some(hooks.map_err(|error| error.to_string()));
    }
    *lock(&context.notes) = notes;
    Ok(outputs)
}
