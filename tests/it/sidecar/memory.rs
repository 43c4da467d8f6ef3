//! No input, and no number of them, takes the sidecar past its memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use futures::stream;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tiphys::chart::ChartFiles;

use super::fixture::*;
use super::soak::status_kib;
use crate::support::{App, Repo, Sidecar, SidecarBuilder, assert_has, plugin, wait_until};

/// A script that takes memory for as long as it may, which is at most 2 GB.
pub const RUNAWAY: &str =
    "perl -e 'for (1..2000) { push @all, q(a) x (1e6 + $_); select undef, undef, undef, 0.002 }'";

/// Starts a sidecar that cannot take more than 1 GiB, nor can any of its programs, and that has
/// five minutes of CPU time.
pub fn capped(builder: SidecarBuilder) -> Sidecar {
    let sidecar = builder.start();
    for (resource, cap) in [(Resource::Data, 1 << 30), (Resource::Cpu, 300)] {
        let (current, maximum) = (Some(cap), Some(cap));
        let pid = Pid::from_raw(sidecar.pid() as i32);
        prlimit(pid, resource, Rlimit { current, maximum }).unwrap();
    }
    sidecar
}

pub fn wait_for_heap_below(sidecar: &Sidecar, kib: u64) {
    wait_until(&format!("a heap below {kib} KiB"), || {
        status_kib(sidecar, "RssAnon") <= kib
    });
}

/// 400 small documents, each of which may be expanded, but not all.
pub fn aliases() -> String {
    let level = |n: usize| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let levels: String = (1..=5).map(level).collect();
    format!("---\nkind: Thing\nmetadata:\n  name: a\n  a0: &a0 x\n{levels}").repeat(400)
}

#[test]
fn the_limit_on_aliases_holds_for_the_whole_answer() {
    let (repo, app) = chart();
    let sidecar = capped(Sidecar::builder());
    let all = aliases();
    repo.write("crds/all.yaml", &all[..all.len() / 400]);
    sidecar.plugin().generate_text(&app).unwrap();
    repo.write("crds/all.yaml", all);
    let error = sidecar.generate(&app).unwrap_err();
    assert_has(&error, &["crds/all.yaml", "aliases expand to too much"]);
    assert!(status_kib(&sidecar, "VmHWM") < 200 << 10);
}

