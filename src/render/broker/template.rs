//! `helm template`: snapshots the call's inputs, then renders now or leaves a marker.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tokio_util::task::AbortOnDropHandle;

use super::repositories::Location;
use super::{Answer, Broker, Caller, Error, lock};
use crate::helm::{self, Invocation, Word};
use crate::release::{self, Chart, Input, Manifests, Release};
use crate::render::context::Context;
use crate::render::inputs;
use crate::render::namespace;
use crate::render::originals::Originals;
use crate::render::overrides::Overrides;
use crate::repositories::{Dependencies, Wanted};
use crate::workspace::Kind;

/// With these flags helm reads or writes more than its inputs, so it runs at once, in the caller's place.
const IN_PLACE: [&str; 5] = [
    "output-dir",
    "post-renderer",
    "validate",
    "dry-run",
    "enable-dns",
];

/// What the Application adds to each of helmfile's releases, and where their files came from.
#[derive(Default)]
pub struct Plan {
    pub value_files: Vec<Input>,
    pub overrides: Arc<Overrides>,
    /// `HELM_TEMPLATE_OPTIONS`.
    pub options: Invocation,
    pub originals: Originals,
    /// Whether reads of the namespace are being rewritten.
    pub namespace_is_open: bool,
    /// Whether helmfile may fetch secrets that Tiphys never sees decrypted.
    pub fetches_secrets: bool,
}

/// One release of the helmfile, being rendered.
pub struct Job {
    pub name: String,
    /// The namespace that it names itself.
    pub namespace: Option<String>,
    pub manifests: AbortOnDropHandle<Result<Manifests, Error>>,
}

/// A call's inputs, safe from the cleanup that follows it. Fetching and decrypting are still to do.
struct Snapshot {
    name: Option<String>,
    /// The chart, as errors name it.
    shown: String,
    chart: Source,
    inputs: Vec<Input>,
    /// The Application's value files, decrypted already.
    added: Vec<Input>,
    flags: Vec<String>,
}

enum Source {
    Here(Arc<Chart>),
    Remote(Box<Wanted>),
}

impl Broker {
    pub(super) async fn template(
        &self,
        caller: &mut Caller,
        mut call: Invocation,
        words: &[&str],
        own: bool,
    ) -> Result<Answer, Error> {
        let (name, chart) = match *words {
            [chart] => (None, chart),
            [name, chart] => (Some(name), chart),
            _ => {
                return Err(Error::Input(
                    "helm template takes a release name and a chart; check the helm arguments"
                        .into(),
                ));
            }
        };
        // A patched release is rendered twice, and its chart only sees the values of chartify's first pass.
        let first_pass = call
            .value("output-dir")
            .is_some_and(|dir| dir.ends_with("helmx.1.rendered"));
        let plan = self.plan.get().filter(|_| own || first_pass);
        let capabilities = Invocation::parse(self.context.app.capabilities()).words;
        if let Some(plan) = plan {
            call.words.extend(capabilities);
            call.words.extend(plan.options.words.iter().cloned());
            call.words.extend(
                Invocation::parse(plan.overrides.flags_for(name.unwrap_or_default())).words,
            );
        } else {
            // A hook's own --kube-version comes later, and so wins.
            call.words.splice(..0, capabilities);
        }
        if let Some(dir) = call.value("output-dir") {
            self.resolve(caller, dir)?;
        }

        let waiting = if own {
            self.waiting.clone().acquire_owned().await.ok()
        } else {
            None
        };
        let namespace = call.value("namespace").map(str::to_owned);
        let in_place = !own || call.flags().any(|(flag, _)| IN_PLACE.contains(&flag));
        let place = in_place.then(|| self.place(caller, &call)).transpose()?;
        let label = name.unwrap_or("release-name").to_owned();
        let mut snapshot = self
            .snapshot(caller, call, name, chart)
            .await
            .map_err(|error| error.in_release(&label, chart))?;
        snapshot.added = plan
            .map(|plan| plan.value_files.clone())
            .unwrap_or_default();
        if first_pass {
            snapshot.shown = "copied for patching".into();
        }

        let unknown_secrets = self.plan.get().is_some_and(|plan| plan.fetches_secrets);
        let render = snapshot.render(self.context.clone(), place, unknown_secrets);
        if !own {
            return Ok(Answer::Print(Bytes::copy_from_slice(
                render.await?.as_bytes(),
            )));
        }
        self.context.scope.progress.release_found();
        let render = if in_place {
            futures::future::Either::Left(std::future::ready(Ok(render.await?)))
        } else {
            futures::future::Either::Right(render)
        };
        let (context, output, finished) =
            (self.context.clone(), self.output.clone(), label.clone());
        let manifests = AbortOnDropHandle::new(tokio::spawn(async move {
            let manifests = render.await?;
            drop(waiting);
            context.check_output_size(
                output.fetch_add(manifests.len(), Ordering::Relaxed) + manifests.len(),
            )?;
            context.scope.progress.release_finished(&finished);
            Ok(manifests)
        }));
        let jobs = &mut lock(&self.record).jobs;
        jobs.push(Job {
            name: label,
            namespace,
            manifests,
        });
        Ok(Answer::Print(
            format!("\n{}{}\n", self.marker(), jobs.len() - 1).into(),
        ))
    }

