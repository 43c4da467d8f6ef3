//! ECR tokens for charts. The registry is a stand-in that `ecrRegion` marks as ECR's, because a
//! real ECR name cannot be served from loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::UNIX_EPOCH;

use base64::prelude::*;
use serde_json::json;

use super::{remote, version};
use crate::support::chart_repository::package;
use crate::support::http_server::Reply;
use crate::support::*;

/// ECR's API, which mints numbered tokens, and a registry that takes those not yet revoked.
pub struct FakeEcr {
    api: ChartRepository,
    pub registry: ChartRepository,
    oldest_valid: Arc<AtomicU64>,
}

impl FakeEcr {
    /// The registry has `charts/demo` 1.0.0 to 1.0.2. Tokens claim to last `life` seconds.
    pub fn start(life: u64) -> Self {
        let (api, registry) = (ChartRepository::start(), ChartRepository::start());
        let (minted, oldest_valid) = (AtomicU64::new(0), Arc::new(AtomicU64::new(0)));
        api.intercept(move |_| {
            let token =
                BASE64_STANDARD.encode(format!("AWS:ecr-token-{}", minted.fetch_add(1, SeqCst)));
            let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() + life;
            let data = json!({ "authorizationToken": token, "expiresAt": expiry });
            Some(Reply::new(
                200,
                json!({ "authorizationData": [data] }).to_string(),
            ))
        });
        for tag in ["1.0.0", "1.0.1", "1.0.2"] {
            registry.push("charts/demo", tag, package("demo", tag, "hello"));
        }
        let oldest = oldest_valid.clone();
        registry.intercept(move |request| {
            match request
                .basic()
                .and_then(|pair| pair.strip_prefix("AWS:ecr-token-")?.parse::<u64>().ok())
            {
                None => Some(Reply::challenge()),
                Some(number) => (number < oldest.load(SeqCst)).then(|| Reply::new(403, "expired")),
            }
        });
        Self {
            api,
            registry,
            oldest_valid,
        }
    }

    pub fn url(&self) -> String {
        format!("oci://{}/charts", self.registry.host())
    }

    pub fn config(&self) -> String {
        format!(
            "repositories: [{{url: '{}', ecrRegion: eu-west-1, plainHttp: true}}]\n",
            self.url()
        )
    }

    pub fn env(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ENDPOINT_URL", self.api.url()),
            ("AWS_ACCESS_KEY_ID", "testing".into()),
            ("AWS_SECRET_ACCESS_KEY", "testing-secret".into()),
        ]
    }

    pub fn minted(&self) -> usize {
        self.api.count("")
    }
}

#[test]
fn a_token_is_kept_and_renewed_once_when_refused() {
    let (ecr, repo) = (FakeEcr::start(12 * 3600), Repo::new());
    let sidecar = Sidecar::builder()
        .config(&ecr.config())
        .envs(ecr.env())
        .start();
    let render = |wanted| sidecar.generate(&remote(&repo, &ecr.url(), wanted));
    assert_eq!(
        [version(render("1.0.0")), version(render("1.0.1"))],
        ["1.0.0", "1.0.1"]
    );
    assert_eq!(ecr.minted(), 1);
    ecr.oldest_valid.store(1, SeqCst);
    assert_eq!(version(render("1.0.2")), "1.0.2");
    assert_eq!(ecr.minted(), 2);
    ecr.oldest_valid.store(u64::MAX, SeqCst);
    let error = render("^1").unwrap_err();
    assert_has(
        &error,
        &[
            "answered 403",
            "a fresh ECR token of the default AWS identity in eu-west-1",
        ],
    );
    assert_eq!(ecr.minted(), 3);
    assert!(!error.contains("ecr-token") && !sidecar.logs().contains("ecr-token"));
}

#[test]
fn a_token_at_its_expiry_is_not_used_again() {
    let (ecr, repo) = (FakeEcr::start(0), Repo::new());
    let sidecar = Sidecar::builder()
        .config(&ecr.config())
        .envs(ecr.env())
        .start();
    for wanted in ["1.0.0", "1.0.1"] {
        assert_eq!(
            version(sidecar.generate(&remote(&repo, &ecr.url(), wanted))),
            wanted
        );
    }
    assert_eq!(ecr.minted(), 2);
    assert_eq!(
        ecr.registry.requests().last().unwrap().basic().unwrap(),
        "AWS:ecr-token-1"
    );
}

#[test]
fn a_token_is_minted_with_the_projects_role() {
    let (moto, ecr, repo) = (Moto::shared(), FakeEcr::start(0), Repo::new());
    let takes_any =
        |request: &http_server::Request| request.basic().is_none().then(Reply::challenge);
    ecr.registry.intercept(takes_any);
    let role = format!("arn:aws:iam::{}:role/chart-puller", Moto::ACCOUNT);
    let config = format!("{}projects: {{payments: {{role: '{role}'}}}}", ecr.config());
    let sidecar = Sidecar::builder().config(&config).envs(moto.env()).start();
    let app = remote(&repo, &ecr.url(), "1.0.0");
    assert_eq!(
        version(sidecar.generate(&app.clone().project("payments"))),
        "1.0.0"
    );
    assert_eq!(moto.count("AssumeRole", "chart-puller"), 1);
    assert!(
        moto.calls()
            .iter()
            .any(|call| call.action == "GetAuthorizationToken"
                && call.access_key.starts_with("ASIA"))
    );
    assert_has(
        &sidecar.generate(&app.project("shop")).unwrap_err(),
        &["answered 401", "project \"shop\" has no AWS identity"],
    );
}
