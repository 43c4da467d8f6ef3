//! GCP KMS, Azure Key Vault, Vault and Huawei Cloud KMS, through a `sops` program.
//!
//! sops gets a stub that holds one permitted key and no values, and wraps its data key again for a
//! throwaway age key. So it never sees a key, role or profile that the project may not use, and
//! the file is verified here like any other.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::super::policy;
use super::age::Throwaway;
use super::provider::{Attempt, KeyError, Means, Provider, Unwrapped};
use crate::config::{Env, KeyPolicy, Scope};
use crate::digest::Fields;
use crate::net;
use crate::sops::ServiceKey;
use crate::telemetry::Phase;
use crate::{process, text};

const STUB: &str = "stub.json";
const RULES: &str = "rules.yaml";
/// The starts of the variables that would give sops other keys.
const FOREIGN: [&str; 3] = ["AWS_", "SOPS_AGE_", "SOPS_KEYSERVICE"];
/// sops demands these times, and does nothing with them here.
const ANY_TIME: &str = "2020-01-01T00:00:00Z";

impl Provider for &ServiceKey {
    fn open<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Unwrapped> {
        Box::pin(async move {
            permit(&means.env, scope, self)?;
            run_sops(means, scope, self).await.map_err(KeyError::Broken)
        })
    }

    fn question<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Option<Fields>> {
        Box::pin(async move {
            permit(&means.env, scope, self)?;
            let key = Fields::default().with(self.service).with(&self.enc);
            Ok(Some(key.with_pairs(self.fields.iter().cloned())))
        })
    }

    fn warn(&self, means: &Means, scope: &Scope) {
        let env = &means.env;
        let saved = env
            .path("HOME")
            .is_some_and(|home| home.join(".vault-token").exists());
        let has_token = saved || env.get("VAULT_TOKEN").is_some();
        if is_unlisted_vault(scope, self) && has_token && env.get("VAULT_ADDR").is_none() {
            scope.warnings.add(
                "vault-token",
                format!(
                    "the Vault token goes to whatever address a SOPS file names, here {}; set VAULT_ADDR, or `otherKeys` under `projects`",
                    self.id.escape_debug()
                ),
            );
        }
    }
}

/// Whether no `otherKeys` has a say in where the Vault token goes.
fn is_unlisted_vault(scope: &Scope, key: &ServiceKey) -> bool {
    key.service == "hc_vault" && matches!(scope.policy.keys, KeyPolicy::Any)
}

fn permit(env: &Env, scope: &Scope, key: &ServiceKey) -> Result<(), policy::Refusal> {
    match env.get("VAULT_ADDR") {
        Some(own) if is_unlisted_vault(scope, key) => policy::vault_address(scope, key, own),
        _ => policy::service_key(scope, key),
    }
}

async fn run_sops(means: &Means, scope: &Scope, key: &ServiceKey) -> Result<Unwrapped, String> {
    if is_link_local(&key.id) {
        return Err("its address is link-local, which is never contacted".into());
    }
    let env = &means.env;
    let program = process::find("sops", env).ok_or(
        "this key service needs the `sops` program, and there is none on PATH; install it beside Tiphys",
    )?;
    let _step = scope
        .progress
        .step(Phase::Decrypt, format!("sops, for a {} key", key.service));
    let fault = |error: std::io::Error| format!("cannot prepare files for sops: {}", error.kind());
    let parent = env.path("ARGOCD_CMP_WORKDIR").or(env.path("TMPDIR"));
    let directory = tempfile::Builder::new()
        .prefix("tiphys-")
        .tempdir_in(parent.unwrap_or_else(|| "/tmp".into()))
        .map_err(fault)?;
    let throwaway = Throwaway::generate();
    write_stub(directory.path(), key, &throwaway).map_err(fault)?;

    let foreign = |name: &str| FOREIGN.iter().any(|start| name.starts_with(start));
    let env = env.iter().filter(|(name, _)| !foreign(name));
    let env = env.chain([("SOPS_DISABLE_VERSION_CHECK", "1")]).collect();
    let args = ["--config", RULES, "updatekeys", "--yes", STUB];
    let cwd = directory.path().to_owned();
    let output = means.run(program, &args, env, cwd).await?;
    if !output.status.success() {
        let cause = cause(&text::decode(&output.stderr));
        return Err(format!("sops failed: {cause}"));
    }
    let stub = std::fs::read(directory.path().join(STUB)).map_err(fault)?;
    let stub: Value = serde_json::from_slice(&stub).unwrap_or_default();
    let enc = stub["sops"]["age"][0]["enc"].as_str();
    let unwrapped = enc.and_then(|enc| throwaway.unwrap(enc));
    Ok(unwrapped.ok_or("sops gave no data key; it must be version 3.7 or later")?)
}

fn write_stub(directory: &Path, key: &ServiceKey, throwaway: &Throwaway) -> std::io::Result<()> {
    let fields = key
        .fields
        .iter()
        .map(|(name, value)| (*name, value.as_str()));
    let entry: Map<_, _> = fields
        .chain([("enc", key.enc.as_str()), ("created_at", ANY_TIME)])
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect();
    let stub = json!({"sops": {key.service: [entry], "lastmodified": ANY_TIME, "mac": "", "version": "3.7.0"}});
    std::fs::write(directory.join(STUB), stub.to_string())?;
    let rules = json!({"creation_rules": [{"age": throwaway.recipient()}]});
    std::fs::write(directory.join(RULES), rules.to_string())
}

/// Some keys' names are URLs that the file's author chose.
fn is_link_local(id: &str) -> bool {
    url::Url::parse(id).is_ok_and(|url| url.has_host() && net::check_host(&url).is_err())
}

/// The key service's own words, which sops frames with `|`, without its log lines and their times.
fn cause(stderr: &str) -> String {
    let framed = stderr
        .lines()
        .filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix('|'));
    let mut words: Vec<_> = framed.flat_map(str::split_whitespace).collect();
    if words.is_empty() {
        let last = stderr.lines().rfind(|line| !line.trim().is_empty());
        words = last
            .unwrap_or("it gave no reason")
            .split_whitespace()
            .collect();
    }
    words.join(" ").chars().take(600).collect()
}

#[cfg(test)]
mod tests {
    use super::is_link_local;

    #[test]
    fn link_local_addresses_are_told_from_others() {
        for host in [
            "169.254.0.1",
            "0xa9fe0001",
            "[fe80::1]",
            "[::ffff:169.254.0.1]",
        ] {
            assert!(
                is_link_local(&format!("http://{host}:8200/v1/t/keys/k")),
                "{host}"
            );
        }
        assert!(!is_link_local("http://127.0.0.1:8200/v1/t/keys/k"));
        assert!(!is_link_local(
            "projects/p/locations/l/keyRings/r/cryptoKeys/k"
        ));
    }
}
