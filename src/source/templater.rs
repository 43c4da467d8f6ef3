//! The one place where a release is put together and given to helm.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Context, keyless, outline};
use crate::chart::{Chart, ChartFiles, Contents, Embedded};
use crate::helm::{self, Invocation};
use crate::release::{self, InPlace, Input, Manifests, Release};
use crate::repositories::Wanted;
use crate::request::values::Loader;
use crate::request::{Error, Overrides, Target};
use crate::secrets::{Form, Redactor};
use crate::task::blocking;
use crate::workspace::Kind;

/// A release whose local inputs have been read. Fetching and decrypting are still to do.
pub struct Order {
    pub name: Option<String>,
    /// The chart, as errors name it.
    pub shown: String,
    pub chart: ChartRef,
    pub flags: Invocation,
    /// Value files and `--set-file` inputs that may be encrypted.
    pub inputs: Vec<Input>,
    /// The Application's files, from [`Loader::of_app`].
    pub added: Vec<Input>,
    /// Its other settings, if they are still to be added.
    pub overrides: Option<Arc<Overrides>>,
    /// Where helm must run, if it reads or writes more than its inputs.
    pub place: Option<InPlace>,
    /// Says, once it has failed, whether any of its values could be a secret that Tiphys never saw. May block.
    pub masks_all: Option<Box<dyn FnOnce() -> bool + Send + Sync>>,
}

pub enum ChartRef {
    Here(Arc<Chart>),
    Remote(Box<Wanted>),
}

impl Order {
    pub fn new(name: Option<&str>, shown: String, chart: ChartRef, flags: Invocation) -> Self {
        Self {
            name: name.map(Into::into),
            shown,
            chart,
            flags,
            inputs: Vec::new(),
            added: Vec::new(),
            overrides: None,
            place: None,
            masks_all: None,
        }
    }
}

/// One request's use of helm.
pub struct Templater {
    target: Arc<Target>,
    loader: Loader,
    releases: release::Session,
    helm: PathBuf,
}

impl Templater {
    /// Looks for helm.
    pub fn new(context: &Context) -> Result<Self, Error> {
        let Context {
            target, programs, ..
        } = context;
        let helm = programs.helm()?;
        let mut access = programs.access.clone();
        access.iter_mut().for_each(|it| it.read.push(helm.clone()));
        let runner = release::Helm {
            program: helm.clone(),
            namespace: target.app.helm_namespace().into(),
            env: programs.env.clone(),
            access,
        };
        Ok(Self {
            releases: context
                .releases
                .session(&target.scope, &target.workspace, runner),
            target: target.clone(),
            loader: context.loader.clone(),
            helm,
        })
    }

    /// The real helm.
    pub fn helm(&self) -> &Path {
        &self.helm
    }

    /// A chart's directory or archive in the tree, as it is now.
    pub async fn read_chart(&self, path: &Path) -> Result<Contents, Error> {
        let (target, path) = (self.target.clone(), path.to_owned());
        if target.tree().kind(&path)? != Kind::Directory {
            return Ok(Contents::Archive(target.read(&path)?.into()));
        }
        let read = move || ChartFiles::read(target.tree(), &path, &target.scope.config.limits);
        Ok(Contents::Files(blocking(read).await?))
    }

    /// Releases of one chart share one copy of it while they wait for helm.
    pub async fn keep(&self, contents: Contents) -> Result<ChartRef, Error> {
        Ok(ChartRef::Here(self.releases.chart(contents).await?))
    }

    /// The chart with other contents in one of its files.
    pub async fn replace(&self, chart: Arc<Chart>, file: Embedded) -> Result<ChartRef, Error> {
        Ok(ChartRef::Here(
            self.releases.replace(chart, vec![file]).await?,
        ))
    }

    pub async fn render(&self, order: Order) -> Result<Manifests, Error> {
        let label = order.name.clone().unwrap_or("release-name".into());
        let render = async {
            let (inputs, chart) = tokio::join!(
                self.loader.decrypt(order.inputs),
                self.open_chart(&order.shown, order.chart)
            );
            let mut flags = order.flags;
            if *self.target.parameters.skip_schema_validation {
                flags.push("skip-schema-validation", None);
            }
            let mut release = Release {
                name: order.name,
                inputs: inputs?,
                chart: chart?,
                flags,
            };
            if let Some(overrides) = order.overrides {
                let own = (&mut release.flags, &mut release.inputs);
                overrides.apply(&label, own, order.added, &self.target.scope.warnings);
            } else {
                release.inputs.extend(order.added);
            }
            // Without a place, nothing but the answer sees the output.
            let (scope, placeholders) = (&self.target.scope, self.loader.secrets.placeholders());
            if scope.outline
                && order.place.is_none()
                && !outline::needs(&release, scope, placeholders)
            {
                return Ok(Manifests::default());
            }
            let rendered = match &order.place {
                Some(place) => self.releases.render_for(place, &release).await,
                None => self.releases.render(&release).await,
            };
            if let (Err(error), true) = (&rendered, scope.no_decrypt) {
                let (message, limits) = (error.to_string(), &scope.config.limits);
                keyless::judge_templates(&message, &release.chart, placeholders, limits);
            }
            if rendered.is_err()
                && let Some(masks_all) = order.masks_all
                && blocking(masks_all).await
            {
                mask_all(&self.loader.secrets.redactor(), &release);
            }
            Ok::<_, Error>(rendered?)
        };
        let rendered = render.await;
        rendered.map_err(|error| error.in_release(&label, &order.shown))
    }

    /// The chart with its own `values.yaml` files decrypted. `name` is where errors say that it is.
    async fn open_chart(&self, name: &str, chart: ChartRef) -> Result<Arc<Chart>, Error> {
        let chart = match chart {
            ChartRef::Here(chart) => chart,
            ChartRef::Remote(wanted) => {
                let archive = self.loader.repositories.fetch(&wanted).await?;
                self.releases
                    .chart(Contents::Archive(archive.bytes))
                    .await?
            }
        };
        let mut opened = Vec::new();
        for Embedded { path, bytes } in chart.embedded() {
            let shown = Path::new(name).join(path);
            let shown = shown.strip_prefix(".").unwrap_or(&shown).to_string_lossy();
            if let Some(bytes) = self.loader.open(&shown, bytes, Form::Values).await? {
                let path = path.clone();
                opened.push(Embedded { path, bytes });
            }
        }
        if opened.is_empty() {
            return Ok(chart);
        }
        Ok(self.releases.replace(chart, opened).await?)
    }
}

/// Has the error of a failed release hide all its values, when any of them could be a secret.
fn mask_all(redactor: &Redactor, release: &Release) {
    for input in &release.inputs {
        let text = String::from_utf8_lossy(&input.bytes);
        match serde_saphyr::from_str(&text) {
            Ok(values) if input.key.is_none() => redactor.add_within(&values),
            _ => redactor.add(&text),
        }
    }
    let settings = release
        .flags
        .flags()
        .filter(|(name, _)| name.starts_with("set"))
        .filter_map(|(_, value)| helm::split_settings(value?));
    settings
        .flatten()
        .for_each(|(_, value)| redactor.add(&value));
}
