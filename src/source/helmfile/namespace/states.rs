//! What helmfile says about its state files, in runs that fire no hook and touch no chart.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::edit::{Change, Edit};
use crate::process::Use;
use crate::request::Error;
use crate::source::helmfile::broker::INHERITED;
use crate::source::helmfile::command::Choice;
use crate::source::helmfile::described::{located, unexpected};
use crate::source::helmfile::run::{Runner, Variant};
use crate::source::helmfile::{matching, mentions};
use crate::task::lock;
use crate::workspace::lexical;

/// Labels each release with the namespace that it names itself, which `--namespace` would hide. The
/// escape keeps a state file that is a template from rendering it too early.
const LABEL_PART: &str = r#"commonLabels: {tiphys-namespace: "\x7b{ .Release.Namespace }}"}"#;

/// Spelled unlike the list of unedited files, so that neither is replayed for the other.
const LABELLED_LIST: [&str; 3] = ["list", "--output=json", "--skip-charts"];

/// A release, and the namespace that it names itself.
#[derive(Clone, PartialEq, Eq)]
pub struct Declared {
    pub name: String,
    pub namespace: Option<String>,
}

/// The state files of an app, as they are with a namespace.
pub struct States {
    /// Each as often as it is loaded.
    files: Vec<PathBuf>,
    /// The templates among their environments' values, if one may read the namespace.
    templates: Vec<PathBuf>,
    /// Whether loading them may read `.Namespace`, so that what they declare depends on it.
    pub reads_namespace: bool,
    /// Whether a release's own templated fields may read its namespace.
    reads_release: bool,
    has_default_inherit: bool,
}

impl States {
    pub async fn ask(runner: &Runner<'_>, choice: &Choice) -> Result<Self, Error> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Described {
            file_path: String,
        }
        let (target, watch) = (runner.target(), &runner.environment.watch);
        let opened = Arc::new(Mutex::new(BTreeSet::<PathBuf>::new()));
        let noted = opened.clone();
        let observation = watch.observe(move |how, path, _| {
            if how == Use::Read {
                lock(&noted).insert(path.into());
            }
        });
        let answers = runner.ask(&["print-env", "--output=json"], choice).await?;
        drop(observation);

