//! Checks of this machine: tools, configuration, sandbox, work directory, identity and keys.

use std::time::{Duration, Instant};

use super::report::{Findings, Topic};
use crate::checkout;
use crate::cli::local::Flags;
use crate::config::{KeyPolicy, SandboxMode, Scope, Settings};
use crate::process::Spawner;
use crate::render::Renderer;
use crate::source::Support;
use crate::workspace::{Workspace, is_in_memory};

/// How long AWS may take to say who we are.
const AWS_PATIENCE: Duration = Duration::from_secs(10);
/// Any of these shows that an AWS identity is meant to work.
const AWS_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
];

/// A `strict` sandbox that cannot be had is relaxed in `settings`, so that the other checks run.
pub fn sandbox(settings: &mut Settings, report: &mut Findings) {
    if settings.sandbox == SandboxMode::Off {
        return report.warn(
            Topic::Sandbox,
            "it is off, so a helmfile can read the sidecar's keys; unset TIPHYS_SANDBOX",
        );
    }
    let parts = match Spawner::new(settings) {
        Ok(spawner) => spawner.enforcement(),
        Err(error) => {
            settings.sandbox = SandboxMode::Auto;
            return report.fail(Topic::Sandbox, error);
        }
    };
    let (enforced, missing): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.enforced);
    if enforced.is_empty() {
        return report.warn(
            Topic::Sandbox,
            "this system cannot confine programs; run the sidecar on Linux with Landlock",
        );
    }
    let names: Vec<_> = enforced.iter().map(|part| part.name).collect();
    report.ok(
        Topic::Sandbox,
        format!("this kernel can confine {}", names.join(", ")),
    );
    for part in missing {
        report.warn(
            Topic::Sandbox,
            format!(
                "programs are not kept from {}; that needs {}",
                part.keeps_from, part.needs
            ),
        );
    }
}

pub fn work_dir(settings: &Settings, report: &mut Findings) {
    let dir = checkout::work_dir(settings, 0);
    let name = dir.display();
    match Workspace::create(&dir).and_then(|probe| is_in_memory(probe.path())) {
        Ok(true) => report.ok(Topic::Workdir, format!("{name} is in memory")),
        Ok(false) => report.warn(
            Topic::Workdir,
            format!("{name} is on disk, and helmfile writes plaintext there while it runs; point ARGOCD_CMP_WORKDIR at a tmpfs"),
        ),
        Err(error) => report.fail(
            Topic::Workdir,
            format!("cannot write to {name}: {error}; point ARGOCD_CMP_WORKDIR at a writable directory"),
        ),
    }
}

pub fn configuration(flags: &Flags, settings: Settings, report: &mut Findings) -> Option<Renderer> {
    let file = settings.config_file.clone();
    let renderer = flags
        .renderer(settings)
        .map(Renderer::listing_hooks)
        .map_err(|error| report.fail(Topic::Config, error))
        .ok()?;
    let config = renderer.config();
    let Some(file) = file else {
        report.note(Topic::Config, "there is none, so every project may use every key; name a file in TIPHYS_CONFIG to restrict them");
        return Some(renderer);
    };
    let projects = match &config.projects {
        Some(projects) => format!("keys are bound to projects ({} listed)", projects.len()),
        None => "it lists no projects, so each may use every key".to_owned(),
    };
    report.ok(
        Topic::Config,
        format!("{} is valid; {projects}", file.display()),
    );

    for fault in config.unbound_credentials() {
        report.fail(Topic::Config, fault);
    }

    let of_projects = config
        .projects
        .iter()
        .flatten()
        .flat_map(|(_, it)| it.age_key_files.iter().chain(&it.pgp_key_files));
    let of_repositories = config
        .repositories
        .iter()
        .flat_map(|it| [&it.password_file, &it.ca_file, &it.cert_file, &it.key_file]);
    for named in of_projects.chain(of_repositories.flatten()) {
        if let Err(error) = std::fs::File::open(named) {
            report.fail(
                Topic::Config,
                format!(
                    "cannot read {}: {error}; mount it, or correct the path",
                    named.display()
                ),
            );
        }
    }
    Some(renderer)
}

pub async fn tools(renderer: &Renderer, report: &mut Findings<'_>) {
    let tools = [
        (Topic::Helm, "helm"),
        (Topic::Helmfile, "helmfile"),
        (Topic::Kustomize, "kustomize"),
    ];
    let versions =
        futures::future::join_all(tools.map(|(_, name)| renderer.tool_version(name))).await;
    for ((topic, name), version) in tools.into_iter().zip(versions) {
        match version {
            Ok((path, version)) => {
                let found = format!("{} at {}", version.trim(), path.display());
                match Support::of(name, &version) {
                    Support::Tested => report.ok(topic, found),
                    Support::Untested(advice) => report.warn(topic, format!("{found} {advice}")),
                    Support::TooOld(advice) => report.fail(topic, format!("{found} {advice}")),
                }
            }
            Err(error) if topic == Topic::Kustomize => {
                report.note(
                    topic,
                    format!("{error} (only patches and kustomize directories need it)"),
                );
            }
            Err(error) => report.fail(topic, error),
        }
    }
}

/// The AWS identity and the keys that `project` has here.
pub async fn identity(renderer: &Renderer, project: &str, report: &mut Findings<'_>) {
    let mut scope = Scope::new(renderer.config(), project);
    scope.deadline = Some(Instant::now() + AWS_PATIENCE);
    if matches!(scope.policy.keys, KeyPolicy::Unlisted) {
        return report.note(
            Topic::Keys,
            format!("project {project} is not under `projects`, so it has no keys and no AWS identity; list it, or pass --project"),
        );
    }

    let keys = renderer.secrets().keys(&scope);
    if keys.is_empty() {
        report.note(Topic::Keys, "no age or PGP keys; for files that need one, set SOPS_AGE_KEY_FILE or TIPHYS_PGP_KEY_FILES");
    }
    for key in keys {
        match key {
            Ok(key) => report.ok(Topic::Keys, key),
            Err(error) => report.fail(Topic::Keys, error),
        }
    }

    let env = &renderer.settings().env;
    let expected =
        scope.policy.role().is_some() || AWS_VARIABLES.iter().any(|name| env.get(name).is_some());
    let answer =
        match tokio::time::timeout(AWS_PATIENCE, renderer.aws().caller_identity(&scope)).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("AWS did not answer in time; check the network and the proxy".to_owned()),
        };
    match answer {
        Ok(arn) => report.ok(Topic::Aws, format!("project {project} acts as {arn}")),
        Err(error) if expected => report.fail(Topic::Aws, error),
        Err(error) => report.note(
            Topic::Aws,
            format!("no identity, which only KMS and ECR need: {error}"),
        ),
    }
}
