//! The `set`, `set-string` and `images` parameters, as helm's flags.

use super::Error;
use super::context::Context;
use crate::helm;

struct Setting {
    parameter: &'static str,
    key: String,
    /// The one release that it is for.
    release: Option<String>,
    /// `None` for an image whose variable is unset.
    flag: Option<String>,
}

#[derive(Default)]
pub struct Overrides(Vec<Setting>);

impl Overrides {
    pub fn of(context: &Context) -> Self {
        let mut settings = Vec::new();
        for parameter in ["set", "set-string", "images"] {
            for (key, value) in context.parameters.map(parameter) {
                let (release, path) = split_key(key);
                let path = helm::escape_key(path);
                let as_text =
                    |text: &str| format!("--set-string={path}={}", helm::escape_text(text));
                let flag = match parameter {
                    "set" => Some(format!("--set={path}={}", helm::escape_typed(value))),
                    "set-string" => Some(as_text(value)),
                    _ => {
                        let variable = value.trim().trim_start_matches("ARGOCD_ENV_");
                        let image = context
                            .app
                            .variables
                            .get(variable)
                            .map(|image| image.trim());
                        image.filter(|image| !image.is_empty()).map(as_text)
                    }
                };
                settings.push(Setting {
                    parameter,
                    key: key.into(),
                    release: release.map(Into::into),
                    flag,
                });
            }
        }
        // The last flag wins: images over the rest, and a release's own setting over one for all.
        settings.sort_by_key(|setting| (setting.parameter == "images", setting.release.is_some()));
        Self(settings)
    }

    pub fn flags_for<'a>(&'a self, release: &'a str) -> impl Iterator<Item = String> + 'a {
        let applies = move |setting: &&Setting| {
            setting
                .release
                .as_deref()
                .is_none_or(|name| name == release)
        };
        self.0
            .iter()
            .filter(applies)
            .filter_map(|setting| setting.flag.clone())
    }

    /// A setting for a release that does not exist would be lost silently.
    pub fn check_targets(&self, rendered: &[&str]) -> Result<(), Error> {
        for Setting {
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
