//! helm's calls about repositories, logins and dependencies, answered without helm.

use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::aliases::is_declaring;
use super::charts::{is_foreign, refuse_verify};
use super::{Answer, Broker, Caller, Error, lock};
use crate::chart::Contents;
use crate::helm::Invocation;
use crate::repositories::{self, Dependencies, Login};
use crate::workspace::PathError;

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

    /// The credentials and transport options among the flags of `call`.
    pub(super) async fn login(
        &self,
        caller: &mut Caller,
        call: &Invocation,
    ) -> Result<Login, Error> {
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
}
