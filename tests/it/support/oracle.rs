//! What the real tools render without the product. Add flags and keys, then call [`Cmd::objects`].

use std::path::Path;

use super::{App, Cmd, Helm, tools};

/// `helmfile template` in `dir`, with CRDs, for the default cluster and destination of an [`App`].
pub fn helmfile(helm: Helm, dir: impl AsRef<Path>) -> Cmd {
    let oracle = tools::checkout("tests/it/support/oracle");
    Cmd::tool("helmfile")
        .args([
            "template",
            "--include-crds",
            "--kube-version",
            App::KUBE_VERSION,
        ])
        .helm(helm)
        .on_path("helm", oracle.join("bin/helm"))
        .env("HELM_PLUGINS", oracle.join("plugins"))
        .env("HELM_NAMESPACE", App::NAMESPACE)
        .env("ORACLE_HELM", helm.path())
        .env("ORACLE_SOPS", tools::tool("sops"))
        .dir(dir)
}

/// `helm template` of the chart in `dir`, likewise.
pub fn helm(helm: Helm, release: &str, dir: impl AsRef<Path>) -> Cmd {
    Cmd::new(helm.path())
        .args([
            "template",
            release,
            ".",
            "--include-crds",
            "--kube-version",
            App::KUBE_VERSION,
        ])
        .env("HELM_NAMESPACE", App::NAMESPACE)
        .helm(helm)
        .dir(dir)
}
