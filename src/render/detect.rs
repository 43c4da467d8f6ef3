//! What kind of source an app's directory holds.

use std::path::{Path, PathBuf};

use crate::request::{App, Error, Parameters};
use crate::secrets::{self, Reference};
use crate::sops;
use crate::source::{Detected, helmfile};
use crate::workspace::{Kind, Tree};

/// Discovery looks at no larger value file; the render refuses one by name.
const MAX_VALUE_FILE: u64 = 64 << 20;

pub fn source(
    tree: &Tree,
    dir: &Path,
    app: &App,
    parameters: &Parameters,
) -> Result<Detected, Error> {
    if parameters.chart.is_some() {
        return Ok(Detected::RemoteChart);
    }
    if let Some(file) = parameters
        .file
        .as_deref()
        .or_else(|| helmfile::default_file(tree, dir))
    {
        return Ok(Detected::Helmfile(Some(file.into())));
    }
    if helmfile::is_given_by_variables(&app.variables) {
        return Ok(Detected::Helmfile(None));
    }
    if tree.has(&dir.join("Chart.yaml"), Kind::File) {
        return Ok(Detected::Chart);
    }
    if helmfile::may_be_written(tree, dir, &app.variables) {
        return Ok(Detected::Helmfile(None));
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
    if let Some(forced) = helmfile::discovery_answer(&app.variables) {
        return forced;
    }
    match source(tree, dir, app, parameters) {
        Ok(Detected::Helmfile(_) | Detected::RemoteChart) => true,
        Ok(Detected::Chart) => has_encrypted_values(tree, dir, parameters),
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
    let listed = parameters
        .value_files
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
            let damaged = || path.ends_with("secrets.yaml") && sops::may_be_encrypted(&bytes);
            secrets::is_encrypted(&bytes) || damaged()
        })
    })
}
