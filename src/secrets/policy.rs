//! Which of a file's keys a project may use.

use std::path::PathBuf;

use crate::config::{KeyPolicy, Project, Scope, glob_matches};
use crate::sops::ServiceKey;

/// A use that the configuration does not grant.
#[derive(Clone, Debug, thiserror::Error)]
#[error("project {project:?} may not use {what}; {remedy} in the Tiphys configuration")]
pub struct Refusal {
    project: String,
    what: String,
    remedy: String,
}

/// The age or PGP keys that a project may use.
pub struct LocalKeys {
    /// Its own key files, then the environment's if those count.
    pub files: Vec<PathBuf>,
    /// Whether the keys of the process's environment count too.
    pub environment: bool,
    /// How to give it another key.
    pub remedy: Option<String>,
}

fn refuse(scope: &Scope, what: &str, remedy: String) -> Refusal {
    Refusal {
        project: scope.project.clone(),
        what: what.to_owned(),
        remedy,
    }
}

/// The project's entry and its name; `None` if there is no policy.
fn entry<'a>(
    scope: &'a Scope,
    what: &str,
    setting: &str,
) -> Result<Option<(&'a str, &'a Project)>, Refusal> {
    match &scope.policy.keys {
        KeyPolicy::Any => Ok(None),
        KeyPolicy::Listed { entry, project } => Ok(Some((entry, project))),
        KeyPolicy::Unlisted => {
            let remedy = format!("list the project, with {setting}, under `projects`");
            Err(refuse(scope, what, remedy))
        }
    }
}

fn check(
    scope: &Scope,
    what: &str,
    setting: &str,
    granted: impl FnOnce(&Project) -> bool,
) -> Result<(), Refusal> {
    match entry(scope, what, setting)? {
        Some((name, project)) if !granted(project) => {
            let remedy = format!("add it to projects.{name}.{setting}");
            Err(refuse(scope, what, remedy))
        }
        _ => Ok(()),
    }
}

/// For a setting that also exists at the top level, and grants nothing by default.
pub fn listed_under(
    scope: &Scope,
    what: &str,
    setting: &str,
    is_listed: bool,
) -> Result<(), Refusal> {
    let remedy = match entry(scope, what, setting)? {
        _ if is_listed => return Ok(()),
        Some((name, _)) => format!("add it to projects.{name}.{setting}"),
        None => format!("add it to `{setting}`"),
    };
    Err(refuse(scope, what, remedy))
}

fn listed(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| glob_matches(glob, text))
}

pub fn kms_key(scope: &Scope, arn: &str) -> Result<(), Refusal> {
    check(scope, "this key", "kmsKeys", |it| listed(&it.kms_keys, arn))
}

/// A file may always name the role that its project has anyway.
pub fn role(scope: &Scope, role: &str) -> Result<(), Refusal> {
    check(scope, &format!("role {role:?}"), "allowedRoles", |it| {
        scope.policy.role() == Some(role) || listed(&it.allowed_roles, role)
    })
}

pub fn profile(scope: &Scope, profile: &str) -> Result<(), Refusal> {
    let what = format!("profile {profile:?}");
    check(scope, &what, "allowedProfiles", |it| {
        listed(&it.allowed_profiles, profile)
    })
}

pub fn service_key(scope: &Scope, key: &ServiceKey) -> Result<(), Refusal> {
    check(scope, "this key", "otherKeys", |it| {
        it.other_keys
            .iter()
            .any(|glob| names_service_key(glob, key))
    })
}

/// Without `projects`, the Vault token goes only to the server at `own`, which is `VAULT_ADDR`.
pub fn vault_address(scope: &Scope, key: &ServiceKey, own: &str) -> Result<(), Refusal> {
    // Go must find the same host in it, so it may hold nothing that parsers disagree on.
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:[]".contains(c);
    let origin = |url: &str| Some(url::Url::parse(url.trim()).ok()?.origin());
    let address = key.fields.first().map_or("", |(_, address)| address);
    if address.chars().all(plain) && origin(address).is_some_and(|it| Some(it) == origin(own)) {
        return Ok(());
    }
    let remedy =
        "correct the file's vault_address, or list the key in `otherKeys` under `projects`";
    Err(refuse(
        scope,
        "another Vault than VAULT_ADDR",
        remedy.into(),
    ))
}

/// The key's name becomes a URL, so it must not be able to match one key and reach another.
fn names_service_key(glob: &str, key: &ServiceKey) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:[]".contains(c);
    let host = |url: &str| Some(url.split_once("://")?.1.split('/').next()?.to_owned());
    let same_host = match (host(glob), host(&key.id)) {
        // Otherwise `https://*.corp/…` would match `https://elsewhere/x.corp/…`.
        (Some(glob), Some(host)) => glob_matches(&glob, &host),
        _ => true,
    };
    // sops joins the address and the path, so an address must end at its host.
    let bare_address = key.fields.iter().all(|(_, value)| {
        value
            .split_once("://")
            .is_none_or(|(_, rest)| !rest.trim_end_matches('/').contains('/'))
    });
    key.id.chars().all(plain)
        && !key.id.split('/').any(|part| part == ".." || part == ".")
        && bare_address
        && same_host
        && glob_matches(glob, &key.id)
}

/// `setting` is `ageKeyFiles` or `pgpKeyFiles`, and `own` reads it. `shared` are the environment's.
pub fn local_keys(
    scope: &Scope,
    setting: &str,
    own: fn(&Project) -> &[PathBuf],
    shared: impl Iterator<Item = PathBuf>,
) -> Result<LocalKeys, Refusal> {
    let (mut files, mut environment, mut remedy) = (Vec::new(), true, None);
    if let Some((name, project)) = entry(scope, "this key", setting)? {
        let add = format!("add its file to projects.{name}.{setting}");
        (files, environment) = (own(project).to_vec(), project.sidecar_keys == Some(true));
        if !environment && files.is_empty() {
            let remedy = format!("{add}, or set projects.{name}.sidecarKeys,");
            return Err(refuse(scope, "this key", remedy));
        }
        remedy = Some(format!("for project {:?}, {add}", scope.project));
    }
    files.extend(shared.filter(|_| environment));
    Ok(LocalKeys {
        files,
        environment,
        remedy,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_cannot_match_one_place_and_reach_another() {
        let key = |address: &str, name: &str| ServiceKey {
            service: "hc_vault",
            id: format!("{address}/v1/pay/keys/{name}"),
            fields: vec![("vault_address", address.into()), ("key_name", name.into())],
            enc: String::new(),
        };
        let glob = "https://*.corp.test/v1/pay/keys/*";
        assert!(names_service_key(
            glob,
            &key("https://vault.corp.test", "app")
        ));
        for (address, name) in [
            ("https://vault.corp.test", "../../hr/decrypt/app"),
            ("https://vault.corp.test", "%2e%2e/x"),
            ("https://vault.corp.test/v1/pay/keys/x", "app"),
            ("https://other.test/x.corp.test", "app"),
            ("https://other.test#.corp.test", "app"),
        ] {
            assert!(
                !names_service_key(glob, &key(address, name)),
                "{address} {name}"
            );
        }
    }
}
