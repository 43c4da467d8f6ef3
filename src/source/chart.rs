//! A plain chart: one release, without helmfile.

use super::templater::{ChartRef, Order, Templater};
use super::{Context, Outputs};
use crate::manifest::Origin;
use crate::release::Input;
use crate::repositories::{Dependencies, Wanted};
use crate::request::values::Loader;
use crate::request::{Error, Overrides, Target};
use crate::secrets::Form;
use crate::workspace::Kind;

/// What resolves the `ref+…` values of a release.
pub type ResolveRefs =
    for<'a> fn(&'a Context<'a>, Order) -> futures::future::BoxFuture<'a, Result<Order, Error>>;

pub async fn render(context: &Context<'_>, resolve_refs: ResolveRefs) -> Result<Outputs, Error> {
    let Context { target, loader, .. } = context;
    let (app, parameters) = (&target.app, &target.parameters);
    let templater = Templater::new(context)?;
    let name = parameters
        .release_name
        .as_deref()
        .unwrap_or(app.short_name());
    let shown = parameters.chart.value.clone();
    let shown = shown.unwrap_or_else(|| target.tree().display(&target.dir));
    let overrides = Overrides::of(target);
    overrides.check_targets(&[name])?;

    let mut flags = app.capabilities();
    if !app.namespace.is_empty() {
        flags.push("namespace", Some(&app.namespace));
    }
    if !*parameters.skip_crds {
        flags.push("include-crds", None);
    }
    if *parameters.skip_tests {
        flags.push("skip-tests", None);
    }

    target.scope.progress.release_found();
    let (added, chart) = tokio::join!(values(target, loader), chart(target, loader, &templater));
    let (added, chart) = (
        added?,
        chart.map_err(|error| error.in_release(name, &shown))?,
    );
    let mut inputs = Vec::new();
    overrides.apply(
        name,
        (&mut flags, &mut inputs),
        added,
        &target.scope.warnings,
    );
    let order = Order {
        added: inputs,
        ..Order::new(Some(name), shown, chart, flags)
    };
    let order = match *parameters.resolve_refs {
        true => resolve_refs(context, order).await?,
        false => order,
    };
    let text = templater.render(order).await?;
    target.scope.progress.release_finished(name);
    let origin = Origin {
        release: Some(name.into()),
        namespace: app.namespace.clone(),
        depth: None,
    };
    Ok(vec![(origin, text)])
}

async fn chart(target: &Target, loader: &Loader, templater: &Templater) -> Result<ChartRef, Error> {
    let (parameters, repositories) = (&target.parameters, &loader.repositories);
    let Some(chart) = parameters.chart.value.clone() else {
        repositories
            .dependencies(target.tree(), &target.dir, Dependencies::Missing)
            .await?;
        return templater
            .keep(templater.read_chart(&target.dir).await?)
            .await;
    };
    let wanted = Wanted {
        chart,
        repo: parameters.chart_repo.value.clone(),
        version: parameters.chart_version.value.clone(),
        ..Wanted::default()
    };
    let alias = wanted
        .chart
        .split_once('/')
        .and_then(|(alias, _)| repositories.repository(alias));
    if wanted.repo.is_none() && alias.is_none() && !wanted.chart.contains("://") {
        return Err(Error::Input(
            "set chart-repo to the repository that holds it, or give chart as an oci:// URL".into(),
        ));
    }
    // Fetched while the value files are decrypted; the session keeps the answer.
    repositories.fetch(&wanted).await?;
    Ok(ChartRef::Remote(Box::new(wanted)))
}

async fn values(target: &Target, loader: &Loader) -> Result<Vec<Input>, Error> {
    let parameters = &target.parameters;
    let mut values = loader.of_app(target).await?;
    // Only the app's own list replaces its secrets.yaml; the operator's default must not.
    if !parameters.value_files.own {
        values.extend(default_values(target, loader).await?);
    }
    warn_of_unused_secrets(target, &values);
    if let Some(text) = &parameters.values.0 {
        let inline = Input {
            name: "the values parameter".into(),
            key: None,
            bytes: text.clone().into(),
        };
        values.extend(loader.decrypt(vec![inline]).await?);
    }
    Ok(values)
}

fn warn_of_unused_secrets(target: &Target, used: &[Input]) {
    let path = target.dir.join("secrets.yaml");
    let (tree, name) = (target.tree(), target.tree().display(&path));
    let real = tree.resolve(&path).map(|real| tree.display(&real));
    let is_it =
        |input: &Input| input.name == name || real.as_ref().is_ok_and(|it| *it == input.name);
    let Some(bytes) = target.read(&path).ok().filter(|_| !used.iter().any(is_it)) else {
        return;
    };
    let advice = if crate::text::decode(&bytes).trim().is_empty() {
        "is empty; restore it from git, or remove it"
    } else if !crate::secrets::is_encrypted(&bytes) {
        "is not encrypted, so it is not used; encrypt it, or list it in value-files"
    } else {
        "is not used, because value-files leaves it out; list it there, or rename it"
    };
    let message = format!("{name} {advice}");
    target.scope.warnings.add("secrets-file", message);
}

async fn default_values(target: &Target, loader: &Loader) -> Result<Vec<Input>, Error> {
    let (tree, mut values) = (target.tree(), Vec::new());
    // A local chart reads its values.yaml itself.
    if target.parameters.chart.is_some()
        && tree.kind(&target.dir.join("values.yaml"))? == Kind::File
    {
        values = loader.listed(target, &["values.yaml".into()]).await?;
    }
    let path = target.dir.join("secrets.yaml");
    if tree.kind(&path)? == Kind::File {
        let name = tree.display(&path);
        let plaintext = loader
            .open(&name, &target.read(&path)?, Form::Values)
            .await?;
        values.extend(plaintext.map(|bytes| Input {
            name,
            key: None,
            bytes,
        }));
    }
    Ok(values)
}
