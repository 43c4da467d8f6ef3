//! Findings, one to a line.

use std::fmt::{Display, Write};

use clap::ValueEnum;

use crate::cli::output::print_text;

/// What a finding is about.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Topic {
    Sandbox,
    Workdir,
    Config,
    Helm,
    Helmfile,
    Kustomize,
    Aws,
    Keys,
    App,
    Files,
    Hooks,
    Duplicates,
    Names,
    Random,
    Paths,
    Skipped,
}

type Wording = dyn Fn(&str) -> String;

pub struct Findings<'a> {
    allowed: &'a [Topic],
    strict: bool,
    unwritten: String,
    failed: bool,
    /// What words the findings about one of many apps, which wait for their turn.
    about: Option<Box<Wording>>,
}

impl<'a> Findings<'a> {
    pub fn new(allowed: &'a [Topic], strict: bool) -> Self {
        Self {
            allowed,
            strict,
            unwritten: String::new(),
            failed: false,
            about: None,
        }
    }

    /// A list under the same rules, for [`Findings::append`].
    pub fn about(&self, wording: impl Fn(&str) -> String + 'static) -> Self {
        Self {
            about: Some(Box::new(wording)),
            ..Self::new(self.allowed, self.strict)
        }
    }

    pub fn append(&mut self, other: Findings) {
        self.unwritten += &other.unwritten;
        self.failed |= other.failed;
    }

    /// Something is as it should be.
    pub fn ok(&mut self, topic: Topic, text: impl Display) {
        self.line("ok", topic, text);
    }

    /// Something is absent that only some need.
    pub fn note(&mut self, topic: Topic, text: impl Display) {
        self.line("note", topic, text);
    }

    /// Renders work, but less safely than they could. `text` includes the fix.
    pub fn warn(&mut self, topic: Topic, text: impl Display) {
        if self.strict {
            self.fail(topic, text);
        } else {
            self.line("warn", topic, text);
        }
    }

    /// Renders fail, or the cluster will not get what the author meant. `text` includes the fix.
    pub fn fail(&mut self, topic: Topic, text: impl Display) {
        let allowed = self.allowed.contains(&topic);
        self.failed |= !allowed;
        self.line(if allowed { "warn" } else { "fail" }, topic, text);
    }

    /// Lines to copy, below the finding that they answer.
    pub fn block(&mut self, text: &str) {
        for line in text.lines() {
            let _ = writeln!(self.unwritten, "{:18}{line}", "");
        }
    }

    pub fn failed(&self) -> bool {
        self.failed
    }

    /// Prints the findings so far, ahead of a step that may take a while.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        if self.about.is_some() {
            return Ok(());
        }
        print_text(std::mem::take(&mut self.unwritten)).await
    }

    fn line(&mut self, level: &str, topic: Topic, text: impl Display) {
        let topic = topic.to_possible_value();
        let topic = topic.as_ref().map_or("", |topic| topic.get_name());
        let mut text = text.to_string();
        if let Some(wording) = &self.about {
            text = wording(&text);
        }
        let pieces = text
            .split(char::is_control)
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let text = pieces.collect::<Vec<_>>().join(" ");
        let _ = writeln!(self.unwritten, "{level:<4}  {topic:<10}  {text}");
    }
}
