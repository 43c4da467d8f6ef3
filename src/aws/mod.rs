//! AWS identities, KMS and ECR.
#![allow(missing_docs, unused)]

use crate::config::{Env, Scope};
use secrecy::SecretString;

#[derive(Clone)]
pub struct Aws {}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {}

impl Aws {
    /// Does no I/O: clients and credentials are made on first use.
    pub fn new(env: &Env) -> Self {
        Self {}
    }
    /// The project's credentials as `AWS_*` variables, for `awsCredentials: true`.
    pub async fn credential_variables(
        &self,
        scope: &Scope,
    ) -> Result<Vec<(&'static str, SecretString)>, Error> {
        todo!()
    }
    /// The ARN that the project's calls are made as.
    pub async fn caller_identity(&self, scope: &Scope) -> Result<String, Error> {
        todo!()
    }
    /// The password for user `AWS`, minted with the project's identity and kept until shortly before it expires.
    /// `region: None` is the usual AWS settings. `rejected` is a token that a registry has just refused.
    pub async fn ecr_token(
        &self,
        scope: &Scope,
        region: Option<&str>,
        rejected: Option<&SecretString>,
    ) -> Result<SecretString, Error> {
        todo!()
    }
}

/// The region of an ECR registry's host name.
pub fn ecr_region(host: &str) -> Option<String> {
    None
}
