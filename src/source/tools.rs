//! Finds the real programs, and remembers what they say about their versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::future::Cache;

use super::support::{Support, minor};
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

    /// The operator's helm of this major version: `TIPHYS_HELM3`, the usual one, or one on `PATH`.
    pub async fn helm_of(&self, version: &str) -> Result<PathBuf, Error> {
        let (major, special, variable) = match version.trim_start_matches(['v', 'V']) {
            "3" => (3, self.settings.helm3.as_ref(), "name one in TIPHYS_HELM3"),
            "4" => (4, None, "put one on PATH"),
            _ => {
                return Err(Error::Input(format!(
                    "parameter helm-version is {version:?}; set it to 3 or 4"
                )));
            }
        };
        let on_path = Settings {
            helm: None,
            ..self.settings.clone()
        };
        let special = special.and_then(|name| process::find(name, &self.settings.env));
        let usual = special.into_iter().chain(helm::locate(&self.settings));
        for program in usual.chain(helm::candidates(&on_path)) {
            let answer = self.ask(&program, &["version", VERSION_FLAGS[0]]).await?;
            if minor(&answer).is_some_and(|found| found.0 == major) {
                return Ok(program);
            }
        }
        Err(Error::Input(format!(
            "parameter helm-version is {major}, but no helm {major} is installed; {variable}, or remove the parameter"
        )))
    }

    /// Fails if `name` is of a version that cannot work.
    pub async fn refuse_old(&self, name: &str) -> Result<(), Error> {
        let (_, version) = self.version(name).await?;
        match Support::of(name, &version) {
            Support::TooOld(advice) => Err(Error::Program(format!("{name} {version} {advice}"))),
            Support::Tested | Support::Untested(_) => Ok(()),
        }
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
