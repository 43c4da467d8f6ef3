//! One `kustomize build`: its decrypted inputs, the flags that they need, and the cause of a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::join_all;
use regex::Regex;

use super::copy::PrivateCopy;
use super::fields::Role;
use super::follow::{Followed, Start, follow};
use super::{dotenv, ksops};
use crate::process::Output;
use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::task::blocking;
use crate::text::{decode, pattern};

/// A kustomization whose files have been read and decrypted.
pub struct Build {
    target: Arc<Target>,
    loader: Loader,
    pub(super) followed: Followed,
    decrypted: BTreeSet<PathBuf>,
}

/// A run of kustomize.
pub struct Run {
    /// Its arguments.
    pub args: Vec<String>,
    /// What its environment must hold.
    pub variables: Vec<(&'static str, String)>,
}

impl Build {
    /// Of an app's own kustomization.
    pub(super) async fn of_app(target: &Arc<Target>, loader: &Loader) -> Result<Self, Error> {
        let start = Start {
            dir: target.dir.clone(),
            boundary: target.workspace.repo(),
            only_ksops: false,
        };
        let mut build = Self::read(target, loader, start).await?;
        build.followed.fault.take().map_or(Ok(build), Err)
    }

    /// Of a helmfile's release. `None` if kustomize can read it as committed, with whatever plugins
    /// and paths. With `only_ksops`, other SOPS files stay as they are.
    pub async fn of_release(
        target: &Arc<Target>,
        loader: &Loader,
        dir: &Path,
        only_ksops: bool,
    ) -> Result<Option<Self>, Error> {
        let start = Start {
            dir: dir.to_owned(),
            boundary: target.tree().root().to_owned(),
            only_ksops,
        };
        let mut build = Self::read(target, loader, start).await?;
        // The broker decrypts a chart's values by itself, where no copy can be made.
        let followed = &build.followed;
        let is_values = |path: &PathBuf| followed.roles.contains(&(Role::Values, path.clone()));
        let only_values = !followed.has_ksops && build.decrypted.iter().all(is_values);
        if only_values && (build.decrypted.is_empty() || followed.fault.is_some()) {
            return Ok(None);
        }
        build.followed.fault.take().map_or(Ok(Some(build)), Err)
    }

    async fn read(target: &Arc<Target>, loader: &Loader, start: Start) -> Result<Self, Error> {
        let (mut opened, mut decrypted) = (BTreeMap::<PathBuf, Bytes>::new(), BTreeSet::new());
        loop {
            let (walked, start, known) = (target.clone(), start.clone(), opened.clone());
            let mut followed = blocking(move || follow(&walked, &start, &known)).await;
            let files = followed.encrypted.values();
            let plaintexts = join_all(files.map(|file| file.open(loader, &target.scope))).await;
            for (path, plaintext) in followed.encrypted.keys().zip(plaintexts) {
                if let Some(plaintext) = plaintext? {
                    let contents = &mut followed.files.contents;
                    let committed = contents.insert(path.clone(), plaintext.clone());
                    for role in [Role::Env, Role::KsopsEnv] {
                        if followed.roles.contains(&(role, path.clone())) {
                            let committed = committed.as_deref().unwrap_or_default();
                            mask_variables(loader, role, committed, &plaintext);
                        }
                    }
                    decrypted.insert(path.clone());
                }
            }
            let mut listed = followed.roles.iter().filter(|(role, _)| role.is_ksops());
            if let Some((_, path)) = listed.find(|(_, path)| !decrypted.contains(path)) {
                return Err(Error::Input(format!(
                    "{} is not encrypted, but a ksops generator lists it; run `sops encrypt -i` on it",
                    target.tree().display(path)
                )));
            }
            if followed.awaited.is_empty() {
                return Ok(Self {
                    target: target.clone(),
                    loader: loader.clone(),
                    decrypted,
                    followed,
                });
            }
            let contents = followed.files.contents.into_iter();
            opened.extend(contents.filter(|(path, _)| followed.awaited.contains(path)));
        }
    }

