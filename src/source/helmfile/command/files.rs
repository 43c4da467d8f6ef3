//! The helmfiles that an app starts from, its inline one included.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::request::{Error, Target};
use crate::source::helmfile::default_file;
use crate::source::helmfile::environment::Environment;
use crate::workspace::{Kind, PathError};

/// Where an inline helmfile is written: one level below the app, as argo-cd-helmfile had it.
const INLINE_DIR: &str = ".tiphys-inline";

/// The `--file` of each run of helmfile. `file` is the one that the app names.
pub fn files(
    target: &Target,
    environment: &Environment,
    file: Option<String>,
) -> Result<Vec<Option<String>>, Error> {
    let Some(inline) = environment
        .own
        .get("HELMFILE_HELMFILE")
        .filter(|text| !text.trim().is_empty())
    else {
        return Ok(vec![file.map(|file| located(target, file)).transpose()?]);
    };
    let strategy = environment
        .setting("HELMFILE_HELMFILE_STRATEGY")
        .unwrap_or("REPLACE".into());
    let mut files = match strategy.to_uppercase().as_str() {
        "REPLACE" => vec![],
        "INCLUDE" if file.is_some() => vec![file.map(|file| located(target, file)).transpose()?],
        "INCLUDE" => default_file(target.tree(), &target.dir)
            .map(|_| None)
            .into_iter()
            .collect(),
        _ => {
            return Err(Error::Input(format!(
                "HELMFILE_HELMFILE_STRATEGY is {strategy:?}; set it to REPLACE or INCLUDE"
            )));
        }
    };
    // With a link to each of the app's files beside it, both `./chart` and `../chart` work.
    let (tree, dir) = (target.tree(), target.dir.join(INLINE_DIR));
    let names = tree.list(&target.dir)?;
    if names.iter().any(|name| name == INLINE_DIR) {
        return Err(Error::Input(format!(
            "{} is where HELMFILE_HELMFILE is written; remove it",
            tree.display(&dir)
        )));
    }
    let inline_file = format!("{INLINE_DIR}/HELMFILE_HELMFILE.yaml.gotmpl");
    tree.write(&target.dir.join(&inline_file), inline.as_bytes())?;
    let dir = tree.resolve(&dir)?;
    for name in names {
        symlink(Path::new("..").join(&name), dir.join(&name))
            .map_err(|cause| Error::Io("write HELMFILE_HELMFILE", cause))?;
    }
    files.push(Some(inline_file));
    Ok(files)
}

/// helmfile fetches a remote helmfile itself, inside the sandbox.
fn located(target: &Target, file: String) -> Result<String, Error> {
    if file.contains("::") || file.contains("://") {
        return Ok(file);
    }
    let path = target.confine(Path::new(&file))?;
    if target.tree().kind(&path)? == Kind::Missing {
        return Err(PathError::Missing(target.tree().display(&path)).into());
    }
    Ok(if file.starts_with('/') {
        path.to_string_lossy().into()
    } else {
        file
    })
}
