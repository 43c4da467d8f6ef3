//! `tiphys ecr secret`: one token into one Kubernetes Secret.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, Patch, PatchParams, PostParams};
use secrecy::ExposeSecret;

use super::contents::{Consumer, SecretData};
use crate::aws::ecr_region;
use crate::config::Settings;
use crate::secrets::Redactor;

/// For AWS, and again for Kubernetes.
const DEADLINE: Duration = Duration::from_secs(30);
/// How often to start over when somebody else writes the Secret in between.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The Secret's name
    #[arg(long)]
    name: String,
    /// Its namespace [default: the pod's, or the kubeconfig's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Who reads the Secret
    #[arg(long, value_enum, ignore_case = true, default_value = "creds")]
    format: Consumer,
    /// The Secret's key, for the format creds
    #[arg(long, default_value = "creds")]
    key: String,
    /// A registry that the token is for; repeat it for dockerconfigjson [default: the account's own]
    #[arg(long, value_name = "HOST")]
    registry: Vec<String>,
    /// The registry's region [default: that of --registry, else AWS_REGION or the profile's]
    #[arg(long)]
    region: Option<String>,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<()> {
    let registries: Vec<_> = args
        .registry
        .iter()
        .map(|url| super::contents::address(url))
        .collect();
    if args.format == Consumer::Argocd && registries.len() > 1 {
        bail!("an Argo CD credential has one url; give --registry once");
    }
    let region = region(args.region.as_deref(), &registries)?;
    let config = kube::Config::infer()
        .await
        .context("cannot find a cluster: run this in a pod, or set KUBECONFIG")?;
    let namespace = args
        .namespace
        .as_deref()
        .unwrap_or(&config.default_namespace)
        .trim()
        .to_owned();
    let name = args.name.trim();
    for (flag, value) in [("--name", name), ("--namespace", &namespace)] {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if !value.starts_with(|c: char| c.is_ascii_alphanumeric()) || !value.chars().all(allowed) {
            bail!("{flag} {value:?} is not a Kubernetes name");
        }
    }
    let client = kube::Client::try_from(config).context("cannot set up the Kubernetes client")?;

    let login = super::token::mint(settings, region.as_deref(), DEADLINE).await?;
    let contents = SecretData {
        format: args.format,
        key: args.key.trim(),
        registries: &registries,
        login: &login,
    };
    let secrets = Api::namespaced(client, &namespace);
    let outcome = tokio::time::timeout(DEADLINE, write(&secrets, name, &contents)).await;
    let cause = match outcome {
        Ok(Ok(done)) => {
            let line = format!("secret {namespace}/{name} {done}\n");
            return Ok(crate::cli::output::print(line.as_bytes())?);
        }
        Ok(Err(error)) => explain(&error),
        Err(_) => format!("Kubernetes did not answer within {} s", DEADLINE.as_secs()),
    };
    // An admission webhook may quote what it refused.
    let redactor = Redactor::default();
    redactor.add(login.token.expose_secret());
    bail!(
        "cannot write secret {namespace}/{name}: {}",
        redactor.redact(&cause)
    )
}

/// A token works in one region only, so the flag and the registries must agree on it.
fn region(flag: Option<&str>, registries: &[String]) -> anyhow::Result<Option<String>> {
    let named = registries
        .iter()
        .filter_map(|address| ecr_region(address.split('/').next()?));
    let mut regions = flag
        .map(|region| region.trim().to_ascii_lowercase())
        .into_iter()
        .chain(named);
    let first = regions.next();
    if let Some(first) = &first
        && let Some(other) = regions.find(|region| region != first)
    {
        bail!(
            "a token works in one region, not in both {first} and {other}; run the command once for each"
        );
    }
    Ok(first)
}

/// One request makes the whole change, so a failure leaves the old token.
async fn write(
    secrets: &Api<Secret>,
    name: &str,
    contents: &SecretData<'_>,
) -> anyhow::Result<&'static str> {
    let field_manager = Some("tiphys".to_owned());
    for _ in 0..ATTEMPTS {
        let existing = secrets.get_opt(name).await?;
        let mut change = contents.change(existing.as_ref())?;
        change.metadata.name = Some(name.to_owned());
        let result = match existing {
            Some(existing) => {
                change.metadata.resource_version = existing.metadata.resource_version;
                let params = PatchParams {
                    field_manager: field_manager.clone(),
                    ..PatchParams::default()
                };
                secrets
                    .patch(name, &params, &Patch::Merge(&change))
                    .await
                    .map(|_| "updated")
            }
            None => {
                let params = PostParams {
                    field_manager: field_manager.clone(),
                    ..PostParams::default()
                };
                secrets.create(&params, &change).await.map(|_| "created")
            }
        };
        match result {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            result => return Ok(result?),
        }
    }
    bail!("another program keeps changing it")
}

fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status))
            if status.code == 403 && status.message.contains("cannot create") =>
        {
            format!(
                "it does not exist, and {}; create it empty first",
                status.message
            )
        }
        Some(kube::Error::Api(status))
            if status.code == 403 && status.message.contains(" cannot ") =>
        {
            format!("{}; grant get and patch on this Secret", status.message)
        }
        Some(kube::Error::Api(status)) => status.message.clone(),
        Some(_) => format!("cannot reach Kubernetes: {}", error.root_cause()),
        None => error.to_string(),
    }
}
