//! The chart that a helm call names: where it is, and `helm pull` and `helm show`.

use std::path::PathBuf;

use super::{Answer, Broker, Caller, Error, lock};
use crate::chart::ChartFiles;
use crate::helm::{Invocation, Word};
use crate::repositories::{Archive, Wanted};
use crate::task::blocking;
use crate::telemetry::Phase;
use crate::workspace::{Kind, PathError};

/// The flags that say where a chart comes from, and mean nothing once it is here.
const LOCATING: [&str; 16] = [
    "version",
    "repo",
    "devel",
    "username",
    "password",
    "ca-file",
    "cert-file",
    "key-file",
    "insecure-skip-tls-verify",
    "plain-http",
    "pass-credentials",
    "keyring",
    "verify",
    "registry-config",
    "repository-config",
    "repository-cache",
];

/// Where the chart of a call is.
pub enum Location {
    Local(PathBuf),
    Remote(Box<Wanted>),
}

impl Broker {
    /// Tells a path from a reference as helm does, and takes the flags for that out of `call`.
    pub(super) async fn locate(
        &self,
        caller: &mut Caller,
        call: &mut Invocation,
        chart: &str,
    ) -> Result<Location, Error> {
        let is_path = call.value("repo").is_none()
            && !chart.contains("://")
            && (chart.starts_with(['/', '.'])
                || self.target.tree().kind(&caller.cwd.join(chart))? != Kind::Missing);
        let location = if is_path {
            let path = self.resolve(caller, chart)?;
            if self.target.tree().kind(&path)? == Kind::Missing {
                return Err(PathError::Missing(self.target.tree().display(&path)).into());
            }
            Location::Local(lock(&self.copies).get(&path).cloned().unwrap_or(path))
        } else {
            let wanted = self.wanted(caller, call, chart).await?;
            let alias = chart
                .split_once('/')
                .and_then(|(alias, _)| self.loader.repositories.repository(alias));
            if wanted.repo.iter().chain(&alias).any(|url| is_foreign(url)) || is_foreign(chart) {
                Location::Local(self.pull_by_plugin(caller, &wanted).await?)
            } else {
                Location::Remote(Box::new(wanted))
            }
        };
        for flag in LOCATING {
            call.remove(flag);
        }
        Ok(location)
    }

    async fn wanted(
        &self,
        caller: &mut Caller,
        call: &Invocation,
        chart: &str,
    ) -> Result<Wanted, Error> {
        refuse_verify(call)?;
        if call.value("repo").is_none() {
            self.declare_for(caller, chart).await?;
        }
        Ok(Wanted {
            chart: chart.into(),
            repo: call.value("repo").map(Into::into),
            version: call.value("version").map(Into::into),
            devel: call.enabled("devel"),
            login: self.login(caller, call).await?,
        })
    }

    pub(super) async fn pull(
        &self,
        caller: &mut Caller,
        call: &Invocation,
        charts: &[&str],
    ) -> Result<Answer, Error> {
        let destination = self.resolve(caller, call.value("destination").unwrap_or("."))?;
        for chart in charts {
            let wanted = self.wanted(caller, call, chart).await?;
            let mut archive = self.loader.repositories.fetch(&wanted).await;
            if self.mends(caller, &archive).await {
                archive = self.loader.repositories.fetch(&wanted).await;
            }
            let archive = archive?;
            if !call.enabled("untar") {
                self.target
                    .tree()
                    .write(&destination.join(file_name(&archive)), &archive.bytes)?;
                continue;
            }
            let dir = destination
                .join(call.value("untardir").unwrap_or("."))
                .join(&archive.name);
            let (tree, limits) = (self.target.tree().clone(), self.target.scope.config.limits);
            if tree.kind(&dir)? != Kind::Missing {
                // Files of two versions would mix.
                return Err(Error::Input(format!(
                    "cannot untar {chart}: {} exists already",
                    tree.display(&dir)
                )));
            }
            blocking(move || {
                let files = ChartFiles::unpack(&archive.name, &archive.bytes, &limits)?;
                files.0.iter().try_for_each(|(path, bytes)| {
                    Ok::<_, Error>(tree.write(&dir.join(path), bytes)?)
                })
            })
            .await?;
        }
        Ok(Answer::DONE)
    }

    pub(super) async fn show(
        &self,
        caller: &mut Caller,
        mut call: Invocation,
        chart: &str,
    ) -> Result<Answer, Error> {
        let path = match self.locate(caller, &mut call, chart).await? {
            Location::Local(path) => path,
            Location::Remote(wanted) => {
                let archive = self.loader.repositories.fetch(&wanted).await?;
                let path = self.scratch_dir().join(file_name(&archive));
                self.target.tree().write(&path, &archive.bytes)?;
                path
            }
        };
        if let Some(word) = call
            .words
            .iter_mut()
            .rfind(|word| matches!(word, Word::Positional(_)))
        {
            *word = Word::Positional(path.to_string_lossy().into());
        }
        Ok(Answer::Forward(call.to_args()))
    }

    /// Has the real helm, in helmfile's sandbox, fetch a chart through one of the operator's plugins.
    async fn pull_by_plugin(&self, caller: &Caller, wanted: &Wanted) -> Result<PathBuf, Error> {
        let (target, dir) = (&self.target, self.scratch_dir());
        let _step = target
            .scope
            .progress
            .step(Phase::Charts, "helm pull through a helm plugin");
        target.tree().write(&dir.join("empty"), b"")?;
        let mut args = vec!["pull".into(), format!("--destination={}", dir.display())];
        args.extend(wanted.repo.iter().map(|repo| format!("--repo={repo}")));
        args.extend(
            wanted
                .version
                .iter()
                .map(|version| format!("--version={version}")),
        );
        args.extend(wanted.devel.then(|| "--devel".into()));
        args.extend(["--".into(), wanted.chart.clone()]);
        let helm = self.templater.helm();
        let output = self.run_for(caller, helm, &args, &[]).await?;
        let pulled = target
            .tree()
            .list(&dir)?
            .into_iter()
            .find(|name| name != "empty");
        match pulled.filter(|_| output.status.success()) {
            Some(name) => Ok(dir.join(name)),
            None => Err(Error::Program(format!(
                "{}; this URL scheme needs a helm plugin in the sidecar's HELM_PLUGINS",
                String::from_utf8_lossy(&output.stderr)
                    .trim()
                    .trim_start_matches("Error: ")
            ))),
        }
    }

    pub(super) fn scratch_dir(&self) -> PathBuf {
        self.target
            .workspace
            .tmp()
            .join(format!("pulled-{}", getrandom::u64().unwrap_or_default()))
    }
}

/// Whether only a helm plugin can fetch it.
pub fn is_foreign(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(scheme, _)| !["http", "https", "oci"].contains(&&*scheme.to_lowercase()))
}

fn file_name(archive: &Archive) -> String {
    format!("{}-{}.tgz", archive.name, archive.version)
}

/// Going on without the check that the author asked for would be worse than failing.
pub fn refuse_verify(call: &Invocation) -> Result<(), Error> {
    if call.enabled("verify") {
        return Err(Error::Input("provenance files cannot be verified here; remove `verify: true`, and pin the chart's version or digest".into()));
    }
    Ok(())
}