        let mut files = Vec::new();
        for answer in answers {
            let described: Vec<Described> =
                serde_json::from_slice(&answer).map_err(|_| unexpected("print-env"))?;
            for state in described {
                files.push(located(target, &state.file_path)?);
            }
        }
        let reading = &runner.broker.reading;
        reading.finish_run().await;
        let mut loaded = match watch.opened() {
            Some(_) => std::mem::take(&mut *lock(&opened)),
            None => reading.files(),
        };
        loaded.retain(|path| reading.is_users(path));
        loaded.extend(files.iter().cloned());
        let mut states = Self {
            files,
            templates: Vec::new(),
            reads_namespace: false,
            reads_release: false,
            has_default_inherit: false,
        };
        let (mut is_read_elsewhere, mut hands_on_release) = (false, false);
        for path in &loaded {
            let bytes = target.read(path).unwrap_or_default();
            for mention in mentions::find(&bytes) {
                states.reads_release |= mention.of_release;
                states.reads_namespace |= !mention.of_release;
                is_read_elsewhere |= !mention.of_release && !states.files.contains(path);
            }
            hands_on_release |= mentions::hands_on_release(&bytes);
            states.has_default_inherit |= bytes
                .split(|byte| *byte == b'\n')
                .any(|line| line.starts_with(b"defaultInherit:"));
        }
        states.reads_release |= states.reads_namespace && hands_on_release;
        if is_read_elsewhere {
            let spelled = environment_values(runner, choice).await?;
            loaded.retain(|path| mentions::is_rendered(path) && states.names(&spelled, path));
            states.templates = loaded.into_iter().collect();
        }
        Ok(states)
    }

    /// Whether one of these paths or globs, from one of the state files, leads to `file`.
    fn names(&self, spelled: &BTreeSet<String>, file: &Path) -> bool {
        let dirs: BTreeSet<&Path> = self.files.iter().filter_map(|it| it.parent()).collect();
        let leads_there = |path: PathBuf| {
            let glob = globset::GlobBuilder::new(&lexical(&path).to_string_lossy())
                .literal_separator(true)
                .build();
            path.canonicalize().is_ok_and(|real| real == file)
                || glob.is_ok_and(|glob| glob.compile_matcher().is_match(file))
        };
        let mut spelled = spelled
            .iter()
            .filter(|it| mentions::is_rendered(it.as_ref()) || it.contains('*'));
        spelled.any(|it| dirs.iter().any(|dir| leads_there(dir.join(it))))
    }

    /// The run that `choice` asks for. helmfile fills in a release's own fields before it applies
    /// `--namespace`, so if those may read it, the `defaulted` releases must inherit it too.
    pub fn variant(&self, choice: Choice, defaulted: BTreeSet<String>) -> Variant {
        Variant {
            inherits: self.reads_release && !defaulted.is_empty(),
            choice,
            defaulted,
            is_dry: false,
        }
    }

    /// Whether one of them may select among a nested helmfile's releases by their namespace, so that
    /// `--namespace` changes which there are.
    pub fn select_by_namespace(&self, runner: &Runner<'_>) -> bool {
        static TERM: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| crate::text::pattern(r#"[\s\[,"']namespace!?="#));
        let mut texts = self
            .files
            .iter()
            .filter_map(|it| runner.target().read(it).ok());
        texts.any(|bytes| {
            let text = crate::text::decode(&bytes);
            text.contains("selectors") && TERM.is_match(&text)
        })
    }

    /// The releases that `choice` renders.
    pub async fn declared(
        &self,
        runner: &Runner<'_>,
        choice: &Choice,
    ) -> Result<Vec<Declared>, Error> {
        let edit = self.edit(runner, choice, Some(LABEL_PART.into()))?;
        let answers = runner.ask(&LABELLED_LIST, choice).await;
        edit.end()?;
        let mut declared = Vec::new();
        for answer in answers? {
            let listed = matching::listed(&answer).ok_or_else(|| unexpected("list"))?;
            for release in listed.iter().filter(|it| it.enabled && it.installed) {
                let namespace = release.label("tiphys-namespace");
                let namespace = namespace.ok_or_else(|| unexpected("list"))?;
                declared.push(Declared {
                    name: release.name.clone(),
                    namespace: Some(namespace.into()).filter(|it: &String| !it.is_empty()),
                });
            }
        }
        Ok(declared)
    }

    /// Does `work`, which is one run of helmfile as `variant` has it, on the files as they were at first.
    pub async fn with_namespace<T>(
        &self,
        runner: &Runner<'_>,
        variant: &Variant,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        runner.start_afresh().await?;
        if variant.inherits && self.has_default_inherit {
            return Err(Error::Program(
                "a helmfile with defaultInherit cannot be given a default namespace".into(),
            ));
        }
        let part = variant.inherits.then(|| {
            let mark = json!([{"name": INHERITED, "value": "true"}]);
            let namespace = json!(variant.choice.namespace);
            format!(
                "defaultInherit: [{INHERITED}]\ntemplates:\n  {INHERITED}:\n    namespace: {namespace}\n    setString: {mark}"
            )
        });
        let edit = self.edit(runner, &variant.choice, part)?;
        let outcome = work.await;
        edit.end()?;
        match outcome {
            Err(Error::Program(said)) if variant.inherits && said.contains("defaultInherit") => {
                let needs = "a default namespace in a release's own fields needs helmfile 1.5.2";
                Err(Error::Program(needs.into()))
            }
            outcome => outcome,
        }
    }

    fn edit(
        &self,
        runner: &Runner<'_>,
        choice: &Choice,
        part: Option<String>,
    ) -> Result<Edit, Error> {
        let mut changes = HashMap::new();
        for path in &self.templates {
            let namespace = choice.namespace.clone();
            changes.extend(namespace.map(|namespace| (path.clone(), Change::Render { namespace })));
        }
        for path in &self.files {
            let loads = self.files.iter().filter(|other| *other == path).count();
            changes.extend(
                part.clone()
                    .map(|part| (path.clone(), Change::Append { part, loads })),
            );
        }
        let (watch, argument) = (&runner.environment.watch, choice.namespace_flag());
        Edit::begin(
            runner.target(),
            watch,
            changes,
            argument.unwrap_or_default(),
        )
    }
}

/// The files of state values as the helmfiles spell them, which only helmfile's debug log tells.
async fn environment_values(
    runner: &Runner<'_>,
    choice: &Choice,
) -> Result<BTreeSet<String>, Error> {
    let mut spelled = BTreeSet::new();
    for log in runner.debug_log(&["print-env"], choice).await? {
        let log = String::from_utf8_lossy(&log);
        let loads = log
            .lines()
            .filter_map(|line| line.strip_prefix("envvals_loader: loaded "));
        spelled.extend(loads.filter_map(|line| Some(line.split_once(":map[")?.0.to_owned())));
    }
    Ok(spelled)
}
