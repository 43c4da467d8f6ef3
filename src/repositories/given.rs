//! One login, and where it came from.

use secrecy::SecretString;

/// Credentials and transport options that a helmfile itself gives. Files are read already.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// The user to log in as.
    pub username: Option<String>,
    /// The password or token.
    pub password: Option<SecretString>,
    /// The text of a file of registry logins, as `--registry-config` names one.
    pub registry_config: Option<SecretString>,
    /// Certificates to trust, as PEM.
    pub ca: Option<Vec<u8>>,
    /// Certificate and key, as PEM.
    pub client_certificate: Option<SecretString>,
    /// Accept any server certificate.
    pub insecure: bool,
    /// Speak HTTP to a registry.
    pub plain_http: bool,
    /// Send the password also to other hosts that the index names.
    pub pass_credentials: bool,
}

impl Login {
    pub(super) fn of_user(username: &str, password: &str) -> Self {
        Self {
            username: Some(username.into()),
            password: Some(password.into()),
            ..Self::default()
        }
    }
}

/// A [`Login`] and where it came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Given {
    pub login: Login,
    /// Completes "the password of user NAME …".
    pub source: String,
    /// The `docker-credential-*` program to ask if there is no password.
    pub helper: Option<String>,
}

impl Given {
    pub fn new(login: Login, source: impl Into<String>) -> Self {
        Self {
            login,
            source: source.into(),
            helper: None,
        }
    }

    pub fn by_app(login: Login) -> Self {
        Self::new(login, "that the app gives")
    }

    /// Fills what this leaves open from `other`.
    pub fn or(mut self, other: Self) -> Self {
        let (own, more) = (&mut self.login, other.login);
        if own.password.is_none() {
            (own.username, own.password) = (more.username, more.password);
            (self.source, self.helper) = (other.source, other.helper);
        }
        own.ca = own.ca.take().or(more.ca);
        own.client_certificate = own.client_certificate.take().or(more.client_certificate);
        own.insecure |= more.insecure;
        own.plain_http |= more.plain_http;
        own.pass_credentials |= more.pass_credentials;
        self
    }
}

/// The source of a login whose user name may itself be a token.
pub(super) const IN_URL: &str = "written into the URL";
