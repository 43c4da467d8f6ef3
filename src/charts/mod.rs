//! Charts from repositories and registries, and their store.
#![allow(missing_docs, unused)]

mod error;
mod files;
mod ignore;

pub use error::Error;
pub use files::ChartFiles;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use secrecy::SecretString;

use crate::aws::Aws;
use crate::config::{Limits, Scope, Settings};
use crate::process::Spawner;
use crate::workspace::Tree;

/// Process-wide store and clients. `new` does no I/O.
pub struct Charts {}

impl Charts {
    pub fn new(settings: &Settings, aws: Aws, spawner: Spawner) -> Self {
        Self {}
    }
    pub fn session(&self, scope: &Scope) -> Session {
        Session {}
    }
}

/// Credentials and transport options that a helmfile itself gives. Files are read already.
#[derive(Clone, Debug, Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub ca: Option<Vec<u8>>,
    /// Certificate and key, as PEM.
    pub client_certificate: Option<SecretString>,
    pub insecure: bool,
    pub plain_http: bool,
    pub pass_credentials: bool,
}

/// A chart as helm's command line names it.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// `ALIAS/NAME`, `oci://…` (with tag or digest, or without), an archive's URL, or a bare name with `repo`.
    pub chart: String,
    /// `--repo`: `http(s)://`, `oci://`, or a registry without a scheme, as Argo CD writes it.
    pub repo: Option<String>,
    /// A version or range.
    pub version: Option<String>,
    pub devel: bool,
    pub login: Login,
}

/// A packaged chart.
#[derive(Clone, Debug)]
pub struct Archive {
    pub name: String,
    pub version: String,
    pub bytes: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependencies {
    /// As native Helm: build only if one is missing from charts/.
    Missing,
    /// `helm dependency build`.
    Build,
    /// `helm dependency update`.
    Update,
}

/// One request's aliases and logins. An index or chart is asked for at most once per session.
#[derive(Clone)]
pub struct Session {}

impl Session {
    /// `helm repo add`: records the alias and fetches nothing. An alias of a foreign scheme is recorded too, and
    /// this and every later use of it return `ForeignScheme`.
    pub fn add_repository(&self, alias: &str, url: &str, login: Login) -> Result<(), Error> {
        Ok(())
    }
    /// `helm registry login`: records the login.
    pub fn registry_login(&self, host: &str, login: Login) {}
    /// The URL behind an alias, the user's own `helm repo add`s included where `Scope::as_user`.
    pub fn repository(&self, alias: &str) -> Option<String> {
        None
    }
    pub async fn fetch(&self, wanted: &Wanted) -> Result<Archive, Error> {
        todo!()
    }
    /// Fills `chart`/charts inside `tree`, without running helm.
    pub async fn dependencies(
        &self,
        tree: &Tree,
        chart: &Path,
        mode: Dependencies,
    ) -> Result<(), Error> {
        Ok(())
    }
    /// A remote value file, never cached; `None` for a 404.
    pub async fn download(&self, url: &str) -> Result<Option<Bytes>, Error> {
        todo!()
    }
}
