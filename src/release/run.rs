//! Writes a release's inputs to a directory of their own and runs the real helm on them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use tokio::time::sleep;
use zeroize::Zeroizing;

use super::{Chart, Contents, Error, Input, Manifests, Release, Session};
use crate::config::Env;
use crate::digest::Digest;
use crate::process::{Access, Command, Output};
use crate::task::blocking;
use crate::telemetry::{Phase, metrics};

/// After this long, a helm that fetches a schema is taken to wait for the network, and gives up its slot.
const SCHEMA_PATIENCE: Duration = Duration::from_secs(2);

/// The process that asked for a render, when helm must act in its place.
pub struct InPlace {
    /// Its working directory, inside the request's tree.
    pub cwd: PathBuf,
    /// Its environment.
    pub env: Env,
    /// Its sandbox.
    pub access: Option<Access>,
    /// Whether helm starts a program that may call helm in turn, which must not wait for this run's slot.
    pub reenters: bool,
    /// Who wants the release's key.
    pub rehearsal: Option<Arc<Rehearsal>>,
}

/// Tells whether a render would be the same as an earlier one.
#[derive(Default)]
pub struct Rehearsal {
    /// Everything that can change what helm prints or writes.
    pub key: OnceLock<Digest>,
    /// Whether that is all that is wanted, so that helm need not run.
    pub is_enough: bool,
}

impl Session {
    pub(super) async fn run(
        &self,
        release: &Release,
        caller: Option<&InPlace>,
    ) -> Result<Manifests, Error> {
        let name = release.name.as_deref().unwrap_or_default();
        let mut slots = if caller.is_some_and(|caller| caller.reenters) {
            None
        } else {
            let _step = self.scope.progress.step(
                Phase::Queue,
                format!("waiting to run helm for release {name}"),
            );
            Some((
                self.share.acquire().await,
                self.releases.slots.acquire().await,
            ))
        };
        let progress = &self.scope.progress;
        let what = format!("helm template for release {name}");
        let mut _step = progress.step(Phase::Helm, &what);

        let (workspace, chart, inputs) = (
            self.workspace.clone(),
            release.chart.clone(),
            release.inputs.clone(),
        );
        let dir = blocking(move || write(&workspace.private(), &chart, &inputs)).await;
        let dir = dir.map_err(|error| Error::Write(error.kind().to_string()))?;

        metrics::helm_run();
        let command = self.command(release, dir.path(), caller);
        let mut run = pin!(self.releases.spawner.run(command));
        let output = loop {
            let fetches = slots.is_some() && !release.chart.schema_urls().is_empty();
            tokio::select! {
                output = &mut run => break output,
                () = sleep(SCHEMA_PATIENCE), if fetches => {
                    slots = None;
                    _step = progress.step(Phase::Charts, format!("{what}, which fetches a schema"));
                }
            }
        };
        let result = manifests(
            output.map_err(|error| Error::Process(Arc::new(error)))?,
            release,
            dir.path(),
        );
        // The workspace outlives this, and takes with it whatever is left.
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || drop((dir, workspace)));
        result
    }

    fn command(&self, release: &Release, dir: &Path, caller: Option<&InPlace>) -> Command {
        // Relative paths keep the workspace's name, and any comma in it, out of helm's lists.
        let base = if caller.is_some() {
            dir
        } else {
            Path::new(".")
        };
        let mut args: Vec<OsString> = vec!["template".into()];
        for (index, input) in release.inputs.iter().enumerate() {
            let mut flag = OsString::from(
                input
                    .key
                    .as_ref()
                    .map_or("--values=".into(), |key| format!("--set-file={key}=")),
            );
            flag.push(base.join(input_name(index)));
            args.push(flag);
        }
        args.extend(release.flags.to_args().into_iter().map(OsString::from));
        args.push("--".into());
        args.extend(release.name.iter().map(OsString::from));
        args.push(base.join(chart_name(&release.chart)).into());

        let (env, mut access) = match caller {
            Some(caller) => (caller.env.clone(), caller.access.clone()),
            None => (self.own_env(dir), self.helm.access.clone()),
        };
        if let Some(access) = &mut access {
            access.write.push(dir.into());
            // In a caller's place, a post-renderer has the caller's ports.
            if caller.is_none() && !schema_needs(release.chart.schema_urls(), &access.ports) {
                access.ports.clear();
            }
        }
        Command {
            program: self.helm.program.clone(),
            args,
            env,
            cwd: caller.map_or(dir, |caller| &caller.cwd).into(),
            access,
            is_awaited: true,
            max_output: Some(self.scope.config.limits.output_size),
            watch: caller.map(|_| self.workspace.watch().clone()),
            ..Command::default()
        }
    }

    fn own_env(&self, dir: &Path) -> Env {
        let dir = dir.to_string_lossy();
        let defaults = [("HOME", &*dir), ("TMPDIR", &*dir)];
        defaults
            .into_iter()
            .chain(self.helm.env.iter())
            .chain([("HELM_NAMESPACE", &*self.helm.namespace)])
            .collect()
    }
}

