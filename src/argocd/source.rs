//! One source of an Application, and the `.argocd-source*.yaml` files that override it.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail};

use super::fields::{self, Field};
use crate::manifest::{Content, Node, Scalar};

/// The blocks that choose a tool. Argo CD allows one.
const TOOLS: [&str; 4] = ["plugin", "helm", "kustomize", "directory"];
/// The other fields of a source, which an override file cannot change.
const LOCATION: [&str; 6] = ["repoURL", "path", "chart", "targetRevision", "ref", "name"];

pub struct Source {
    /// Relative to the repository; its root for a chart from elsewhere.
    pub path: PathBuf,
    pub chart: Option<String>,
    /// Empty if there is no Application to say.
    pub repo_url: String,
    pub target_revision: String,
    fields: Node<'static>,
}

/// A source that lends its files to the others, as in `$values/file.yaml`.
pub struct Ref {
    pub name: String,
    /// See [`repository`].
    pub repository: String,
    /// Whether a source with a `path` shows that the checkout is of another repository.
    pub is_elsewhere: bool,
}

impl Ref {
    /// `None` for a source without a `ref`. `sources` are those that will be rendered.
    pub fn read(field: &Field, sources: &[Source]) -> anyhow::Result<Option<Self>> {
        let Some(name) = field.get("ref").word()? else {
            return Ok(None);
        };
        let own = repository(field.get("repoURL").word()?.unwrap_or_default());
        let differs = |it: &Source| it.chart.is_none() && repository(&it.repo_url) != own;
        Ok(Some(Self {
            name: name.to_owned(),
            is_elsewhere: sources.iter().any(differs),
            repository: own,
        }))
    }
}

/// A `repoURL` in the form in which two are compared.
pub fn repository(url: &str) -> String {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    url.to_lowercase()
}

impl Source {
    pub fn for_directory(path: &Path) -> Self {
        let plugin = (Scalar::string("plugin").into(), empty_mapping());
        let is_root = path == Path::new("");
        Self {
            path: if is_root { ".".into() } else { path.into() },
            chart: None,
            repo_url: String::new(),
            target_revision: "HEAD".to_owned(),
            fields: Content::Mapping(vec![plugin]).into(),
        }
    }

    /// `None` for a source that only lends its files to the others.
    pub fn read(field: &Field) -> anyhow::Result<Option<Self>> {
        let fields = field
            .node()
            .with_context(|| format!("{} is missing", field.path()))?;
        field.only(&[&LOCATION[..], &TOOLS].concat())?;
        let word = |key| Ok::<_, anyhow::Error>(field.get(key).word()?.map(str::to_owned));
        let (path, chart) = (word("path")?, word("chart")?);
        if path.is_none() && chart.is_none() && word("ref")?.is_some() {
            return Ok(None);
        }
        let repo_url = word("repoURL")?.unwrap_or_default();
        if chart.is_none() && repo_url.starts_with("oci://") {
            bail!(
                "{} is an OCI image; unpack it, and render its directory",
                field.path()
            );
        }
        let path = path
            .filter(|_| chart.is_none())
            .unwrap_or_else(|| ".".into());
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&path).components().all(inside) {
            bail!(
                "{}.path must be relative to the repository's root, without ..",
                field.path()
            );
        }
        Ok(Some(Self {
            path: path.into(),
            chart,
            repo_url,
            target_revision: word("targetRevision")?.unwrap_or_default(),
            fields: fields.clone().into_owned(),
        }))
    }

    /// Its fields after the override files of the app `name` in the repository `repo`.
    pub fn overridden(&self, repo: &Path, name: &str) -> anyhow::Result<Node<'static>> {
        let mut merged = self.fields.clone();
        check_tools(&merged).context("the Application's source")?;
        let own_file = |name| self.path.join(format!(".argocd-source-{name}.yaml"));
        let exists = |file: &PathBuf| self.chart.is_none() && repo.join(file).is_file();
        if let Some((namespace, short)) = name.split_once('_')
            && exists(&own_file(short))
        {
            tracing::warn!(
                "{} does not apply, because Argo CD calls this app {name}; \
                 if Argo CD runs in {namespace}, pass --argocd-namespace {namespace}",
                own_file(short).display()
            );
        }
        let files = [self.path.join(".argocd-source.yaml"), own_file(name)];
        for file in files.into_iter().filter(exists) {
            let name = file.strip_prefix(".").unwrap_or(&file).to_string_lossy();
            let patch = fields::documents(&repo.join(&file), &name)?
                .into_iter()
                .next();
            apply(&mut merged, patch).context(name.into_owned())?;
        }
        Ok(merged)
    }
}

fn apply(merged: &mut Node<'static>, patch: Option<Node<'static>>) -> anyhow::Result<()> {
    if let Some(patch) = patch {
        Field::root(&patch).only(&[&TOOLS[..], &LOCATION].concat())?;
        merge(merged, patch, false);
    }
    check_tools(merged)
}

/// Argo CD applies a JSON merge patch, then decodes the result over the source that it had. So null
/// removes nothing, and a list's item keeps the fields of the item that was in its place. Only
/// within `valuesObject`, which is `opaque` to the decoder, is it a true merge patch.
fn merge(target: &mut Node<'static>, patch: Node<'static>, opaque: bool) {
    let merged = |old: Option<&Node<'static>>, change, opaque| {
        let mut value = old.cloned().unwrap_or_else(empty_mapping);
        merge(&mut value, change, opaque);
        value
    };
    target.content = match patch.content {
        Content::Mapping(changes) => {
            let mut entries = target.entries().to_vec();
            for (key, change) in changes {
                if opaque || !change.is_null() {
                    entries.retain(|(name, _)| name.text() != key.text());
                }
                if !change.is_null() {
                    let opaque = opaque || key.text() == "valuesObject";
                    let value = merged(target.get(&[key.text()]), change, opaque);
                    entries.push((key, value));
                }
            }
            Content::Mapping(entries)
        }
        Content::Sequence(items) if !opaque => {
            let item = |(index, item)| merged(target.items().get(index), item, false);
            Content::Sequence(items.into_iter().enumerate().map(item).collect())
        }
        other => other,
    };
}

fn empty_mapping() -> Node<'static> {
    Content::Mapping(Vec::new()).into()
}

fn check_tools(source: &Node) -> anyhow::Result<()> {
    let source = Field::root(source);
    let tools: Vec<_> = TOOLS
        .into_iter()
        .filter(|tool| source.get(tool).node().is_some())
        .collect();
    match tools[..] {
        [] | ["plugin" | "helm"] => Ok(()),
        ["plugin", "helm"] => bail!(
            "a `helm:` block in a plugin app makes Argo CD fail with \"multiple application sources \
             defined\"; remove it, and give Image Updater a `helmvalues:` or plugin env target"
        ),
        [tool] => {
            bail!("Argo CD renders a `{tool}:` source itself; tiphys renders helmfiles and charts")
        }
        [first, second, ..] => bail!(
            "`{first}:` and `{second}:` together make Argo CD fail with \"multiple application \
             sources defined\"; remove one"
        ),
    }
}
