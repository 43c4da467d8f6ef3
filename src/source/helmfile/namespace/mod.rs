//! Keeps helmfile's own templates from silently seeing an empty namespace.
//!
//! helmfile fills `.Namespace` only from `--namespace`, which also overrides every release's own. So
//! if a file that it has read mentions the namespace, it runs again with that flag: for the answer,
//! if no release names another namespace, and else to see whether the plain answer can stand.
//! Where helmfile refuses the flag, an edit of its state files stands in for it.

mod change;
mod compare;
mod edit;
mod giving;
mod hints;
mod states;

use std::collections::BTreeMap;

use super::command::{Choice, Way};
use super::run::{Run, Runner, Variant};
use crate::request::Error;
use compare::{Comparison, Method};
use states::{Declared, States};

const CHOICE: &str = "Set the force-namespace parameter: \"true\" puts every release into the destination, \"false\" \
                      keeps their namespaces and leaves this one empty. Or give the release a `namespace:` and read \
                      .Release.Namespace";

/// How helmfile refuses `--namespace` for a state file with a `namespace:` for all its releases.
const HAS_OWN_OVERRIDE: &str = "--namespace and set attribute namespace";

/// How it refuses two releases of one name in one namespace.
const HAS_NAMESAKES: &str = "duplicate release";

/// How it refuses a `needs` that names no release.
const MISSES_NEEDED: &str = "on an undefined release";

/// How many places an error names.
const MAX_PLACES: usize = 4;

/// The run that counts, for an app that leaves the namespace open.
pub async fn render(runner: &Runner<'_>) -> Result<Run, Error> {
    let mut search = Search {
        runner,
        choice: Choice {
            namespace: Some(runner.target().app.helm_namespace().into()),
            ..Choice::default()
        },
        states: None,
        declared: None,
        refusal: None,
    };
    if hints::starts_with_mention(runner)
        && !runner.line.selects_by_namespace()
        && let Some(run) = search.without_plain_run().await?
    {
        return Ok(run);
    }
    runner.start_afresh().await?;
    let plain = runner.template(&Variant::default()).await;
    let places = runner.broker.reading.places();
    let concerns_all = places.iter().any(|place| !place.mention.of_release);
    match plain {
        _ if places.is_empty() => plain,
        Ok(run)
            if concerns_all
                || run.jobs.iter().any(|job| job.namespace.is_none())
                || hints::may_read_before_override(runner) =>
        {
            search.after(run, concerns_all).await
        }
        Ok(_) | Err(Error::Secrets(_)) => plain,
        Err(error) => search.after_failure(error).await,
    }
}

/// What has been learnt so far. Each question is asked once.
struct Search<'a> {
    runner: &'a Runner<'a>,
    /// The app's releases, in the destination.
    choice: Choice,
    states: Option<Result<States, Error>>,
    declared: Option<Option<Vec<Declared>>>,
    /// Why helmfile failed with the destination.
    refusal: Option<Error>,
}

