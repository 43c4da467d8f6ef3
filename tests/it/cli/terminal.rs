//! Progress and colour, on a real terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;
use std::ptr::null_mut;

use super::*;

/// The two ends of a new terminal: the one to read, and the program's.
#[allow(unsafe_code, reason = "the standard library cannot open a terminal")]
fn terminal() -> (File, OwnedFd) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the two descriptors are written on success, and nothing else owns them.
    let (ours, theirs) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()),
            0
        );
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    // Unlike the originals, the copies are not inherited by other tests' programs.
    (ours.try_clone().unwrap(), theirs.try_clone().unwrap())
}

/// Reads until the screen has shown `wanted`.
fn read_until(terminal: &mut File, wanted: &str) -> String {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(wanted) {
        let mut chunk = [0; 4096];
        let count = terminal.read(&mut chunk).unwrap_or(0);
        assert_ne!(
            count,
            0,
            "no {wanted:?} in {:?}",
            String::from_utf8_lossy(&seen)
        );
        seen.extend(&chunk[..count]);
    }
    String::from_utf8_lossy(&seen).into_owned()
}

#[test]
fn a_long_render_shows_its_releases_on_stderr_only() {
    let (repo, gate) = (Repo::new(), scratch());
    let wait = format!(
        "for _ in $(seq 1200); do test -e {}/open && break; sleep 0.1; done",
        gate.path().display()
    );
    let slow = format!(
        "{{name: two, chart: ./chart, hooks: [{{events: [cleanup], command: sh, args: [-c, '{wait}']}}]}}"
    );
    repo.chart("chart").write(
        "helmfile.yaml",
        format!("releases: [{{name: one, chart: ./chart}}, {slow}]"),
    );
    let (mut screen, stderr) = terminal();
    let mut command = run_in(&repo, "render").env("TERM", "xterm");
    let child = command
        .raw()
        .stdout(Stdio::piped())
        .stderr(stderr)
        .spawn()
        .unwrap();
    command.raw().stderr(Stdio::null());

    let seen = read_until(&mut screen, "2 of 2 releases");
    assert_has(&seen, &["rendered one", "rendered two"]);
    File::create(gate.path().join("open")).unwrap();
    std::thread::spawn(move || screen.read_to_end(&mut Vec::new()));
    let stdout = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(Objects::parse(&stdout).len(), 4);
}

#[test]
fn a_diff_is_coloured_on_a_terminal_unless_no_color_is_set() {
    let repo = Repo::new();
    repo.chart("web").commit();
    repo.write("web/values.yaml", "greeting: hi\npassword: unset\n");
    let on_terminal = |mut command: Cmd| {
        let (mut screen, stdout) = terminal();
        command.raw().stdout(stdout);
        let running = std::thread::spawn(|| command.run());
        let seen = read_until(&mut screen, "kind: ConfigMap");
        assert_eq!(running.join().unwrap().status.code(), Some(1));
        seen
    };
    let diff = || run_in(&repo, "diff HEAD web");
    let coloured = [
        "\x1b[31m-  greeting: hello\x1b[0m",
        "\x1b[32m+  greeting: hi\x1b[0m",
    ];
    assert_has(&on_terminal(diff()), &coloured);
    assert!(!on_terminal(diff().env("NO_COLOR", "1")).contains('\x1b'));
    assert_has(&diff().arg("--color=always").run().stdout, &coloured);
}
