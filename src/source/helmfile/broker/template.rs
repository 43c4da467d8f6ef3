//! `helm template`: snapshots the call's inputs, then renders now or leaves a marker.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tokio_util::task::AbortOnDropHandle;
use zeroize::Zeroizing;

use super::charts::Location;
use super::{Answer, Broker, Caller, Error, INHERITED, lock, patched};
use crate::chart::Contents;
use crate::helm::{self, Invocation, Word};
use crate::release::{InPlace, Input, Manifests};
use crate::repositories::Dependencies;
use crate::request::Overrides;
use crate::source::templater::{ChartRef, Order};
use crate::workspace::Kind;

/// With these flags helm reads or writes more than its inputs, so it runs at once, in the caller's place.
const IN_PLACE: [&str; 5] = [
    "output-dir",
    "post-renderer",
    "validate",
    "dry-run",
    "enable-dns",
];

/// What the Application adds to each of helmfile's releases in one run.
#[derive(Clone, Default)]
pub struct Plan {
    pub value_files: Vec<Input>,
    pub overrides: Arc<Overrides>,
    /// `HELM_TEMPLATE_OPTIONS`.
    pub options: Invocation,
    /// Whether the app has settings that change a release's values.
    pub has_settings: bool,
    /// Whether the run may be compared with another.
    pub is_summarised: bool,
    /// Whether that is all that it is for, so that no release need be rendered.
    pub is_dry: bool,
    /// The releases that name no namespace, if helmfile is given one.
    pub defaulted: BTreeSet<String>,
    /// Whether those must have inherited it.
    pub inherits: bool,
}

/// One release of the helmfile, being rendered.
pub struct Job {
    pub name: String,
    /// The namespace that it names itself.
    pub namespace: Option<String>,
    /// What it is given, if the plan asks for that.
    pub summary: Zeroizing<String>,
    pub manifests: AbortOnDropHandle<Result<Manifests, Error>>,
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
        let first_pass = patched::is_first_pass(&call);
        let plan = lock(&self.plan).clone().filter(|_| own || first_pass);
        let (mark, count) = (format!("{INHERITED}=true"), call.words.len());
        call.words
            .retain(|word| !matches!(word, Word::Flag { value: Some(it), .. } if *it == mark));
        if let Some((plan, name)) = plan.as_ref().zip(name)
            && own
            && plan.inherits
            && plan.defaulted.contains(name)
            && call.words.len() == count
        {
            return Err(Error::Program(format!(
                "release {name} has not inherited the destination namespace; set the force-namespace parameter"
            )));
        }
        let capabilities = self.target.app.capabilities().words;
        if let Some(plan) = &plan {
            call.words.extend(capabilities);
            call.words.extend(plan.options.words.iter().cloned());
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
        let place = in_place
            .then(|| self.place(caller, &call, own))
            .transpose()?;
        let label = name.unwrap_or("release-name").to_owned();
        self.reading.catch_up().await;
        let mut snapshot = self
            .snapshot(caller, call, name, chart)
            .await
            .map_err(|error| error.in_release(&label, chart))?;
        let mut summary = Zeroizing::default();
        if let Some(plan) = &plan {
            snapshot.added = plan.value_files.clone();
            snapshot.overrides = Some(plan.overrides.clone());
            if first_pass {
                snapshot.shown = "copied for patching".into();
                self.note_first_pass(&snapshot, &plan.defaulted)?;
            } else {
                let chart = caller.cwd.join(chart);
                let pass = self.take_first_pass(&snapshot, &chart, plan.has_settings)?;
                if plan.is_summarised {
                    summary = patched::summary(&snapshot, pass);
                }
            }
        }

        snapshot.place = place;
        let render = self.render(snapshot);
        if !own {
            return Ok(Answer::Print(Bytes::copy_from_slice(
                render.await?.as_bytes(),
            )));
        }
        let job = |manifests| Job {
            name: label.clone(),
            namespace,
            summary,
            manifests: AbortOnDropHandle::new(manifests),
        };
        if plan.is_some_and(|plan| plan.is_dry) {
            return Ok(self.defer(job(tokio::spawn(std::future::pending()))));
        }
        self.target.scope.progress.release_found();
        let render = if in_place {
            futures::future::Either::Left(std::future::ready(Ok(render.await?)))
        } else {
            futures::future::Either::Right(render)
        };
        let (target, output, finished) = (self.target.clone(), self.output.clone(), label.clone());
        let manifests = tokio::spawn(async move {
            let manifests = render.await?;
            drop(waiting);
            target.check_output_size(
                output.fetch_add(manifests.len(), Ordering::Relaxed) + manifests.len(),
            )?;
            target.scope.progress.release_finished(&finished);
            Ok(manifests)
        });
        Ok(self.defer(job(manifests)))
    }

