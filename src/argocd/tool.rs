//! Which tool renders a source that does not name the plugin, and native Directory's settings.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::fields::Field;
use super::inputs::Inputs;
use super::kustomize::KUSTOMIZATIONS;
use super::offline::Unknowable;
use crate::config::glob_matches;

const HELMFILES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Plugin,
    Helm,
    Kustomize,
    Directory,
}

impl Tool {
    /// By the source's block, or else by the files in `dir`.
    pub fn of(source: &Field, dir: &Path) -> Self {
        let has_block = |tool| source.get(tool).node().is_some();
        let has_any = |names: &[&str]| names.iter().any(|name| dir.join(name).exists());
        if has_block("plugin") {
            Self::Plugin
        } else if has_block("helm") || matches!(source.get("chart").word(), Ok(Some(_))) {
            Self::Helm
        } else if has_block("kustomize") {
            Self::Kustomize
        } else if has_block("directory") {
            Self::Directory
        } else if has_any(&HELMFILES) {
            Self::Plugin
        } else if has_any(&KUSTOMIZATIONS) {
            Self::Kustomize
        } else if has_any(&["Chart.yaml"]) {
            Self::Helm
        } else {
            Self::Directory
        }
    }

    /// The names whose presence [`Tool::of`] goes by.
    pub fn signs() -> impl Iterator<Item = &'static str> {
        let others = HELMFILES.into_iter().chain(["Chart.yaml"]);
        others.chain(KUSTOMIZATIONS)
    }

    /// Asks for this tool, with the checks that Argo CD's own has.
    pub fn select(self, inputs: &mut Inputs) {
        let kind = match self {
            Self::Plugin => return,
            Self::Helm => "chart",
            Self::Kustomize => "kustomize",
            Self::Directory => "directory",
        };
        inputs.set("kind", json!(kind));
        inputs.set("allow-empty", json!("true"));
        inputs.set("server-side-apply-large", json!("false"));
    }
}

/// Turns the `directory:` block of the source in `dir` into parameters.
pub fn translate_directory(block: &Field, dir: &Path, inputs: &mut Inputs) -> anyhow::Result<()> {
    block.only(&["recurse", "include", "exclude", "jsonnet"])?;
    let recurse = block.get("recurse").flag()?;
    let (include, exclude) = (block.get("include").word()?, block.get("exclude").word()?);
    let is_selected = |path: &PathBuf| {
        let path = path.to_string_lossy();
        path.ends_with(".jsonnet")
            && include.is_none_or(|glob| glob_matches(glob, &path))
            && !exclude.is_some_and(|glob| glob_matches(glob, &path))
    };
    let depth = if recurse { usize::MAX } else { 1 };
    let entries = walkdir::WalkDir::new(dir)
        .max_depth(depth)
        .sort_by_file_name();
    let below = |entry: walkdir::DirEntry| Some(entry.path().strip_prefix(dir).ok()?.to_owned());
    let mut paths = entries.into_iter().flatten().filter_map(below);
    if let Some(path) = paths.find(is_selected) {
        let reason = format!(
            "{} is jsonnet, which only Argo CD evaluates",
            path.display()
        );
        return Err(Unknowable(reason).into());
    }
    if recurse {
        inputs.set("recurse", json!("true"));
    }
    for (name, glob) in [("include", include), ("exclude", exclude)] {
        if let Some(glob) = glob {
            inputs.set(name, json!(glob));
        }
    }
    Ok(())
}