fn input_name(index: usize) -> String {
    format!("input-{index}.yaml")
}

fn chart_name(chart: &Chart) -> &'static str {
    match chart.contents() {
        Contents::Files(_) => "chart",
        Contents::Archive(_) => "chart.tgz",
    }
}

fn write(private: &Path, chart: &Chart, inputs: &[Input]) -> io::Result<tempfile::TempDir> {
    let dir = tempfile::Builder::new()
        .prefix("release-")
        .tempdir_in(private)?;
    let root = dir.path().join(chart_name(chart));
    match chart.contents() {
        Contents::Archive(bytes) => fs::write(root, bytes)?,
        Contents::Files(files) => {
            fs::create_dir(&root)?;
            for (path, bytes) in &files.0 {
                let path = root.join(path);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, bytes)?;
            }
        }
    }
    for (index, input) in inputs.iter().enumerate() {
        fs::write(dir.path().join(input_name(index)), &input.bytes)?;
    }
    Ok(dir)
}

/// A reference that is no absolute URL may still resolve to one, against the schema's `$id`.
fn schema_needs(urls: &[String], ports: &[u16]) -> bool {
    let port =
        |url: &String| url::Url::parse(url).map_or(Some(443), |url| url.port_or_known_default());
    urls.iter()
        .filter_map(port)
        .any(|port| ports.contains(&port))
}

fn manifests(output: Output, release: &Release, dir: &Path) -> Result<Manifests, Error> {
    if output.status.success() {
        let mut text = String::from_utf8(output.stdout).map_err(|_| {
            Error::Helm(
                "helm printed text that is not UTF-8; encode binary data with b64enc".into(),
            )
        })?;
        text.shrink_to_fit();
        return Ok(Arc::new(Zeroizing::new(text)));
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    // Warnings and debug lines come before the error.
    let start = if stderr.starts_with("Error: ") {
        Some(0)
    } else {
        stderr.find("\nError: ").map(|at| at + 1)
    };
    let Some(start) = start else {
        let said = stderr
            .lines()
            .find(|line| !line.trim().is_empty())
            .unwrap_or("no message");
        return Err(Error::Helm(format!(
            "helm ended with {} ({said}); if it was killed, check the memory limit and TIPHYS_CONCURRENCY",
            output.status
        )));
    };
    let mut cause = stderr[start + "Error: ".len()..]
        .replace("Use --debug flag to render out invalid YAML", "");
    let dir = format!("{}/", dir.display());
    for (index, input) in release.inputs.iter().enumerate() {
        for base in [&dir, "./"] {
            cause = cause.replace(&format!("{base}{}", input_name(index)), &input.name);
        }
    }
    let mut cause = cause.replace(&dir, "").trim().to_owned();
    if !release.chart.schema_urls().is_empty() && cause.contains("failing loading") {
        cause.push_str("\nvalues.schema.json names a URL; its port must be listed under `ports` in the configuration file");
    }
    Err(Error::Helm(cause))
}
