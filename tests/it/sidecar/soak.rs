//! Many mixed requests at once. `make soak` runs it.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::stream;

use super::faults::MESS;
use super::fixture::*;
use crate::support::{AgeKey, App, Key, Objects, Repo, Sidecar, assert_has, plugin, tools};

const AT_ONCE: usize = 40;
const ROUNDS: usize = 4;
const PER_ROUND: usize = 500;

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
fn request(sidecar: &Sidecar, repo: &Repo, archive: &[u8], index: usize) {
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
    .write(
        "stuck/helmfile.yaml.gotmpl",
        "{{ exec \"bash\" (list \"script.sh\") }}",
    )
    .write("stuck/script.sh", format!("{MESS}{HOLD}"));
    let archive = plugin::archive(repo.path());
    let binary = std::env::var_os("SOAK_BINARY").map_or(tools::binary().into(), PathBuf::from);
    let sidecar = Sidecar::builder_for(binary).envs(key.env()).start();
    println!("idle: {} KiB", status_kib(&sidecar, "VmRSS"));

    let began = Instant::now();
    let mut after = Vec::new();
    for round in 1..=ROUNDS {
        let next = AtomicUsize::new((round - 1) * PER_ROUND);
        let take = || {
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < round * PER_ROUND)
        };
        std::thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| {
                    while let Some(index) = take() {
                        request(&sidecar, &repo, &archive, index);
                    }
                });
            }
        });
        wait_until_clean(&sidecar);
        let (heap, open) = (status_kib(&sidecar, "RssAnon"), descriptors(&sidecar));
        println!(
            "{} requests, {:.0?}: {} KiB resident ({heap} of it heap), {} at the peak, {open} descriptors",
            round * PER_ROUND,
            began.elapsed(),
            status_kib(&sidecar, "VmRSS"),
            status_kib(&sidecar, "VmHWM"),
        );
        after.push((heap, open));
    }
    for outcome in ["ok", "error", "cancelled"] {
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
    assert!(status_kib(&sidecar, "VmHWM") < 100 << 10);
    assert!(!sidecar.logs().contains("\"ERROR\""));
}
