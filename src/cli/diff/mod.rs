//! `tiphys diff`.

mod unified;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ColorChoice;

use super::local::{Flags, LocalApp, Masker, RenderedSource};
use super::output::print_text;
use crate::checkout::RepoState;
use crate::config::{Env, Settings};
use crate::manifest::{Identity, Object};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The branch, tag or commit to compare the work tree with
    #[arg(value_name = "REV")]
    revision: String,
    /// The app's directory; with --application, any directory of its repository [default: .]
    path: Option<PathBuf>,
    /// How many unchanged lines to show around a change
    #[arg(short = 'U', long, value_name = "LINES", default_value_t = 3)]
    unified: usize,
    /// When to use colour; auto is on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    color: ColorChoice,
    /// Accepted for the sake of render's flags; a diff always masks secrets
    #[arg(long)]
    mask_secrets: bool,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  tiphys diff HEAD apps/shop -p environment=production
  tiphys diff origin/main --application argocd/shop.yaml

Exit status: 0 if nothing differs, 1 if something does, 2 on failure.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let colour = wants_colour(args.color, &settings.env);
    let renderer = args.flags.renderer(settings)?;
    let app = LocalApp::open(&renderer, &args.flags, args.path.as_deref()).await?;
    let revision = &args.revision;
    let commit = app.checkout.state_at(revision).await?;
    // In turn, so that unchanged releases come from the cache, random values included.
    let old = app
        .render_at(&commit, true)
        .await
        .with_context(|| format!("at {revision}"))?;
    let new = app
        .render_at(&RepoState::WorkTree, true)
        .await
        .context("in the work tree")?;
    if old.is_empty() && new.is_empty() {
        bail!("the app's directory exists neither at {revision} nor in the work tree");
    }

    let changes = compare(&old, &new, &args, colour)?;
    drop((old, new));
    let differs = !changes.text.is_empty();
    print_text(changes.text).await?;
    if differs {
        let (added, changed, removed) = (changes.added, changes.changed, changes.removed);
        let _ = writeln!(
            io::stderr(),
            "{added} added, {changed} changed, {removed} removed"
        );
    }
    Ok(ExitCode::from(u8::from(differs)))
}

fn wants_colour(choice: ColorChoice, env: &Env) -> bool {
    match choice {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        ColorChoice::Auto => {
            io::stdout().is_terminal()
                && env.get("NO_COLOR").is_none()
                && env.get("TERM") != Some("dumb")
        }
    }
}

#[derive(Default)]
struct Changes {
    text: String,
    added: usize,
    changed: usize,
    removed: usize,
}

fn compare(
    old: &[RenderedSource],
    new: &[RenderedSource],
    args: &Args,
    colour: bool,
) -> anyhow::Result<Changes> {
    let renders = || old.iter().chain(new).map(|it| &it.rendered);
    let mut numbers = HashMap::new();
    let mut mask = Masker::new(renders()).with_stand_in(|secret| {
        let next = numbers.len();
        unified::stand_in(*numbers.entry(secret.to_owned()).or_insert(next))
    });
    let mut names = Masker::new(renders());
    let (old, new) = (by_identity(old), by_identity(new));

    let mut changes = Changes::default();
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let sides = [old.get(key), new.get(key)];
        if sides[0].map(|it| it.text()) == sides[1].map(|it| it.text()) {
            continue;
        }
        let [before, after] =
            sides.map(|object| object.map(|it| comparable(it, &mut mask)).transpose());
        let (before, after) = (before?, after?);
        match (&before, &after) {
            _ if before == after => continue,
            (None, _) => changes.added += 1,
            (_, None) => changes.removed += 1,
            _ => changes.changed += 1,
        }
        let name = names.identity(key.0);
        let side = |text: Option<String>, version: &str| match text {
            Some(text) => (format!("{name} ({version})"), text),
            None => ("/dev/null".to_owned(), String::new()),
        };
        let sides = [side(before, &args.revision), side(after, "work tree")];
        unified::write(&mut changes.text, &sides, args.unified, colour);
    }
    Ok(changes)
}

/// Of duplicates the last counts, as in Argo CD. Objects without a name are told apart by position.
fn by_identity(parts: &[RenderedSource]) -> BTreeMap<(&Identity, usize), &Object> {
    let mut objects = BTreeMap::new();
    for object in parts.iter().flat_map(|part| &part.rendered.objects) {
        let identity = object.identity();
        let mut position = 0;
        while !identity.is_named() && objects.contains_key(&(identity, position)) {
            position += 1;
        }
        objects.insert((identity, position), object);
    }
    objects
}

/// The object without what Argo CD ignores: comments, quoting and the order of keys.
fn comparable(object: &Object, mask: &mut Masker) -> anyhow::Result<String> {
    let mut root = object.parse()?;
    root.normalize();
    mask.object(&mut root, object.identity());
    Ok(root.to_yaml())
}
