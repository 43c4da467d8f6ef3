//! Gives helmfile's git the logins of the `repositories` entries that say `git: true`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::config::Scope;
use crate::secrets::Redactor;

const COUNT: &str = "GIT_CONFIG_COUNT";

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
    let (mut settings, mut files) = (Vec::new(), Vec::new());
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
        let [user, secret] =
            ["USERNAME", "PASSWORD"].map(|part| format!("TIPHYS_GIT_{part}_{number}"));
        let helper =
            format!(r#"!f() {{ printf 'username=%s\npassword=%s\n' "${user}" "${secret}"; }}; f"#);
        variables.extend([(user, username.to_owned()), (secret, password)]);
        settings.extend(
            [String::new(), helper].map(|value| (format!("credential.{url}.helper"), value)),
        );
        if let Some(ca) = &entry.ca_file {
            settings.push((format!("http.{url}.sslCAInfo"), ca.display().to_string()));
            files.push(ca.clone());
        }
    }
    for (key, value) in settings {
        let place = variables
            .get(COUNT)
            .and_then(|count| count.parse::<usize>().ok())
            .unwrap_or(0);
        variables.extend([
            (format!("GIT_CONFIG_KEY_{place}"), key),
            (format!("GIT_CONFIG_VALUE_{place}"), value),
            (COUNT.into(), (place + 1).to_string()),
        ]);
    }
    files
}
