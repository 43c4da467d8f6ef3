//! Answers a registry's demand for a login.

use std::collections::BTreeMap;

use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::Registry;
use crate::repositories::files::SIZE_SETTING;
use crate::repositories::http::{self, Request};
use crate::repositories::user::{self, IDENTITY_TOKEN};
use crate::repositories::{Error, location};

impl Registry<'_> {
    /// `Some(None)` is an anonymous try; `None`, that all has been tried.
    pub(super) async fn next_password(
        &self,
        attempt: &mut Attempt,
    ) -> Result<Option<Option<Password>>, Error> {
        let (shared, access) = (&self.session.0.shared, &self.access);
        if !std::mem::replace(&mut attempt.own, true) {
            let mut password = access.password.clone();
            if let (None, Some(helper)) = (&password, &access.helper) {
                let host = location::authority(&access.reach);
                password = user::ask_helper(&shared.spawner, &shared.env, helper, host).await;
            }
            if password.is_some() || access.ecr.is_none() {
                return Ok(Some(password));
            }
        }
        let (Some(region), 0 | 1) = (&access.ecr, attempt.tokens) else {
            return Ok(None);
        };
        let token =
            shared
                .aws
                .ecr_token(&self.session.0.scope, Some(region), attempt.token.as_ref());
        let token = token.await.map_err(|cause| Error::Credential {
            url: location::public(&self.remote.url).into(),
            cause: cause.to_string(),
        })?;
        attempt.tokens += 1;
        attempt.token = Some(token.clone());
        Ok(Some(Some(("AWS".into(), token))))
    }

    /// The header that meets `challenge`. The registry's token service may be on another host.
    pub(super) async fn authorize(
        &self,
        challenge: &Challenge,
        password: Option<Password>,
    ) -> Result<Option<HeaderValue>, Error> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let Challenge::Bearer(parameters) = challenge else {
            return Ok(password.as_ref().and_then(http::basic));
        };
        let realm = parameters
            .get("realm")
            .and_then(|realm| Url::parse(realm).ok());
        let mut url = realm
            .filter(|realm| {
                realm.scheme() == "https" || realm.scheme() == self.access.reach.scheme()
            })
            .ok_or_else(|| self.fault("names no https:// token service"))?;
        let refresh = password
            .as_ref()
            .filter(|(username, _)| username == IDENTITY_TOKEN);
        let mut scopes = pull_scopes(&self.remote.url.path()[1..], parameters.get("scope"));
        if refresh.is_some() {
            // OAuth takes one list where a query repeats the parameter.
            scopes = vec![scopes.join(" ")];
        }
        let mut form: Vec<_> = scopes.iter().map(|it| ("scope", it.as_str())).collect();
        form.extend(
            parameters
                .get("service")
                .map(|service| ("service", service.as_str())),
        );
        if let Some((_, token)) = refresh {
            form.extend([
                ("grant_type", "refresh_token"),
                ("client_id", "tiphys"),
                ("refresh_token", token.expose_secret()),
            ]);
        } else {
            url.query_pairs_mut().extend_pairs(&form);
        }
        let scope = &self.session.0.scope;
        let mut request = Request::new(scope, &self.access, &url);
        request.service = "registry";
        request.form = refresh.map(|_| form.as_slice());
        request.authorization = password
            .as_ref()
            .filter(|_| refresh.is_none())
            .and_then(http::basic);
        let body = http::retry(scope, || async {
            let response = self.session.0.shared.http.send(&request).await?;
            if response.status() != StatusCode::OK {
                return Err(request.refusal(&response));
            }
            http::body(&url, response, scope.config.limits.chart_size, SIZE_SETTING).await
        });
        let grant: Grant = self.json(&body.await?)?;
        let token = grant
            .token
            .filter(|token| !token.is_empty())
            .or(grant.access_token);
        Ok(token.and_then(|token| http::authorization("Bearer", &token)))
    }
}

/// Ours, and the challenge's: a mirror may know the repository by another path. Never more than `pull`.
fn pull_scopes(repository: &str, challenged: Option<&String>) -> Vec<String> {
    let named = challenged
        .into_iter()
        .flat_map(|scopes| scopes.split(' '))
        .filter_map(|scope| scope.strip_prefix("repository:")?.rsplit_once(':'))
        .filter(|(name, actions)| *name != repository && actions.split(',').any(|it| it == "pull"))
        .map(|(name, _)| name);
    std::iter::once(repository)
        .chain(named)
        .map(|name| format!("repository:{name}:pull"))
        .collect()
}

type Password = (String, SecretString);

/// What one request has tried so far.
#[derive(Default)]
pub(super) struct Attempt {
    own: bool,
    tokens: usize,
    token: Option<SecretString>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Challenge {
    /// Also for none at all, as with ECR's 403 for an expired token.
    Basic,
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    pub(super) fn of(response: &Response) -> Self {
        let offered = response.headers().get_all(header::WWW_AUTHENTICATE);
        let bearer = offered
            .iter()
            .find_map(|value| Self::bearer(value.to_str().ok()?));
        bearer.unwrap_or(Self::Basic)
    }

    fn bearer(text: &str) -> Option<Self> {
        let (scheme, mut rest) = text.trim().split_once(' ')?;
        let mut parameters = BTreeMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let (value, after) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            let name = name.trim_matches([',', ' ']).to_ascii_lowercase();
            parameters.entry(name).or_insert(value.to_owned());
            rest = after;
        }
        scheme
            .eq_ignore_ascii_case("bearer")
            .then_some(Self::Bearer(parameters))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_challenges() {
        let challenge =
            Challenge::bearer(r#"Bearer scope="r:a:pull,push",Realm="https://t?a=b", service=s"#);
        let wanted = [
            ("scope", "r:a:pull,push"),
            ("realm", "https://t?a=b"),
            ("service", "s"),
        ];
        let wanted = wanted.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(challenge, Some(Challenge::Bearer(wanted.into())));
        assert_eq!(Challenge::bearer(r#"Basic realm="r""#), None);
    }

    #[test]
    fn asks_to_pull_what_the_challenge_names_too() {
        let named =
            "repository:a:pull repository:m/a:push,pull repository:b:push registry:catalog:*";
        assert_eq!(
            pull_scopes("a", Some(&named.to_owned())),
            ["repository:a:pull", "repository:m/a:pull"]
        );
        assert_eq!(pull_scopes("a", None), ["repository:a:pull"]);
    }
}
