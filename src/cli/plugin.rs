//! `tiphys generate`, `discover` and `parameters`: the plugin as commands, for argocd-cmp-server and
//! for `argocd-cm`. Argo CD starts them in the app's directory, with the request in the environment.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

use super::output::{print, print_text};
use crate::checkout::{Checkout, RepoState};
use crate::config::{Env, SandboxMode, Settings};
use crate::render::{Renderer, Rules};
use crate::request::Request;

/// The directory that argocd-cmp-server unpacks uploads below.
const UPLOADS: &str = "_cmp_server";

/// Never plugin env, wherever they come from.
const NEVER_THE_APPS: [&str; 8] = [
    "ARGOCD_", "KUBE_", "PARAM_", "AWS_", "SOPS_", "TIPHYS_", "GIT_", "VAULT_",
];

pub async fn generate(settings: Settings) -> anyhow::Result<ExitCode> {
    let (renderer, root, request) = open(settings)?;
    // Under argocd-cm this is the repo-server's own checkout, where no plaintext may land.
    let workspace = Checkout::plain(&renderer, root)
        .copy(&RepoState::WorkTree)
        .await?;
    let objects = renderer.render(&request, &workspace).await?.objects;
    print_text(objects.iter().flat_map(|it| ["---\n", it.text()]).collect()).await?;
    Ok(ExitCode::SUCCESS)
}

/// Argo CD takes any output for a match.
pub fn discover(settings: Settings) -> anyhow::Result<ExitCode> {
    // The files alone can answer while the configuration is broken; `generate` then reports that.
    let bare = Settings {
        config_file: None,
        sandbox: SandboxMode::Off,
        ..settings.clone()
    };
    let (renderer, root, request) = open(settings).or_else(|_| open(bare))?;
    // argocd-cmp-server asks about apps that name the plugin too, and refuses them without a match.
    let asks_for_a_plugin = request.env.get("ARGOCD_APP_PARAMETERS").is_some();
    if renderer.discover(&request, &root)? || asks_for_a_plugin && Path::new("Chart.yaml").is_file()
    {
        return Ok(claim());
    }
    Ok(ExitCode::SUCCESS)
}

/// Also the answer of a discovery that fails, which Argo CD would take for "not ours" and prune the app.
pub fn claim() -> ExitCode {
    print(b"helmfile\n").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn parameters(settings: Settings) -> anyhow::Result<ExitCode> {
    let (renderer, root, request) = open(settings)?;
    let announced = serde_json::to_string(&renderer.announce(&request, &root))?;
    print(format!("{announced}\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn open(settings: Settings) -> anyhow::Result<(Renderer, PathBuf, Request)> {
    let dir = std::env::current_dir().context("cannot read the working directory")?;
    let source_path = settings.env.get("ARGOCD_APP_SOURCE_PATH");
    let root = root(&dir, source_path.unwrap_or_default());
    let request = Request {
        path: dir.strip_prefix(root)?.into(),
        env: with_prefixes(&settings.env),
        ask_pass: Some(crate::cmp::ask_pass),
        ..Request::default()
    };
    Ok((
        Renderer::new(settings, Rules::SIDECAR)?,
        root.into(),
        request,
    ))
}

/// The top of what Argo CD provides. With `manifest-generate-paths` that is below the repository's
/// root, so the source path alone cannot tell.
fn root<'a>(dir: &'a Path, source_path: &str) -> &'a Path {
    let upload = dir
        .ancestors()
        .filter(|above| {
            above
                .parent()
                .is_some_and(|parent| parent.ends_with(UPLOADS))
        })
        .last();
    let source: PathBuf = Path::new(source_path)
        .iter()
        .filter(|part| *part != ".")
        .collect();
    let by_source = || {
        dir.ancestors()
            .nth(source.iter().count())
            .filter(|_| !source_path.is_empty() && dir.ends_with(&source))
    };
    let checkout = || dir.ancestors().find(|above| above.join(".git").exists());
    upload.or_else(by_source).or_else(checkout).unwrap_or(dir)
}

/// Before Argo CD 2.4, plugin env comes without a prefix, mixed into the repo-server's own
/// variables. Those are told apart by the parent process having them too.
fn with_prefixes(env: &Env) -> Env {
    let is_newer = env
        .iter()
        .any(|(name, _)| name.starts_with("ARGOCD_ENV_") || name == "ARGOCD_APP_PARAMETERS");
    let parents = std::fs::read(format!(
        "/proc/{}/environ",
        std::os::unix::process::parent_id()
    ));
    let Some(parents) = parents.ok().filter(|_| !is_newer) else {
        return env.clone();
    };
    let inherited: Vec<_> = parents.split(|byte| *byte == 0).collect();
    let is_the_apps = |(name, value): &(&str, &str)| {
        !inherited.contains(&format!("{name}={value}").as_bytes())
            && !NEVER_THE_APPS.iter().any(|start| name.starts_with(start))
            && !["PATH", "HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_"].contains(name)
    };
    let prefixed = env
        .iter()
        .filter(is_the_apps)
        .map(|(name, value)| (format!("ARGOCD_ENV_{name}"), value));
    env.iter()
        .map(|(name, value)| (name.to_owned(), value))
        .chain(prefixed)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_the_upload_or_the_checkout() {
        assert_eq!(
            root(Path::new("/t/_cmp_server/id/shop"), "apps/shop"),
            Path::new("/t/_cmp_server/id")
        );
        assert_eq!(
            root(Path::new("/t/repo/apps/shop"), "./apps/shop/"),
            Path::new("/t/repo")
        );
        assert_eq!(root(Path::new("/t/repo"), "."), Path::new("/t/repo"));
    }
}
