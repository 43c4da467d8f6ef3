//! What helmfile says about its state files, in runs that fire no hook and touch no chart.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::change::{OWN_NAMESPACE, Parts};
use super::edit::Edit;
use crate::process::Use;
use crate::request::Error;
use crate::source::helmfile::broker::Job;
use crate::source::helmfile::command::{Choice, Way};
use crate::source::helmfile::described::{located, unexpected};
use crate::source::helmfile::run::Runner;
use crate::source::helmfile::{matching, mentions};
use crate::task::lock;
use crate::workspace::lexical;

/// Spelled unlike the list of unedited files, so that neither is replayed for the other.
const LABELLED_LIST: [&str; 3] = ["list", "--output=json", "--skip-charts"];

/// A release, and the namespace that it or its state file names.
#[derive(Clone)]
pub struct Declared {
    pub name: String,
    pub namespace: Option<String>,
    /// Whether that is known to be the state file's.
    pub is_overridden: bool,
}

impl Declared {
    pub fn of(job: &Job) -> Self {
        Self {
            name: job.name.clone(),
            namespace: job.namespace.clone(),
            is_overridden: false,
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.namespace == other.namespace
    }
}

/// The state files of an app, as they are with a namespace.
#[derive(Default, PartialEq)]
pub struct States {
    /// Each as often as it is loaded.
    pub(super) files: Vec<PathBuf>,
    /// The templates among their environments' values, if one may read the namespace.
    pub(super) templates: Vec<PathBuf>,
    /// The templates among them and their bases, if one may read a namespace that no flag gives.
    pub(super) rendered: Vec<PathBuf>,
    /// Whether loading them may read `.Namespace`, so that what they declare depends on it.
    pub reads_namespace: bool,
    /// Whether a release's own templated fields may read its namespace.
    pub reads_release: bool,
    pub(super) has_default_inherit: bool,
}

impl States {
    /// Without the flag, they are first found with no namespace, and must be the same with one.
    pub async fn ask(runner: &Runner<'_>, choice: &Choice) -> Result<Self, Error> {
        let states = Self::find(runner, choice, None).await?;
        if choice.way == Way::Flag || !states.reads_namespace {
            return Ok(states);
        }
        let choice = &choice.by(Way::Withheld);
        let edit = states.edit(runner, choice, Parts::None)?;
        let again = Self::find(runner, choice, Some(edit)).await?;
        match again == states {
            true => Ok(states),
            false => Err(Error::Program(
                "with the destination, helmfile loads other files".into(),
            )),
        }
    }

    /// `edit` lasts as long as helmfile is asked.
    async fn find(runner: &Runner<'_>, choice: &Choice, edit: Option<Edit>) -> Result<Self, Error> {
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
        let answers = runner.ask(&["print-env", "--output=json"], choice).await;
        drop(observation);
        let log = match edit.is_some() && answers.is_ok() {
            true => Some(Log::ask(runner, choice).await),
            false => None,
        };
        edit.map(Edit::end).transpose()?;
        let (answers, log) = (answers?, log.transpose()?);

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
            ..Self::default()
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
            states.has_default_inherit |= memchr::memmem::find(&bytes, b"defaultInherit").is_some();
        }
        states.reads_release |= states.reads_namespace && hands_on_release;
        let lacks_flag = states.reads_namespace && choice.way != Way::Flag;
        let log = match log {
            Some(log) => log,
            None if is_read_elsewhere || lacks_flag => Log::ask(runner, choice).await?,
            None => return Ok(states),
        };
        for path in loaded {
            let is_values = mentions::is_rendered(&path) && states.names(&log.values, &path);
            if is_read_elsewhere && is_values {
                states.templates.push(path);
            } else if lacks_flag && !is_values && states.names(&log.states, &path) {
                states.rendered.push(path);
            }
        }
        let is_found = |said: &String| {
            let said = BTreeSet::from([said.clone()]);
            states.rendered.iter().any(|it| states.names(&said, it))
        };
        let is_missed = |it: &PathBuf| mentions::is_rendered(it) && !states.rendered.contains(it);
        if lacks_flag && (states.files.iter().any(is_missed) || !log.states.iter().all(is_found)) {
            return Err(unexpected("print-env"));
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
        if choice.way == Way::Flag {
            return self.listed(runner, choice).await;
        }
        let declared = self.listed(runner, &choice.by(Way::Withheld)).await?;
        if !self.reads_namespace {
            return Ok(declared);
        }
        // A release's `namespace:` is a template of its own, which that run gave no namespace.
        let late = match self.listed(runner, choice).await {
            Err(why) if why.to_string().contains(super::HAS_NAMESAKES) => return Ok(declared),
            late => late?,
        };
        let stays = |late: &Declared| {
            let mut same = declared.iter().filter(|it| it.name == late.name);
            let is_default = late.namespace == choice.namespace;
            same.any(|it| it.is_overridden || it.is(late) || is_default && it.namespace.is_none())
        };
        match late.iter().find(|it| !stays(it)) {
            Some(Declared { name, .. }) => Err(Error::Program(format!(
                "with the destination, release {name} names another namespace"
            ))),
            None => Ok(declared),
        }
    }

    async fn listed(&self, runner: &Runner<'_>, choice: &Choice) -> Result<Vec<Declared>, Error> {
        let edit = self.edit(runner, choice, Parts::Label)?;
        let answers = runner.ask(&LABELLED_LIST, choice).await;
        edit.end()?;
        let mut declared = Vec::new();
        for answer in answers? {
            let listed = matching::listed(&answer).ok_or_else(|| unexpected("list"))?;
            for release in listed.iter().filter(|it| it.enabled && it.installed) {
                let label = |name| release.label(name).ok_or_else(|| unexpected("list"));
                let own = label(OWN_NAMESPACE)?;
                let namespace = match choice.way {
                    Way::Withheld => label("namespace")?,
                    _ => own,
                };
                declared.push(Declared {
                    name: release.name.clone(),
                    namespace: Some(namespace.into()).filter(|it: &String| !it.is_empty()),
                    is_overridden: namespace != own,
                });
            }
        }
        Ok(declared)
    }
}

/// Files as the helmfiles spell them, which only helmfile's debug log tells.
#[derive(Default)]
struct Log {
    /// Those of state values.
    values: BTreeSet<String>,
    /// The state files and bases that are templates.
    states: BTreeSet<String>,
}

impl Log {
    async fn ask(runner: &Runner<'_>, choice: &Choice) -> Result<Self, Error> {
        let mut spelled = Self::default();
        for log in runner.debug_log(&["print-env"], choice).await? {
            for line in String::from_utf8_lossy(&log).lines() {
                let between = |start, end| {
                    let (file, _) = line.strip_prefix(start)?.split_once(end)?;
                    Some(file.to_owned())
                };
                let values = between("envvals_loader: loaded ", ":map[");
                spelled.values.extend(values);
                let state = between("rendering starting for \"", ".part.0\"");
                spelled.states.extend(state);
            }
        }
        Ok(spelled)
    }
}
