//! The benchmark behind `make bench`: Tiphys, the leanest stock stack and a plugin that answers at
//! once, in turn through one real repo-server. docs/performance.md has the method.
//!
//! This driver is built unoptimised, so that it shares the tests' dependencies. It only waits; the
//! binary that it measures is the one it is given.
#![allow(
    clippy::disallowed_methods,
    clippy::unwrap_used,
    reason = "a test driver"
)]

#[path = "../../tests/it/support/mod.rs"]
mod support;

mod answer;
mod compare;
mod directory;
mod floor;
mod history;
mod index;
mod load;
mod overlay;
mod review;
mod settings;
mod stack;
mod table;
mod unavoidable;
mod usage;
mod workload;

use std::path::PathBuf;
use std::process::Stdio;

use clap::{Parser, ValueEnum};

use stack::Rig;
use support::Moto;
use workload::Workload;

/// Measures Tiphys, and prints Markdown tables.
#[derive(Parser)]
#[command(name = "make bench ARGS=")]
struct Args {
    /// A release build of tiphys
    #[arg(long)]
    binary: PathBuf,
    /// Timed rounds of each small workload; the large ones run once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Where both stacks unpack requests
    #[arg(long, default_value = "/dev/shm")]
    work_dir: PathBuf,
    /// What to measure [default: all]
    parts: Vec<Part>,
    #[command(flatten)]
    directory: directory::Directory,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// One chart, one KMS file
    Chart,
    /// A helmfile of 10 releases, a KMS file each
    Helmfile,
    /// 3 pinned charts from a repository with a 6 MB index
    Index,
    /// 3 releases in a repository of 5,000 files
    Files,
    /// A kustomize overlay with 20 KMS files
    Overlay,
    /// A helmfile of 100 releases
    BigHelmfile,
    /// A 60 MB index
    BigIndex,
    /// 30 bases, 200 KB of environment values, 60 releases and 10 MB of output
    Layered,
    /// 100 apps selected from such a helmfile, and a commit that touches one
    Selected,
    /// 100 apps at once
    Apps,
    /// The sidecar's memory, idle and with 40 apps at once
    Memory,
    /// The repo-server's settings
    Settings,
    /// A diff of 150 apps, of which one changed
    Review,
}

fn main() {
    if !std::env::args().any(|arg| arg == "--binary") {
        return eprintln!("run the benchmark with `make bench`");
    }
    let args = Args::parse();
    let directory = &args.directory;
    if directory.dir.is_some()
        && !directory.network
        && let Some(command) = support::self_in_namespace()
    {
        let mut command = command.args(std::env::args_os().skip(1));
        let shown = command
            .raw()
            .stdout(Stdio::inherit())
            .stderr(Stdio::inherit());
        let status = shown.status().expect("--dir needs root or user namespaces");
        return assert!(status.success());
    }
    let moto = Moto::start();
    let mut rig = Rig::new(&args.binary, &args.work_dir, moto.create_key());
    rig.keys.extend(directory.keys());
    println!("{}\n", rig.describe());

    let (small, large) = (usize::from(args.rounds), 0);
    match (&directory.dir, directory.history) {
        (Some(_), Some(count)) => return print!("{}", history::run(&rig, directory, count)),
        (Some(_), None) => return print!("{}", directory.measure(&rig, small)),
        (None, _) => {}
    }
    let mut comparisons = Vec::new();
    let mut tables = Vec::new();
    let all = Part::value_variants();
    for &part in all
        .iter()
        .filter(|part| args.parts.is_empty() || args.parts.contains(part))
    {
        eprintln!("measuring {}", part.to_possible_value().unwrap().get_name());
        let mut compare = |workload, rounds| {
            let comparison = compare::run(&rig, workload, rounds);
            // A run that is cut short has then still told something.
            eprint!("{}", compare::tables(std::slice::from_ref(&comparison))[0]);
            comparisons.push(comparison);
        };
        match part {
            Part::Chart => compare(Workload::chart(&rig.key), 3 * small),
            Part::Helmfile => compare(Workload::helmfile(&rig.key, 10), small),
            Part::Index => compare(Workload::index(6), small),
            Part::Files => compare(Workload::files(&rig.key), small),
            Part::Overlay => tables.push(overlay::run(&rig, small)),
            Part::BigHelmfile => compare(Workload::helmfile(&rig.key, 100), large),
            Part::BigIndex => compare(Workload::index(60), large),
            Part::Layered => compare(Workload::layered(60, true), large),
            Part::Selected => tables.push(load::selected_apps(&rig)),
            Part::Apps => tables.push(load::many_apps(&rig)),
            Part::Memory => tables.push(load::memory(&rig)),
            Part::Review => tables.push(review::run(&args.binary)),
            Part::Settings => tables.push(settings::run(&rig, small)),
        }
    }
    for table in compare::tables(&comparisons).into_iter().chain(tables) {
        print!("{table}");
    }
}
