//! Decides which credentials a project's request for a URL carries.

use secrecy::ExposeSecret;
use url::Url;

use super::given::{Given, IN_URL};
use super::{Error, location};
use crate::config::{KeyPolicy, Repository, Scope};
use crate::digest::Fields;
use crate::net::{self, HttpRequest, Password, Route, urls};

/// How one repository or chart is reached.
#[derive(Clone, Debug)]
pub(super) struct Permit {
    /// Credentials go only to URLs below this one.
    pub reach: Url,
    pub password: Option<Password>,
    /// A `docker-credential-*` program that may know a password.
    pub helper: Option<String>,
    /// The region of an ECR token, which is tried last.
    pub ecr: Option<String>,
    pub route: Route,
    pub plain_http: bool,
    /// For a refusal: what was tried, and what to do about it.
    pub tried: String,
}

impl Permit {
    /// Reads the operator's files anew each time, so that a rotated password counts at once.
    pub(super) fn of(scope: &Scope, url: &Url, given: &Given) -> Result<Self, Error> {
        let login = &given.login;
        let entry = entry(scope, url, true);
        let own = entry.as_ref().map(|(_, own)| *own);
        let ca = read(own, "caFile", |own| &own.ca_file)?;
        let mut permit = Self {
            reach: urls::public(url),
            password: None,
            helper: given.helper.clone(),
            ecr: None,
            route: Route {
                ca: ca.unwrap_or_default().into_bytes(),
                proxy: own.and_then(|own| own.proxy.clone()),
                ..Route::default()
            },
            plain_http: own.and_then(|own| own.plain_http).unwrap_or(false),
            tried: String::new(),
        };
        permit.reach.set_path("");
        let mut tried = Vec::new();
        if let Some(password) = &login.password {
            let username = login.username.clone().unwrap_or_default();
            tried.push(match given.source.as_str() {
                IN_URL => format!("the password {IN_URL}"),
                source => format!("the password of user {username} {source}"),
            });
            permit.password = Some((username, password.clone()));
        } else if let Some(text) = read(own, "passwordFile", |own| &own.password_file)? {
            let username = own
                .and_then(|own| own.username.as_deref())
                .unwrap_or_default()
                .trim();
            let url = own.map_or("", |own| own.url.trim());
            tried.push(format!(
                "the passwordFile of user {username} in the repositories entry {url}"
            ));
            permit.password = Some((username.into(), text.trim().into()));
        } else if let Some(helper) = &given.helper {
            tried.push(format!("docker-credential-{helper} {}", given.source));
        }
        let certificate = read(own, "certFile", |own| &own.cert_file)?;
        if let Some((certificate, key)) =
            certificate.zip(read(own, "keyFile", |own| &own.key_file)?)
        {
            tried.push("the certFile of its repositories entry".into());
            permit.route.certificate = Some(format!("{certificate}\n{key}").into());
        }
        let operators = permit.route.certificate.is_some()
            || permit.password.is_some() && login.password.is_none();
        if let (true, Some((prefix, _))) = (operators, &entry) {
            permit.reach = prefix.clone();
        }
        let unlisted = matches!(scope.policy.keys, KeyPolicy::Unlisted);
        let region = ecr_region_of(own, url);
        // A person's saved ECR login has usually expired.
        if let Some(region) = region.clone().filter(|_| !unlisted)
            && (permit.password.is_none() || scope.as_user)
        {
            let role = scope.policy.role().unwrap_or("the default AWS identity");
            tried.push(format!("a fresh ECR token of {role} in {region}"));
            permit.ecr = Some(region);
        }
        // An app may not weaken a connection that carries the operator's credentials.
        if scope.as_user || !operators && permit.ecr.is_none() {
            permit.route.insecure = login.insecure;
            permit.plain_http |= login.plain_http;
            if let Some(ca) = &login.ca {
                permit.route.ca.extend([b"\n", ca.as_slice()].concat());
            }
        }
        if let (None, Some(certificate)) = (&permit.route.certificate, &login.client_certificate) {
            tried.push("the app's client certificate".into());
            permit.route.certificate = Some(certificate.clone());
        }
        permit.tried = if tried.is_empty() {
            nothing_tried(scope, url, unlisted && region.is_some())
        } else {
            format!(
                "tried {}; check that it is current and may read this",
                tried.join(", then ")
            )
        };
        Ok(permit)
    }

    /// The start of a cache key: equal for requests that may see each other's answers.
    pub(super) fn key(&self, scope: &Scope, kind: &str) -> Fields {
        let password = self.password.as_ref();
        let project = self.ecr.as_ref().map(|region| (region, &scope.project));
        Fields::default()
            .with(kind)
            .with(self.reach.as_str())
            .with_pairs(password.map(|(user, password)| (user, password.expose_secret())))
            .with_all(&self.helper)
            .with_pairs(project)
            .with_all(project.and(scope.policy.role()))
            .with([u8::from(self.plain_http)])
            .with(self.route.digest())
    }

