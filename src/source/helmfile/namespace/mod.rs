//! Keeps helmfile's own templates from silently seeing an empty namespace.
//!
//! helmfile fills `.Namespace` only from `--namespace`, which also overrides every release's own. So
//! if a file that it has read mentions the namespace, it runs again with that flag: for the answer,
//! if no release names another namespace, and else to see whether the plain answer can stand.

mod compare;
mod edit;
mod states;

use std::path::Path;

use super::command::Choice;
use super::run::{Run, Runner, Variant};
use super::{described, mentions};
use crate::request::Error;
use compare::{Comparison, Method};
use states::{Declared, States};

const CHOICE: &str = "Set the force-namespace parameter: \"true\" puts every release into the destination, \"false\" \
                      keeps their namespaces and leaves this one empty. Or give the release a `namespace:` and read \
                      .Release.Namespace";

/// How helmfile refuses `--namespace` for a state file with a `namespace:` for all its releases.
const HAS_OWN_OVERRIDE: &str = "--namespace and set attribute namespace";

/// How many places an error names.
const MAX_PLACES: usize = 4;

/// The run that counts, for an app that leaves the namespace open.
pub async fn render(runner: &Runner<'_>) -> Result<Run, Error> {
    let mut search = Search {
        runner,
        choice: Choice {
            namespace: Some(runner.target().app.helm_namespace().into()),
            selectors: None,
        },
        states: None,
        declared: None,
        refusal: None,
    };
    if starts_with_mention(runner)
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
        Ok(run) if concerns_all || run.jobs.iter().any(|job| job.namespace.is_none()) => {
            search.after(run, concerns_all).await
        }
        Ok(_) | Err(Error::Secrets(_)) => plain,
        Err(error) => search.after_failure(error).await,
    }
}

/// Whether the plain run is likely to be in vain, and to fire hooks without a namespace. This only
/// chooses which question comes first.
fn starts_with_mention(runner: &Runner<'_>) -> bool {
    let target = runner.target();
    let has_mention = |path: &Path| {
        let text = target.read(path).unwrap_or_default();
        let has_hooks = memchr::memmem::find(&text, b"hooks").is_some();
        let found = mentions::find(&text);
        found.iter().any(|mention| has_hooks || !mention.of_release)
    };
    let mut entries = runner.line.entries(target).into_iter();
    entries.any(|entry| match target.tree().list(&entry) {
        Ok(names) => names.iter().any(|name| has_mention(&entry.join(name))),
        Err(_) => has_mention(&entry),
    })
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
            if !declared.iter().any(has_none) && places.iter().all(|it| it.mention.of_release) {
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
        let line = self.runner.line;
        let as_run = plain.jobs.iter().map(|job| Declared {
            name: job.name.clone(),
            namespace: job.namespace.clone(),
        });
        let as_run: Vec<_> = as_run.collect();
        if line.selects_by_namespace() {
            if as_run.is_empty() {
                return Ok(plain);
            }
            // The flag would change what such a selector matches.
            self.choice.selectors = Some(line.narrowed(as_run.iter().map(|it| &*it.name)));
        }
        let selects = self.selects_by_namespace().await?;
        let declared = match self.states().await? {
            Some(states) if states.reads_namespace || selects => self.declared().await?,
            _ => None,
        };
        let declared = declared.unwrap_or_else(|| as_run.clone());
        let names = |all: &[Declared]| {
            let mut names: Vec<_> = all.iter().map(|it| it.name.clone()).collect();
            names.sort();
            names
        };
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

        let differs = match self.states.take() {
            _ if declared.iter().any(|it| !as_run.contains(it)) => Ok(true),
            Some(Ok(states)) => self.compare(&states, &plain, concerns_all).await,
            Some(Err(error)) => Err(error),
            None => Ok(false),
        };
        let (places, has_default) = (self.places(), as_run.iter().any(has_none));
        let is_harmless = match &differs {
            Ok(differs) => !differs,
            Err(_) if self.is_only_passed_on(&plain) => true,
            Err(why) if !has_default && why.to_string().contains(HAS_OWN_OVERRIDE) => {
                !concerns_all || self.helmfile_fills_in().await?
            }
            Err(_) => false,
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

    async fn compare(
        &self,
        states: &States,
        plain: &Run,
        concerns_all: bool,
    ) -> Result<bool, Error> {
        let comparison = Comparison {
            runner: self.runner,
            states,
            jobs: &plain.jobs,
            concerns_all,
        };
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

    /// A `namespace:` for a whole state file fills in `.Namespace` for its releases' templates, but
    /// neither for the file's own text nor for another state file.
    async fn helmfile_fills_in(&self) -> Result<bool, Error> {
        let (runner, target) = (self.runner, self.runner.target());
        runner.start_afresh().await?;
        for state in described::build(runner, &[], &Choice::default()).await? {
            let text = target.read(&described::located(target, &state.source)?)?;
            let reads_it = mentions::find(&text).iter().any(|it| !it.of_release);
            if reads_it || state.namespace.is_empty() && !state.releases.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The run with `--namespace`, if that moves no release and helmfile takes it.
    async fn with_destination(&mut self, declared: &[Declared]) -> Result<Option<Run>, Error> {
        let Some(Ok(states)) = &self.states else {
            return Ok(None);
        };
        if self.refusal.is_some() || self.doubt(declared).is_some() {
            return Ok(None);
        }
        let defaulted = declared.iter().filter(|it| has_none(it));
        let defaulted = defaulted.map(|it| it.name.clone()).collect();
        let variant = states.variant(self.choice.clone(), defaulted);
        let work = self.runner.template(&variant);
        let outcome = states.with_namespace(self.runner, &variant, work).await;
        match outcome {
            Ok(run) => return Ok(Some(run)),
            Err(error) => self.refusal = Some(unless_final(error)?),
        }
        Ok(None)
    }

    async fn states(&mut self) -> Result<Option<&States>, Error> {
        if self.states.is_none() {
            self.states = Some(match States::ask(self.runner, &self.choice).await {
                Ok(states) => Ok(states),
                Err(error) => Err(unless_final(error)?),
            });
        }
        Ok(self.states.as_ref().and_then(|states| states.as_ref().ok()))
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
        declared.iter().find_map(|Declared { name, namespace }| {
            let own = namespace.as_ref().filter(|own| *own != destination)?;
            Some(format!(
                "release {name} is in {own:?}, not in the destination {destination:?}"
            ))
        })
    }

    fn places(&self) -> String {
        let places = self.runner.broker.reading.places();
        let named = places.iter().take(MAX_PLACES).map(ToString::to_string);
        let more = places.len().checked_sub(MAX_PLACES + 1);
        let more = more.map(|more| format!("{} more", more + 1));
        named.chain(more).collect::<Vec<_>>().join(" or ")
    }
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
