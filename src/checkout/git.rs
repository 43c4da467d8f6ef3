//! The few things that are asked of git. None of them writes to the repository.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::config::Env;
use crate::process::{self, Command, Spawner};
use crate::text;

/// A git hook sets these for its own repository; they would mislead calls in a submodule.
const OF_A_HOOK: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"];
/// Keeps a temporary index whole, to itself, and from running the user's hooks.
const PLAIN_INDEX: [&str; 4] = [
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
];

pub struct Git<'a> {
    spawner: &'a Spawner,
    program: PathBuf,
    env: &'a Env,
}

impl<'a> Git<'a> {
    pub fn new(spawner: &'a Spawner, env: &'a Env) -> anyhow::Result<Self> {
        let program = process::find("git", env)
            .context("git is not on PATH; it is needed to read a git work tree")?;
        Ok(Self {
            spawner,
            program,
            env,
        })
    }

    /// The first line that a command prints; `None` if it fails.
    pub async fn ask(&self, root: &Path, args: &[&str]) -> Option<String> {
        let stdout = self.run(root, None, args).await.ok()?;
        text::decode(&stdout).lines().next().map(str::to_owned)
    }

    /// The URLs of all remotes.
    pub async fn remotes(&self, root: &Path) -> Vec<String> {
        let args = ["config", "--get-regexp", r"^remote\..*\.url$"];
        let stdout = self.run(root, None, &args).await.unwrap_or_default();
        let url = |line: &str| Some(line.split_once(' ')?.1.to_owned());
        text::decode(&stdout).lines().filter_map(url).collect()
    }

    pub async fn is_ignored(&self, root: &Path, path: &Path) -> bool {
        let [command, quiet, end] = ["check-ignore", "--quiet", "--"].map(Path::new);
        let ignored = self.run(root, None, &[command, quiet, end, path]).await;
        let tracked = async || self.run(&root.join(path), None, &["ls-files"]).await;
        ignored.is_ok() && tracked().await.is_ok_and(|files| files.is_empty())
    }

    /// The hash of the commit that `revision` names.
    pub async fn commit(&self, root: &Path, revision: &str) -> anyhow::Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let args = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &commit,
        ];
        self.ask(root, &args).await.with_context(|| {
            format!("git knows no commit {revision}; check its name, or fetch it first")
        })
    }

    /// What a commit of everything would hold: tracked files and unignored ones, submodules' too.
    pub async fn files(&self, root: &Path) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let mut repositories = vec![PathBuf::new()];
        while let Some(below) = repositories.pop() {
            let args = [
                "ls-files",
                "-z",
                "--cached",
                "--others",
                "--exclude-standard",
            ];
            for record in records(&self.run(&root.join(&below), None, &args).await?) {
                let path = below.join(OsStr::from_bytes(record));
                let whole = root.join(&path);
                if whole.join(".git").exists() && !whole.is_symlink() {
                    repositories.push(path.clone());
                }
                files.push(path);
            }
        }
        // A conflict lists its file once for each side.
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Writes a commit's files into `to`, by way of the temporary file `index`, and returns the
    /// links among them. Unlike `git archive`, this ignores `export-ignore`, as Argo CD does.
    pub async fn export(
        &self,
        root: &Path,
        commit: &str,
        to: &Path,
        index: &Path,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let mut links = Vec::new();
        let mut repositories = vec![(PathBuf::new(), commit.to_owned())];
        while let Some((below, commit)) = repositories.pop() {
            let (from, index) = (root.join(&below), Some(index));
            let mut work_tree = OsString::from("--work-tree=");
            work_tree.push(to.join(&below));
            self.run(&from, index, &["read-tree", &commit]).await?;
            let write = [
                &*work_tree,
                "checkout-index".as_ref(),
                "--all".as_ref(),
                "--force".as_ref(),
            ];
            self.run(&from, index, &write).await?;

            let staged = self.run(&from, index, &["ls-files", "-z", "--stage"]);
            for record in records(&staged.await?) {
                let mut halves = record.splitn(2, |byte| *byte == b'\t');
                let entry = text::decode(halves.next().unwrap_or_default());
                let path = below.join(OsStr::from_bytes(halves.next().unwrap_or_default()));
                match entry.split(' ').collect::<Vec<_>>()[..] {
                    ["120000", ..] => links.push(path),
                    ["160000", commit, ..] if root.join(&path).join(".git").exists() => {
                        repositories.push((path, commit.to_owned()));
                    }
                    _ => {}
                }
            }
        }
        Ok(links)
    }

    /// Gives the copy in `to` a `.git` of its own, as Argo CD's checkout has: the history up to
    /// `commit`, which is checked out without a branch, the tags, and `origin`.
    pub async fn add_history(
        &self,
        root: &Path,
        commit: &str,
        origin: &str,
        to: &Path,
    ) -> anyhow::Result<()> {
        let root = root.to_string_lossy();
        let steps: [&[&str]; 5] = [
            &["init", "--quiet", "--template="],
            &[
                "fetch",
                "--quiet",
                "--tags",
                "--update-shallow",
                "--no-recurse-submodules",
                "--no-auto-gc",
                &root,
                commit,
            ],
            &["update-ref", "--no-deref", "HEAD", commit],
            &["read-tree", "HEAD"],
            &["config", "remote.origin.url", origin],
        ];
        for step in steps {
            self.run(to, None, step).await?;
        }
        Ok(())
    }

    async fn run(
        &self,
        dir: &Path,
        index: Option<&Path>,
        args: &[impl AsRef<OsStr>],
    ) -> anyhow::Result<Vec<u8>> {
        let index = index.map(Path::to_string_lossy);
        let inherited = self
            .env
            .iter()
            .filter(|(name, _)| !OF_A_HOOK.contains(name));
        let own = index.iter().map(|index| ("GIT_INDEX_FILE", &**index));
        let settings = index
            .iter()
            .flat_map(|_| PLAIN_INDEX)
            .flat_map(|it| ["-c", it]);
        let own = own.chain([("GIT_OPTIONAL_LOCKS", "0")]);
        let command = Command {
            program: self.program.clone(),
            args: settings
                .map(OsString::from)
                .chain(args.iter().map(OsString::from))
                .collect(),
            env: inherited.chain(own).collect(),
            cwd: dir.to_owned(),
            ..Command::default()
        };
        let output = self.spawner.run(command).await?;
        if !output.status.success() {
            let said = text::decode(&output.stderr);
            bail!("git failed in {}: {}", dir.display(), said.trim());
        }
        Ok(output.stdout)
    }
}

fn records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|byte| *byte == 0)
        .filter(|record| !record.is_empty())
}
