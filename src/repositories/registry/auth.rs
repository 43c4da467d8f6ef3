//! Answers a registry's demand for a login.

use std::collections::{BTreeMap, BTreeSet};

use http_auth::ChallengeParser;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::net::{self, Password, urls};
use crate::repositories::Error;
use crate::repositories::docker::{IDENTITY_TOKEN, ask_helper};
use crate::repositories::permit::Permit;
use crate::repositories::session::Session;

const READING: [&str; 3] = ["pull", "metadata_read", "content_read"];

/// The credentials that one request has tried so far.
pub(super) struct Attempt<'a> {
    session: &'a Session,
    permit: &'a Permit,
    repository: &'a Url,
    tried_own: bool,
    tokens: Vec<SecretString>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(session: &'a Session, permit: &'a Permit, repository: &'a Url) -> Self {
        Self {
            session,
            permit,
            repository,
            tried_own: false,
            tokens: Vec::new(),
        }
    }

    /// The header from the next credential that gives one.
    pub(super) async fn answer(
        &mut self,
        challenge: &Challenge,
    ) -> Result<Option<HeaderValue>, Error> {
        while let Some(password) = self.next_password().await? {
            match self.authorize(challenge, password).await {
                Ok(None) | Err(Error::Net(net::Error::Denied { .. })) => {}
                outcome => return outcome,
            }
        }
        Ok(None)
    }

    /// `Some(None)` is an anonymous try; `None`, that all has been tried.
    async fn next_password(&mut self) -> Result<Option<Option<Password>>, Error> {
        let (shared, permit) = (&self.session.0.shared, self.permit);
        if !std::mem::replace(&mut self.tried_own, true) {
            let mut password = permit.password.clone();
            if let (None, Some(helper)) = (&password, &permit.helper) {
                let host = urls::authority(&permit.reach);
                password = ask_helper(&shared.spawner, &shared.env, helper, host).await;
            }
            if password.is_some() || permit.ecr.is_none() {
                return Ok(Some(password));
            }
        }
        let (Some(region), 0 | 1) = (&permit.ecr, self.tokens.len()) else {
            return Ok(None);
        };
        let (scope, rejected) = (&self.session.0.scope, self.tokens.last());
        let token = shared.aws.ecr_token(scope, Some(region), rejected).await;
        let token = token.map_err(|cause| net::Error::credential(self.repository, cause))?;
        self.tokens.push(token.clone());
        Ok(Some(Some(("AWS".into(), token))))
    }

    /// The header that meets `challenge`. The registry's token service may be on another host.
    async fn authorize(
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
            return Ok(password.as_ref().and_then(net::basic));
        };
        let realm = parameters
            .get("realm")
            .and_then(|realm| Url::parse(realm).ok());
        let mut url = realm
            .filter(|realm| {
                realm.scheme() == "https" || realm.scheme() == self.permit.reach.scheme()
            })
            .ok_or_else(|| {
                Error::invalid(
                    urls::public(self.repository),
                    "names no https:// token service",
                )
            })?;
        let refresh = password
            .as_ref()
            .filter(|(username, _)| username == IDENTITY_TOKEN);
        let mut scopes = pull_scopes(&self.repository.path()[1..], parameters.get("scope"));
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
        let mut request = self.permit.request(scope, &url);
        request.service = "registry";
        request.form = refresh.map(|_| form.as_slice());
        request.authorization = password
            .as_ref()
            .filter(|_| refresh.is_none())
            .and_then(net::basic);
        let (http, limit) = (&self.session.0.shared.http, self.session.chart_limit());
        let (_, body) = http.read(scope, &request, limit).await?;
        let grant: Grant = json(self.repository, &body)?;
        let token = grant
            .token
            .filter(|token| !token.is_empty())
            .or(grant.access_token);
        Ok(token.and_then(|token| net::authorization("Bearer", &token)))
    }
}

/// Ours, and the challenge's: a mirror may know the repository by another path, and ACR lists tags
/// only with `metadata_read`. Never more than reading.
fn pull_scopes(repository: &str, challenged: Option<&String>) -> Vec<String> {
    let named = challenged
        .into_iter()
        .flat_map(|scopes| scopes.split(' '))
        .filter_map(|scope| scope.strip_prefix("repository:")?.rsplit_once(':'));
    let mut wanted = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (name, actions) in named.chain([(repository, "pull")]) {
        for action in actions.split(',').filter(|it| READING.contains(it)) {
            wanted.entry(name).or_default().insert(action);
        }
    }
    let scopes = wanted.into_iter();
    scopes
        .map(|(name, actions)| format!("repository:{name}:{}", Vec::from_iter(actions).join(",")))
        .collect()
}

/// An answer from the registry of `repository`.
pub(super) fn json<T: DeserializeOwned>(repository: &Url, bytes: &[u8]) -> Result<T, Error> {
    let cause = "does not answer like an OCI registry; check the URL";
    serde_json::from_slice(bytes).map_err(|_| Error::invalid(urls::public(repository), cause))
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Challenge {
    /// Also for none at all, as with ECR's 403 for an expired token.
    Basic,
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    pub(super) fn of(offered: &[String]) -> Self {
        let bearer = offered.iter().find_map(|text| Self::bearer(text));
        bearer.unwrap_or(Self::Basic)
    }

    fn bearer(text: &str) -> Option<Self> {
        let mut offered = ChallengeParser::new(text.trim()).map_while(Result::ok);
        let bearer = offered.find(|one| one.scheme.eq_ignore_ascii_case("bearer"))?;
        // Reversed, so that the first of two equal names counts.
        let all = bearer.params.iter().rev();
        let all = all.map(|(name, value)| (name.to_ascii_lowercase(), value.to_unescaped()));
        Some(Self::Bearer(all.collect()))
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
