//! Runs in which helmfile is given a namespace, and the edits that each way of giving it takes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::json;

use super::change::{Amendment, Change, OWN_NAMESPACE, Parts, with_needs_in};
use super::edit::Edit;
use super::states::{Declared, States};
use crate::request::Error;
use crate::source::helmfile::broker::INHERITED;
use crate::source::helmfile::command::{Choice, CommandLine, Way};
use crate::source::helmfile::described;
use crate::source::helmfile::run::{Runner, Variant};

/// A label with a release's namespace or else the destination, by which selectors tell releases of one name apart.
pub const PLACE: &str = "tiphys-place";

/// Selectors for these releases, and for none that has the name of one in another namespace.
pub fn exactly<'a>(
    line: &CommandLine,
    releases: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<String> {
    let placed = |(name, namespace): (&'a str, &'a str)| {
        let selectors = line.narrowed([name].into_iter()).into_iter();
        selectors.map(move |it| format!("{it},{PLACE}={namespace}"))
    };
    releases.flat_map(placed).collect()
}

/// Whether its selectors are those of [`exactly`].
pub fn is_exact(choice: &Choice) -> bool {
    let mut selectors = choice.selectors.iter().flatten();
    selectors.any(|it| it.contains(PLACE))
}

impl States {
    /// The run that `choice` asks for. helmfile fills in a release's own fields before it applies
    /// one namespace to all, so if those may read it, the `releases` must inherit it too.
    pub fn variant(&self, choice: Choice, releases: &[Declared]) -> Variant {
        let defaulted = releases.iter().filter(|it| it.namespace.is_none());
        let mut variant = Variant {
            defaulted: defaulted.map(|it| it.name.clone()).collect(),
            choice,
            ..Variant::default()
        };
        variant.inherits = match variant.choice.way {
            _ if variant.choice.namespace.is_none() => false,
            Way::Flag => self.reads_release && !variant.defaulted.is_empty(),
            Way::Attribute => self.reads_release,
            Way::Inheritance => true,
            Way::Withheld => false,
        };
        variant
    }

    /// Whether the run may render other releases than are listed, through an edit or its selectors.
    pub fn may_select_others(&self, runner: &Runner<'_>, variant: &Variant) -> bool {
        let choice = &variant.choice;
        let moves = |path: &PathBuf| needs_in(runner, choice, path).is_some();
        choice.way != Way::Flag
            || choice.selectors.is_some()
            || variant.inherits && self.has_default_inherit
            || self.files.iter().any(moves)
    }

    /// Does `work`, which is one run of helmfile as `variant` has it, on the files as they were at first.
    pub async fn with_namespace<T>(
        &self,
        runner: &Runner<'_>,
        variant: &Variant,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let defaults = match variant.inherits && self.has_default_inherit {
            true => Some(self.own_defaults(runner, &variant.choice).await?),
            false => None,
        };
        let parts = match variant.inherits {
            true => Parts::Inherited(defaults.as_ref()),
            false => Parts::None,
        };
        runner.start_afresh().await?;
        let edit = self.edit(runner, &variant.choice, parts)?;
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

    /// Each state file's `defaultInherit`, which a later part can only replace.
    async fn own_defaults(
        &self,
        runner: &Runner<'_>,
        choice: &Choice,
    ) -> Result<HashMap<PathBuf, Vec<String>>, Error> {
        runner.start_afresh().await?;
        let edit = self.edit(runner, choice, Parts::None)?;
        let built = described::build(runner, &[], choice).await;
        edit.end()?;
        let mut defaults = HashMap::new();
        for state in built? {
            let path = described::located(runner.target(), &state.source)?;
            let earlier = defaults.insert(path, state.default_inherit.clone());
            if earlier.is_some_and(|it| it != state.default_inherit) {
                return Err(Error::Program(
                    "a helmfile whose defaultInherit varies cannot be given a default namespace"
                        .into(),
                ));
            }
        }
        match self.files.iter().all(|it| defaults.contains_key(it)) {
            true => Ok(defaults),
            false => Err(described::unexpected("build")),
        }
    }

    pub(super) fn edit(
        &self,
        runner: &Runner<'_>,
        choice: &Choice,
        parts: Parts,
    ) -> Result<Edit, Error> {
        let mut changes = HashMap::new();
        for path in &self.templates {
            let namespace = choice.namespace.clone();
            changes.extend(namespace.map(|namespace| (path.clone(), Change::Render { namespace })));
        }
        for path in self.files.iter().chain(&self.rendered) {
            let mut amendment = Amendment {
                rendered_with: (choice.namespace.clone()).filter(|_| self.rendered.contains(path)),
                must_be_seen: choice.way != Way::Flag,
                ..Amendment::default()
            };
            if self.files.contains(path) {
                amendment.loads = Some(self.files.iter().filter(|it| *it == path).count());
                amendment.needs_in = needs_in(runner, choice, path);
                amendment.part = part(runner, choice, parts, path);
            }
            if !amendment.is_empty() {
                changes.insert(path.clone(), Change::State(amendment));
            }
        }
        let (watch, mark) = (&runner.environment.watch, choice.mark());
        Edit::begin(runner.target(), watch, changes, mark.unwrap_or_default())
    }
}

/// The namespace that all releases are moved to, if helmfile would then miss what this file's need.
fn needs_in(runner: &Runner<'_>, choice: &Choice, file: &Path) -> Option<String> {
    let target = runner.target();
    let moves_all = matches!(choice.way, Way::Flag | Way::Attribute);
    let namespace = choice.namespace.as_ref();
    let namespace = namespace.filter(|_| moves_all && file.starts_with(target.tree().root()))?;
    with_needs_in(&target.read(file).ok()?, namespace).map(|_| namespace.clone())
}

fn part(runner: &Runner<'_>, choice: &Choice, parts: Parts, file: &Path) -> String {
    let namespace = json!(choice.namespace);
    let (mut lines, mut labels) = (Vec::new(), Vec::new());
    // The escape keeps a state file that is a template from rendering a label too early.
    let label = |name, more: &str| format!(r#"{name}: "\x7b{{ .Release.Namespace {more} }}}}""#);
    match parts {
        Parts::None => {}
        Parts::Label => labels.push(label(OWN_NAMESPACE, "")),
        Parts::Inherited(defaults) => {
            let own = defaults.and_then(|all| all.get(file)).into_iter().flatten();
            let all: Vec<&str> = [INHERITED]
                .into_iter()
                .chain(own.map(String::as_str))
                .collect();
            let mark = json!([{"name": INHERITED, "value": "true"}]);
            lines.push(format!(
                "defaultInherit: {}\ntemplates:\n  {INHERITED}:\n    namespace: {namespace}\n    setString: {mark}",
                json!(all)
            ));
        }
    }
    if is_exact(choice) {
        let destination = BASE64_STANDARD.encode(runner.target().app.helm_namespace());
        labels.push(label(PLACE, &format!("| default (b64dec `{destination}`)")));
    }
    if !labels.is_empty() {
        lines.push(format!("commonLabels: {{{}}}", labels.join(", ")));
    }
    if choice.way == Way::Attribute {
        lines.push(format!("namespace: {namespace}"));
    }
    lines.join("\n")
}
