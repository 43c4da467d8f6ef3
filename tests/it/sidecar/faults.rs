//! A fault fails its own request, and leaves nothing behind.

use std::net::TcpListener;
use std::time::Duration;

use futures::stream;
use tonic::Code;

use super::fixture::*;
use crate::support::{AgeKey, App, Moto, Plugin, Repo, Sidecar, assert_has, wait_for};

pub const ENDLESS_TEMPLATE: &str =
    "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";

/// Leaves a process in a session of its own, and directories that cannot simply be removed.
pub const MESS: &str = "(setsid sleep 3600 >/dev/null 2>&1 &)
mkdir -p locked/in && touch locked/in/file && chmod 0 locked/in && chmod 500 locked
";

/// The timeout's text once the deadline falls in `step`, which takes longer on a busy machine.
pub fn timeout_in(step: &str, sidecar: &Sidecar, start: impl Fn(Plugin) -> Pending) -> String {
    let mut last = String::new();
    for seconds in [2, 6, 20, 60] {
        let status = start(sidecar.plugin().timeout(Duration::from_secs(seconds)))
            .answer()
            .unwrap_err();
        last = status.message().into();
        if status.code() == Code::DeadlineExceeded && last.contains(step) {
            return last;
        }
    }
    panic!("no timeout in {step}: {last}");
}

#[test]
fn a_timeout_names_what_was_running() {
    let (_stuck, stuck) = running(&format!("{MESS}{HOLD}"));
    let (repo, endless) = chart();
    repo.write("templates/endless.yaml", ENDLESS_TEMPLATE);
    as_each_user(|user| {
        let sidecar = user.sidecar().start();
        let text = timeout_in("helmfile", &sidecar, |plugin| {
            Pending::start(plugin, &stuck)
        });
        assert_has(&text, &["timed out", "--repo-server-timeout-seconds"]);
        timeout_in("helm template for release app", &sidecar, |plugin| {
            Pending::start(plugin, &endless)
        });
        wait_until_clean(&sidecar);
        assert!(sidecar.metric("tiphys_renders_total", &[("outcome", "timeout")]) >= 2.0);
        assert_still_serves(&sidecar);
    });
    timeout_in("upload", &Sidecar::start(), |plugin| {
        Pending::of(plugin, stream::pending())
    });
}

#[test]
fn a_finished_or_cancelled_request_leaves_no_process_and_no_file() {
    let (_repo, app) = running(&format!("{MESS}{HOLD}"));
    as_each_user(|user| {
        for mode in ["auto", "off"] {
            let sidecar = user.sidecar().env("TIPHYS_SANDBOX", mode).start();
            for cancel in [false, true] {
                let held = Held::start(&sidecar, &app);
                let detached = wait_for("the detached process", || {
                    let all = descendants(sidecar.pid());
                    let is_orphan = |process: &&Process| {
                        all.iter().any(|above| {
                            above.pid == process.parent && above.parent == sidecar.pid()
                        })
                    };
                    all.iter()
                        .filter(is_orphan)
                        .find(|process| process.name == "sleep")
                        .cloned()
                });
                assert!(held.dir.join("locked").exists() && detached.is_running());
                if cancel {
                    drop(held);
                } else {
                    held.release().unwrap();
                    assert!(!detached.is_running(), "it outlived the answer");
                }
                wait_until_clean(&sidecar);
                assert!(!detached.is_running());
            }
            assert_eq!(
                sidecar.metric("tiphys_renders_total", &[("outcome", "cancelled")]),
                1.0
            );
        }
    });
}

#[test]
fn a_killed_helm_or_supervisor_fails_that_request_only() {
    let (repo, two) =
        helmfile("releases:\n- {name: fine, chart: ./chart}\n- {name: slow, chart: ./slow}\n");
    repo.chart("slow")
        .write("slow/templates/endless.yaml", ENDLESS_TEMPLATE);
    let (_repo, messy) = running(&format!("{MESS}{HOLD}"));
    as_each_user(|user| {
        let sidecar = user.sidecar().start();
        let bystander = Held::start(&sidecar, &messy);
        let call = Pending::start(sidecar.plugin(), &two);
        let is_slow = |process: &Process| {
            let arguments = std::fs::read_to_string(format!("/proc/{}/cmdline", process.pid));
            let parent = Process::read(process.parent);
            process.name == "helm"
                && parent.is_some_and(|parent| parent.parent == sidecar.pid())
                && arguments.is_ok_and(|arguments| arguments.contains("\0slow\0"))
        };
        wait_for("helm", || {
            descendants(sidecar.pid()).into_iter().find(is_slow)
        })
        .kill();
        assert_has(
            call.answer().unwrap_err().message(),
            &["release slow", "SIGKILL"],
        );
        bystander.release().unwrap();
        wait_until_clean(&sidecar);

        let held = Held::start(&sidecar, &messy);
        descendants(sidecar.pid())[0].kill();
        assert_has(
            held.call.answer().unwrap_err().message(),
            &["cannot run helmfile", "killed"],
        );
        wait_until_clean(&sidecar);
        assert_still_serves(&sidecar);
    });
}

