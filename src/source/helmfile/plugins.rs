//! The helm plugins that helmfile sees.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::Env;

/// All that helmfile needs to believe that helm-secrets 4 is installed.
const SECRETS_STUB: &str = "name: secrets\nversion: 4.7.0\n";

fn plugin_dirs(env: &Env) -> Vec<PathBuf> {
    if let Some(list) = env.get("HELM_PLUGINS") {
        return std::env::split_paths(list).collect();
    }
    let below_home = if cfg!(target_os = "macos") {
        "Library/helm"
    } else {
        ".local/share/helm"
    };
    let data = env
        .path("HELM_DATA_HOME")
        .or_else(|| Some(env.path("XDG_DATA_HOME")?.join("helm")));
    data.or_else(|| Some(env.path("HOME")?.join(below_home)))
        .map(|data| data.join("plugins"))
        .into_iter()
        .collect()
}

/// Links the operator's plugins next to our `secrets`, which replaces any helm-secrets. Gives their directories.
pub fn merge(merged: &Path, env: &Env) -> io::Result<Vec<PathBuf>> {
    #[derive(serde::Deserialize)]
    struct Plugin {
        name: String,
    }
    fs::create_dir_all(merged.join("secrets"))?;
    fs::write(merged.join("secrets/plugin.yaml"), SECRETS_STUB)?;
    let mut linked = Vec::new();
    for entry in plugin_dirs(env)
        .iter()
        .filter_map(|dir| fs::read_dir(dir).ok())
        .flatten()
        .flatten()
    {
        let manifest = fs::read_to_string(entry.path().join("plugin.yaml")).ok();
        let plugin = manifest.and_then(|text| serde_saphyr::from_str::<Plugin>(&text).ok());
        if plugin
            .is_some_and(|plugin| plugin.name != "secrets" && !plugin.name.starts_with("secrets-"))
        {
            let dir = entry.path().canonicalize()?;
            symlink(&dir, merged.join(format!("plugin-{}", linked.len())))?;
            linked.push(dir);
        }
    }
    Ok(linked)
}
