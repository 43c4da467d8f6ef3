//! helmfile's command line, from the parameters and argo-cd-helmfile's settings.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::default_file;
use super::environment::Environment;
use super::reading::STATE_VALUES_DIR;
use crate::config::parse_bool;
use crate::helm::Invocation;
use crate::request::parameters::Chosen;
use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::workspace::{Kind, PathError};

/// Given to helmfile as `--args`, which reaches its own last `helm template` of each release and no
/// call of chartify, kustomize, a hook or `exec`.
pub const OWN_CALL: &str = "tiphys-own-call";

/// helmfile's exit status when no release matched.
pub const NO_MATCH: i32 = 3;

/// Options that would take the render out of Tiphys's hands: the long name, the short one, and why.
const REFUSED: [(&str, &str, &str); 6] = [
    (
        "--helm-binary",
        "-b",
        "the operator chooses programs, with TIPHYS_HELM",
    ),
    ("--kustomize-binary", "-k", "the operator chooses programs"),
    ("--output-dir", "", "the manifests must go to Argo CD"),
    (
        "--output-dir-template",
        "",
        "the manifests must go to Argo CD",
    ),
    ("--interactive", "-i", "nobody is there to answer"),
    (
        "--enable-live-output",
        "",
        "it mixes messages into the manifests",
    ),
];

/// Has helmfile log all that it does, whatever the app's options say.
pub const DEBUG: [&str; 2] = ["--log-level=debug", "--quiet=false"];

/// Where an inline helmfile is written: one level below the app, as argo-cd-helmfile had it.
const INLINE_DIR: &str = ".tiphys-inline";

/// What one run is told in place of the app's own choices.
#[derive(Clone, Default)]
pub struct Choice {
    /// Only for an app that leaves it open.
    pub namespace: Option<String>,
    pub selectors: Option<Vec<String>>,
}

impl Choice {
    /// Spelled unlike an app's own, so that neither run is taken for the other.
    pub fn namespace_flag(&self) -> Option<String> {
        self.namespace.as_ref().map(|name| format!("-n={name}"))
    }
}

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
        // The app's parameter comes first, then its old setting, then the operator's default.
        let choose = |parameter: &Chosen<Option<String>>, old| parameter.or_unless_own(old);
        let variable = |name| {
            environment
                .get(name)
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let file = choose(
            &parameters.file,
            take("--file", "-f")
                .pop()
                .or(variable("HELMFILE_FILE_PATH")),
        );
        let name = choose(
            &parameters.environment,
            take("--environment", "-e")
                .pop()
                .or(variable("HELMFILE_ENVIRONMENT")),
        );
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
        args.extend(choice.namespace_flag());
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

fn options(environment: &Environment, setting: &str) -> Result<Vec<String>, Error> {
    let words = environment.options(setting)?;
    let uses = |long, short: &str| {
        words.iter().any(|word| {
            word.split('=').next() == Some(long) || !short.is_empty() && word.starts_with(short)
        })
    };
    match REFUSED.iter().find(|(long, short, _)| uses(*long, short)) {
        Some((flag, _, reason)) => Err(Error::Input(format!(
            "{setting} has {flag}, but {reason}; remove it"
        ))),
        None if words.iter().any(|word| word == "--") => {
            Err(Error::Input(format!("{setting} has a lone --; remove it")))
        }
        None => Ok(words),
    }
}

fn checked(options: Invocation) -> Result<Invocation, Error> {
    if options.value("output-dir").is_some() || !options.positionals().is_empty() {
        return Err(Error::Input(
            "HELM_TEMPLATE_OPTIONS may hold only flags of helm template, and not --output-dir"
                .into(),
        ));
    }
    Ok(options)
}

/// Takes every use of a flag with a value out of `words`, and gives the values.
fn take(words: &mut Vec<String>, long: &str, short: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut rest = std::mem::take(words).into_iter();
    while let Some(word) = rest.next() {
        let attached = word
            .strip_prefix(long)
            .and_then(|value| value.strip_prefix('='));
        let attached = attached.or_else(|| {
            word.strip_prefix(short)
                .filter(|_| !short.is_empty())
                .map(|value| value.strip_prefix('=').unwrap_or(value))
        });
        match attached {
            _ if word == long || !short.is_empty() && word == short => {
                values.push(rest.next().unwrap_or_default())
            }
            Some(value) => values.push(value.into()),
            None => words.push(word),
        }
    }
    values
}

fn files(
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

async fn state_values(target: &Target, loader: &Loader) -> Result<Vec<String>, Error> {
    let files = loader
        .listed(target, &target.parameters.state_value_files)
        .await?;
    // A template stays one, and an error still names the file.
    let name = |input: &crate::release::Input| {
        Path::new(&input.name)
            .file_name()
            .unwrap_or_default()
            .to_owned()
    };
    let mut files: Vec<_> = files
        .into_iter()
        .map(|input| (name(&input), input.bytes))
        .collect();
    let mut flags = Vec::new();
    let mut with_commas = json!({});
    for (key, value) in target.parameters.state_values.iter() {
        if key.contains([',', '=']) || value.contains(',') && key.contains('[') {
            return Err(Error::Input(format!(
                "parameter state-values: helmfile cannot take {key:?} with this value; use state-value-files"
            )));
        } else if value.contains(',') {
            // helmfile would cut the value at the comma, and has no escape for it.
            insert(&mut with_commas, key, value);
        } else {
            flags.push(format!("--state-values-set={key}={value}"));
        }
    }
    if with_commas != json!({}) {
        files.push(("state-values.yaml".into(), as_yaml(&with_commas).into()));
    }
    for (index, (name, bytes)) in files.iter().enumerate() {
        let path = target
            .workspace
            .tmp()
            .join(format!("{STATE_VALUES_DIR}/{index}"))
            .join(name);
        target.tree().write(&path, bytes)?;
        flags.push(format!("--state-values-file={}", path.display()));
    }
    Ok(flags)
}

/// JSON is YAML, except for the characters that YAML refuses or takes for line breaks.
fn as_yaml(values: &Value) -> String {
    let escape = |c| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => String::from(c),
    };
    values.to_string().chars().map(escape).collect()
}

fn insert(values: &mut Value, key: &str, text: &str) {
    let mut place = values;
    for part in key.replace("\\.", "\0").split('.') {
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[part.replace('\0', ".")];
    }
    *place = text.into();
}

#[cfg(test)]
mod tests {
    use super::take;

    #[test]
    fn a_flag_is_taken_in_every_spelling() {
        let mut words = [
            "-e",
            "a",
            "-eb",
            "-e=c",
            "--environment=d",
            "--enable",
            "--environment",
            "e",
            "-q",
        ]
        .map(String::from)
        .to_vec();
        assert_eq!(
            take(&mut words, "--environment", "-e"),
            ["a", "b", "c", "d", "e"]
        );
        assert_eq!(words, ["--enable", "-q"]);
    }
}