    /// A request to a chart repository, with its password.
    pub(super) fn request<'a>(&'a self, scope: &'a Scope, url: &'a Url) -> HttpRequest<'a> {
        HttpRequest {
            service: "repository",
            url,
            route: &self.route,
            reach: &self.reach,
            beyond: Box::new(|url| self.beyond(scope, url)),
            tried: &self.tried,
            headers: Default::default(),
            authorization: self.password.as_ref().and_then(net::basic),
            form: None,
        }
    }

    /// For a redirect to `url`, beyond the reach: the way there, and no credential at all. Not even
    /// the target's own, or what it gave would be stored for everyone who may ask the first URL.
    fn beyond(&self, scope: &Scope, url: &Url) -> Result<Route, net::Error> {
        let own = entry(scope, url, true).map(|(_, own)| own);
        let ca = read(own, "caFile", |own| &own.ca_file)?;
        Ok(Route {
            certificate: None,
            ca: ca.map_or_else(|| self.route.ca.clone(), String::into_bytes),
            insecure: self.route.insecure,
            proxy: own.map_or(&self.route.proxy, |own| &own.proxy).clone(),
        })
    }
}

/// The host and the ECR region of the `oci://` URL `text`, if it takes an ECR token.
pub fn ecr_registry(scope: &Scope, text: &str) -> Option<(String, String)> {
    let url = location::parse(text).ok()?;
    let own = entry(scope, &url, true).map(|(_, own)| own);
    Some((urls::authority(&url).to_owned(), ecr_region_of(own, &url)?))
}

fn ecr_region_of(own: Option<&Repository>, url: &Url) -> Option<String> {
    let named = own.and_then(|own| Some(own.ecr_region.as_deref()?.trim().to_owned()));
    let region = named.or_else(|| crate::aws::ecr_region(url.host_str()?));
    region.filter(|_| url.scheme() == "oci")
}

/// The longest entry above `url`, among those that the project may use, or those that it may not.
fn entry<'a>(scope: &'a Scope, url: &Url, permitted: bool) -> Option<(Url, &'a Repository)> {
    let entries = scope.config.repositories.iter().rev();
    entries
        .filter(|entry| scope.may_use(entry) == permitted)
        .filter_map(|entry| Some((location::parse(&entry.url).ok()?, entry)))
        .filter(|(prefix, _)| urls::is_below(url, prefix))
        .max_by_key(|(prefix, entry)| {
            (
                prefix.path().trim_end_matches('/').len(),
                entry.projects.is_some(),
            )
        })
}

fn nothing_tried(scope: &Scope, url: &Url, unlisted_for_ecr: bool) -> String {
    let project = &scope.project;
    let why = match entry(scope, url, false) {
        Some((_, entry)) => format!(
            "the repositories entry {} is not for project {project:?}; add it to that entry's projects",
            entry.url.trim()
        ),
        None if unlisted_for_ecr => format!(
            "project {project:?} has no AWS identity; list it under projects in the configuration file"
        ),
        None if scope.as_user => "log in with helm repo add or helm registry login".into(),
        None => "add this URL under repositories in the configuration file".into(),
    };
    format!("no credentials were sent: {why}")
}

fn read(
    entry: Option<&Repository>,
    setting: &'static str,
    pick: impl Fn(&Repository) -> &Option<std::path::PathBuf>,
) -> Result<Option<String>, net::Error> {
    let Some((entry, path)) = entry.and_then(|entry| Some((entry, pick(entry).as_deref()?))) else {
        return Ok(None);
    };
    let fault = |cause: String| net::Error::Credential {
        url: entry.url.trim().into(),
        cause: format!("{setting} {}: {cause}", path.display()),
    };
    let bytes = std::fs::read(path).map_err(|cause| fault(cause.to_string()))?;
    match crate::text::decode(&bytes) {
        text if text.trim().is_empty() => Err(fault("the file is empty".into())),
        text => Ok(Some(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::repositories::Login;

    fn permit(project: &str, url: &str, login: Login) -> Permit {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("password");
        std::fs::write(&file, "\u{feff}hunter2 \r\n").unwrap();
        let file = file.display();
        let config = Config::parse(&format!(
            "repositories:
- {{url: 'oci://r', username: all, passwordFile: '{file}'}}
- {{url: 'oci://r/pay/', username: pay, passwordFile: '{file}', projects: ['pay*']}}"
        ));
        let given = Given {
            login,
            ..Given::default()
        };
        let scope = Scope::new(config.unwrap().into(), project);
        Permit::of(&scope, &location::parse(url).unwrap(), &given).unwrap()
    }

    #[test]
    fn the_longest_entry_of_the_project_wins() {
        for (project, url, user) in [
            ("payments", "oci://r/pay/app", Some("pay")),
            ("payments", "oci://r/payroll/app", Some("all")),
            ("shop", "oci://r/pay/app", Some("all")),
            ("payments", "https://r/pay/app", None),
        ] {
            let password = permit(project, url, Login::default()).password;
            assert_eq!(
                password.as_ref().map(|(user, _)| user.as_str()),
                user,
                "{url}"
            );
            assert!(password.is_none_or(|(_, password)| password.expose_secret() == "hunter2"));
        }
    }

    #[test]
    fn an_app_cannot_expose_the_operators_password() {
        let weak = Login {
            plain_http: true,
            insecure: true,
            ca: Some(b"its own".into()),
            ..Login::default()
        };
        let guarded = permit("shop", "oci://r/app", weak.clone());
        assert!(!guarded.plain_http && !guarded.route.insecure && guarded.route.ca.is_empty());
        let open = permit("shop", "oci://other/app", weak);
        assert!(open.plain_http && open.route.insecure && !open.route.ca.is_empty());
    }
}
