//! Many mixed requests at once. `make soak` runs it.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::stream;
use tonic::Code;

use super::faults::MESS;
use super::fixture::*;
use super::memory::{
    RUNAWAY, aliases, assert_flat_over_revisions, large_crds, wait_for_heap_below,
};
use crate::support::http_server::HttpServer;
use crate::support::{AgeKey, App, Key, Objects, Repo, Sidecar, assert_has, plugin};

const AT_ONCE: usize = 40;
const ROUNDS: usize = 4;
/// helmfile refuses a file without a key before it runs anything.
const RUNS_A_SCRIPT: &str = "releases: []\n# {{ exec \"bash\" (list \"script.sh\") }}\n";

/// `SOAK_DIVISOR` shortens a run.
fn scaled(count: usize) -> usize {
    std::env::var("SOAK_DIVISOR").map_or(count, |divisor| count / divisor.parse::<usize>().unwrap())
}

/// A memory figure of `/proc/PID/status`.
pub fn status_kib(sidecar: &Sidecar, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", sidecar.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Only root may list them, but the directory's size is their number.
fn descriptors(sidecar: &Sidecar) -> u64 {
    match fs::read_dir(format!("/proc/{}/fd", sidecar.pid())) {
        Ok(open) => open.count() as u64,
        Err(_) => fs::metadata(format!("/proc/{}/fd", sidecar.pid()))
            .unwrap()
            .len(),
    }
}

/// Makes request number `index`, and checks that the answer is its own.
fn request(
    sidecar: &Sidecar,
    repo: &Repo,
    [archive, large]: [&[u8]; 2],
    stalled: &str,
    index: usize,
) {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let greeting = format!("number-{}", random.usize(..40));
    let name = format!("app-{}", random.usize(..10));
    let app = |path| {
        App::new(repo, path)
            .name(&name)
            .map("set-string", &[("greeting", &greeting)])
    };
    let start = |messages: Vec<_>| Pending::of(sidecar.plugin(), stream::iter(messages));
    let send = |app: App| start(plugin::upload(&app, archive));
    let assert_good = |call: Pending, release: &str| {
        let objects = Objects::parse(&call.answer().unwrap().manifests.join("\n---\n"));
        assert_eq!(objects.len(), 2);
        assert_eq!(objects.config(release, "greeting"), greeting);
        assert_eq!(objects.secret(release, "password"), "soaked-secret");
    };
    let assert_bad = |call: Pending, cause| {
        let status = call.answer().unwrap_err();
        assert_has(status.message(), &[cause]);
        assert!(!status.message().contains("soaked-secret"));
    };
    // One request in ten is of an unusual size, or stalls.
    match index % 50 {
        0 => {
            let app = App::new(repo, ".").param("cache", "false");
            let answer = start(plugin::upload(&app, large)).answer().unwrap();
            return assert!(answer.manifests.iter().map(String::len).sum::<usize>() > 12_000_000);
        }
        10 => return assert_bad(send(app("aliases")), "expand to too much"),
        20 => return assert_bad(send(app("runaway")), "memory limit"),
        30 | 40 => {
            let app = app("chart")
                .param("chart", "web")
                .param("chart-repo", stalled);
            let plugin = sidecar.plugin().timeout(Duration::from_secs(10));
            let call = Pending::of(plugin, stream::iter(plugin::upload(&app, archive)));
            // On a busy machine, the caller's own timer may come first.
            let code = call.answer().unwrap_err().code();
            return assert!(matches!(code, Code::DeadlineExceeded | Code::Cancelled));
        }
        _ => {}
    }
    match random.usize(..20) {
        0..=7 => assert_good(send(app("chart")), &name),
        8..=10 => assert_good(send(app("helmfile")), "web"),
        11 | 12 => assert_bad(send(app("broken")), "range can't iterate"),
        13 => assert_bad(send(app("chart").param("nonsense", "")), "nonsense"),
        14 => assert_bad(send(app("missing")), "missing"),
        15 => assert_bad(
            start(plugin::upload(&app("chart"), &archive[..900])),
            "cut short",
        ),
        kind => {
            let call = send(app(["stuck", "helmfile", "chart"][kind % 3]));
            std::thread::sleep(Duration::from_millis(random.u64(..4000)));
            drop(call);
        }
    }
}

#[test]
#[ignore = "takes minutes; run `make soak`"]
fn nothing_grows_and_no_answer_is_wrong() {
    let key = AgeKey::new();
    let secrets = key.encrypt("secrets.yaml", "password: soaked-secret\n");
    let repo = Repo::new();
    for dir in ["chart", "broken"] {
        repo.chart(dir)
            .write(format!("{dir}/secrets.yaml"), &secrets);
    }
    repo.write(
        "broken/templates/bad.yaml",
        "{{ range .Values.password }}{{ end }}",
    )
    .write(
        "helmfile/helmfile.yaml",
        "releases: [{name: web, chart: ../chart, secrets: [../chart/secrets.yaml]}]",
    )
    .write("stuck/helmfile.yaml.gotmpl", RUNS_A_SCRIPT)
    .write("stuck/script.sh", format!("{MESS}{HOLD}"));
    repo.chart("aliases")
        .write("aliases/crds/all.yaml", aliases())
        .write("runaway/helmfile.yaml.gotmpl", RUNS_A_SCRIPT)
        .write("runaway/script.sh", RUNAWAY);
    let archives = [repo.path(), large_crds().0.path()].map(plugin::archive);
    let archives = [&*archives[0], &*archives[1]];
    let stalled = HttpServer::listen(None, |_, _| None);
    // The first round fills this cache, so that its growth is not taken for a leak.
    let sidecar = Sidecar::builder()
        .config("limits: {releaseCacheSize: 512Ki}")
        .envs(key.env())
        .env("TIPHYS_MEMORY_LIMIT", "1536Mi")
        .start();
    let (idle, per_round) = (status_kib(&sidecar, "RssAnon"), scaled(500));
    println!("idle: {} KiB", status_kib(&sidecar, "VmRSS"));

    let began = Instant::now();
    let mut after = Vec::new();
    for round in 1..=ROUNDS {
        let next = AtomicUsize::new((round - 1) * per_round);
        let take = || {
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < round * per_round)
        };
        std::thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| {
                    while let Some(index) = take() {
                        request(&sidecar, &repo, archives, &stalled.url(), index);
                    }
                });
            }
        });
        wait_until_clean(&sidecar);
        wait_for_heap_below(&sidecar, idle + (20 << 10));
        let (heap, open) = (status_kib(&sidecar, "RssAnon"), descriptors(&sidecar));
        println!(
            "{} requests, {:.0?}: {} KiB resident ({heap} of it heap), {} at the peak, {open} descriptors",
            round * per_round,
            began.elapsed(),
            status_kib(&sidecar, "VmRSS"),
            status_kib(&sidecar, "VmHWM"),
        );
        after.push((heap, open));
    }
    for outcome in ["ok", "error", "timeout", "cancelled"] {
        println!(
            "{outcome}: {}",
            sidecar.metric("tiphys_renders_total", &[("outcome", outcome)])
        );
    }
    let (first, last) = (after[0], after[ROUNDS - 1]);
    assert!(
        last.0 < first.0 + (5 << 10) && last.1 <= first.1 + 2,
        "{after:?}"
    );
    assert!(status_kib(&sidecar, "VmHWM") < 400 << 10);
    assert!(!sidecar.logs().contains("\"ERROR\""));
}

#[test]
#[ignore = "takes minutes; run `make soak`"]
fn memory_is_flat_over_50_000_revisions() {
    let sidecar = Sidecar::builder().start();
    assert_flat_over_revisions(&sidecar, scaled(50_000), 3 << 10);
}
