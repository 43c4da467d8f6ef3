//! The `set`, `set-string` and `images` parameters, as helm's flags.

use super::{Error, Target};
use crate::helm::{self, Invocation};

struct Override {
    parameter: &'static str,
    key: String,
    /// The one release that it is for.
    release: Option<String>,
    /// `None` for an image whose variable is unset.
    flag: Option<(&'static str, String)>,
}

/// What the Application sets in its releases' values.
#[derive(Default)]
pub struct Overrides(Vec<Override>);

impl Overrides {
    /// Those of `target`'s parameters.
    pub fn of(target: &Target) -> Self {
        let Target {
            parameters, app, ..
        } = target;
        let mut settings = Vec::new();
        let mut add = |parameter, key: &str, flag, value: Option<String>| {
            let (release, path) = split_key(key);
            settings.push(Override {
                parameter,
                key: key.into(),
                release: release.map(Into::into),
                flag: value.map(|value| (flag, format!("{}={value}", helm::escape_key(path)))),
            });
        };
        for (key, value) in parameters.set.iter() {
            add("set", key, "set", Some(helm::escape_typed(value)));
        }
        for (key, value) in parameters.set_string.iter() {
            add(
                "set-string",
                key,
                "set-string",
                Some(helm::escape_text(value)),
            );
        }
        for (key, variable) in parameters.images.iter() {
            let variable = variable.trim().trim_start_matches("ARGOCD_ENV_");
            let image = app.variables.get(variable).map(|image| image.trim());
            let image = image.filter(|image| !image.is_empty());
            add("images", key, "set-string", image.map(helm::escape_text));
        }
        // The last flag wins: images over the rest, and a release's own setting over one for all.
        settings.sort_by_key(|setting| (setting.parameter == "images", setting.release.is_some()));
        Self(settings)
    }

    /// Adds those that apply to `release` to its flags.
    pub fn apply(&self, release: &str, flags: &mut Invocation) {
        let applies = |setting: &&Override| setting.release.as_ref().is_none_or(|it| it == release);
        for (flag, value) in self.0.iter().filter(applies).flat_map(|it| &it.flag) {
            flags.push(flag, Some(value));
        }
    }

    /// A setting for a release that does not exist would be lost silently.
    pub fn check_targets(&self, rendered: &[&str]) -> Result<(), Error> {
        for Override {
            parameter,
            key,
            release,
            ..
        } in &self.0
        {
            if let Some(release) = release.as_deref().filter(|name| !rendered.contains(name)) {
                return Err(Error::Input(format!(
                    "parameter {parameter}: key {key:?} is for release {release:?}, which is not rendered; correct the \
                     name, or write \\: for a colon in a path. The releases are: {}",
                    rendered.join(", ")
                )));
            }
        }
        Ok(())
    }
}

fn split_key(key: &str) -> (Option<&str>, &str) {
    let is_name = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match key.split_once(':') {
        Some((release, path)) if is_name(release.trim()) => (Some(release.trim()), path.trim()),
        _ => (None, key),
    }
}
