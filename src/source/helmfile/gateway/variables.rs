//! The variables that make sops and the AWS SDKs turn to the gateway.

use std::fmt::Write;
use std::path::PathBuf;

use super::Gateway;
use crate::helm::call;
use crate::process::Access;
use crate::request::Error;
use crate::task::lock;

/// The SDKs must have a key to sign with. This one is worth nothing: the endpoint's path is the token.
pub(super) const ACCESS_KEY: &str = "TIPHYS";

/// Any of these gives a program an AWS identity.
const IDENTITY: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
];

const ENDPOINTS: [&str; 5] = [
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_KMS",
    "AWS_ENDPOINT_URL_STS",
    "AWS_ENDPOINT_URL_SECRETS_MANAGER",
    "AWS_ENDPOINT_URL_SSM",
];

/// With any of these, sops may open a file without asking.
const KEYS: [&str; 7] = [
    "SOPS_AGE_KEY",
    "SOPS_AGE_KEY_FILE",
    "SOPS_AGE_SSH_PRIVATE_KEY_FILE",
    "VAULT_TOKEN",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_CLIENT_ID",
];

/// Whose AWS credentials helmfile holds.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Credentials {
    /// None: the gateway is all the AWS that it sees.
    #[default]
    Withheld,
    /// The project's or the user's, with this access key if it is known. Only KMS is the gateway.
    Shared(Option<String>),
    /// Some that its author or `env` gave it. Its calls to AWS are its own.
    Foreign,
}

/// The value of one of helmfile's variables.
type Given<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Gateway {
    /// What is laid over helmfile's variables for one run. Some differ with each request, so they
    /// are no part of what identifies a run.
    pub fn variables(&self, given: Given) -> Result<Vec<(&'static str, String)>, Error> {
        let credentials = self.credentials(given);
        lock(&self.state).credentials = credentials.clone();
        let own_keys = given("SOPS_AGE_KEY").unwrap_or_default();
        let age_keys = format!("{own_keys}\n{}", call::AGE_IDENTITY);
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let gpg = self.target.workspace.private().join("bin");
        let mut variables = vec![
            ("SOPS_AGE_KEY", age_keys.trim_start().to_owned()),
            ("SOPS_GPG_EXEC", text(gpg.join(call::GPG_PROGRAM))),
        ];
        let url = self.url();
        let mut profiles = self.secrets.profiles();
        let mut config = match credentials {
            Credentials::Foreign => return Ok(variables),
            Credentials::Shared(_) => {
                variables.push(("AWS_ENDPOINT_URL_KMS", url));
                if profiles.is_empty() {
                    return Ok(variables);
                }
                let (own, named) = self.own_profiles(given);
                profiles.retain(|profile| !named(profile));
                own
            }
            Credentials::Withheld => {
                variables.extend(ENDPOINTS.map(|name| (name, url.clone())));
                // The gateway has made its own attempts.
                variables.push(("AWS_MAX_ATTEMPTS", "1".into()));
                if !self.sandboxed || IDENTITY.iter().any(|name| given(name).is_some()) {
                    variables.extend([
                        ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
                        ("AWS_SECRET_ACCESS_KEY", ACCESS_KEY.into()),
                        ("AWS_SESSION_TOKEN", String::new()),
                        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
                    ]);
                }
                profiles.extend(given("AWS_PROFILE"));
                profiles.insert("default".into());
                String::new()
            }
        };
        for profile in profiles.iter().filter(|name| !name.contains(['\n', ']'])) {
            let kind = if profile == "default" { "" } else { "profile " };
            let _ = writeln!(
                config,
                "\n[{kind}{profile}]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {ACCESS_KEY}"
            );
            if let Some(region) = &self.region {
                let _ = writeln!(config, "region = {region}");
            }
        }
        std::fs::write(self.config_file(), config)
            .map_err(|cause| Error::Io("write helmfile's AWS profiles", cause))?;
        variables.push(("AWS_CONFIG_FILE", text(self.config_file())));
        Ok(variables)
    }

    /// Where its AWS endpoint answers.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.token)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Lets a sandbox reach the gateway. A port is open on every address, so a project that has no
    /// network gets this one only for the secrets that the operator lists.
    pub fn admit(&self, access: &mut Access) {
        access.read.push(self.config_file());
        if !access.ports.is_empty() || self.lists_secrets() {
            access.ports.push(self.port);
        }
    }

    /// Whether the last program has to run again, because something in it has credentials of its
    /// own and was kept from AWS. From then on the gateway plays no AWS.
    pub fn steps_aside(&self) -> bool {
        let mut state = lock(&self.state);
        let is_in_the_way = state.met_stranger
            && state.credentials == Credentials::Withheld
            && !self.lists_secrets();
        if is_in_the_way {
            state.faults.clear();
        }
        is_in_the_way
    }

    /// Whether helmfile may hold keys of its own.
    pub fn is_bypassed(&self, given: Given) -> bool {
        !self.sandboxed
            || self.credentials(given) == Credentials::Foreign
            || KEYS.iter().any(|name| given(name).is_some())
    }

    /// Whether helmfile may have fetched a secret that the gateway never saw. Blocks.
    pub fn missed_secrets(&self) -> bool {
        let withheld = lock(&self.state).credentials == Credentials::Withheld;
        let served = ["sops://", "awssecrets://", "awsssm://"];
        let served = if withheld { &served[..] } else { &served[..1] };
        self.files.has_refs_beyond(served)
    }

    fn lists_secrets(&self) -> bool {
        let policy = &self.target.scope.policy;
        !policy.secrets_manager.is_empty() || !policy.ssm_parameters.is_empty()
    }

    fn credentials(&self, given: Given) -> Credentials {
        let granted = self.target.scope.policy.aws_credentials;
        let met_stranger = lock(&self.state).met_stranger;
        if self.lists_secrets() && !granted {
            Credentials::Withheld
        } else if granted || !self.sandboxed {
            Credentials::Shared(given("AWS_ACCESS_KEY_ID"))
        } else if met_stranger || IDENTITY.iter().any(|name| given(name).is_some()) {
            Credentials::Foreign
        } else {
            Credentials::Withheld
        }
    }

    /// The user's own AWS configuration, and a test of whether a profile is theirs.
    fn own_profiles(&self, given: Given) -> (String, impl Fn(&str) -> bool + use<>) {
        let read = |variable, name: &str| {
            let usual = || Some(format!("{}/.aws/{name}", given("HOME")?));
            let path = given(variable).or_else(usual).filter(|_| !self.sandboxed);
            let bytes = path.and_then(|path| std::fs::read(path).ok());
            crate::text::decode(&bytes.unwrap_or_default()).into_owned()
        };
        let config = read("AWS_CONFIG_FILE", "config");
        let both = format!(
            "{config}\n{}",
            read("AWS_SHARED_CREDENTIALS_FILE", "credentials")
        );
        let is_theirs = move |profile: &str| {
            let heading = |line: &str| {
                let name = line.trim().strip_prefix('[')?.split(']').next()?.trim();
                Some(name.strip_prefix("profile ").unwrap_or(name).trim() == profile)
            };
            profile == "default" || both.lines().any(|line| heading(line) == Some(true))
        };
        (config, is_theirs)
    }

    fn config_file(&self) -> PathBuf {
        self.target.workspace.private().join("aws-config")
    }
}
