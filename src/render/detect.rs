//! What kind of source an app's directory holds.

use std::path::{Path, PathBuf};

use crate::request::{App, Error, Parameters, SourceKind};
use crate::secrets::{self, Reference};
use crate::sops;
use crate::source::{Detected, directory, helmfile, kustomize};
use crate::workspace::{Kind, Tree};

/// Discovery looks at no larger value file; the render refuses one by name.
const MAX_VALUE_FILE: u64 = 64 << 20;

pub fn source(
    tree: &Tree,
    dir: &Path,
    app: &App,
    parameters: &Parameters,
) -> Result<Detected, Error> {
    let shown = app.env.get("ARGOCD_APP_SOURCE_PATH");
    let shown = shown.map_or_else(|| tree.display(dir), str::to_owned);
    let found = helm_source(tree, dir, app, parameters);
    let kustomization = kustomize::default_file(tree, dir).map(Detected::Kustomize);
    if let Some(name) = parameters.kind.as_deref() {
        let kind = SourceKind::named(name).ok_or(Error::Input(format!(
            "parameter kind is {name:?}; set it to helmfile, chart, kustomize or directory"
        )))?;
        let missing = match kind {
            _ if found.as_ref().is_some_and(|it| it.kind() == kind) => None,
            SourceKind::Helmfile if helmfile::may_be_written(tree, dir, &app.variables) => None,
            SourceKind::Helmfile => Some("helmfile"),
            SourceKind::Chart => {
                (!tree.has(&dir.join("Chart.yaml"), Kind::File)).then_some("Chart.yaml")
            }
            SourceKind::Kustomize => kustomization.is_none().then_some("kustomization.yaml"),
            SourceKind::Directory => None,
        };
        return match missing {
            Some(file) => Err(Error::Input(format!(
                "parameter kind is {name}, but {shown} has no {file}; check the Application's path"
            ))),
            None => Ok(found
                .filter(|it| it.kind() == kind)
                .unwrap_or(Detected::Chosen(kind))),
        };
    }
    if let Some(found) = found.or(kustomization) {
        return Ok(found);
    }
    let near = tree
        .list(dir)?
        .into_iter()
        .filter_map(|name| name.into_string().ok())
        .find(|name| {
            let lower = name.to_lowercase();
            let starts = ["helmfile", "chart.y", "kustomization.y"];
            starts.iter().any(|start| lower.starts_with(start))
                || may_be_helmfile(tree, &dir.join(name))
        });
    let advice = match near {
        // Its manifests would be missing from the answer, and so be pruned.
        Some(name) => format!(
            "rename {name}, or name a helmfile with the file parameter, or set the kind parameter"
        ),
        None if directory::holds_encrypted(tree, dir, parameters)? => {
            return Ok(Detected::Directory);
        }
        None => {
            "check the Application's path, or set the file, chart, recurse or kind parameter".into()
        }
    };
    Err(Error::Input(format!(
        "found no helmfile.yaml, helmfile.yaml.gotmpl, helmfile.d or Chart.yaml in {shown}, and no \
         kustomization or encrypted manifest; {advice}"
    )))
}

/// This only keeps a directory from being detected, so a wrong guess costs the kind parameter.
fn may_be_helmfile(tree: &Tree, path: &Path) -> bool {
    let starts_list = |line: &str| line.starts_with("releases:") || line.starts_with("helmfiles:");
    let has_list = |bytes: Vec<u8>| crate::text::decode(&bytes).lines().any(starts_list);
    path.extension()
        .is_some_and(|end| end == "yaml" || end == "yml" || end == "gotmpl")
        && tree.read(path, MAX_VALUE_FILE, "").is_ok_and(has_list)
}

/// A helmfile or a chart, which come before the other kinds.
fn helm_source(tree: &Tree, dir: &Path, app: &App, parameters: &Parameters) -> Option<Detected> {
    let file = parameters.file.as_deref();
    if parameters.chart.is_some() {
        Some(Detected::RemoteChart)
    } else if let Some(file) = file.or_else(|| helmfile::default_file(tree, dir)) {
        Some(Detected::Helmfile(Some(file.into())))
    } else if helmfile::is_given_by_variables(&app.variables) {
        Some(Detected::Helmfile(None))
    } else if tree.has(&dir.join("Chart.yaml"), Kind::File) {
        Some(Detected::Chart)
    } else {
        helmfile::may_be_written(tree, dir, &app.variables).then_some(Detected::Helmfile(None))
    }
}

/// Auto-discovery claims helmfiles, and only those charts that native Helm could not render.
pub fn claims(tree: &Tree, dir: &Path, app: &App, parameters: &Parameters) -> bool {
    if let Some(forced) = helmfile::discovery_answer(&app.variables) {
        return forced;
    }
    match helm_source(tree, dir, app, parameters) {
        Some(Detected::Chart) => has_encrypted_values(tree, dir, parameters),
        found => found.is_some(),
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
