//! What kind of source an app's directory holds.

use std::path::{Path, PathBuf};

use super::Error;
use super::app::App;
use super::legacy;
use super::parameters::Parameters;
use crate::secrets::{self, Reference};
use crate::workspace::{Kind, Tree};

const HELMFILES: [(&str, Kind); 3] = [
    ("helmfile.yaml", Kind::File),
    ("helmfile.yaml.gotmpl", Kind::File),
    ("helmfile.d", Kind::Directory),
];

/// Discovery looks at no larger value file; the render refuses one by name.
const MAX_VALUE_FILE: u64 = 64 << 20;

/// What an app's directory holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A helmfile: the file or directory relative to the app, or `None` if argo-cd-helmfile's settings supply it.
    Helmfile(Option<PathBuf>),
    /// A chart.
    Chart,
    /// Value files for the chart that the `chart` parameter names.
    RemoteChart,
}

impl Source {
    /// Why it was detected so.
    pub fn reason(&self) -> String {
        match self {
            Self::Helmfile(Some(file)) => format!("a helmfile, because of {}", file.display()),
            Self::Helmfile(None) => "a helmfile, because of argo-cd-helmfile's settings".into(),
            Self::Chart => "a chart, because it has Chart.yaml and no helmfile".into(),
            Self::RemoteChart => "a remote chart, because the chart parameter is set".into(),
        }
    }
}

/// The helmfile that helmfile itself would find in `dir`.
pub fn default_helmfile(tree: &Tree, dir: &Path) -> Option<&'static str> {
    HELMFILES
        .iter()
        .find(|(name, kind)| has(tree, &dir.join(name), *kind))
        .map(|(name, _)| *name)
}

fn has(tree: &Tree, path: &Path, kind: Kind) -> bool {
    tree.kind(path).is_ok_and(|found| found == kind)
}

pub fn source(
    tree: &Tree,
    dir: &Path,
    app: &App,
    parameters: &Parameters,
) -> Result<Source, Error> {
    if parameters.text("chart").is_some() {
        return Ok(Source::RemoteChart);
    }
    if let Some(file) = parameters
        .text("file")
        .or_else(|| default_helmfile(tree, dir))
    {
        return Ok(Source::Helmfile(Some(file.into())));
    }
    if legacy::names_helmfile(&app.variables) {
        return Ok(Source::Helmfile(None));
    }
    if has(tree, &dir.join("Chart.yaml"), Kind::File) {
        return Ok(Source::Chart);
    }
    if legacy::may_write_helmfile(&app.variables)
        || has(tree, &dir.join(legacy::ENV_FILE), Kind::File)
    {
        return Ok(Source::Helmfile(None));
    }
    let near = tree
        .list(dir)?
        .into_iter()
        .filter_map(|name| name.into_string().ok())
        .find(|name| {
            let name = name.to_lowercase();
            name.starts_with("helmfile") || name.starts_with("chart.y")
        });
    let advice = match near {
        Some(name) => format!("rename {name}, or name a helmfile with the file parameter"),
        None => "check the Application's path, or set the file or chart parameter".into(),
    };
    Err(Error::Input(format!(
        "found no helmfile.yaml, helmfile.yaml.gotmpl, helmfile.d or Chart.yaml in {}; {advice}",
        app.env
            .get("ARGOCD_APP_SOURCE_PATH")
            .map_or_else(|| tree.display(dir), str::to_owned)
    )))
}

/// Auto-discovery claims helmfiles, and only those charts that native Helm could not render.
pub fn claims(tree: &Tree, dir: &Path, app: &App, parameters: &Parameters) -> bool {
    if let Some(forced) = legacy::discovery_answer(&app.variables) {
        return forced;
    }
    match source(tree, dir, app, parameters) {
        Ok(Source::Helmfile(_) | Source::RemoteChart) => true,
        Ok(Source::Chart) => has_encrypted_values(tree, dir, parameters),
        Err(_) => false,
    }
}

fn has_encrypted_values(tree: &Tree, dir: &Path, parameters: &Parameters) -> bool {
    let beside = tree
        .list(dir)
        .unwrap_or_default()
        .into_iter()
        .map(|name| dir.join(name));
    let beside = beside.filter(|path| {
        path.extension().is_some_and(|end| {
            ["yaml", "yml", "json", "enc", "sops"]
                .iter()
                .any(|known| end == *known)
        })
    });
    let listed =
        parameters
            .list("value-files")
            .iter()
            .filter_map(|file| match Reference::parse(file) {
                Ok(Reference::File { location, .. }) => Some(
                    location
                        .strip_prefix('/')
                        .map_or(dir.join(&location), PathBuf::from),
                ),
                _ => None,
            });
    beside.chain(listed).any(|path| {
        tree.read(&path, MAX_VALUE_FILE, "").is_ok_and(|bytes| {
            // A damaged secrets.yaml is ours to refuse: native Helm would deploy the defaults without it.
            let damaged = || {
                path.ends_with("secrets.yaml")
                    && memchr::memmem::find(&bytes, b"ENC[AES256_GCM,").is_some()
            };
            secrets::is_encrypted(&bytes) || damaged()
        })
    })
}
