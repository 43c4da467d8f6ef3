//! A kustomization: the real kustomize, in a private copy of the files that it names, decrypted.

mod build;
mod copy;
mod dotenv;
mod fields;
mod follow;
mod images;
mod ksops;
mod mistakes;

pub use build::{Build, Run};
pub use ksops::play_ksops;

use std::path::Path;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use zeroize::Zeroizing;

use super::templater::Templater;
use super::{Context, Outputs};
use crate::digest::{Digest, Fields};
use crate::manifest::{self, Origin};
use crate::process::{Command, Output};
use crate::release::Manifests;
use crate::request::Error;
use crate::telemetry::{Phase, metrics};
use crate::workspace::{Kind, Tree};
use copy::PrivateCopy;

/// Runs a program with a `helm` on its `PATH` that the request answers, and with the ports and git
/// credentials of the project.
pub type WithHelm =
    for<'a> fn(&'a Context<'a>, &'a Path, Run) -> BoxFuture<'a, Result<Output, Error>>;

/// The name of the kustomization in `dir`.
pub fn default_file(tree: &Tree, dir: &Path) -> Option<&'static str> {
    let mut names = follow::NAMES.into_iter();
    names.find(|name| tree.has(&dir.join(name), Kind::File))
}

pub(super) async fn render(context: &Context<'_>, with_helm: WithHelm) -> Result<Outputs, Error> {
    let Context {
        target,
        loader,
        releases,
        ..
    } = context;
    let kustomize = Kustomize {
        context,
        program: &context.programs.tools.locate("kustomize")?,
        images: images::of(target),
        // Ahead of the cache, so that policy and audit lines apply to a hit too.
        build: Build::of_app(target, loader).await?,
    };
    let key = kustomize.key().await?;
    if let Some(key) = &key
        && let Some(text) = releases.kept(&target.scope, "kustomize", key).await
    {
        return Ok(vec![(Origin::default(), text)]);
    }
    let noted = || {
        (
            loader.secrets.opened().len(),
            target.scope.warnings.all().len(),
        )
    };
    let before = noted();
    let text = kustomize.run(with_helm).await?;
    // A hit would miss the policy for a file, and any warning, that only the run brought to light.
    if let Some(key) = key.filter(|_| noted() == before) {
        releases.keep(&target.scope, key, text.clone()).await;
    }
    Ok(vec![(Origin::default(), text)])
}

struct Kustomize<'a> {
    context: &'a Context<'a>,
    program: &'a Path,
    images: Vec<String>,
    build: Build,
}

impl Kustomize<'_> {
    /// Everything that can change what kustomize prints; `None` if that is not known.
    async fn key(&self) -> Result<Option<Digest>, Error> {
        let (Context { target, loader, .. }, followed) = (self.context, &self.build.followed);
        if followed.is_remote || followed.runs_helm && followed.builds_plugins {
            return Ok(None);
        }
        let mut fields = Fields::default()
            .with_all(["kustomize", &target.scope.project, &target.scope.app])
            .with_program(self.program)
            .with(target.tree().display(&target.dir))
            .with_all(&self.images);
        if followed.runs_helm {
            // The session keeps these answers, and gives kustomize's pulls the same.
            let pulled = followed.pulled.iter();
            for archive in join_all(pulled.map(|chart| loader.repositories.fetch(chart))).await {
                fields = fields.with(archive?.bytes);
            }
            fields = fields
                .with_program(Templater::new(self.context)?.helm())
                .with_all(target.app.capabilities().to_args())
                .with_pairs(&target.app.variables);
        }
        Ok(Some(followed.files.hash(target.tree(), fields).finish()))
    }

    async fn run(&self, with_helm: WithHelm) -> Result<Manifests, Error> {
        let (target, build) = (&self.context.target, &self.build);
        let progress = &target.scope.progress;
        let _step = progress.step(Phase::Kustomize, "kustomize build");
        let copy = build.write().await?;
        if !self.images.is_empty() {
            let edit = ["edit", "set", "image", "--"].map(String::from);
            let edit = Run {
                args: [&edit[..], &self.images[..]].concat(),
                variables: Vec::new(),
            };
            let edited = build.outcome(self.run_alone(&copy, edit).await?, &copy);
            edited.map_err(|cause| {
                Error::Input(format!(
                    "parameters kustomize-images and images: cannot set {}: {cause}",
                    self.images.join(", ")
                ))
            })?;
        }
        // No reference leaves the repository, so the restrictor would only forbid what many apps need.
        let flags = [
            "build",
            "--load-restrictor=LoadRestrictionsNone",
            "--enable-helm",
        ];
        let mut run = build.run(&flags.map(String::from), &copy, &target.dir)?;
        metrics::kustomize_run();
        let output = if build.followed.runs_helm || build.followed.is_remote {
            // As in native Kustomize, the destination is not a chart's namespace.
            run.variables.push(("HELM_NAMESPACE", "default".into()));
            let output = with_helm(self.context, self.program, run).await;
            output.map_err(|error| copy.translate_error(error))?
        } else {
            self.run_alone(&copy, run).await?
        };
        let text = String::from_utf8(build.outcome(output, &copy)?).map(Zeroizing::new);
        let text = text.map_err(|_| Error::Program("kustomize printed no UTF-8".into()))?;
        let file = default_file(target.tree(), &target.dir).unwrap_or_default();
        let name = target.tree().display(&target.dir.join(file));
        Ok(Arc::new(Zeroizing::new(manifest::from_source(
            &name, &text,
        ))))
    }

    /// With the copy and nothing else: no other file of the repository, and no network.
    async fn run_alone(&self, copy: &PrivateCopy, run: Run) -> Result<Output, Error> {
        let Context {
            target, programs, ..
        } = self.context;
        let mut access = programs.access.clone();
        if let Some(access) = &mut access {
            access.read = vec![self.program.into()];
            access.read.extend(std::env::current_exe());
            access.write.push(copy.root.clone());
            access.ports.clear();
        }
        let scratch = copy.scratch().to_string_lossy().into_owned();
        let own = run.variables.iter().map(|(name, it)| (*name, it.as_str()));
        let dirs = [("HOME", scratch.as_str()), ("TMPDIR", scratch.as_str())];
        let command = Command {
            program: self.program.into(),
            args: run.args.iter().map(Into::into).collect(),
            env: programs.env.iter().chain(dirs).chain(own).collect(),
            cwd: copy.of(&target.dir),
            access,
            max_output: Some(target.scope.config.limits.output_size),
            ..Command::default()
        };
        Ok(programs.spawner.run(command).await?)
    }
}
