//! The three plugins. Their sockets share a directory, so that one repo-server calls them all.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::floor::Floor;
use crate::support::{
    ArgoCd, Cmd, Helm, Key, KmsKey, RepoServer, RepoServerBuilder, Sidecar, StockServer, scratch,
    tools,
};

pub const TIPHYS: &str = "helmfile";
pub const BASELINE: &str = "baseline";
pub const FLOOR: &str = "floor";

pub const HELMFILE_LINE: &str = "HELM_NAMESPACE=$ARGOCD_APP_NAMESPACE helmfile template --include-crds --kube-version $KUBE_VERSION";
pub const CHART_LINE: &str = "\"$ORACLE_SOPS\" decrypt secrets.yaml | \"$ORACLE_HELM\" template $ARGOCD_APP_NAME . \
     --namespace $ARGOCD_APP_NAMESPACE --include-crds --kube-version $KUBE_VERSION --values -";

pub struct Rig<'a> {
    pub key: KmsKey<'a>,
    /// The variables that give both stacks their keys.
    pub keys: Vec<(String, String)>,
    pub floor: Floor,
    binary: PathBuf,
    sockets: TempDir,
    work_dir: TempDir,
}

impl<'a> Rig<'a> {
    pub fn new(binary: &Path, work_dir: &Path, key: KmsKey<'a>) -> Self {
        let sockets = scratch();
        Self {
            keys: key.env(),
            key,
            floor: Floor::start(&sockets.path().join(format!("{FLOOR}.sock"))),
            binary: binary.canonicalize().expect("--binary names a file"),
            sockets,
            work_dir: tempfile::tempdir_in(work_dir).expect("--work-dir is writable"),
        }
    }

    /// The hardware and the programs' versions, as a sentence.
    pub fn describe(&self) -> String {
        let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let model = processors
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let version = |command: Cmd| command.ok().trim().split('+').next().unwrap().to_owned();
        format!(
            "{} cores of {} ({}), {}, helm {}, {}, {}.",
            std::thread::available_parallelism().unwrap(),
            model.map_or("an unnamed processor", |(_, model)| model),
            std::env::consts::ARCH,
            version(Cmd::tool("argocd").args(["version", "--client", "--short"])).replace(':', ""),
            version(Cmd::tool("helm").args(["version", "--short"])),
            version(Cmd::tool("helmfile").arg("--version")).replace(" version", ""),
            version(Cmd::new(&self.binary).arg("--version")),
        )
    }

    pub fn repo_server(&self) -> RepoServerBuilder {
        RepoServer::builder(ArgoCd::V3).sockets(self.sockets.path())
    }

    /// A new process with empty caches, the default settings and so the sandbox.
    pub fn tiphys(&self) -> Sidecar {
        let sidecar = Sidecar::builder_for(&self.binary)
            .envs(self.keys.clone())
            .env("ARGOCD_CMP_WORKDIR", self.work_dir("tiphys"))
            .start();
        self.offer(&sidecar.sockets(), TIPHYS);
        sidecar
    }

    /// argocd-cmp-server without discovery, running `line`, with `helm secrets` going straight to sops.
    pub fn baseline(&self, line: &str) -> StockServer {
        let plugin = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ConfigManagementPlugin",
            "metadata": { "name": BASELINE },
            "spec": { "generate": { "command": ["sh", "-c", line] } },
        });
        let oracle = tools::checkout("tests/it/support/oracle");
        let stock = StockServer::start(&plugin.to_string(), |command| {
            command
                .on_path("helm", oracle.join("bin/helm"))
                .env("HELM_PLUGINS", oracle.join("plugins"))
                .env("ORACLE_HELM", Helm::V4.path())
                .env("ARGOCD_EXEC_TIMEOUT", "10m")
                .env("ORACLE_SOPS", tools::tool("sops"))
                .env("ARGOCD_CMP_WORKDIR", self.work_dir(BASELINE))
                .envs(self.keys.clone())
        });
        self.offer(&stock.sockets(), BASELINE);
        stock
    }

    fn work_dir(&self, name: &str) -> PathBuf {
        let dir = self.work_dir.path().join(name);
        std::fs::create_dir_all(&dir).unwrap();
        dir
    }

    fn offer(&self, dir: &Path, plugin: &str) {
        let name = format!("{plugin}.sock");
        let link = self.sockets.path().join(&name);
        let _ = std::fs::remove_file(&link);
        symlink(dir.join(name), link).unwrap();
    }
}

/// Whether helmfile ran for the sidecar's last request, and why, in the words of its log.
pub fn verdict(sidecar: &Sidecar) -> String {
    let log = sidecar.logs();
    let field = |line| {
        let line: Value = serde_json::from_str(line).ok()?;
        Some(line["helmfile"].as_str()?.to_owned())
    };
    log.lines().rev().find_map(field).unwrap_or_default()
}