#[test]
fn a_directorys_file_is_refused_before_it_has_taken_the_memory() {
    let values = r#"{"a":0},"#.repeat(5_000_000);
    let json = format!(r#"{{"kind": "Thing", "a": [{values}0]}}"#);
    let sidecar = capped(Sidecar::builder());
    for (file, text, cause) in [
        ("all.yaml", aliases(), "aliases expand to too much"),
        ("all.json", json, "too many values"),
    ] {
        let repo = Repo::new();
        repo.write(file, text);
        let app = App::new(&repo, ".").param("kind", "directory");
        assert_has(&sidecar.generate(&app).unwrap_err(), &[file, cause]);
    }
    assert!(status_kib(&sidecar, "VmHWM") < 300 << 10);
}

#[test]
fn the_limit_on_a_charts_size_holds_for_all_its_archives() {
    let (repo, app) = chart();
    for name in (0..8).map(|number| format!("sub{number}")) {
        let metadata = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        let values = format!("# ENC[\n{}\n", "#".repeat(300 << 10));
        let files = [("Chart.yaml", metadata), ("values.yaml", values)];
        let files = BTreeMap::from(files.map(|(path, text)| (path.into(), text.into())));
        repo.write(
            format!("charts/{name}.tgz"),
            ChartFiles(files).pack(&name).unwrap(),
        );
    }
    let sidecar = capped(Sidecar::builder().config("limits: {chartSize: 1Mi}"));
    let error = sidecar.generate(&app).unwrap_err();
    assert_has(
        &error,
        &["charts/sub3.tgz", "1048576 bytes", "limits.chartSize"],
    );
    sidecar.set_config("limits: {chartSize: 3Mi}");
    sidecar.generate(&app).unwrap();
}

#[test]
fn releases_with_large_values_wait_for_room() {
    let release = |name, files| format!("- {{name: r{name}, chart: ./chart, values: [{files}]}}\n");
    let releases: String = (0..6).map(|name| release(name, "a.yaml")).collect();
    let (repo, app) = helmfile(&format!("releases:\n{releases}"));
    for name in ["a", "b", "c"] {
        repo.write(
            format!("{name}.yaml"),
            format!("{name}: {}\n", "x".repeat(50_000)),
        );
    }
    // So that helmfile gets ahead of helm.
    repo.write(
        "chart/templates/slow.yaml",
        "{{ range until 1000 }}{{ range until 2000 }}{{ end }}{{ end }}",
    );
    let builder = Sidecar::builder().env("TIPHYS_CONCURRENCY", "1");
    let sidecar = capped(builder.config("limits: {chartSize: 64Ki}"));
    assert_eq!(sidecar.generate(&app).unwrap().len(), 12);

    let alone = release(0, "a.yaml, b.yaml, c.yaml");
    repo.write("helmfile.yaml.gotmpl", format!("releases:\n{alone}"));
    assert_has(
        &sidecar.generate(&app).unwrap_err(),
        &["twice limits.chartSize"],
    );
}

/// The memory of the scripts' `perl`s, and of the sidecar, in KiB.
fn held_kib(sidecar: &Sidecar) -> u64 {
    let heap = |process: Process| {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).ok()?;
        let rest = status.split_once("RssAnon:")?.1;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    let perls = descendants(sidecar.pid())
        .into_iter()
        .filter(|it| it.name == "perl");
    perls.filter_map(heap).sum::<u64>() + status_kib(sidecar, "RssAnon")
}

#[test]
fn large_helmfiles_take_turns_within_the_limit() {
    let (_repo, app) = running(
        "perl -e 'for (1..120) { push @all, q(a) x (1e6 + $_); select undef, undef, undef, 0.005 } sleep 2'
         printf done",
    );
    let sidecar = capped(Sidecar::builder().env("TIPHYS_MEMORY_LIMIT", "700Mi"));
    let start = |number| {
        Pending::start(
            sidecar.plugin(),
            &app.clone().name(&format!("app-{number}")),
        )
    };
    let calls: Vec<_> = (0..8).map(start).collect();
    let is_over = AtomicBool::new(false);
    let (answers, peak) = thread::scope(|scope| {
        let peak = scope.spawn(|| {
            let mut peak = 0;
            while !is_over.load(Ordering::Relaxed) {
                peak = peak.max(held_kib(&sidecar));
                thread::sleep(Duration::from_millis(200));
            }
            peak
        });
        let answers: Vec<_> = calls.into_iter().map(Pending::answer).collect();
        is_over.store(true, Ordering::Relaxed);
        (answers, peak.join().unwrap())
    });
    for answer in answers {
        assert_has(&answer.unwrap().manifests.concat(), &["done"]);
    }
    assert!((110 << 10..700 << 10).contains(&peak), "{peak} KiB");
    wait_until_clean(&sidecar);
}

#[test]
fn a_program_that_would_pass_the_limit_fails_its_own_request() {
    let (_repo, innocent) = running(HOLD);
    let (_repo, runaway) = running(RUNAWAY);
    let sidecar = capped(Sidecar::builder().env("TIPHYS_MEMORY_LIMIT", "400Mi"));
    let bystander = Held::start(&sidecar, &innocent);
    let error = sidecar.generate(&runaway).unwrap_err();
    assert_has(&error, &["helmfile was stopped", "memory limit of 400 MiB"]);
    bystander.release().unwrap();
    wait_until_clean(&sidecar);
}

#[test]
fn programs_are_told_their_share_unless_the_operator_says_otherwise() {
    let (_repo, app) = running("printf '%s %s' \"$GOMAXPROCS\" \"$GOMEMLIMIT\"");
    let told = |settings: &[(&str, &str)]| {
        let builder = Sidecar::builder().env("TIPHYS_MEMORY_LIMIT", "1000Mi");
        let objects = builder.envs(settings.to_vec()).start().generate(&app);
        objects.unwrap().config("web", "greeting").to_owned()
    };
    let cores = thread::available_parallelism().unwrap();
    assert_eq!(told(&[]), format!("{cores} 225MiB"));
    assert_eq!(told(&[("GOMAXPROCS", "7"), ("GOMEMLIMIT", "off")]), "7 off");
}

/// A chart whose answer has over 12 MB, and costs helm next to nothing.
pub fn large_crds() -> (Repo, App) {
    let (repo, app) = chart();
    let fields: String = (0..20)
        .map(|it| format!("  key{it}: {}\n", "x".repeat(200)))
        .collect();
    for file in 0..3 {
        let object =
            |it| format!("---\nkind: Thing\nmetadata:\n  name: t{file}-{it}\nspec:\n{fields}");
        repo.write(
            format!("crds/{file}.yaml"),
            (0..1000).map(object).collect::<String>(),
        );
    }
    (repo, app)
}

#[test]
fn memory_is_given_back_after_large_answers() {
    let (_repo, app) = large_crds();
    let app = app.param("cache", "false");
    let sidecar = capped(Sidecar::builder());
    let idle = status_kib(&sidecar, "RssAnon");
    for _ in 0..2 {
        assert!(sidecar.plugin().generate_text(&app).unwrap().len() > 12_000_000);
    }
    wait_for_heap_below(&sidecar, idle + (10 << 10));
}

/// Renders one app at `count` revisions, over which the heap may grow by `kib`.
pub fn assert_flat_over_revisions(sidecar: &Sidecar, count: usize, kib: u64) {
    let (repo, app) = chart();
    let archive = plugin::archive(repo.path());
    let render = |count| {
        for _ in 0..count {
            let messages = stream::iter(plugin::upload(&app, &archive));
            Pending::of(sidecar.plugin(), messages).answer().unwrap();
        }
        wait_until_clean(sidecar);
        status_kib(sidecar, "RssAnon")
    };
    // The allocator's own lists fill during the first requests.
    let before = render((count / 10).max(800));
    println!(
        "{before} KiB of heap, and {} after {count} revisions",
        render(count)
    );
    wait_for_heap_below(sidecar, before + kib);
    assert_eq!(sidecar.metric("tiphys_helm_runs_total", &[]), 1.0);
}

#[test]
fn memory_does_not_grow_with_revisions() {
    assert_flat_over_revisions(&capped(Sidecar::builder()), 800, 700);
}
