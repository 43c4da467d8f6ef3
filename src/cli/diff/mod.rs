//! `tiphys diff`.

mod compare;
mod markdown;
mod objects;
mod report;
mod text;
mod unified;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ColorChoice;

use super::local::{Flags, ManyApps, checkout_of_app, progress};
use super::output::print_text;
use crate::checkout::RepoState;
use crate::config::{Env, Settings};
use crate::fleet::{Earlier, Fleet, How, Input, OneApp, Reach, Revisions};
use crate::render::Renderer;
use compare::{Comparison, Subject};
use report::Report;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The branch, tag or commit to compare the work tree with; REV... is where HEAD left it
    #[arg(value_name = "REV")]
    revision: String,
    /// The app's directory; with --application or --apps, any directory of its repository [default: .]
    path: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The most that the markdown may take; the default fits a GitHub comment
    #[arg(long, value_name = "BYTES", default_value_t = 65_000, value_parser = clap::value_parser!(u32).range(2000..))]
    max_size: u32,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Unified diffs
    Text,
    /// A comment for a pull request
    Markdown,
    /// Each app's status and diffs, for tools
    Json,
}

const EXAMPLES: &str = "\
Examples:
  tiphys diff HEAD apps/shop -p environment=production
  tiphys diff origin/main --application argocd/shop.yaml
  tiphys diff origin/main... --apps argocd --no-decrypt --format markdown

Exit status: 0 if nothing differs, 1 if something does, 2 on failure.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let colour = wants_colour(args.color, &settings.env);
    let renderer = args.flags.renderer(settings)?;
    let is_one = args.flags.apps.is_empty();
    let report = match is_one {
        true => Box::pin(of_one(&renderer, &args)).await?,
        false => Box::pin(of_many(&renderer, &args)).await?,
    };
    let (out, remarks) = match args.format {
        Format::Text if is_one => text::of_one(&report, colour),
        Format::Text => text::of_many(&report, colour),
        Format::Markdown => (
            markdown::write(&report, args.max_size as usize),
            text::failures(&report),
        ),
        Format::Json => (
            serde_json::to_string_pretty(&report)? + "\n",
            text::failures(&report),
        ),
    };
    print_text(out).await?;
    let _ = write!(io::stderr(), "{remarks}");
    Ok(ExitCode::from(report.exit_status()))
}

/// Outlines of the work tree's apps tell which of them may differ. Only those are rendered whole,
/// one side after the other, so that unchanged releases come from the cache, random values included.
async fn of_many(renderer: &Renderer, args: &Args) -> anyhow::Result<Report> {
    let apps = ManyApps::open(
        renderer,
        &args.flags,
        args.path.as_deref(),
        Some(&args.revision),
    )
    .await?;
    let apps = apps.in_outline();
    let (head, search) = (&*apps.work_tree, &apps.search);
    let base = apps.base.as_ref().unwrap_or(head);
    let changes = base.snapshot.changes(&head.snapshot);
    let mut new = apps.explore(head, None).await?;
    let earlier = Earlier {
        side: head,
        entries: &new,
        changes: &changes,
    };
    let old = apps.explore(base, Some(&earlier)).await?;
    let completing = apps.fleet.complete(head, search, &mut new, &old);
    progress::apps(&search.progress, Box::pin(completing)).await;
    let comparison = Comparison {
        fleet: &apps.fleet,
        sides: [(base, &old), (head, &new)],
        revision: &args.revision,
        context: args.unified,
        subject: Subject::Many,
        files_changed: !changes.is_empty(),
    };
    let reports = comparison.reports(|key| search.wants(key, &new)).await?;
    apps.refuse_none(reports.len())?;
    Ok(Report {
        apps: reports,
        notes: search.paths.iter().filter_map(Input::caveat).collect(),
    })
}

async fn of_one(renderer: &Renderer, args: &Args) -> anyhow::Result<Report> {
    let (flags, revision) = (&args.flags, &*args.revision);
    let (checkout, below) = checkout_of_app(renderer, flags, args.path.as_deref()).await?;
    let state = checkout.state_at(revision).await?;
    let revisions = match flags.application {
        Some(_) => Revisions::new(&checkout, &[], &flags.finding.branch, Some(revision)).await,
        None => Revisions::default(),
    };
    let fleet = Fleet::new(renderer, checkout, Reach::Revision, revisions);
    let (mut base, mut head) = tokio::try_join!(
        fleet.side(state, flags.overrides()),
        fleet.side(RepoState::WorkTree, flags.overrides())
    )?;
    let app = match &flags.application {
        Some(file) => OneApp::File(Input::new(file, &fleet.checkout, &[&base, &head])?),
        None => OneApp::Directory(below),
    };
    app.leave_out_absent([&mut base, &mut head]);
    let [before, after] = app.applications(fleet.checkout.root(), [&base, &head]);

    let changes = base.snapshot.changes(&head.snapshot);
    let how = || How {
        no_decrypt: flags.finding.no_decrypt,
        ..How::default()
    };
    let (first, second) = (how(), how());
    let new = progress::releases(&first.progress, fleet.only(&head, after, &first, None)).await;
    let earlier = Earlier {
        side: &head,
        entries: &new,
        changes: &changes,
    };
    let old = fleet.only(&base, before, &second, Some(&earlier));
    let old = progress::releases(&second.progress, old).await;
    let (subject, caveat) = match &app {
        OneApp::File(input @ Input::Fixed(..)) => (Subject::OneAsGiven, input.caveat()),
        OneApp::File(Input::Versioned(_)) => (Subject::OneAsCommitted, None),
        OneApp::Directory(_) => (Subject::OneAsGiven, None),
    };
    let comparison = Comparison {
        fleet: &fleet,
        sides: [(&base, &old), (&head, &new)],
        revision,
        context: args.unified,
        subject,
        files_changed: !changes.is_empty(),
    };
    let apps = comparison.reports(|_| true).await?;
    anyhow::ensure!(
        !apps.is_empty(),
        "--application names no file with an Application; for a directory, use --apps"
    );
    Ok(Report {
        apps,
        notes: Vec::from_iter(caveat),
    })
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
