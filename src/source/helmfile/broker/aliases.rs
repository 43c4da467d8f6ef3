//! helm's list of repositories: filling it where helmfile does not, showing it and searching it.

use std::sync::Mutex;

use serde_json::json;
use tokio::sync::OnceCell;

use super::{Answer, Broker, Caller, Error, lock};
use crate::helm::Invocation;
use crate::process::Command;
use crate::repositories;
use crate::source::helmfile::command::NO_MATCH;
use crate::telemetry::{Phase, metrics};

/// Set for `helmfile repos`, whose own helm calls must not wait for it.
const DECLARING: &str = "TIPHYS_DECLARING";

/// Under `skipDeps` or `skipRefresh`, helmfile counts on an earlier `helmfile repos`. That is run
/// only once a call misses an alias or a login, since most helmfiles never need it.
#[derive(Default)]
pub struct Declarations {
    commands: Mutex<Vec<Command>>,
    outcome: OnceCell<Result<(), String>>,
}

impl Broker {
    /// Gives the `helmfile repos` commands for the request's helmfiles.
    pub fn declare_with(&self, commands: Vec<Command>) {
        *lock(&self.declarations.commands) = commands;
    }

    /// Has the helmfiles add their repositories and logins, once.
    pub(super) async fn declare(&self, caller: &Caller) -> Result<(), Error> {
        if is_declaring(caller) {
            return Ok(());
        }
        let run = async || {
            let progress = &self.target.scope.progress;
            let _step = progress.step(Phase::Charts, "helmfile repos");
            let commands = std::mem::take(&mut *lock(&self.declarations.commands));
            for mut command in commands {
                metrics::helmfile_run();
                command.env = command.env.iter().chain([(DECLARING, "true")]).collect();
                let output = self.programs.spawner.run(command).await;
                let output = output.map_err(|error| error.to_string())?;
                // It adds the repositories even if no release matches.
                if !matches!(output.status.code(), Some(0 | NO_MATCH)) {
                    let said = crate::text::decode(&output.stderr);
                    let said = self.loader.secrets.redactor().redact(&said);
                    let last = said.trim_end().lines().last().unwrap_or_default();
                    return Err(format!(
                        "`helmfile repos` ended with {}: {last}",
                        output.status
                    ));
                }
            }
            Ok(())
        };
        let outcome = self.declarations.outcome.get_or_init(run).await;
        outcome.clone().map_err(Error::Program)
    }

    /// A helmfile's own alias comes before the operator's and the user's.
    pub(super) async fn declare_for(&self, caller: &Caller, chart: &str) -> Result<(), Error> {
        match chart.split_once('/') {
            Some((alias, _))
                if !chart.contains("://") && !self.loader.repositories.has_added(alias) =>
            {
                self.declare(caller).await
            }
            _ => Ok(()),
        }
    }

    /// Whether to try again after `outcome`, now that the helmfiles have added what they declare.
    pub(super) async fn mends<T>(
        &self,
        caller: &Caller,
        outcome: &Result<T, repositories::Error>,
    ) -> bool {
        outcome
            .as_ref()
            .is_err_and(repositories::Error::may_be_undeclared)
            && self.declare(caller).await.is_ok()
    }

    async fn aliases(&self, caller: &Caller) -> Result<Vec<(String, String)>, Error> {
        let charts = &self.loader.repositories;
        if !charts
            .repositories()
            .iter()
            .any(|(name, _)| charts.has_added(name))
        {
            self.declare(caller).await?;
        }
        Ok(charts.repositories())
    }

    /// `helm repo list`. chartify reads its table to find a release's `dependencies`.
    pub(super) async fn list(&self, caller: &Caller, call: &Invocation) -> Result<Answer, Error> {
        let aliases = self.aliases(caller).await?;
        let text = match call.value("output").unwrap_or("table") {
            "json" => format!("{}\n", json!(entries(&aliases))),
            "yaml" => serde_saphyr::to_string(&entries(&aliases))
                .map_err(|error| Error::Program(error.to_string()))?,
            _ => {
                let heading = (!call.enabled("no-headers")).then_some(("NAME", "URL"));
                let rows = aliases
                    .iter()
                    .map(|(name, url)| (name.as_str(), url.as_str()));
                let rows = heading.into_iter().chain(rows);
                rows.map(|(name, url)| [name, "\t", url, "\n"].concat())
                    .collect()
            }
        };
        Ok(Answer::Print(text.into()))
    }

    /// `helm search repo`: the real helm searches copies of the indexes, and gets no credential.
    pub(super) async fn search(
        &self,
        caller: &Caller,
        mut call: Invocation,
    ) -> Result<Answer, Error> {
        let (tree, dir) = (self.target.tree(), self.scratch_dir());
        let mut searched = Vec::new();
        for (name, url) in self.aliases(caller).await? {
            match self.loader.repositories.whole_index(&name).await {
                Ok(Some(index)) => {
                    tree.write(&dir.join(format!("{name}-index.yaml")), &index)?;
                    searched.push((name, url));
                }
                Ok(None) => {}
                Err(repositories::Error::ForeignScheme(scheme)) => self.target.scope.warnings.add(
                    "search",
                    format!("helm search leaves out the repository {name}, because {scheme}:// needs a helm plugin"),
                ),
                Err(error) => return Err(error.into()),
            }
        }
        let (file, list) = (
            dir.join("repositories.yaml"),
            json!({ "repositories": entries(&searched) }),
        );
        tree.write(&file, list.to_string().as_bytes())?;
        call.push("repository-config", Some(&file.to_string_lossy()));
        call.push("repository-cache", Some(&dir.to_string_lossy()));
        Ok(Answer::Forward(call.to_args()))
    }
}

/// Whether the call comes from the run that [`Broker::declare`] started.
pub(super) fn is_declaring(caller: &Caller) -> bool {
    caller.env.get(DECLARING).is_some()
}

fn entries(aliases: &[(String, String)]) -> Vec<serde_json::Value> {
    let entry = |(name, url): &(String, String)| json!({ "name": name, "url": url });
    aliases.iter().map(entry).collect()
}
