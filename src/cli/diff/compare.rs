//! What a change does to each app, given both sides.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};

use super::objects::{Both, Differ};
use super::report::{AppReport, Status};
use crate::fleet::{Cause, Entries, Entry, Fault, Fleet, Key, Kind, Side};

/// What is compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Many,
    /// One app, by each side's own Application.
    OneAsCommitted,
    /// One app, by flags or a file that both sides share. What they ask for may exist on only one.
    OneAsGiven,
}

pub struct Comparison<'a> {
    pub fleet: &'a Fleet<'a>,
    /// The base, then the work tree.
    pub sides: [(&'a Side, &'a Entries); 2],
    pub revision: &'a str,
    pub context: usize,
    pub subject: Subject,
    pub files_changed: bool,
}

impl Comparison<'_> {
    pub async fn reports(&self, wanted: impl Fn(&Key) -> bool) -> anyhow::Result<Vec<AppReport>> {
        let keys: BTreeSet<_> = self.sides.iter().flat_map(|(_, it)| it.keys()).collect();
        let keys = keys
            .into_iter()
            .filter(|key| wanted(key) && self.is_listed(key));
        let reports = futures::stream::iter(keys).map(|key| self.report(key));
        reports.buffered(self.fleet.width()).try_collect().await
    }

    /// A set or a file that was followed shows in its Applications.
    fn is_listed(&self, key: &Key) -> bool {
        key.kind == Kind::Application
            || match self.sides.map(|(_, entries)| entries.get(key)) {
                [_, Some(after)] => after.gap().is_some(),
                [before, None] => before
                    .and_then(Entry::gap)
                    .is_some_and(|it| it.cause.is_skip()),
            }
    }

    /// Why the side `number` does not tell all about `key`. If it lacks the app, that may be the
    /// fault of what defines it on the other.
    fn gap(&self, key: &Key, number: usize) -> Option<Fault> {
        let (own, other) = (self.sides[number].1, self.sides[1 - number].1);
        if let Some(entry) = own.get(key) {
            return entry.gap();
        }
        other.get(key)?.origins.iter().rev().find_map(|origin| {
            let gap = own.get(origin)?.gap()?;
            let there = other.get(origin).and_then(Entry::gap);
            let state = if gap.cause.is_skip() {
                "is skipped"
            } else {
                "fails"
            };
            there
                .is_none_or(|it| it.message != gap.message)
                .then(|| Fault {
                    message: format!("it comes from {origin}, which {state}"),
                    cause: Cause::Unknowable,
                })
        })
    }

    /// Whether `fault` only means that the app is not there on that side.
    fn is_absence(&self, fault: &Fault) -> bool {
        match fault.cause {
            Cause::NoDirectory => self.subject != Subject::Many,
            Cause::Absent => self.subject == Subject::OneAsGiven,
            _ => false,
        }
    }

    async fn report(&self, key: &Key) -> anyhow::Result<AppReport> {
        let entries = self.sides.map(|(_, entries)| entries.get(key));
        let gaps = [self.gap(key, 0), self.gap(key, 1)];
        let (mut status, reason, mut notes) = self.verdict(entries, &gaps);

        let mut differ = Differ::new(entries, self.revision, self.context);
        let is_unknown = |number: usize| entries[number].is_none() && gaps[number].is_some();
        let mut objects = Vec::from_iter(differ.declaration(key).filter(|_| !is_unknown(1)));
        // What both sides skip alike leaves their other sources to compare.
        let is_comparable = match (status, &gaps) {
            (Status::Skipped, [Some(before), Some(after)]) => before.message == after.message,
            (Status::Skipped, _) => entries[0].is_none(),
            _ => status != Status::Failed,
        };
        if is_comparable && !differ.is_identical() {
            let twin = async |number: usize| {
                self.fleet
                    .twin(self.sides[number].0, entries[number]?)
                    .await
            };
            let twins = [twin(0).await, twin(1).await];
            objects.extend(differ.objects(twins.each_ref().map(Option::as_deref))?);
        }
        if status == Status::Same {
            notes.extend(changed_placeholders(entries));
            if !objects.is_empty() || !notes.is_empty() {
                status = Status::Changed;
            }
        }

        let both = || entries.into_iter().flatten();
        let clean = |text: &str| {
            let text = both().fold(text.to_owned(), |text, entry| entry.redact(&text));
            text.replace(|c: char| c.is_control() && c != '\n', " ")
        };
        let application = both().filter_map(|it| it.application.as_ref()).next_back();
        let name = application.map_or(&key.name, |it| &it.name);
        let needs_keys = gaps.iter().flatten().any(|it| it.cause == Cause::NeedsKeys);
        Ok(AppReport {
            name: clean(name).replace('\n', " "),
            kind: key.kind,
            status,
            reason: reason.as_deref().map(clean),
            notes: notes.iter().map(|it| clean(it)).collect(),
            objects,
            namespace: application
                .map(|it| it.namespace.clone())
                .unwrap_or_default(),
            // What was known at the base and is not now has been changed.
            is_in_doubt: needs_keys && self.files_changed || gaps[0].is_none(),
        })
    }

    /// The status, its reason and notes. [`Status::Same`] is for the objects to refute.
    fn verdict(
        &self,
        entries: Both<&Entry>,
        gaps: &Both<Fault>,
    ) -> (Status, Option<String>, Vec<String>) {
        let revision = self.revision;
        let at_base = |fault: &Fault| format!("at {revision}: {}", fault.message);
        let here = |fault: &Fault| format!("in the work tree: {}", fault.message);
        let failed = |reason| (Status::Failed, Some(reason), Vec::new());
        let noted = |status, note: Option<String>| (status, None, Vec::from_iter(note));
        match gaps {
            [_, Some(after)] if after.cause.is_skip() => {
                (Status::Skipped, Some(after.message.clone()), Vec::new())
            }
            [None, Some(after)] if entries[0].is_some() && self.is_absence(after) => {
                noted(Status::Removed, Some(here(after)))
            }
            [Some(before), Some(after)]
                if self.is_absence(after)
                    && [before.cause, after.cause] == [Cause::NoDirectory; 2] =>
            {
                failed(format!(
                    "the app's directory exists neither at {revision} nor in the work tree"
                ))
            }
            [Some(before), Some(after)] if self.is_absence(after) && !self.is_absence(before) => {
                noted(Status::Removed, Some(at_base(before)))
            }
            [Some(before), Some(after)] if before.message == after.message => {
                failed(format!("on both sides: {}", after.message))
            }
            [Some(before), Some(after)] => failed(format!("{}\n{}", here(after), at_base(before))),
            [None, Some(after)] => failed(here(after)),
            [before, None] if entries[1].is_none() => {
                noted(Status::Removed, before.as_ref().map(at_base))
            }
            [None, None] if entries[0].is_none() => noted(Status::Added, None),
            [None, None] => noted(Status::Same, None),
            [Some(before), None] if self.is_absence(before) => {
                noted(Status::Added, Some(at_base(before)))
            }
            [Some(before), None] => {
                let status = if entries[0].is_some() {
                    Status::Changed
                } else {
                    Status::Added
                };
                let note = format!(
                    "its earlier objects are unknown, so these show as added; {}",
                    at_base(before)
                );
                noted(status, Some(note))
            }
        }
    }
}

/// A template may parse a placeholder to nothing, so the objects alone could hide a changed secret.
fn changed_placeholders(entries: Both<&Entry>) -> Vec<String> {
    let [before, after] = entries.map(|entry| {
        let parts = entry.into_iter().flat_map(Entry::parts);
        parts
            .flat_map(|it| &it.rendered.placeholders)
            .collect::<BTreeSet<_>>()
    });
    let mut files: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for changed in before.symmetric_difference(&after) {
        files.entry(&changed.file).or_default().insert(&changed.key);
    }
    let note = |(file, keys): (&str, BTreeSet<&str>)| {
        format!(
            "encrypted values of {file} changed: {}",
            Vec::from_iter(keys).join(", ")
        )
    };
    files.into_iter().map(note).collect()
}
