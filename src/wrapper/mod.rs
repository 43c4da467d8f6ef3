//! `helm` with encrypted value files, for native Helm apps.
//!
//! A call that needs nothing from us becomes the real helm at once. Otherwise plaintext and ECR
//! tokens reach helm as inherited descriptors, and its messages are masked on their way out.

mod descriptor;
mod ecr;
mod messages;
mod real;
mod vals;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures::FutureExt;
use tokio::io::AsyncReadExt;

use crate::aws::Aws;
use crate::config::{Env, LiveConfig, Scope, Settings};
use crate::helm::Invocation;
use crate::process::{Foreground, Spawner};
use crate::repositories::Repositories;
use crate::request::values::{Loader, shared};
use crate::secrets::Secrets;
use descriptor::Descriptor;
use messages::Messages;
use vals::Vals;

/// Runs helm with `args`.
pub fn run(args: &[OsString]) -> ExitCode {
    wrap(args).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "Error: {error:#}");
        ExitCode::FAILURE
    })
}

fn wrap(args: &[OsString]) -> anyhow::Result<ExitCode> {
    let settings = Settings::from_env(Env::from_process())?;
    let mut helm = real::find(&settings, args)?;
    let mut call = Invocation::parse(args.iter().map(|arg| arg.to_string_lossy()));
    let files = values::plan(&call)?;
    let vals = Vals::chosen(&settings.env).filter(|_| values::takes_values(&call));
    vals.iter().try_for_each(|vals| vals.check_call(&call))?;
    let templating = call.positionals().first() == Some(&"template");
    let checks_output = vals
        .as_ref()
        .filter(|it| it.evaluates_templates && templating);
    let is_plain = files.is_empty() && checks_output.is_none();
    let registries = ecr::registries(&call);
    if is_plain && registries.is_empty() {
        return Err(cannot_run(&helm, helm.exec()));
    }
    ensure!(
        is_plain || args.iter().all(|arg| arg.to_str().is_some()),
        "an argument is not UTF-8; rename the file, or move the value into a value file"
    );

    // Argo CD tells helm nothing about the app, so there is no project.
    let config = LiveConfig::load(settings.config_file.clone(), |_| Ok(()))?.current();
    let mut scope = Scope::new(config, "");
    scope.as_user = true;
    let logins = ecr::MissingLogins::plan(&settings.env, &scope, &call, &registries);
    if is_plain && logins.is_none() {
        return Err(cannot_run(&helm, helm.exec()));
    }

    crate::net::install_tls();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let (aws, spawner) = (Aws::new(&settings.env), Spawner::new(&settings)?);
        let secrets = Secrets::new(&settings.env, aws.clone(), spawner.clone()).session(&scope);
        let charts = Repositories::new(&settings, aws.clone(), spawner).session(&scope);
        let mut mask = Messages::new(secrets.redactor());
        let loader = Loader::new(&scope, secrets, charts);
        let minting = async { logins?.mint(&aws, &scope).await };
        let (contents, registry_config) = tokio::join!(files.open(&loader), minting);
        let contents = contents?;
        if let Some(vals) = &vals {
            for (name, bytes) in files.names().zip(&contents) {
                vals.check(name, bytes)?;
            }
        }

        // Made only now, so that no `sops` started above inherits them.
        let mut descriptors = files.apply(&mut call, contents, &mut mask)?;
        if let Some(content) = registry_config {
            let descriptor = Descriptor::holding(shared(content))?;
            call.remove("registry-config");
            helm.env
                .push(("HELM_REGISTRY_CONFIG", descriptor.path().into()));
            descriptors.push(descriptor);
        }
        helm.args = call.to_args().into_iter().map(Into::into).collect();
        if is_plain {
            return Err(cannot_run(&helm, helm.exec()));
        }
        // `helm lint` reports on stdout.
        let linting = call.positionals().first() == Some(&"lint");
        let mut child = helm
            .spawn(linting || checks_output.is_some())
            .map_err(|cause| cannot_run(&helm, cause))?;
        drop(descriptors);
        let (mut stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (held, mut manifests) = (stdout.take_if(|_| !linting), Vec::new());
        let hold = async {
            match held {
                Some(mut pipe) => pipe.read_to_end(&mut manifests).await,
                None => Ok(0),
            }
        };
        let ended = std::cell::Cell::new(false);
        let (read, status, (), ()) = tokio::join!(
            hold,
            Foreground::wait(&mut child).inspect(|_| ended.set(true)),
            mask.relay(stdout, io::stdout(), &ended),
            mask.relay(stderr, io::stderr(), &ended),
        );
        if let Some(vals) = checks_output {
            read.context("cannot read helm's output")?;
            vals.check("a manifest", &manifests)?;
            let mut stdout = io::stdout();
            stdout.write_all(&manifests).and_then(|()| stdout.flush())?;
        }
        status.context("cannot wait for helm")
    });
    // A stuck name look-up is not waited for.
    runtime.shutdown_background();
    Ok(Foreground::end_like(outcome?))
}

fn cannot_run(helm: &Foreground, cause: io::Error) -> anyhow::Error {
    anyhow::anyhow!("cannot run {}: {cause}", helm.program.display())
}
