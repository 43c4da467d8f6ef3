//! Gives helmfile's git the logins of the `repositories` entries that say `git: true`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::git_config;
use crate::config::Scope;
use crate::secrets::Redactor;

/// Adds to the git settings in `variables`, and gives the files that git must be able to read.
pub fn add(
    scope: &Scope,
    redactor: &Redactor,
    variables: &mut BTreeMap<String, String>,
) -> Vec<PathBuf> {
    let entries = scope.config.repositories.iter().rev();
    let mut entries: Vec<_> = entries
        .filter(|entry| entry.git == Some(true) && scope.may_use(entry))
        .collect();
    // Each entry clears the helpers before it, so the longest URL wins, as it does for charts.
    entries.sort_by_key(|entry| {
        (
            entry.url.trim().trim_end_matches('/').len(),
            entry.projects.is_some(),
        )
    });
    let mut files = Vec::new();
    for (number, entry) in entries.into_iter().enumerate() {
        let (url, file) = (
            entry.url.trim(),
            entry.password_file.clone().unwrap_or_default(),
        );
        let password = match std::fs::read(&file) {
            Ok(bytes) => crate::text::decode(&bytes).trim().to_owned(),
            // Most helmfiles have no use for this entry, and must not fail over it.
            Err(cause) => {
                tracing::warn!(url, file = %file.display(), %cause, "git gets no login; check the passwordFile");
                continue;
            }
        };
        redactor.add(&password);
        let username = entry.username.as_deref().unwrap_or_default().trim();
        git_config::add(variables, format!("credential.{url}.helper"), String::new());
        let login = (username.into(), password);
        git_config::add_login(variables, url, &format!("_{number}"), login);
        if let Some(ca) = &entry.ca_file {
            let key = format!("http.{url}.sslCAInfo");
            git_config::add(variables, key, ca.display().to_string());
            files.push(ca.clone());
        }
    }
    files
}
