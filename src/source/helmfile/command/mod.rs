//! helmfile's command line, from the parameters and argo-cd-helmfile's settings.

mod choice;
mod files;
mod options;
mod state_values;

pub use choice::{Choice, Way};

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::default_file;
use super::environment::Environment;
use crate::config::parse_bool;
use crate::helm::Invocation;
use crate::request::values::Loader;
use crate::request::{Error, Target};
use files::files;
use options::{checked, options, take};
use state_values::state_values;

/// Given to helmfile as `--args`, which reaches its own last `helm template` of each release and no
/// call of chartify, kustomize, a hook or `exec`.
pub const OWN_CALL: &str = "tiphys-own-call";

/// helmfile's exit status when no release matched.
pub const NO_MATCH: i32 = 3;

/// Has helmfile log all that it does, whatever the app's options say.
pub const DEBUG: [&str; 2] = ["--log-level=debug", "--quiet=false"];

pub struct CommandLine {
    /// One run of helmfile each, with this `--file` or with helmfile's default.
    pub files: Vec<Option<String>>,
    global: Vec<String>,
    template: Vec<String>,
    /// For every `helm template` of a release.
    pub helm_options: Invocation,
    pub environment: Option<String>,
    pub selectors: Vec<String>,
    /// Whether nobody has chosen what templates see as the namespace.
    pub namespace_is_open: bool,
    pub waves: bool,
    /// Whether the app's options say that selectors may leave no release.
    pub allows_no_match: bool,
}

impl CommandLine {
    pub async fn of(
        target: &Target,
        loader: &Loader,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let parameters = &target.parameters;
        let mut global = options(environment, "HELMFILE_GLOBAL_OPTIONS")?;
        let mut template = options(environment, "HELMFILE_TEMPLATE_OPTIONS")?;
        // helmfile takes its global flags anywhere, and people put them in either setting.
        let mut take = |long, short| {
            [
                take(&mut global, long, short),
                take(&mut template, long, short),
            ]
            .concat()
        };
        let variable = |name| {
            environment
                .get(name)
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let old = take("--file", "-f")
            .pop()
            .or(variable("HELMFILE_FILE_PATH"));
        let file = parameters.file.or_unless_own(old);
        let old = take("--environment", "-e").pop();
        let old = old.or(variable("HELMFILE_ENVIRONMENT"));
        let name = parameters.environment.or_unless_own(old);
        let mut selectors = take("--selector", "-l");
        if parameters.selectors.own || selectors.is_empty() {
            selectors.extend_from_slice(&parameters.selectors);
        }
        let chosen_namespace = take("--namespace", "-n").pop();
        let mut helm_options = Vec::new();
        for args in take("--args", "") {
            helm_options.extend(args.split_whitespace().map(str::to_owned));
        }
        helm_options.extend(environment.options("HELM_TEMPLATE_OPTIONS")?);
        // helmfile is not told, since it would also forgive a mistyped selector or environment.
        let mut allows_no_match = false;
        for words in [&mut global, &mut template] {
            let is_it = |word: &mut String| word.starts_with("--allow-no-matching-release");
            let taken = words.extract_if(.., is_it).collect::<Vec<_>>();
            allows_no_match |= Invocation::parse(taken).enabled("allow-no-matching-release");
        }

        let old = environment.setting("HELMFILE_USE_CONTEXT_NAMESPACE");
        let old = old.map(|text| parse_bool(&text) != Some(true));
        let force = parameters.force_namespace.or_unless_own(old);
        let namespace =
            chosen_namespace.or((force == Some(true)).then(|| target.app.namespace.clone()));
        global.extend(
            namespace
                .iter()
                .filter(|name| !name.is_empty())
                .map(|name| format!("--namespace={name}")),
        );
        global.extend(name.iter().map(|name| format!("--environment={name}")));
        global.extend(state_values(target, loader).await?);
        global.push(format!("--helm-binary={}", environment.helm.display()));
        global.extend(["--no-color", "--sequential-helmfiles"].map(Into::into));

        let waves = *parameters.sync_waves;
        if waves {
            // Only this level says in which groups the releases go, and no second run fires the hooks again.
            global.retain(|word| word != "--quiet" && word != "-q");
            template.extend(DEBUG.map(Into::into));
        }
        // Ours come first, so that the app's options can turn them off.
        template.splice(
            ..0,
            (!*parameters.skip_crds).then(|| "--include-crds".into()),
        );
        template.extend(parameters.skip_tests.then(|| "--skip-tests".into()));
        template.push(format!("--args=--{OWN_CALL}"));
        Ok(Self {
            files: files(target, environment, file)?,
            global,
            template,
            helm_options: checked(Invocation::parse(helm_options))?,
            environment: name,
            selectors,
            namespace_is_open: force.is_none() && namespace.is_none(),
            waves,
            allows_no_match,
        })
    }

    pub fn template(&self, file: &Option<String>, choice: &Choice) -> Vec<String> {
        let mut args = self.other(&["template"], file, choice);
        args.extend_from_slice(&self.template);
        args
    }

    /// Another of helmfile's commands, with its own flags.
    pub fn other(&self, words: &[&str], file: &Option<String>, choice: &Choice) -> Vec<String> {
        let mut args: Vec<String> = words.iter().map(|word| (*word).into()).collect();
        args.extend_from_slice(&self.global);
        args.extend(choice.mark());
        let selectors = choice.selectors.as_ref().unwrap_or(&self.selectors);
        args.extend(selectors.iter().map(|it| format!("--selector={it}")));
        args.extend(file.iter().map(|file| format!("--file={file}")));
        args
    }

    /// The files and directories that helmfile starts from.
    pub fn entries(&self, target: &Target) -> Vec<PathBuf> {
        let default = default_file(target.tree(), &target.dir);
        let files = self.files.iter();
        let files = files.filter_map(|file| file.as_deref().or(default));
        files.map(|file| target.dir.join(file)).collect()
    }

    /// Whether `--namespace` would change what the selectors match.
    pub fn selects_by_namespace(&self) -> bool {
        let mut terms = self.selectors.iter().flat_map(|it| it.split(','));
        terms.any(is_about_namespace)
    }

    /// Selectors for these of the app's releases, whatever `--namespace` says.
    pub fn narrowed<'a>(&self, releases: impl Iterator<Item = &'a str>) -> Vec<String> {
        let mut narrowed = BTreeSet::new();
        for release in releases {
            let name = format!("name={release}");
            for selector in &self.selectors {
                let terms = selector.split(',').filter(|it| !is_about_namespace(it));
                let terms: Vec<&str> = terms.chain([name.as_str()]).collect();
                narrowed.insert(terms.join(","));
            }
            narrowed.extend(self.selectors.is_empty().then_some(name));
        }
        narrowed.into_iter().collect()
    }

    /// The arguments of the `--set` flags that the app's own options give each release.
    pub fn own_settings(&self) -> Vec<String> {
        let template = Invocation::parse(self.template.iter().cloned());
        let flags = template.flags().chain(self.helm_options.flags());
        let flags = flags.filter(|(flag, _)| flag.starts_with("set"));
        flags
            .filter_map(|(_, value)| value.map(Into::into))
            .collect()
    }
}

fn is_about_namespace(term: &str) -> bool {
    term.split(['!', '=']).next().map(str::trim) == Some("namespace")
}
