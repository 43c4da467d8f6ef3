//! Finds the cause in what a failed helmfile printed.

use super::broker::{Broker, Ledger};
use super::environment::Environment;
use crate::process::Output;
use crate::request::Error;

/// The parts of helmfile's report on a failed command that say nothing, or say it again.
const NOISE: [&str; 5] = ["PATH:", "ARGS:", "EXIT STATUS", "STDERR:", "STDOUT:"];
const KEPT: [&str; 2] = ["ERROR:", "COMBINED OUTPUT:"];

/// How helmfile ends when an environment's secrets failed. The causes stand before it.
const ENVIRONMENT_SECRETS: &str = "failed loading environment secrets";

/// What sops, vals and the AWS SDKs make of the gateway's refusals.
const ECHOES: [&str; 5] = [
    "successful groups required",
    "Failed to get the data key",
    "AccessDenied",
    "expand awssecrets://",
    "expand awsssm://",
];

const MAX_LINES: usize = 20;

pub fn explain(environment: &Environment, output: &Output, mut ledger: Ledger) -> Error {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let report = final_report(&stderr);
    // Where helmfile only repeats the broker, the broker's words are the cause. Calls run in
    // parallel, so the choice among several must not depend on their order.
    let lost = report.is_some_and(|report| report.contains(ENVIRONMENT_SECRETS));
    let told = report.filter(|_| !lost).unwrap_or(&stderr);
    let repeated = Broker::faults_in(told).filter(|number| *number < ledger.faults.len());
    if let Some(number) = repeated.min_by_key(|number| ledger.faults[*number].to_string()) {
        return ledger.faults.swap_remove(number);
    }
    let mut refusals = environment.gateway.take_faults();
    if !refusals.is_empty() && ECHOES.iter().any(|echo| told.contains(echo)) {
        return refusals.swap_remove(0);
    }
    let said = match report {
        Some(report) if lost => {
            let before = last_lines(environment, output);
            let causes = before.lines().filter(|line| {
                !line.contains(ENVIRONMENT_SECRETS) && !line.starts_with("Decrypting secret")
            });
            let causes: Vec<_> = causes.collect();
            format!("{}\n{}", cause(environment, report), causes.join("\n"))
        }
        Some(report) => cause(environment, report),
        None => format!(
            "helmfile ended with {}: {}",
            output.status,
            last_lines(environment, output)
        ),
    };
    ledger.faults.sort_by_cached_key(Error::to_string);
    after(refusals.first().or(ledger.faults.first()), said)
}

/// A program may have swallowed the refusal that made it fail. That goes first, since an error is cut short.
pub fn after(refusal: Option<&Error>, said: String) -> Error {
    match refusal {
        Some(refusal) => Error::Program(format!("{refusal}\nAfter that: {said}")),
        None => Error::Program(said),
    }
}

fn cause(environment: &Environment, report: &str) -> String {
    // Masked before it is edited: a secret of several lines must still be whole.
    let report = environment.redactor.redact(report);
    let cause = condensed(&report);
    let dir = environment.target.tree().display(&environment.target.dir);
    let cause = match cause
        .strip_prefix("in ")
        .map(|rest| rest.trim_start_matches("./"))
    {
        Some(rest) if dir != "." && !rest.starts_with('/') => format!("{dir}/{rest}"),
        Some(rest) => rest.into(),
        None => cause.trim_start_matches("err: ").into(),
    };
    let mut lines = vec![cause.replace("stringTemplate:", "line ")];
    lines.extend(advice(environment, &cause));
    lines.join("\n")
}

/// What a script said last, with any advice.
pub fn last_lines(environment: &Environment, output: &Output) -> String {
    let text = environment
        .redactor
        .redact(&String::from_utf8_lossy(&output.stderr));
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    // Go prints a crash's cause first, and then pages of stacks.
    let crash = lines
        .iter()
        .find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
    let said = crash.map_or_else(
        || lines[lines.len().saturating_sub(MAX_LINES)..].join("\n"),
        |line| (*line).into(),
    );
    let said = if said.is_empty() {
        "no message; if it was killed, check the memory limit".into()
    } else {
        said
    };
    // helmfile crashes when the request for a remote file fails, and the reason is lost.
    let said = if crash.is_some() && text.contains("remote.HttpFileExists") {
        format!("{said}\nIt failed to connect to the URL of a remote file.")
    } else {
        said
    };
    let advice = advice(environment, &said);
    [said]
        .into_iter()
        .chain(advice)
        .collect::<Vec<_>>()
        .join("\n")
}

/// helmfile prints progress, and at the very end its error.
fn final_report(stderr: &str) -> Option<&str> {
    let starts = memchr::memchr_iter(b'\n', stderr.as_bytes()).map(|at| at + 1);
    let is_report = |at: &usize| {
        ["in ", "err: ", "Error: "]
            .iter()
            .any(|start| stderr[*at..].starts_with(start))
    };
    let candidates: Vec<usize> = [0].into_iter().chain(starts).filter(is_report).collect();
    let in_file = candidates
        .iter()
        .rev()
        .find(|at| names_a_file(&stderr[**at..]));
    in_file
        .or(candidates.last())
        .map(|at| stderr[*at..].trim_end())
}

/// A report starts with `in FILE: `. A line of the text that it quotes may start with "in " too.
fn names_a_file(report: &str) -> bool {
    let file = report
        .strip_prefix("in ")
        .and_then(|rest| rest.lines().next()?.split_once(": "));
    file.is_some_and(|(file, _)| file.contains(['.', '/']))
}

fn condensed(report: &str) -> String {
    let mut keep = true;
    let mut lines = Vec::new();
    for line in report.lines() {
        let heading = line.trim();
        if NOISE.contains(&heading) || KEPT.contains(&heading) {
            keep = KEPT.contains(&heading);
        } else if keep && !heading.is_empty() {
            lines.push(line);
        }
    }
    lines.join("\n")
}

fn advice(environment: &Environment, cause: &str) -> Vec<String> {
    let lower = cause.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let mut advice = Vec::new();
    if has(&["add the .gotmpl file extension"]) {
        advice.push("If the helmfile is a template, rename it to helmfile.yaml.gotmpl, or set HELMFILE_RENDER_YAML=true in plugin env.".into());
    }
    if has(&["no space left on device"]) {
        advice.push("Give the volume at ARGOCD_CMP_WORKDIR more room.".into());
    }
    if has(&["required env var"]) {
        advice.push("Set the variable in the Application's plugin env, or list the sidecar's under `env` in the configuration file.".into());
    }
    if has(&["not a git repository"]) {
        advice.push("helmfiles get .git only with `keepGit: true` in the configuration file, and only if the repo-server's reposerver.plugin.tar.exclusions lets it through.".into());
    }
    if environment.access.is_some() {
        let denied = has(&["permission denied", "operation not permitted"]);
        if denied && has(&["connect", "dial "]) || has(&["failed to connect", "couldn't connect"]) {
            let ports = &environment.target.scope.policy.ports;
            advice.push(format!("helmfiles may connect only to the TCP ports {ports:?}; others go under `ports` in the configuration file."));
        } else if denied {
            advice.push("helmfiles may read only their repository and the system's programs; other paths go under `readPaths` in the configuration file.".into());
        }
        if has(&[
            "could not read username",
            "authentication failed",
            "publickey",
        ]) && !environment.target.scope.policy.git_credentials
        {
            advice.push("git:: sources get the app's git credentials only with `gitCredentials: true` in the configuration file.".into());
        }
    }
    advice
}
