//! An Argo CD Application, as far as rendering depends on it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};

use super::definition::{self, Defines};
use super::fields::Field;
use super::overrides::Overrides;
use super::source::{Ref, Source, repository};
use crate::manifest::Node;

pub struct Application {
    /// As Argo CD tells it to a plugin: `NAMESPACE_NAME` outside Argo CD's own namespace.
    pub name: String,
    /// The destination's.
    pub namespace: String,
    pub project: String,
    /// Those that give manifests.
    pub sources: Vec<Source>,
    /// Those that lend their files.
    pub refs: Vec<Ref>,
    /// See [`definition::declared`]. `None` if flags alone describe the app.
    pub declared: Option<Node<'static>>,
}

impl Application {
    /// One that hands the directory `path` of the repository at `root` to the plugin.
    pub fn for_directory(root: &Path, path: &Path, overrides: &Overrides) -> Self {
        let name = path.file_name().or(root.file_name()).unwrap_or_default();
        // A release name may default to it, and so it must be a DNS label.
        let name = name.to_string_lossy().to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let name = name[..name.len().min(53)].trim_matches('-');
        let name = if name.is_empty() { "app" } else { name };
        Self {
            name: overrides.name.as_deref().unwrap_or(name).to_owned(),
            namespace: "default".to_owned(),
            project: overrides.project.as_deref().unwrap_or("default").to_owned(),
            sources: vec![Source::for_directory(path)],
            refs: Vec::new(),
            declared: None,
        }
    }

    /// The only one among a file's documents, or the one that `overrides` name.
    pub fn choose(documents: &[Node], overrides: &Overrides) -> anyhow::Result<Self> {
        let application = Self::parse(choose(documents, overrides.name.as_deref())?, overrides)?;
        let local = application.sources.iter().filter(|it| it.chart.is_none());
        let repositories: BTreeSet<_> = local.map(|it| repository(&it.repo_url)).collect();
        if repositories.len() > 1 {
            bail!(
                "its sources are in {} git repositories, and only one is checked out here; \
                 render one at a time with --source NUMBER",
                repositories.len()
            );
        }
        Ok(application)
    }

    /// From one object of kind Application.
    pub fn parse(document: &Node, overrides: &Overrides) -> anyhow::Result<Self> {
        let spec = Field::root(document).get("spec");
        let renamed = overrides.name.as_deref();
        let name = definition::qualified_name(document, renamed, &overrides.argocd_namespace)?;

        let mut listed = spec.get("sources").items()?;
        let dry = spec.get("sourceHydrator").get("drySource");
        if dry.node().is_some() {
            listed = vec![dry];
        } else if listed.is_empty() {
            listed.push(spec.get("source"));
        }
        let sources = sources(&listed, overrides)?;
        let refs = listed
            .iter()
            .filter_map(|field| Ref::read(field, &sources).transpose())
            .collect::<anyhow::Result<_>>()?;
        let namespace = spec.get("destination").get("namespace").word()?;
        let project = spec.get("project").word()?.unwrap_or("default");
        Ok(Self {
            name,
            namespace: namespace.unwrap_or_default().to_owned(),
            project: overrides.project.as_deref().unwrap_or(project).to_owned(),
            refs,
            sources,
            declared: Some(definition::declared(document)),
        })
    }

    /// The first of its directories that the repository at `root` lacks.
    pub fn missing_in(&self, root: &Path) -> Option<&Path> {
        let mut paths = self.sources.iter().map(|source| source.path.as_path());
        paths.find(|path| !root.join(path).is_dir())
    }

    pub fn is_in(&self, root: &Path) -> bool {
        self.missing_in(root).is_none()
    }
}

/// The file's only Application, or the one called `wanted`.
fn choose<'a>(documents: &'a [Node<'a>], wanted: Option<&str>) -> anyhow::Result<&'a Node<'a>> {
    let of_kind =
        |kind| definition::objects(documents).filter(move |it| Defines::of(it) == Some(kind));
    let name = |object: &'a Node| {
        object
            .text_at(&["metadata", "name"])
            .unwrap_or_default()
            .trim()
    };
    let found: Vec<_> = of_kind(Defines::Application).collect();
    match found[..] {
        [only] => Ok(only),
        [] if of_kind(Defines::Set).next().is_some() => bail!(
            "it holds an ApplicationSet; pass it with --apps instead, \
             or pass what `argocd appset generate -o yaml` prints"
        ),
        [] => bail!("it holds no object with the line `kind: Application`"),
        _ => found
            .iter()
            .copied()
            .find(|it| Some(name(it)) == wanted)
            .with_context(|| {
                let names: Vec<_> = found.iter().map(|it| name(it)).collect();
                format!(
                    "it holds several Applications; pick one with --app: {}",
                    names.join(", ")
                )
            }),
    }
}

fn sources(listed: &[Field], overrides: &Overrides) -> anyhow::Result<Vec<Source>> {
    let chosen = match overrides.source {
        None => listed,
        Some(number) => listed
            .get(number.get() - 1..number.get())
            .with_context(|| {
                format!(
                    "there is no --source {number}: the last is {}",
                    listed.len()
                )
            })?,
    };
    let mut sources = Vec::new();
    for field in chosen {
        sources.extend(Source::read(field)?);
    }
    if sources.is_empty() {
        bail!("no source has a path or a chart");
    }
    Ok(sources)
}
