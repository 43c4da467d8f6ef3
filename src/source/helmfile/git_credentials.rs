//! Lets `git::` sources use the app's own git credentials, where the operator allows it.

use std::path::{Path, PathBuf};

use crate::config::Env;
use crate::request::{AskPass, Error, Target};
use crate::secrets::Redactor;

/// What repo-server sets for SSH keys and client certificates. They name files in the pod's `/dev/shm`.
const FILE_VARIABLES: [&str; 4] = [
    "GIT_SSH_COMMAND",
    "GIT_SSL_CERT",
    "GIT_SSL_KEY",
    "GIT_SSL_CAINFO",
];

/// A whole `Authorization` header: for `forceHttpBasicAuth`, and for a bearer token.
const HEADER_VARIABLES: [&str; 2] = ["ARGOCD_GIT_AUTH_HEADER", "ARGOCD_GIT_BEARER_AUTH_HEADER"];

/// The credentials reach git through variables, never through arguments.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$TIPHYS_GIT_USERNAME" "$TIPHYS_GIT_PASSWORD"; }; f"#;

#[derive(Default)]
pub struct GitCredentials {
    pub variables: Vec<(String, String)>,
    /// What the sandbox must let git read.
    pub files: Vec<PathBuf>,
}

pub async fn of(
    target: &Target,
    own_env: &Env,
    ask_pass: Option<AskPass>,
    redactor: &Redactor,
) -> Result<GitCredentials, Error> {
    let env = &target.app.env;
    let mut git = GitCredentials::default();
    git.variables
        .push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
    if !target.scope.policy.git_credentials {
        return Ok(git);
    }
    for (name, value) in FILE_VARIABLES
        .iter()
        .chain(&["GIT_SSL_NO_VERIFY"])
        .filter_map(|name| Some((name, env.get(name)?)))
    {
        let paths = value.split([' ', '=']).filter(|word| word.starts_with('/'));
        git.files
            .extend(paths.map(PathBuf::from).filter(|path| path.is_file()));
        git.variables.push(((*name).into(), value.into()));
    }
    let repository = env
        .get("ARGOCD_APP_SOURCE_REPO_URL")
        .and_then(|url| url::Url::parse(url).ok());
    let Some(repository) = repository.filter(|url| url.scheme().starts_with("http")) else {
        return Ok(git);
    };
    // git applies these to the app's own host only.
    let origin = repository.origin().ascii_serialization();
    let mut settings = Vec::new();

    // Argo CD keeps each host's CA in a file of its name, and tells plugins nothing of it.
    let authorities = own_env.get("ARGOCD_TLS_DATA_PATH");
    let authority = Path::new(authorities.unwrap_or("/app/config/tls"))
        .join(repository.host_str().unwrap_or_default());
    if authority.is_file() {
        let path = authority.display().to_string();
        settings.push((format!("http.{origin}.sslCAInfo"), path));
        git.files.push(authority);
    }

    if let Some(header) = HEADER_VARIABLES.iter().find_map(|name| env.get(name)) {
        redactor.add(header.rsplit(' ').next().unwrap_or_default());
        settings.push((format!("http.{origin}.extraHeader"), header.into()));
    } else if let (Some(ask), Some(nonce)) = (ask_pass, env.get("ARGOCD_GIT_ASKPASS_NONCE")) {
        let socket = own_env
            .get("ARGOCD_ASK_PASS_SOCK")
            .unwrap_or("/tmp/reposerver-ask-pass.sock");
        let (username, password) = ask(socket, nonce).await.map_err(|cause| {
            Error::Program(format!(
                "cannot get the app's git credentials from repo-server at {socket}: {cause}; put ARGOCD_ASK_PASS_SOCK \
                 on a volume that both containers share, or turn gitCredentials off"
            ))
        })?;
        redactor.add(&password);
        settings.push((format!("credential.{origin}.helper"), HELPER.into()));
        git.variables.extend([
            ("TIPHYS_GIT_USERNAME".into(), username),
            ("TIPHYS_GIT_PASSWORD".into(), password),
        ]);
    }

    git.variables
        .push(("GIT_CONFIG_COUNT".into(), settings.len().to_string()));
    for (index, (key, value)) in settings.into_iter().enumerate() {
        git.variables.extend([
            (format!("GIT_CONFIG_KEY_{index}"), key),
            (format!("GIT_CONFIG_VALUE_{index}"), value),
        ]);
    }
    Ok(git)
}
