//! Lets `git::` sources use the app's own git credentials, where the operator allows it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::git_config;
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

/// Adds them to `variables`, and gives the files that git must be able to read.
pub async fn add(
    target: &Target,
    own_env: &Env,
    ask_pass: Option<AskPass>,
    redactor: &Redactor,
    variables: &mut BTreeMap<String, String>,
) -> Result<Vec<PathBuf>, Error> {
    let env = &target.app.env;
    let mut files = Vec::new();
    variables.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    if !target.scope.policy.git_credentials {
        return Ok(files);
    }
    for (name, value) in FILE_VARIABLES
        .iter()
        .chain(&["GIT_SSL_NO_VERIFY"])
        .filter_map(|name| Some((name, env.get(name)?)))
    {
        let paths = value.split([' ', '=']).filter(|word| word.starts_with('/'));
        files.extend(paths.map(PathBuf::from).filter(|path| path.is_file()));
        variables.insert((*name).into(), value.into());
    }
    let repository = env
        .get("ARGOCD_APP_SOURCE_REPO_URL")
        .and_then(|url| url::Url::parse(url).ok());
    let Some(repository) = repository.filter(|url| url.scheme().starts_with("http")) else {
        return Ok(files);
    };
    // git applies these to the app's own host only.
    let origin = repository.origin().ascii_serialization();

    // Argo CD keeps each host's CA in a file of its name, and tells plugins nothing of it.
    let authorities = own_env.get("ARGOCD_TLS_DATA_PATH");
    let authority = Path::new(authorities.unwrap_or("/app/config/tls"))
        .join(repository.host_str().unwrap_or_default());
    if authority.is_file() {
        let path = authority.display().to_string();
        git_config::add(variables, format!("http.{origin}.sslCAInfo"), path);
        files.push(authority);
    }

    if let Some(header) = HEADER_VARIABLES.iter().find_map(|name| env.get(name)) {
        redactor.add(header.rsplit(' ').next().unwrap_or_default());
        git_config::add(
            variables,
            format!("http.{origin}.extraHeader"),
            header.into(),
        );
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
        git_config::add_login(variables, &origin, "", (username, password));
    }
    Ok(files)
}
