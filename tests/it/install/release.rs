//! Versions, completions and the download of the image's programs.

use sha2::{Digest, Sha256};

use crate::support::project::read;
use crate::support::*;

fn pinned(name: &str) -> String {
    let versions = read("versions.env");
    let line = versions
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{name}_VERSION=")));
    line.unwrap().into()
}

#[test]
fn versions_agree_wherever_they_are_repeated() {
    let (own, argocd) = (env!("CARGO_PKG_VERSION"), pinned("ARGOCD"));
    assert_eq!(tiphys(["--version"]).ok(), format!("tiphys {own}\n"));
    for (file, text) in [
        ("Dockerfile", format!("argocd:v{argocd}\n")),
        (
            "Dockerfile",
            format!("rust:{}-", env!("CARGO_PKG_RUST_VERSION")),
        ),
        (
            "manifests/install/kustomization.yaml",
            format!("/v{argocd}/"),
        ),
        (
            "manifests/install/kustomization.yaml",
            format!("newTag: {own}\n"),
        ),
    ] {
        assert!(read(file).contains(&text), "{file} lacks {text}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = tiphys(["completions", "bash"]).ok();
    for (before, typed, completed) in [("", "dec", "decrypt"), ("render", "--he", "--help")] {
        let complete = format!(
            "COMP_WORDS=(tiphys {before} {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _tiphys tiphys {typed} {before}; echo \"${{COMPREPLY[*]}}\""
        );
        assert_eq!(
            Cmd::new("bash")
                .stdin(format!("{script}\n{complete}"))
                .ok()
                .trim(),
            completed
        );
    }
    for shell in ["zsh", "fish"] {
        assert!(tiphys(["completions", shell]).ok().contains("decrypt"));
    }
}

#[test]
fn downloads_are_installed_only_if_their_checksums_match() {
    let arch = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    let [helm, helm3, helmfile, kustomize] = ["HELM", "HELM3", "HELMFILE", "KUSTOMIZE"].map(pinned);
    let mirror = Repo::new();
    let publish = |name: &str, dir: &str, archive: &str, checksums: &str, member: &str| {
        let content = Repo::new();
        content.write(member, name);
        let bytes = Cmd::new("tar")
            .args(["-cz", member])
            .dir(&content)
            .run()
            .raw_stdout;
        let digest = hex::encode(Sha256::digest(&bytes));
        let list = format!("{}  another.zip\n{digest}  {archive}\n", "0".repeat(64));
        mirror
            .write(format!("{dir}/{archive}"), bytes)
            .write(format!("{dir}/{checksums}"), list);
    };
    let helm_archive = |version| format!("helm-v{version}-linux-{arch}.tar.gz");
    for (name, archive) in [
        ("helm", helm_archive(&helm)),
        ("helm3", helm_archive(&helm3)),
    ] {
        publish(
            name,
            ".",
            &archive,
            &format!("{archive}.sha256sum"),
            &format!("linux-{arch}/helm"),
        );
    }
    publish(
        "helmfile",
        &format!("helmfile/helmfile/releases/download/v{helmfile}"),
        &format!("helmfile_{helmfile}_linux_{arch}.tar.gz"),
        &format!("helmfile_{helmfile}_checksums.txt"),
        "helmfile",
    );
    publish(
        "kustomize",
        &format!("kubernetes-sigs/kustomize/releases/download/kustomize/v{kustomize}"),
        &format!("kustomize_v{kustomize}_linux_{arch}.tar.gz"),
        "checksums.txt",
        "kustomize",
    );
    let sops = format!("getsops/sops/releases/download/v{}", pinned("SOPS"));
    let (name, digest) = (
        format!("sops-v{}", pinned("SOPS")),
        hex::encode(Sha256::digest("sops")),
    );
    mirror
        .write(format!("{sops}/{name}.linux.{arch}"), "sops")
        .write(
            format!("{sops}/{name}.checksums.txt"),
            format!("{digest}  {name}.linux.{arch}\n"),
        );
    let download = |dir: &str| {
        let script = Cmd::new(tools::checkout("scripts/download-tools")).arg(mirror.join(dir));
        script.envs([
            ("HELM_MIRROR", mirror.url()),
            ("GITHUB_MIRROR", mirror.url()),
        ])
    };

    download("good").ok();
    for name in ["helm", "helm3", "helmfile", "kustomize", "sops"] {
        assert_eq!(
            std::fs::read_to_string(mirror.join("good").join(name)).unwrap(),
            name
        );
    }
    std::fs::copy(
        mirror.join(helm_archive(&helm3)),
        mirror.join(helm_archive(&helm)),
    )
    .unwrap();
    assert!(download("bad").err().contains("did NOT match"));
    assert!(!mirror.join("bad/helm").exists());
}