    fn place(&self, caller: &Caller, call: &Invocation) -> Result<release::Caller, Error> {
        Ok(release::Caller {
            cwd: self.resolve(caller, ".")?,
            env: caller.env.clone(),
            access: self.access.clone(),
            reenters: call.value("post-renderer").is_some(),
        })
    }

    async fn snapshot(
        &self,
        caller: &mut Caller,
        mut call: Invocation,
        name: Option<&str>,
        chart: &str,
    ) -> Result<Snapshot, Error> {
        let (context, tree) = (&self.context, self.context.tree());
        let update = call.enabled("dependency-update");
        let (shown, chart) = match self.locate(caller, &mut call, chart).await? {
            Location::Remote(wanted) => (chart.to_owned(), Source::Remote(wanted)),
            Location::Local(path) => {
                if update && tree.kind(&path)? == Kind::Directory {
                    context
                        .charts
                        .dependencies(tree, &path, Dependencies::Missing)
                        .await?;
                }
                (
                    tree.display(&path),
                    Source::Here(inputs::local_chart(context, &path).await?),
                )
            }
        };

        let mut files: Vec<_> = call
            .values("values")
            .flat_map(helm::split_list)
            .map(|file| (None, file))
            .collect();
        for settings in call.values("set-file") {
            let pairs = helm::split_settings(settings)
                .ok_or(Error::Input("--set-file takes PATH=FILE".into()))?;
            files.extend(pairs.into_iter().map(|(key, file)| (Some(key), file)));
        }
        let mut inputs = Vec::new();
        for (key, file) in files {
            inputs.push(Input {
                key,
                ..self.input(caller, &file).await?
            });
        }

        for flag in ["values", "set-file", "dependency-update", "--"] {
            call.remove(flag);
        }
        call.words.retain(|word| matches!(word, Word::Flag { .. }));
        let flags = call
            .to_args()
            .iter()
            .map(|flag| namespace::disarm_text(flag).into_owned())
            .collect();
        Ok(Snapshot {
            name: name.map(Into::into),
            shown,
            chart,
            inputs,
            added: Vec::new(),
            flags,
        })
    }

    async fn input(&self, caller: &mut Caller, file: &str) -> Result<Input, Error> {
        let context = &self.context;
        if let Some(stream) = Caller::stream_of(file) {
            let bytes = caller
                .read(stream, context.scope.config.limits.chart_size)
                .await?;
            return Ok(Input {
                name: stream.into(),
                key: None,
                bytes: inputs::hold(context, bytes.into())?,
            });
        }
        let caller = &*caller;
        let mut input = inputs::read(context, file, |path| self.resolve(caller, path)).await?;
        // helmfile hands over copies. An error or an audit line should name the file that the user knows.
        if Path::new(file).starts_with(context.workspace.tmp()) {
            let original = self
                .plan
                .get()
                .and_then(|plan| plan.originals.of(&input.bytes));
            input.name = original.map_or("values that helmfile generated".into(), |path| {
                context.tree().display(path)
            });
        }
        Ok(input)
    }
}

impl Snapshot {
    async fn render(
        self,
        context: Arc<Context>,
        place: Option<release::Caller>,
        unknown_secrets: bool,
    ) -> Result<Manifests, Error> {
        let Self {
            name,
            shown,
            chart,
            inputs,
            added,
            flags,
        } = self;
        let label = name.clone().unwrap_or("release-name".into());
        let chart = async {
            let chart = match chart {
                Source::Here(chart) => chart,
                Source::Remote(wanted) => inputs::remote_chart(&context, &wanted).await?,
            };
            inputs::decrypt_chart(&context, &shown, chart).await
        };
        let render = async {
            let (inputs, chart) = tokio::join!(inputs::decrypt(&context, inputs), chart);
            let release = Release {
                name,
                inputs: [inputs?, added].concat(),
                chart: chart?,
                flags,
            };
            let rendered = match &place {
                Some(caller) => context.releases.render_for(caller, &release).await,
                None => context.releases.render(&release).await,
            };
            if rendered.is_err() && unknown_secrets {
                inputs::mask_all(&context, &release);
            }
            Ok(rendered?)
        };
        render
            .await
            .map_err(|error: Error| error.in_release(&label, &shown))
    }
}
