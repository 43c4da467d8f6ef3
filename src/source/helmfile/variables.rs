//! Which variables an app's author may not set, and which are masked.

use crate::config::glob_matches;

const PROGRAMS: &[&str] = &[
    "PATH",
    "SHELL",
    "SHELLOPTS",
    "BASHOPTS",
    "BASH_ENV",
    "BASH_FUNC_*",
    "IFS",
    "PS4",
    "LD_*",
    "DYLD_*",
    "GCONV_PATH",
    "GLIBC_TUNABLES",
    "HELM_BIN",
    "HELM_BINARY",
    "HELM_PLUGINS",
    "HELMFILE_BINARY",
    "HELMFILE_HELM_BINARY",
    "HELMFILE_KUSTOMIZE_BINARY",
    "KUSTOMIZE_BIN",
    "KUSTOMIZE_PLUGIN_HOME",
    "KUBECONFIG",
    "GIT_ASKPASS",
    "GIT_CONFIG*",
    "GIT_EXEC_PATH",
    "GIT_PROXY_COMMAND",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "SSH_ASKPASS",
    "SOPS_*_CMD",
    "SOPS_GPG_EXEC",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONSTARTUP",
    "NODE_OPTIONS",
    "PERL5LIB",
    "PERL5OPT",
    "RUBYOPT",
];

const DIRECTORIES: &[&str] = &[
    "HOME",
    "TMPDIR",
    "PWD",
    "XDG_*",
    "HELM_HOME",
    "HELM_*_HOME",
    "HELM_REGISTRY_CONFIG",
    "HELM_REPOSITORY_CACHE",
    "HELM_REPOSITORY_CONFIG",
    "HELMFILE_CACHE_HOME",
    "HELMFILE_TEMPDIR",
];

const FACTS: &[&str] = &[
    "ARGOCD_APP_*",
    "ARGOCD_ENV_*",
    "KUBE_VERSION",
    "KUBE_API_VERSIONS",
    "HELM_NAMESPACE",
];

const CACHES: &[&str] = &["HELMFILE_CACHE_CLEANUP", "HELMFILE_REPO_CACHE_TIMEOUT"];

/// Why `name` is ignored when plugin env or the env file sets it.
pub fn reserved(name: &str) -> Option<&'static str> {
    // Compiling a glob takes far longer than ruling it out by its first letters.
    let fits = |glob: &&str| {
        glob.split('*')
            .next()
            .is_some_and(|start| name.starts_with(start))
            && glob_matches(glob, name)
    };
    let groups = [
        (
            PROGRAMS,
            "it would choose a program; the operator does that",
        ),
        (DIRECTORIES, "every render gets private directories"),
        (FACTS, "only Argo CD says that"),
        (&["TIPHYS_*"], "it is a setting of the sidecar"),
        (
            CACHES,
            "Tiphys has its own chart store; see the cache parameter",
        ),
    ];
    groups
        .into_iter()
        .find(|(globs, _)| globs.iter().any(fits))
        .map(|(_, reason)| reason)
}

/// Whether Tiphys sets `name` for helmfile, so that the sidecar's own value must not pass.
pub fn is_ours(name: &str) -> bool {
    [
        "PATH",
        "HOME",
        "PWD",
        "TMPDIR",
        "HELM_PLUGINS",
        "HELM_NAMESPACE",
        "HELMFILE_CACHE_HOME",
        "HELMFILE_TEMPDIR",
    ]
    .contains(&name)
        || ["TIPHYS_", "ARGOCD_APP_"]
            .iter()
            .any(|start| name.starts_with(start))
}

/// Whether a variable's value should be masked in errors.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL"]
        .iter()
        .any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::reserved;

    #[test]
    fn everyday_names_are_free() {
        for name in [
            "ENV",
            "KUBE_CONTEXT",
            "HELMFILE_ENVIRONMENT",
            "HOMEPAGE",
            "LDAP_URL",
            "PATH_PREFIX",
        ] {
            assert_eq!(reserved(name), None, "{name}");
        }
        for name in [
            "LD_PRELOAD",
            "HELM_DATA_HOME",
            "ARGOCD_APP_PROJECT_NAME",
            "TIPHYS_BROKER",
            "SOPS_AGE_KEY_CMD",
        ] {
            assert!(reserved(name).is_some(), "{name}");
        }
    }
}