#[test]
fn a_full_disk_is_the_cause_when_an_environments_secrets_fail() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let helmfile = "environments: {default: {secrets: [s.yaml]}}\n---\nreleases: [{name: web, chart: ./chart}]";
    // It fits, but not again as plaintext.
    repo.chart("chart")
        .write("helmfile.yaml", helmfile)
        .encrypted("s.yaml", &format!("a: {}", "x".repeat(1 << 20)), &key);
    let script = "exec unshare --map-root-user --mount sh -c \
        'mount -t tmpfs -o size=2m small $ARGOCD_CMP_WORKDIR && exec $TIPHYS serve'";
    let identity = std::fs::read_to_string(key.file()).unwrap();
    as_each_user(|user| {
        let sidecar = user
            .sidecar_by(script)
            .env("SOPS_AGE_KEY", &identity)
            .start();
        let error = sidecar.generate(&App::new(&repo, ".")).unwrap_err();
        assert_has(
            &error,
            &["environment secrets", "no space left", "ARGOCD_CMP_WORKDIR"],
        );
    });
}

#[test]
fn a_full_disk_fails_that_request_only() {
    let (large, too_large) = chart();
    large.write("large", vec![b' '; 3 << 20]);
    // It fits once, but not again as helm's input.
    let (half, fits_once) = chart();
    half.write("half", vec![b' '; 1200 << 10]);
    as_each_user(|user| {
        let script = "exec unshare --map-root-user --mount sh -c \
            'mount -t tmpfs -o size=2m small $ARGOCD_CMP_WORKDIR && exec $TIPHYS serve'";
        let sidecar = user.sidecar_by(script).start();
        let error = sidecar.generate(&too_large).unwrap_err();
        assert_has(&error, &["No space left", "ARGOCD_CMP_WORKDIR"]);
        // Until the first one's files are gone, this fails in the same way.
        let error = wait_for("room", || {
            Some(sidecar.generate(&fits_once).unwrap_err())
                .filter(|error| !error.contains("unpack"))
        });
        assert_has(&error, &["space"]);
        let (repo, _) = chart();
        // What nobody reads is never written.
        repo.chart("web").write("unread", vec![b' '; 3 << 20]);
        let small = App::new(&repo, "web");
        sidecar.wait_until(|| sidecar.generate(&small).is_ok());
        assert!(!sidecar.logs().contains("will touch the disk"));
    });
    Sidecar::start().generate(&too_large).unwrap();
}

#[test]
fn a_dead_or_silent_kms_fails_that_request_only() {
    let moto = Moto::shared();
    let (repo, app) = chart();
    repo.encrypted("secrets.yaml", "password: from-kms\n", &moto.create_key());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = crate::support::Port::reserve();
    as_each_user(|user| {
        let with_kms = |url: String| {
            user.sidecar()
                .envs(moto.env())
                .env("AWS_ENDPOINT_URL", url)
                .start()
        };
        assert_eq!(
            with_kms(moto.url())
                .generate(&app)
                .unwrap()
                .secret("app", "password"),
            "from-kms"
        );

        let sidecar = with_kms(dead.url());
        assert_has(
            &sidecar.generate(&app).unwrap_err(),
            &["secrets.yaml", "Connection refused"],
        );
        assert_still_serves(&sidecar);

        let sidecar = with_kms(format!("http://{}", silent.local_addr().unwrap()));
        wait_for("an answer that names the file", || {
            let plugin = sidecar.plugin().timeout(Duration::from_secs(3));
            plugin
                .generate(&app)
                .unwrap_err()
                .contains("secrets.yaml")
                .then_some(())
        });
        assert_still_serves(&sidecar);
        wait_until_clean(&sidecar);
    });
}

#[test]
fn too_much_output_is_refused_by_name() {
    let (repo, app) = chart();
    repo.write(
        "values.yaml",
        format!("password: x\ngreeting: {}\n", "x".repeat(5000)),
    );
    let sidecar = Sidecar::builder()
        .config("limits: {outputSize: 4Ki}")
        .start();
    assert_has(&sidecar.generate(&app).unwrap_err(), &["limits.outputSize"]);
    wait_until_clean(&sidecar);
    sidecar.set_config("limits: {outputSize: 8Ki}");
    sidecar.generate(&app).unwrap();
}

#[test]
fn overload_queues_within_a_bound_and_spares_discovery() {
    let (_repo, slow) = running(HOLD);
    let (_repo, quick) = chart();
    as_each_user(|user| {
        let limits = "limits: {activeRequests: 1, queuedRequests: 1}";
        let sidecar = user
            .sidecar()
            .env("TIPHYS_DISCOVERY", "true")
            .config(limits)
            .start();
        let wait_for_queue =
            |length| sidecar.wait_until(|| sidecar.metric("tiphys_requests_queued", &[]) == length);
        let held = Held::start(&sidecar, &slow);
        let gives_up = Pending::start(sidecar.plugin(), &quick);
        wait_for_queue(1.0);

        let status = Pending::start(sidecar.plugin(), &quick)
            .answer()
            .unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert_has(status.message(), &["overloaded", "limits.queuedRequests"]);
        let discovery = Plugin::at(sidecar.sockets().join("helmfile-auto.sock"));
        assert!(discovery.matches(&slow).unwrap().is_supported);
        assert!(!sidecar.plugin().parameters(&slow).unwrap().is_empty());

        drop(gives_up);
        wait_for_queue(0.0);
        let waits = Pending::start(sidecar.plugin(), &quick);
        wait_for_queue(1.0);
        held.release().unwrap();
        assert_eq!(waits.answer().unwrap().manifests.len(), 2);
        assert_eq!(
            sidecar.metric("tiphys_renders_total", &[("outcome", "overloaded")]),
            1.0
        );
    });
}
