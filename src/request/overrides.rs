//! The `set`, `set-string`, `set-file` and `images` parameters, as helm's flags.

use super::precedence::Layers;
use super::{Error, Target};
use crate::helm::{self, Invocation};
use crate::release::Input;
use crate::telemetry::Warnings;

struct Override {
    parameter: &'static str,
    key: String,
    /// The one release that it is for.
    release: Option<String>,
    /// `None` for a file, and for an image whose variable is unset.
    flag: Option<(&'static str, String)>,
}

/// What the Application sets in its releases' values.
#[derive(Default)]
pub struct Overrides {
    settings: Vec<Override>,
    /// The arguments of flags that are the app's own too, and so come after its value files.
    own_flags: Vec<String>,
}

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
        for key in parameters.set_file.keys() {
            add("set-file", key, "set-file", None);
        }
        for (key, variable) in parameters.images.iter() {
            let variable = variable.trim().trim_start_matches("ARGOCD_ENV_");
            let image = app.variables.get(variable).map(|image| image.trim());
            let image = image.filter(|image| !image.is_empty());
            add("images", key, "set-string", image.map(helm::escape_text));
        }
        // The last wins: images over the rest, and a release's own setting over one for all.
        settings.sort_by_key(|setting| (setting.parameter == "images", setting.release.is_some()));
        Self {
            settings,
            own_flags: Vec::new(),
        }
    }

    /// The same, for an app whose options add `--set` flags with these arguments.
    pub fn after(self, own_flags: Vec<String>) -> Self {
        Self { own_flags, ..self }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    /// Adds the app's `files`, and those of these that apply to `release`, to its flags and inputs,
    /// each so that it wins over all before it.
    pub fn apply(
        &self,
        release: &str,
        (flags, inputs): (&mut Invocation, &mut Vec<Input>),
        files: Vec<Input>,
        warnings: &Warnings,
    ) {
        let mut layers = Layers { flags, inputs };
        let (set_files, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.key.is_some());
        for file in files {
            let name = file.name.clone();
            if !layers.push_file(file, &self.own_flags) {
                let message = format!(
                    "Tiphys cannot read {name} as YAML, so the `set:` of release {release} wins over it; simplify the file"
                );
                warnings.add("value-file", message);
            }
        }
        let applies = |setting: &&Override| setting.release.as_ref().is_none_or(|it| it == release);
        for setting in self.settings.iter().filter(applies) {
            let path = helm::escape_key(split_key(&setting.key).1);
            let is_its = |file: &&Input| file.key.as_ref() == Some(&setting.key);
            if let Some((flag, value)) = &setting.flag {
                layers.make_way(flag, &path);
                layers.flags.push(flag, Some(value));
            } else if let Some(file) = set_files.iter().find(is_its)
                && setting.parameter == "set-file"
            {
                layers.make_way("set-file", &path);
                let key = Some(path);
                layers.inputs.push(Input {
                    key,
                    ..file.clone()
                });
            }
        }
    }

    /// A setting for a release that does not exist would be lost silently.
    pub fn check_targets(&self, rendered: &[&str]) -> Result<(), Error> {
        for Override {
            parameter,
            key,
            release,
            ..
        } in &self.settings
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
