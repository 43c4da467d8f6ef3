//! helmfile's command line, from the parameters and argo-cd-helmfile's settings.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::broker::OWN_CALL;
use super::default_file;
use super::environment::Environment;
use crate::config::parse_bool;
use crate::helm::Invocation;
use crate::request::parameters::Chosen;
use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::workspace::{Kind, PathError};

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

/// Where an inline helmfile is written: one level below the app, as argo-cd-helmfile had it.
const INLINE_DIR: &str = ".tiphys-inline";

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
        global.retain(|word| word != "--allow-no-matching-release");
        template.retain(|word| word != "--allow-no-matching-release");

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
        global.extend(
            selectors
                .iter()
                .map(|selector| format!("--selector={selector}")),
        );
        global.extend(state_values(target, loader).await?);
        global.push(format!("--helm-binary={}", environment.helm.display()));
        global.extend(["--no-color", "--sequential-helmfiles"].map(Into::into));

        let waves = *parameters.sync_waves;
        if waves {
            // Only this level says in which groups the releases go, and no second run fires the hooks again.
            global.retain(|word| word != "--quiet" && word != "-q");
            template.extend(["--log-level=debug".into(), "--quiet=false".into()]);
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
        })
    }

    pub fn template(&self, file: &Option<String>) -> Vec<String> {
        [self.other("template", file), self.template.clone()].concat()
    }

    /// Another of helmfile's commands, on the same releases.
    pub fn other(&self, command: &str, file: &Option<String>) -> Vec<String> {
        let file = file.iter().map(|file| format!("--file={file}"));
        [command.to_owned()]
            .into_iter()
            .chain(self.global.iter().cloned())
            .chain(file)
            .collect()
    }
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
        files.push(("state-values.yaml".into(), with_commas.to_string().into()));
    }
    for (index, (name, bytes)) in files.iter().enumerate() {
        let path = target
            .workspace
            .tmp()
            .join(format!("state-value-files/{index}"))
            .join(name);
        target.tree().write(&path, bytes)?;
        flags.push(format!("--state-values-file={}", path.display()));
    }
    Ok(flags)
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
