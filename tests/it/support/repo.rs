//! Git repositories to render.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Cmd, Key, scratch};

/// A git repository on the branch `main`. Writing makes parent directories, and calls chain.
pub struct Repo(TempDir);

impl Repo {
    #[allow(clippy::new_without_default, reason = "it runs git")]
    pub fn new() -> Self {
        let repo = Self(scratch());
        repo.git(["init", "--quiet", "--initial-branch=main", "--template="]);
        repo
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    /// Its `file://` URL.
    pub fn url(&self) -> String {
        format!("file://{}", self.path().display())
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.place(path), content).unwrap();
        self
    }

    pub fn executable(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        self.write(path, content);
        fs::set_permissions(self.join(path), Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn symlink(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.place(path)).unwrap();
        self
    }

    /// Writes `plaintext` as the real sops encrypts it.
    pub fn encrypted(&self, path: &str, plaintext: &str, key: &impl Key) -> &Self {
        self.write(path, key.encrypt(path, plaintext))
    }

    /// Copies the files below `source` into the directory `path`.
    pub fn copy(&self, path: &str, source: impl AsRef<Path>) -> &Self {
        let mut contents = source.as_ref().as_os_str().to_owned();
        contents.push("/.");
        Cmd::new("cp")
            .arg("-R")
            .arg(contents)
            .arg(self.place(path))
            .ok();
        self
    }

    /// Adds the last commit of `other` as a submodule.
    pub fn submodule(&self, path: &str, other: &Self) -> &Self {
        let allow = "protocol.file.allow=always";
        self.git(["-c", allow, "submodule", "add", &other.url(), path]);
        self
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.join(path)).unwrap();
        self
    }

    /// Writes a small chart, `demo` 0.1.0. Its objects have the release's name and no namespace:
    /// - a ConfigMap with `greeting` (a value, by default `hello`), `namespace` and `kubeVersion`;
    /// - a Secret with `password` (a value, by default `unset`).
    pub fn chart(&self, dir: &str) -> &Self {
        self.copy(dir, super::tools::checkout("tests/it/support/chart"))
    }

    /// Commits everything and returns the commit's hash.
    pub fn commit(&self) -> String {
        self.git(["add", "--all", "--force"]);
        self.git(["commit", "--quiet", "--allow-empty", "--message=Change"]);
        self.git(["rev-parse", "HEAD"]).trim().to_owned()
    }

    /// Runs git here and returns its stdout.
    pub fn git<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> String {
        let settings = [
            "user.name=Test",
            "user.email=test@example.com",
            "maintenance.auto=false",
        ];
        let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
        Cmd::tool("git").args(settings).args(args).dir(self).ok()
    }

    fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

impl AsRef<Path> for Repo {
    fn as_ref(&self) -> &Path {
        self.path()
    }
}
