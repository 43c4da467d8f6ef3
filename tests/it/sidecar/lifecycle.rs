//! Starting, stopping and being killed.

use rustix::process::Signal;
use tonic::Code;

use super::faults::MESS;
use super::fixture::*;
use crate::support::{Sidecar, assert_has, wait_for, wait_until};

#[test]
fn sigterm_lets_requests_finish_and_a_second_one_does_not() {
    let (_repo, app) = running(&format!("{MESS}{HOLD}"));
    as_each_user(|user| {
        for insist in [false, true] {
            let sidecar = user.sidecar().start();
            // Until then, one of its processes belongs to no request.
            sidecar.wait_until(|| sidecar.logs().contains("found helmfile"));
            let held = Held::start(&sidecar, &app);
            let processes = descendants(sidecar.pid());
            sidecar.signal(Signal::TERM);
            sidecar.wait_until(|| sidecar.get("/readyz").unwrap().0 == 503);
            assert_eq!(sidecar.get("/healthz").unwrap().0, 200);
            if insist {
                sidecar.signal(Signal::TERM);
                assert_eq!(held.call.answer().unwrap_err().code(), Code::Unavailable);
            } else {
                // The repo-server is draining too, and its renders still need their next call.
                assert!(!sidecar.plugin().capabilities().is_discovery_configured);
                assert_has(&held.release().unwrap().manifests.concat(), &["released"]);
            }
            assert!(sidecar.wait().success());
            assert!(
                entries(&sidecar.work_dir()).is_empty() && entries(&sidecar.sockets()).is_empty()
            );
            assert!(!processes.iter().any(Process::is_running));
        }
    });
}

#[test]
fn after_sigkill_the_next_start_clears_only_the_dead_ones_leftovers() {
    let (_repo, app) = running(&format!("{MESS}{HOLD}"));
    as_each_user(|user| {
        let killed = user.sidecar().env("TIPHYS_DISCOVERY", "true").start();
        let beside = || user.sidecar().env("ARGOCD_CMP_WORKDIR", killed.work_dir());
        let successor = || beside().env("ARGOCD_PLUGINSOCKFILEPATH", killed.sockets());
        let neighbour = beside().start();
        let (lost, alive) = (Held::start(&killed, &app), Held::start(&neighbour, &app));

        let too_early = successor().spawn();
        assert!(!too_early.wait().success());
        assert_has(&too_early.logs(), &["another plugin is serving"]);

        let processes = descendants(killed.pid());
        killed.signal(Signal::KILL);
        killed.wait();
        lost.call.answer().unwrap_err();
        wait_until("its processes to end", || {
            !processes.iter().any(Process::is_running)
        });
        assert!(lost.dir.exists() && entries(&killed.sockets()).len() == 2);

        let sidecar = successor().start();
        assert_eq!(
            entries(&sidecar.sockets()),
            [sidecar.sockets().join("helmfile.sock")]
        );
        assert!(!lost.dir.exists() && entries(&sidecar.work_dir()).len() == 1);
        alive.release().unwrap();
        assert_still_serves(&sidecar);
    });
}

#[test]
fn as_process_one_it_reaps_orphans_and_drains() {
    as_each_user(|user| {
        // The sidecar inherits `sleep`, as it does what `kubectl exec` leaves behind.
        let script = "exec unshare --map-root-user --pid --kill-child --mount-proc \
            sh -c '(sleep 3600 &); exec $TIPHYS serve'";
        let sidecar = user.sidecar_by(script).start();
        let find = |name| {
            descendants(sidecar.pid())
                .into_iter()
                .find(|process| process.name == name)
        };
        let (init, orphan) = (find("tiphys").unwrap(), wait_for("sleep", || find("sleep")));
        assert_eq!(orphan.parent, init.pid);
        assert_still_serves(&sidecar);
        assert!(
            orphan.is_running(),
            "it is not a render's, so it is left alone"
        );
        orphan.kill();
        wait_until("the zombie to go", || descendants(init.pid).is_empty());

        let init = rustix::process::Pid::from_raw(init.pid as i32).unwrap();
        rustix::process::kill_process(init, Signal::TERM).unwrap();
        assert!(sidecar.wait().success());
    });
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let running = Sidecar::start();
    let file = running.home().join("file");
    std::fs::write(&file, "").unwrap();
    for (variable, value) in [
        ("ARGOCD_CMP_WORKDIR", file.as_os_str()),
        ("ARGOCD_PLUGINSOCKFILEPATH", file.as_os_str()),
        (
            "TIPHYS_HTTP_ADDR",
            running.variable("TIPHYS_HTTP_ADDR").unwrap(),
        ),
    ] {
        let sidecar = Sidecar::builder().env(variable, value).spawn();
        assert!(!sidecar.wait().success());
        assert_has(&sidecar.logs(), &[variable]);
    }
}
