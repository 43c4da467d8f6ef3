//! Where the pinned programs are. `scripts/tools` installs them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A version of helm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Helm {
    /// The oldest that is supported.
    Oldest,
    V3,
    #[default]
    V4,
}

impl Helm {
    pub const BOTH: [Self; 2] = [Self::V3, Self::V4];

    pub fn path(self) -> PathBuf {
        match self {
            Self::Oldest => pinned("helm-oldest", "helm"),
            Self::V3 => pinned("helm3", "helm"),
            Self::V4 => pinned("base", "helm"),
        }
    }

    /// A `PATH` with this helm, helmfile, kustomize, git and the system's programs, but no sops.
    pub fn search_path(self) -> String {
        let programs = [self.path(), tool("helmfile"), tool("git")];
        let dirs = programs.map(|path| path.parent().unwrap().display().to_string());
        format!("{}:/usr/bin:/bin", dirs.join(":"))
    }
}

/// A major version of Argo CD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ArgoCd {
    V2,
    #[default]
    V3,
}

impl ArgoCd {
    pub const BOTH: [Self; 2] = [Self::V2, Self::V3];

    pub fn path(self) -> PathBuf {
        match self {
            Self::V2 => pinned("argocd2", "argocd"),
            Self::V3 => pinned("test", "argocd"),
        }
    }
}

/// The program of this name: `helmfile`, `sops`, `kubectl`, `docker-registry`, `git` and so on.
pub fn tool(name: &str) -> PathBuf {
    match name {
        "git" => which::which("git").expect("the tests need git on PATH"),
        "helm" | "helmfile" | "kustomize" => pinned("base", name),
        "sshd" | "ssh-keygen" => pinned("openssh", name),
        "moto_server" => pinned("python", name),
        "docker-registry" => pinned("registry", name),
        _ => pinned("test", name),
    }
}

/// The binary under test. `TIPHYS_TEST_BINARY` names another, such as a release build for a long run.
pub fn binary() -> &'static Path {
    static CHOSEN: LazyLock<PathBuf> = LazyLock::new(|| {
        let built = env!("CARGO_BIN_EXE_tiphys").into();
        std::env::var_os("TIPHYS_TEST_BINARY").map_or(built, PathBuf::from)
    });
    &CHOSEN
}

/// A path in this checkout.
pub fn checkout(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn pinned(prefix: &str, name: &str) -> PathBuf {
    let path = checkout(format!(".tools/{prefix}/bin/{name}"));
    assert!(
        path.exists(),
        "{} is missing: run make test",
        path.display()
    );
    path
}
