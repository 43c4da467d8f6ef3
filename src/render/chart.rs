//! A plain chart: one release, without helmfile.

use std::sync::Arc;

use super::context::Context;
use super::overrides::Overrides;
use super::{Error, Outputs, Source, inputs};
use crate::manifest::Origin;
use crate::release::{Chart, Input, Release};
use crate::repositories::{Dependencies, Wanted};
use crate::secrets::Form;
use crate::workspace::Kind;

pub async fn render(context: &Context, source: &Source) -> Result<Outputs, Error> {
    let (app, parameters) = (&context.app, &context.parameters);
    let name = parameters.text("release-name").unwrap_or(app.short_name());
    let shown = parameters
        .text("chart")
        .map_or_else(|| context.tree().display(&context.dir), str::to_owned);
    let overrides = Overrides::of(context);
    overrides.check_targets(&[name])?;

    let mut flags = app.capabilities();
    if !app.namespace.is_empty() {
        flags.push(format!("--namespace={}", app.namespace));
    }
    flags.extend((!parameters.is_on("skip-crds")).then(|| "--include-crds".into()));
    flags.extend(
        parameters
            .is_on("skip-tests")
            .then(|| "--skip-tests".into()),
    );
    flags.extend(overrides.flags_for(name));

    context.scope.progress.release_found();
    let (inputs, chart) = tokio::join!(values(context, source), chart(context, &shown));
    let inputs = inputs?;
    let text = async {
        let release = Release {
            name: Some(name.into()),
            chart: chart?,
            inputs,
            flags,
        };
        Ok(context.releases.render(&release).await?)
    };
    let text = text
        .await
        .map_err(|error: Error| error.in_release(name, &shown))?;
    context.scope.progress.release_finished(name);
    Ok(vec![(
        Origin {
            release: Some(name.into()),
            namespace: app.namespace.clone(),
            depth: None,
        },
        text,
    )])
}

async fn chart(context: &Context, shown: &str) -> Result<Arc<Chart>, Error> {
    let text = |name| context.parameters.text(name).map(str::to_owned);
    let chart = if let Some(chart) = text("chart") {
        let wanted = Wanted {
            chart,
            repo: text("chart-repo"),
            version: text("chart-version"),
            ..Wanted::default()
        };
        if wanted.repo.is_none() && !wanted.chart.contains("://") {
            return Err(Error::Input(
                "set chart-repo to the repository that holds it, or give chart as an oci:// URL"
                    .into(),
            ));
        }
        inputs::remote_chart(context, &wanted).await?
    } else {
        context
            .charts
            .dependencies(context.tree(), &context.dir, Dependencies::Missing)
            .await?;
        inputs::local_chart(context, &context.dir).await?
    };
    inputs::decrypt_chart(context, shown, chart).await
}

async fn values(context: &Context, source: &Source) -> Result<Vec<Input>, Error> {
    let parameters = &context.parameters;
    let mut values = inputs::listed(context, parameters.list("value-files")).await?;
    // Only the app's own list replaces its secrets.yaml; the operator's default must not.
    if !parameters.is_own("value-files") {
        values.extend(default_values(context, source).await?);
    }
    if let Some(text) = parameters.text("values") {
        let inline = Input {
            name: "the values parameter".into(),
            key: None,
            bytes: text.to_owned().into(),
        };
        values.extend(inputs::decrypt(context, vec![inline]).await?);
    }
    Ok(values)
}

async fn default_values(context: &Context, source: &Source) -> Result<Vec<Input>, Error> {
    let present = |name| {
        context
            .tree()
            .kind(&context.dir.join(name))
            .map(|kind| kind == Kind::File)
    };
    let mut values = Vec::new();
    // A local chart reads its values.yaml itself.
    if *source == Source::RemoteChart && present("values.yaml")? {
        values = inputs::listed(context, &["values.yaml".into()]).await?;
    }
    if present("secrets.yaml")? {
        let path = context.dir.join("secrets.yaml");
        let name = context.tree().display(&path);
        let plaintext = inputs::open(context, &name, &context.read(&path)?, Form::Values).await?;
        values.extend(plaintext.map(|plaintext| Input {
            name,
            key: None,
            bytes: inputs::shared(plaintext),
        }));
    }
    Ok(values)
}
