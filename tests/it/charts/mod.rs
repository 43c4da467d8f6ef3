//! Remote charts, the store, dependencies and credentials.

mod dependencies;
mod ecr;
mod indexes;
mod private;
mod registry;
mod releases;
mod store;
mod versions;

pub use ecr::FakeEcr;

use std::path::Path;

use tiphys::config::{Config, Scope, Settings};
use tiphys::repositories::{Archive, Repositories, Session, Wanted};

use crate::support::*;

/// An app that renders the remote chart `demo` as the release `app`.
fn remote(repo: &Repo, url: &str, version: &str) -> App {
    repo.write("app/values.yaml", "{}\n");
    App::new(repo, "app")
        .param("chart", "demo")
        .param("chart-repo", url)
        .param("chart-version", version)
}

#[track_caller]
fn version(rendered: Result<Objects, String>) -> String {
    rendered.unwrap().config("app-demo", "version").to_owned()
}

/// The library alone, for tests with too many cases to render each.
fn session(cache: &Path, config: &str) -> Session {
    session_in(
        cache,
        &Scope::new(Config::parse(config).unwrap().into(), "default"),
    )
}

fn session_in(cache: &Path, scope: &Scope) -> Session {
    let env = [
        ("TIPHYS_CACHE_DIR", cache.to_str().unwrap()),
        ("TIPHYS_SANDBOX", "off"),
    ];
    let settings = Settings::from_env(env.into_iter().collect()).unwrap();
    let spawner = tiphys::process::Spawner::new(&settings).unwrap();
    let charts = Repositories::new(&settings, tiphys::aws::Aws::new(&settings.env), spawner);
    charts.session(scope)
}

fn fetch(session: &Session, url: &str, version: &str) -> Result<Archive, String> {
    let wanted = Wanted {
        chart: "demo".into(),
        repo: Some(url.into()),
        version: Some(version.into()),
        ..Wanted::default()
    };
    net::block_on(session.fetch(&wanted)).map_err(|error| error.to_string())
}
