//! One source of an Application, and the `.argocd-source*.yaml` files that override it.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail};

use super::fields::{self, Field};
use super::offline::Unknowable;
use super::tool::Tool;
use crate::manifest::{Content, Node, Scalar};
use crate::workspace::lexical;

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
    pub repo_url: String,
    /// See [`repository`].
    pub repository: String,
    pub target_revision: String,
    /// Whether a source with a `path` shows that the checkout is of another repository.
    pub is_elsewhere: bool,
}

impl Ref {
    /// `None` for a source without a `ref`. `sources` are those that will be rendered.
    pub fn read(field: &Field, sources: &[Source]) -> anyhow::Result<Option<Self>> {
        let Some(name) = field.get("ref").word()? else {
            return Ok(None);
        };
        let url = field.get("repoURL").word()?.unwrap_or_default();
        let own = repository(url);
        let differs = |it: &Source| it.chart.is_none() && repository(&it.repo_url) != own;
        Ok(Some(Self {
            repo_url: url.into(),
            name: name.to_owned(),
            is_elsewhere: sources.iter().any(differs),
            repository: own,
            target_revision: field
                .get("targetRevision")
                .word()?
                .unwrap_or_default()
                .into(),
        }))
    }
}

/// A `repoURL` in the form in which two are compared: its host and path, however it is reached.
pub fn repository(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let place = match (url::Url::parse(&url), url.split_once(':')) {
        (Ok(parsed), _) if url.contains("://") => {
            format!("{}{}", parsed.host_str().unwrap_or_default(), parsed.path())
        }
        // As scp writes it.
        (_, Some((host, path))) => {
            let host = host.rsplit('@').next().unwrap_or(host);
            format!("{host}/{}", path.trim_start_matches('/'))
        }
        _ => url.clone(),
    };
    place.trim_end_matches('/').trim_end_matches(".git").into()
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
            let reason = format!(
                "{} is an OCI image; unpack it, and render its directory",
                field.path()
            );
            return Err(Unknowable(reason).into());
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
            fields: without_empty_blocks(fields),
        }))
    }

    /// The plugin that it asks for by name.
    pub fn plugin(&self) -> Option<&str> {
        self.fields.text_at(&["plugin", "name"]).map(str::trim)
    }

    /// Each of its `$ref/path` files, as the source that lends it and the path.
    pub fn borrowed<'a>(&'a self, refs: &'a [Ref]) -> Vec<(&'a Ref, &'a str)> {
        let items = |key| self.fields.get(&["helm", key]).map_or(&[][..], Node::items);
        let parameters = items("fileParameters").iter();
        let files = items("valueFiles").iter().map(Node::text);
        let files = files.chain(parameters.filter_map(|it| it.text_at(&["path"])));
        files
            .filter_map(|file| split_ref(file.trim(), refs))
            .collect()
    }

    /// The files and directories that the request for it depends on, whether or not they exist.
    pub fn consulted(&self, name: &str) -> Vec<PathBuf> {
        let own = format!(".argocd-source-{name}.yaml");
        let mut names = vec![".argocd-source.yaml", own.as_str()];
        for sign in Tool::signs() {
            names.push(sign);
        }
        let components = self.fields.get(&["kustomize", "components"]);
        names.extend(components.into_iter().flat_map(Node::items).map(Node::text));
        let whole = |name| lexical(&Path::new("/").join(&self.path).join(name));
        let below = |path: PathBuf| path.components().skip(1).collect();
        names.into_iter().map(whole).map(below).collect()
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

/// The source and the path of a `$ref/path`.
pub fn split_ref<'a>(file: &'a str, refs: &'a [Ref]) -> Option<(&'a Ref, &'a str)> {
    let (name, below) = file.strip_prefix('$')?.split_once('/')?;
    Some((refs.iter().find(|known| known.name == name)?, below))
}

/// Argo CD drops these blocks if they set nothing, and then goes by the files.
fn without_empty_blocks(source: &Node) -> Node<'static> {
    fn is_unset(node: &Node) -> bool {
        node.items().is_empty()
            && node.entries().iter().all(|(_, value)| is_unset(value))
            && (node.is_null() || node.text().is_empty() || node.to_json() == false)
    }
    let mut entries = source.entries().to_vec();
    entries.retain(|(key, block)| {
        !matches!(key.text(), "kustomize" | "directory") || !is_unset(block)
    });
    Node::from(Content::Mapping(entries)).into_owned()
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
        [] | [_] => Ok(()),
        ["plugin", "helm"] => bail!(
            "a `helm:` block in a plugin app makes Argo CD fail with \"multiple application sources \
             defined\"; remove it, and give Image Updater a `helmvalues:` or plugin env target"
        ),
        [first, second, ..] => bail!(
            "`{first}:` and `{second}:` together make Argo CD fail with \"multiple application \
             sources defined\"; remove one"
        ),
    }
}