    fn defer(&self, job: Job) -> Answer {
        let jobs = &mut lock(&self.ledger).jobs;
        jobs.push(job);
        Answer::Print(format!("\n{}{}\n", self.marker(), jobs.len() - 1).into())
    }

    /// What helmfile read decides how a failure is told.
    fn render(&self, mut order: Order) -> impl Future<Output = Result<Manifests, Error>> + use<> {
        let (templater, gateway) = (self.templater.clone(), self.gateway.clone());
        let (files, inputs) = (gateway.files.clone(), order.inputs.clone());
        order.masks_all = Some(Box::new(move || gateway.missed_secrets()));
        let reenters = order.place.as_ref().is_some_and(|place| place.reenters);
        let rendering = (!reenters).then(|| self.loader.rendering());
        async move {
            // In this order the files are freed before the release stops counting as rendering.
            let (_rendering, inputs) = (rendering, inputs);
            match templater.render(order).await {
                Err(error) => Err(files.blame(error, inputs).await),
                rendered => rendered,
            }
        }
    }

    fn place(&self, caller: &Caller, call: &Invocation, own: bool) -> Result<InPlace, Error> {
        Ok(InPlace {
            cwd: self.resolve(caller, ".")?,
            env: caller.env.clone(),
            access: self.access.clone(),
            reenters: call.value("post-renderer").is_some(),
            rehearsal: caller.rehearsal.clone().filter(|_| !own),
        })
    }

    async fn snapshot(
        &self,
        caller: &mut Caller,
        mut call: Invocation,
        name: Option<&str>,
        chart: &str,
    ) -> Result<Order, Error> {
        let tree = self.target.tree();
        let update = call.enabled("dependency-update");
        let (shown, chart) = match self.locate(caller, &mut call, chart).await? {
            Location::Remote(wanted) => (chart.to_owned(), ChartRef::Remote(wanted)),
            Location::Local(path) => {
                if update && tree.kind(&path)? == Kind::Directory {
                    self.loader
                        .repositories
                        .dependencies(tree, &path, Dependencies::Missing)
                        .await?;
                }
                let mut contents = self.templater.read_chart(&path).await?;
                if let Contents::Files(files) = &mut contents
                    && call.value("output-dir") == path.join(patched::FIRST_OUTPUT).to_str()
                {
                    self.open_manifests(files).await?;
                }
                (tree.display(&path), self.templater.keep(contents).await?)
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
        Ok(Order {
            inputs,
            ..Order::new(name, shown, chart, call)
        })
    }

    async fn input(&self, caller: &mut Caller, file: &str) -> Result<Input, Error> {
        let target = &self.target;
        if let Some(stream) = Caller::stream_of(file) {
            let bytes = caller
                .read(stream, target.scope.config.limits.chart_size)
                .await?;
            return Ok(Input {
                name: stream.into(),
                key: None,
                bytes: self.loader.hold(bytes.into()).await?,
            });
        }
        let caller = &*caller;
        let locate = |path: &Path| self.resolve(caller, path);
        let mut input = self.loader.read(target, file, locate).await?;
        // helmfile hands over copies. An error or an audit line should name the file that the user knows.
        if Path::new(file).starts_with(target.workspace.tmp()) {
            let original = self.reading.original(&input.bytes);
            input.name = original.unwrap_or("values that helmfile generated".into());
        }
        Ok(input)
    }
}
