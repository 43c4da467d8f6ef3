//! Supervised programs of a local command, on a terminal that `script` provides.

use std::io::Write;
use std::process::{Child, Stdio};

use super::faults::MESS;
use super::fixture::*;
use crate::support::{Cmd, Repo, assert_has, tools, wait_for, wait_until};

fn render_on_a_terminal(repo: &Repo) -> (Cmd, Child) {
    let command = Cmd::new("script")
        .args([
            "--quiet",
            "--return",
            "--command",
            "exec \"$TIPHYS\" render",
            "/dev/null",
        ])
        .env("TIPHYS", tools::binary())
        .dir(repo);
    let temp = command.home().join("tmp");
    let mut command = command.env("ARGOCD_CMP_WORKDIR", temp);
    let child = command
        .raw()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    (command, child)
}

#[test]
fn a_program_can_prompt() {
    let (repo, _) = running("read -r answer </dev/tty; printf \"heard-$answer\"");
    let (_command, mut child) = render_on_a_terminal(&repo);
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"yes\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), &["heard-yes"]);
}

#[test]
fn ctrl_c_ends_every_program_and_leaves_no_file() {
    let (repo, _) = running(&format!("trap '' INT\n{MESS}tail -f /dev/null"));
    let (command, mut child) = render_on_a_terminal(&repo);
    let processes = wait_for("the script", || {
        Some(descendants(child.id())).filter(|all| all.iter().any(|process| process.name == "tail"))
    });
    let temp = command.home().join("tmp");
    assert!(!entries(&temp).is_empty());
    child.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert!(!wait_for("the command to end", || child.try_wait().unwrap()).success());
    wait_until("its programs to end", || {
        !processes.iter().any(Process::is_running)
    });
    assert!(entries(&temp).is_empty());
}