    /// Writes the private copy.
    pub async fn write(&self) -> Result<PrivateCopy, Error> {
        let (files, workspace) = (self.followed.files.clone(), self.target.workspace.clone());
        blocking(move || files.write(&workspace)).await
    }

    /// Completes the arguments of a `kustomize build`, which start with `flags`, for the copy of `dir`.
    pub fn run(&self, flags: &[String], copy: &PrivateCopy, dir: &Path) -> Result<Run, Error> {
        let mut run = Run {
            args: flags.to_vec(),
            variables: Vec::new(),
        };
        if self.followed.has_ksops {
            let home = self.target.workspace.private().join("kustomize-plugins");
            ksops::install(&home).map_err(|cause| Error::Io("prepare ksops", cause))?;
            let home = home.to_string_lossy().into_owned();
            run.variables.push(("KUSTOMIZE_PLUGIN_HOME", home));
            // With the first flag alone, kustomize would drop a remote base's generators without a word.
            run.args.push("--enable-alpha-plugins".into());
            run.args.push("--enable-exec".into());
        }
        run.args.push(copy.of(dir).to_string_lossy().into_owned());
        Ok(run)
    }

    /// What a successful kustomize printed, or the cause of its failure.
    pub fn outcome(&self, output: Output, copy: &PrivateCopy) -> Result<Vec<u8>, Error> {
        /// kustomize tries each directory as a file first, and reports that too. Temporary names
        /// and addresses would make each failure look new.
        static NOISE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?m)^# Warning: .*\n|^Error: |accumulating (?:resources|components): (?:accumulation err='accumulating resources from '[^']*': read [^']*: is a directory': |accumulateDirectory: )?|: failure in plugin configured via \S+; exit status \d+| &\{0x[0-9a-f]+ <nil>\}|kust-plugin-config-\d+|kustomize-helm-\d+",
            )
        });
        if output.status.success() {
            return Ok(output.stdout);
        }
        // Masked before it is edited: a secret of several lines must still be whole.
        let redactor = self.loader.secrets.redactor();
        let said = redactor.redact(&String::from_utf8_lossy(&output.stderr));
        // Go prints a crash's cause first, and then pages of stacks.
        let said = said.split("\ngoroutine ").next().unwrap_or_default();
        let said = copy.translate(NOISE.replace_all(said, "").trim());
        if said.is_empty() {
            return Err(Error::Program(format!(
                "kustomize ended with {} and no message; if it was killed, check the memory limit",
                output.status
            )));
        }
        let advice = self.advice(&said.to_lowercase()).unwrap_or_default();
        Err(Error::Program(format!("kustomize: {said}{advice}")))
    }

    fn advice(&self, said: &str) -> Option<String> {
        let scope = &self.target.scope;
        let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
        if !self.followed.is_remote || scope.as_user {
            None
        } else if has(&["connect: permission denied", "failed to connect"]) {
            Some(format!(
                "\nRemote bases may use only the TCP ports {:?}; others go under `ports` in the configuration file.",
                scope.policy.ports
            ))
        } else if has(&["could not read username", "publickey"]) && !scope.policy.git_credentials {
            Some("\nRemote bases get the app's git credentials only with `gitCredentials: true` in the configuration file.".into())
        } else {
            None
        }
    }
}

/// A generator's variables may differ from the values that sops encrypted: they lose their quotes,
/// or the file was encrypted as one value.
fn mask_variables(loader: &Loader, role: Role, committed: &[u8], plaintext: &[u8]) {
    let (committed, plaintext) = (decode(committed), decode(plaintext));
    let clear: BTreeSet<_> = committed.lines().collect();
    let variables = if role == Role::KsopsEnv {
        dotenv::parse(&plaintext).unwrap_or_default()
    } else {
        let pairs = plaintext.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(name, it)| (name.into(), it.into())).collect()
    };
    let redactor = loader.secrets.redactor();
    for (name, value) in variables {
        if !clear.contains(format!("{name}={value}").as_str()) {
            redactor.add(&value);
        }
    }
}
