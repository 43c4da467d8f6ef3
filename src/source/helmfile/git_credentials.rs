//! Lets `git::` sources use the app's own git credentials, where the operator allows it.

use std::path::PathBuf;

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
    let nonce = env.get("ARGOCD_GIT_ASKPASS_NONCE");
    if let (Some(ask), Some(nonce), Some(repository)) = (ask_pass, nonce, repository) {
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
        let variables = [
            ("GIT_CONFIG_COUNT", "1".into()),
            // git offers them to the app's own host only.
            (
                "GIT_CONFIG_KEY_0",
                format!(
                    "credential.{}.helper",
                    repository.origin().ascii_serialization()
                ),
            ),
            ("GIT_CONFIG_VALUE_0", HELPER.into()),
            ("TIPHYS_GIT_USERNAME", username),
            ("TIPHYS_GIT_PASSWORD", password),
        ];
        git.variables
            .extend(variables.map(|(name, value)| (name.to_owned(), value)));
    }
    Ok(git)
}
