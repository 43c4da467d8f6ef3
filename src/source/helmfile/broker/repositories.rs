//! helm's calls about repositories, answered from the chart store.

use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::aliases::is_declaring;
use super::{Answer, Broker, Caller, Error, lock};
use crate::chart::{ChartFiles, Contents};
use crate::helm::{Invocation, Word};
use crate::process::Command;
use crate::repositories::{self, Archive, Dependencies, Login, Wanted};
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
    pub(super) async fn repositories(
        &self,
        caller: &mut Caller,
        call: Invocation,
        words: &[&str],
    ) -> Result<Answer, Error> {
        let charts = &self.loader.repositories;
        // The real helm needs its standard input for itself, so it gets these calls before that is read.
        let answer = match *words {
            // What a hook has added since comes after a helmfile's own.
            ["repo", "add", alias, _] if is_declaring(caller) && charts.has_added(alias) => {
                Ok(Answer::DONE)
            }
            ["repo", "add", alias, url] if is_foreign(url) => {
                lock(&self.ledger).foreign_repositories = true;
                charts
                    .add_repository(alias, url, Login::default())
                    .map(|()| Answer::DONE)
                    .map_err(Error::from)
            }
            ["repo", "add", alias, url] => {
                charts.add_repository(alias, url, self.login(caller, &call).await?)?;
                Ok(Answer::DONE)
            }
            ["repo", "update" | "up", ..] if !lock(&self.ledger).foreign_repositories => {
                Ok(Answer::DONE)
            }
            ["repo", "list" | "ls"] => self.list(caller, &call).await,
            ["repo", "remove" | "rm", ref aliases @ ..] => {
                aliases
                    .iter()
                    .for_each(|alias| charts.remove_repository(alias));
                Ok(Answer::DONE)
            }
            ["search", "repo", ..] => self.search(caller, call.clone()).await,
            ["registry", "login", host] => {
                charts.registry_login(host, self.login(caller, &call).await?);
                Ok(Answer::DONE)
            }
            ["registry", "logout", _] => Ok(Answer::DONE),
            [
                "dependency" | "dependencies" | "dep",
                verb @ ("build" | "update" | "up"),
                ref chart @ ..,
            ] => {
                refuse_verify(&call)?;
                let chart = self.resolve(caller, chart.first().unwrap_or(&"."))?;
                let mode = if verb == "build" {
                    Dependencies::Build
                } else {
                    Dependencies::Update
                };
                let (login, built) = (
                    self.login(caller, &call).await?,
                    self.writable(&chart).await?,
                );
                let build =
                    || charts.dependencies_as(self.target.tree(), &built, &chart, mode, &login);
                let mut outcome = build().await;
                if self.mends(caller, &outcome).await {
                    outcome = build().await;
                }
                outcome.map(|()| Answer::DONE).map_err(Error::from)
            }
            ["pull" | "fetch", ref wanted @ ..] => self.pull(caller, &call, wanted).await,
            ["show" | "inspect", _, chart] => self.show(caller, call.clone(), chart).await,
            _ => Ok(Answer::Forward(call.to_args())),
        };
        match answer {
            Err(Error::Repositories(repositories::Error::ForeignScheme(_))) => {
                Ok(Answer::Forward(call.to_args()))
            }
            answer => answer,
        }
    }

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

    async fn login(&self, caller: &mut Caller, call: &Invocation) -> Result<Login, Error> {
        let mut password = call.value("password").map(str::to_owned);
        if call.enabled("password-stdin") {
            let typed = caller.read("/dev/stdin", 1 << 20).await?;
            password = Some(
                String::from_utf8_lossy(&typed)
                    .trim_end_matches(['\r', '\n'])
                    .to_owned(),
            );
        }
        password
            .iter()
            .for_each(|password| self.loader.secrets.redactor().add(password));
        let file = |flag| {
            call.value(flag)
                .map(|path| self.target.read(&caller.cwd.join(path)))
                .transpose()
        };
        let client_certificate =
            file("cert-file")?
                .zip(file("key-file")?)
                .map(|(certificate, key)| {
                    SecretString::from(format!(
                        "{}\n{}",
                        String::from_utf8_lossy(&certificate),
                        String::from_utf8_lossy(&key)
                    ))
                });
        // A person's own file counts anyway, and after what the helmfile gives.
        let variable = "HELM_REGISTRY_CONFIG";
        let inherited = self.programs.own_env.get(variable);
        let logins = call.value("registry-config");
        let logins = logins.or(caller
            .env
            .get(variable)
            .filter(|path| Some(*path) != inherited));
        let registry_config = match logins.map(|path| self.target.read(&caller.cwd.join(path))) {
            None | Some(Err(Error::Path(PathError::Missing(_)))) => None,
            Some(bytes) => Some(SecretString::from(&*crate::text::decode(&bytes?))),
        };
        Ok(Login {
            registry_config,
            username: call.value("username").map(Into::into),
            password: password.map(Into::into),
            ca: file("ca-file")?,
            client_certificate,
            insecure: call.enabled("insecure-skip-tls-verify") || call.enabled("insecure"),
            plain_http: call.enabled("plain-http"),
            pass_credentials: call.enabled("pass-credentials"),
        })
    }

    async fn pull(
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

    async fn show(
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
        let command = Command {
            program: self.templater.helm().to_owned(),
            args: args.into_iter().map(Into::into).collect(),
            env: caller.env.clone(),
            cwd: self.resolve(caller, ".")?,
            access: self.access.clone(),
            max_output: Some(target.scope.config.limits.output_size),
            watch: Some(target.workspace.watch().clone()),
            ..Command::default()
        };
        let output = self.programs.spawner.run(command).await?;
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

    /// The chart itself, or a copy of one outside the tree, where nothing is ever written.
    async fn writable(&self, chart: &Path) -> Result<PathBuf, Error> {
        let tree = self.target.tree();
        if chart.starts_with(tree.root()) {
            return Ok(chart.into());
        }
        let Contents::Files(files) = self.templater.read_chart(chart).await? else {
            return Ok(chart.into());
        };
        let copy = self.scratch_dir();
        for (path, bytes) in &files.0 {
            tree.write(&copy.join(path), bytes)?;
        }
        lock(&self.copies).insert(chart.into(), copy.clone());
        Ok(copy)
    }

    pub(super) fn scratch_dir(&self) -> PathBuf {
        self.target
            .workspace
            .tmp()
            .join(format!("pulled-{}", getrandom::u64().unwrap_or_default()))
    }
}

fn is_foreign(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(scheme, _)| !["http", "https", "oci"].contains(&&*scheme.to_lowercase()))
}

fn file_name(archive: &Archive) -> String {
    format!("{}-{}.tgz", archive.name, archive.version)
}

/// Going on without the check that the author asked for would be worse than failing.
fn refuse_verify(call: &Invocation) -> Result<(), Error> {
    if call.enabled("verify") {
        return Err(Error::Input("provenance files cannot be verified here; remove `verify: true`, and pin the chart's version or digest".into()));
    }
    Ok(())
}