impl Search<'_> {
    /// Whether only the plain run tells which releases there are.
    async fn selects_by_namespace(&mut self) -> Result<bool, Error> {
        let runner = self.runner;
        let states = self.states().await?;
        Ok(states.is_some_and(|it| it.select_by_namespace(runner)))
    }

    async fn without_plain_run(&mut self) -> Result<Option<Run>, Error> {
        if self.selects_by_namespace().await? {
            return Ok(None);
        }
        let reads_namespace = self.states().await?.is_some_and(|it| it.reads_namespace);
        match self.declared().await? {
            Some(declared) if reads_namespace || declared.iter().any(has_none) => {
                self.with_destination(&declared).await
            }
            _ => Ok(None),
        }
    }

    /// The empty namespace may be why the plain run failed.
    async fn after_failure(mut self, error: Error) -> Result<Run, Error> {
        let selects =
            self.runner.line.selects_by_namespace() || self.selects_by_namespace().await?;
        let declared = match selects {
            true => None,
            false => self.declared().await?,
        };
        if let Some(declared) = declared {
            let places = self.runner.broker.reading.places();
            let is_empty = declared.iter().any(has_none) || self.fields_may_be_empty();
            if !is_empty && places.iter().all(|it| it.mention.of_release) {
                return Err(error);
            }
            if let Some(run) = self.with_destination(&declared).await? {
                return Ok(run);
            }
        }
        let (error, got) = match self.refusal.take() {
            Some(refusal) => (refusal, "got the destination"),
            None => (error, "may have found it empty"),
        };
        Err(match error {
            Error::Program(said) => Error::Program(format!(
                "{said}\n{}, and {got}. If that is the cause, set the force-namespace parameter.",
                self.places()
            )),
            error => error,
        })
    }

    async fn after(mut self, plain: Run, concerns_all: bool) -> Result<Run, Error> {
        let as_run: Vec<_> = plain.jobs.iter().map(Declared::of).collect();
        let has_default = as_run.iter().any(has_none);
        let is_narrowed = self.runner.line.selects_by_namespace();
        if is_narrowed {
            if as_run.is_empty() {
                return Ok(plain);
            }
            // The flag would change what such a selector matches.
            let names = as_run.iter().map(|it| &*it.name);
            self.choice.selectors = Some(self.runner.line.narrowed(names));
        }
        let selects = self.selects_by_namespace().await?;
        let may_be_empty = concerns_all || has_default || self.fields_may_be_empty();
        if !may_be_empty || self.helmfile_fills_in().await? {
            return Ok(plain);
        }
        let has_namesakes = is_narrowed && self.shut_out_namesakes(&plain).await?;
        let declared = match self.states().await? {
            Some(states) if states.reads_namespace || selects => self.declared().await?,
            _ => None,
        };
        let declared = declared.unwrap_or_else(|| as_run.clone());
        if selects && names(&declared) != names(&as_run) {
            return Err(Error::Input(format!(
                "{}, but with the destination a selector under `helmfiles:` matches other releases; select by name \
                 or label there. {CHOICE}",
                self.places()
            )));
        }
        if let Some(run) = self.with_destination(&declared).await? {
            return Ok(run);
        }

        let was_run = |it: &Declared| as_run.iter().any(|run| run.is(it));
        let differs = match self.states.take() {
            _ if !declared.iter().all(was_run) => Ok(true),
            Some(Ok(states)) => {
                let comparison = Comparison {
                    runner: self.runner,
                    states: &states,
                    way: self.choice.way,
                    jobs: plain.jobs.iter().collect(),
                    has_namesakes: false,
                    concerns_all: concerns_all || self.choice.way == Way::Attribute,
                };
                self.compare(comparison, has_namesakes).await
            }
            Some(Err(error)) => Err(error),
            None => Ok(false),
        };
        let places = self.places();
        let is_harmless = match &differs {
            Ok(differs) => !differs,
            Err(_) => self.is_only_passed_on(&plain),
        };
        match (differs, self.doubt(&declared)) {
            _ if is_harmless => Ok(plain),
            (Ok(true), Some(doubt)) => Err(Error::Input(format!(
                "{places}, which is empty, and {doubt}. {CHOICE}"
            ))),
            (differs, _) => {
                let why = self.refusal.or(differs.err());
                Err(Error::Input(format!(
                    "{places}, but helmfile cannot be given the destination. {CHOICE}\n{}",
                    why.map(|why| why.to_string()).unwrap_or_default()
                )))
            }
        }
    }

    /// Whether selecting the plain run's releases by name may select others too, and so had to change.
    async fn shut_out_namesakes(&mut self, plain: &Run) -> Result<bool, Error> {
        let declared = self.declared().await?;
        if declared.is_some_and(|it| it.len() <= plain.jobs.len()) {
            return Ok(false);
        }
        let jobs = plain.jobs.iter();
        let releases = jobs.map(|job| (&*job.name, compare::place(self.runner, job)));
        self.choice.selectors = Some(giving::exactly(self.runner.line, releases));
        self.declared = None;
        Ok(true)
    }

    /// Releases of one name cannot share a namespace, so each namespace may need runs of its own.
    async fn compare(&self, all: Comparison<'_>, has_namesakes: bool) -> Result<bool, Error> {
        if !has_namesakes {
            match self.differs(&all).await {
                Err(why) if why.to_string().contains(HAS_NAMESAKES) => {}
                outcome => return outcome,
            }
        }
        let mut groups = BTreeMap::<&str, Vec<_>>::new();
        for job in &all.jobs {
            let place = compare::place(all.runner, job);
            groups.entry(place).or_default().push(*job);
        }
        for jobs in groups.into_values() {
            let group = Comparison {
                jobs,
                has_namesakes: true,
                ..all
            };
            if self.differs(&group).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn differs(&self, comparison: &Comparison<'_>) -> Result<bool, Error> {
        if self.refusal.is_none()
            && let Ok(differs) = comparison.differs(Method::Template).await
        {
            return Ok(differs);
        }
        comparison.differs(Method::Build).await
    }

    /// Whether each file with a mention has reached helm as it is written, and so was not rendered.
    fn is_only_passed_on(&self, plain: &Run) -> bool {
        self.runner.broker.reading.places().iter().all(|place| {
            let bytes = self.runner.target().read(place.file.as_ref());
            bytes.is_ok_and(|bytes| {
                let text = String::from_utf8_lossy(&bytes);
                plain.jobs.iter().any(|job| job.summary.contains(&*text))
            })
        })
    }

    /// A `namespace:` for a whole state file fills in both reads for its releases' templates, but
    /// neither for the file's own text, nor for a release's own fields, nor for another state file.
    async fn helmfile_fills_in(&mut self) -> Result<bool, Error> {
        let states = self.states().await?;
        let is_quiet = states.is_some_and(|it| !it.reads_namespace && !it.reads_release);
        if !is_quiet || self.choice.way != Way::Attribute {
            return Ok(false);
        }
        let declared = self.declared().await?;
        Ok(declared.is_some_and(|all| all.iter().all(|it| it.is_overridden)))
    }

    /// Whether a release's own fields may find no namespace though its state file sets one.
    fn fields_may_be_empty(&self) -> bool {
        let reads_release =
            |it: &Result<States, Error>| it.as_ref().map_or(true, |it| it.reads_release);
        self.choice.way == Way::Attribute && self.states.as_ref().is_some_and(reads_release)
    }

    /// The run with the destination, if that moves no release and helmfile takes it.
    async fn with_destination(&mut self, declared: &[Declared]) -> Result<Option<Run>, Error> {
        let Some(Ok(states)) = &self.states else {
            return Ok(None);
        };
        if self.refusal.is_some() || self.doubt(declared).is_some() {
            return Ok(None);
        }
        let mut refusal = match self.run(states, self.choice.clone(), declared).await {
            Ok(run) => return Ok(Some(run)),
            Err(error) => unless_final(error)?,
        };
        // A `needs` that the edit has missed is no obstacle to a run that moves no release.
        let is_enough = || {
            let places = self.runner.broker.reading.places();
            places.iter().all(|it| it.mention.of_release)
        };
        if refusal.to_string().contains(MISSES_NEEDED) && is_enough() {
            let choice = self.choice.by(Way::Inheritance);
            match self.run(states, choice, declared).await {
                Ok(run) if is_enough() => return Ok(Some(run)),
                Ok(_) => {}
                Err(error) => refusal = unless_final(error)?,
            }
        }
        self.refusal = Some(refusal);
        Ok(None)
    }

    async fn run(
        &self,
        states: &States,
        choice: Choice,
        declared: &[Declared],
    ) -> Result<Run, Error> {
        let (runner, variant) = (self.runner, states.variant(choice, declared));
        let work = runner.template(&variant);
        let mut run = states.with_namespace(runner, &variant, work).await?;
        let as_run: Vec<_> = run.jobs.iter().map(Declared::of).collect();
        if names(&as_run) != names(declared) && states.may_select_others(runner, &variant) {
            return Err(Error::Program(
                "with the destination, helmfile renders other releases".into(),
            ));
        }
        if giving::is_exact(&variant.choice) {
            if hints::may_read_all_labels(runner) {
                return Err(Error::Program(
                    "releases of one name are told apart by a label, which a template may read"
                        .into(),
                ));
            }
            // Later questions find no such label.
            run.choice = Choice::default();
        }
        Ok(run)
    }

    async fn states(&mut self) -> Result<Option<&States>, Error> {
        if self.states.is_none() {
            let mut states = States::ask(self.runner, &self.choice).await;
            if matches!(&states, Err(why) if why.to_string().contains(HAS_OWN_OVERRIDE)) {
                self.choice.way = Way::Attribute;
                states = self.without_flag().await;
            }
            self.states = Some(match states {
                Ok(states) => Ok(states),
                Err(error) => Err(unless_final(error)?),
            });
        }
        Ok(self.states.as_ref().and_then(|states| states.as_ref().ok()))
    }

    /// Without the flag, only the labels of the list show that edits reach helmfile.
    async fn without_flag(&mut self) -> Result<States, Error> {
        let states = States::ask(self.runner, &self.choice).await?;
        self.declared = Some(Some(states.declared(self.runner, &self.choice).await?));
        Ok(states)
    }

    /// The releases as they are declared when `.Namespace` is the destination, if helmfile says.
    async fn declared(&mut self) -> Result<Option<Vec<Declared>>, Error> {
        self.states().await?;
        if let (None, Some(Ok(states))) = (&self.declared, &self.states) {
            self.declared = Some(match states.declared(self.runner, &self.choice).await {
                Ok(declared) => Some(declared),
                Err(error) => unless_final(error).map(|_| None)?,
            });
        }
        Ok(self.declared.clone().flatten())
    }

    /// Why the destination is not everybody's namespace.
    fn doubt(&self, declared: &[Declared]) -> Option<String> {
        let destination = &self.runner.target().app.namespace;
        if destination.is_empty() {
            return Some("the Application has no destination namespace".into());
        }
        declared.iter().find_map(
            |Declared {
                 name, namespace, ..
             }| {
                let own = namespace.as_ref().filter(|own| *own != destination)?;
                Some(format!(
                    "release {name} is in {own:?}, not in the destination {destination:?}"
                ))
            },
        )
    }

    fn places(&self) -> String {
        let places = self.runner.broker.reading.places();
        let named = places.iter().take(MAX_PLACES).map(ToString::to_string);
        let more = places.len().checked_sub(MAX_PLACES + 1);
        let more = more.map(|more| format!("{} more", more + 1));
        named.chain(more).collect::<Vec<_>>().join(" or ")
    }
}

fn names(releases: &[Declared]) -> Vec<&str> {
    let mut names: Vec<_> = releases.iter().map(|it| &*it.name).collect();
    names.sort_unstable();
    names
}

fn has_none(release: &Declared) -> bool {
    release.namespace.is_none()
}

/// A file that does not open, or a program that does not run, would fail the next run too.
fn unless_final(error: Error) -> Result<Error, Error> {
    match error {
        Error::Secrets(_) | Error::Process(_) => Err(error),
        error => Ok(error),
    }
}
