//! Finds the real programs, and remembers what they say about their versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::future::Cache;

use crate::config::Settings;
use crate::digest::{Digest, Fields};
use crate::helm;
use crate::process::{self, Command, Spawner};
use crate::request::Error;

/// The ways in which helmfile, chartify and kustomize ask for helm's version. Only these run outside
/// the sandbox: any other template is a program of the repository's author.
const VERSION_FLAGS: [&str; 2] = ["--short", "--template={{.Version}}+g{{.GitCommit}}"];

/// The programs of this machine.
pub struct Tools {
    settings: Settings,
    spawner: Spawner,
    /// By the program's identity and its arguments.
    answers: Cache<Digest, String>,
}

impl Tools {
    /// Looks for nothing yet.
    pub fn new(settings: &Settings, spawner: Spawner) -> Self {
        Self {
            settings: settings.clone(),
            spawner,
            answers: Cache::new(32),
        }
    }

    /// Looks anew each time, so that a program which an init container brings late is found.
    pub fn locate(&self, name: &str) -> Result<PathBuf, Error> {
        let on_path = |name: &Path| process::find(name, &self.settings.env);
        let (found, chosen, advice) = match name {
            "helm" => (
                helm::locate(&self.settings),
                &self.settings.helm,
                ", or set TIPHYS_HELM to its path",
            ),
            "helmfile" => (
                on_path(self.settings.helmfile.as_deref().unwrap_or(name.as_ref())),
                &self.settings.helmfile,
                ", or set TIPHYS_HELMFILE to its path",
            ),
            _ => (on_path(name.as_ref()), &None, ""),
        };
        let shown = chosen
            .as_ref()
            .map_or(name.into(), |path| format!("{name} ({})", path.display()));
        found.ok_or(Error::MissingTool(shown, advice))
    }

    /// The path and version of `helm`, `helmfile` or `kustomize`.
    pub async fn version(&self, name: &str) -> Result<(PathBuf, String), Error> {
        let program = self.locate(name)?;
        let args: &[&str] = match name {
            "helm" => &["version", VERSION_FLAGS[0]],
            "helmfile" => &["--version"],
            _ => &["version"],
        };
        let answer = self.ask(&program, args).await?;
        Ok((
            program,
            answer
                .split_whitespace()
                .last()
                .unwrap_or_default()
                .to_owned(),
        ))
    }

    /// What `helm version FLAGS` prints, if these are flags whose answer is kept.
    pub async fn helm_version(
        &self,
        helm: &Path,
        flags: &[String],
    ) -> Result<Option<String>, Error> {
        match flags {
            [flag] if VERSION_FLAGS.contains(&flag.as_str()) => {
                self.ask(helm, &["version", flag]).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn ask(&self, program: &Path, args: &[&str]) -> Result<String, Error> {
        let run = async {
            let command = Command {
                program: program.into(),
                args: args.iter().map(Into::into).collect(),
                env: self
                    .settings
                    .env
                    .iter()
                    .filter(|(name, _)| ["PATH", "HOME"].contains(name))
                    .collect(),
                cwd: "/".into(),
                ..Command::default()
            };
            let output = self
                .spawner
                .run(command)
                .await
                .map_err(|error| error.to_string())?;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                return Err(format!(
                    "`{} {}` ended with {}: {}",
                    program.display(),
                    args[0],
                    output.status,
                    said.trim()
                ));
            }
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let key = Fields::default().with_program(program).with_all(args);
        let answer = self.answers.try_get_with(key.finish(), run).await;
        answer.map_err(|message| Error::Program(Arc::unwrap_or_clone(message)))
    }
}
