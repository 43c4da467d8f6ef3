//! Minting a token within a time limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::aws::{Aws, EcrLogin};
use crate::config::{Scope, Settings};

/// A new token for the process's own identity.
pub async fn mint(
    settings: &Settings,
    region: Option<&str>,
    time: Duration,
) -> anyhow::Result<EcrLogin> {
    let mut scope = Scope::new(Arc::default(), "");
    scope.deadline = Some(Instant::now() + time);
    let aws = Aws::new(&settings.env);
    match tokio::time::timeout(time, aws.ecr_login(&scope, region, None)).await {
        Ok(login) => login.context("cannot get an ECR token"),
        Err(_) => anyhow::bail!(
            "cannot get an ECR token: AWS did not answer within {} s; check that this pod can reach STS and ECR",
            time.as_secs()
        ),
    }
}
