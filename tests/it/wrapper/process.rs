//! The wrapper is as good as invisible. A script in helm's place shows what helm gets.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{checkout, wrapper};
use crate::support::*;

fn scripted(repo: &Repo, key: &AgeKey, script: &str, args: &str) -> Cmd {
    repo.executable("fake-helm", format!("#!/bin/sh\n{script}\n"));
    wrapper(Helm::V4, repo, args)
        .envs(key.env())
        .env("TIPHYS_HELM", repo.join("fake-helm"))
}

#[test]
fn arguments_streams_and_status_are_preserved() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let script = "printf '%s|' \"$@\"; cat; printf 'one\\ntwo' >&2; exit 42";
    for (args, seen) in [
        (
            "registry login -f secrets.yaml",
            "registry|login|-f|secrets.yaml|",
        ),
        (
            "template -f - --values=values.yaml",
            "template|-f|-|--values=values.yaml|",
        ),
        (
            "--debug template --values secrets.yaml -n x",
            "--debug|template|--values|/dev/fd/|-n|x|",
        ),
    ] {
        let outcome = scripted(&repo, &key, script, args)
            .args(["", "a b", "--help"])
            .stdin("input")
            .run();
        assert_eq!(
            outcome.stdout.replace(char::is_numeric, ""),
            format!("{seen}|a b|--help|input")
        );
        assert_eq!(
            (outcome.stderr.as_str(), outcome.status.code()),
            ("one\ntwo", Some(42))
        );
    }
}

#[test]
fn a_call_without_secrets_becomes_helm() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let mut command = scripted(&repo, &key, "echo $$", "template . -f values.yaml");
    let child = command.raw().stdout(Stdio::piped()).spawn().unwrap();
    let pid = format!("{}\n", child.id());
    assert_eq!(child.wait_with_output().unwrap().stdout, pid.as_bytes());
}

#[test]
fn plaintext_is_in_memory_only() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let script = "readlink \"$3\"; grep -c 'hunter[2]' \"$3\"; { env; echo \"$@\"; grep -r . \"$HOME\" ..; } | grep -c 'hunter[2]'; true";
    let said = scripted(&repo, &key, script, "template -f secrets.yaml").ok();
    assert_eq!(said, "/memfd:tiphys (deleted)\n1\n0\n");
}

#[test]
fn signals_go_both_ways() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let args = "upgrade -f secrets.yaml";
    let killed = scripted(&repo, &key, "kill -TERM $$", args).run();
    assert_eq!(killed.status.signal(), Some(Signal::TERM.as_raw()));

    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        // The line comes through while helm runs, and only once the wrapper is listening.
        let script = "trap 'exit 7' TERM HUP; echo $$ >&2; while sleep 0.05; do :; done";
        let mut command = scripted(&repo, &key, script, args);
        let mut child = command.raw().stderr(Stdio::piped()).spawn().unwrap();
        let helm = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(
            child.wait().unwrap().code(),
            (signal != Signal::KILL).then_some(7)
        );
        wait_until("helm has ended", || {
            std::fs::read_to_string(format!("/proc/{helm}/stat"))
                .map_or(true, |stat| stat.contains(") Z "))
        });
    }
}

#[test]
fn it_finds_the_real_helm_behind_links_copies_and_scripts() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let (binary, bin) = (tools::binary(), Repo::new());
    let script = format!(
        "#!/bin/sh\n{} helm \"$@\" --set greeting=hi\n",
        binary.display()
    );
    bin.executable("script/helm", script)
        .symlink("link/helm", binary)
        .write("copy/.keep", "")
        .write("other/.keep", "");
    // Another version differs in size.
    Cmd::new("sh")
        .args([
            "-c",
            "cp \"$0\" copy/helm && cp \"$0\" other/helm && echo >>other/helm",
        ])
        .arg(binary)
        .dir(&bin)
        .ok();
    let decoys = ["link", "copy", "other", "script"]
        .map(|dir| bin.join(dir).display().to_string())
        .join(":");
    let call = |path: String| {
        tiphys(["helm", "template", "web", ".", "-f", "secrets.yaml"])
            .dir(repo.join("app"))
            .envs(key.env())
            .env("PATH", path)
    };
    let objects = call(format!("{decoys}:{}", Helm::V4.search_path())).objects();
    assert_eq!(objects.secret("web", "password"), "hunter2-secret");
    assert!(
        call(decoys.clone())
            .err()
            .contains("the real helm is not on PATH")
    );
    let error = call(decoys)
        .env("TIPHYS_HELM", bin.join("script/helm"))
        .err();
    assert!(error.contains("is missing or is this wrapper"), "{error}");
}

#[test]
fn it_does_not_wait_for_what_helm_leaves_running() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    // This holds stderr open until the checkout is removed.
    let script = "(while [ -e \"$0\" ]; do sleep 0.1; done) >/dev/null & printf bye >&2";
    let outcome = scripted(&repo, &key, script, "template -f secrets.yaml").run();
    assert_eq!(
        (outcome.status.code(), outcome.stderr.as_str()),
        (Some(0), "bye")
    );
}
