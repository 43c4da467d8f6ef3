//! Picks a mode from the name that the program was started under.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use tiphys::{cli, process, shim, source, wrapper};

fn main() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    if args.is_empty() {
        args.push("tiphys".into());
    }
    // The first two modes run dozens of times per request: no runtime, no logger.
    if let Some(status) = process::supervise(&args).or_else(|| shim::run(&args)) {
        return status;
    }
    if let Some(status) = source::kustomize::play_ksops(&args) {
        return status;
    }
    let name = Path::new(&args[0])
        .file_name()
        .and_then(|name| name.to_str());
    match name {
        Some("helm") => return wrapper::run(&args[1..]),
        Some("ecr-login") => drop(args.splice(..1, ["tiphys", "ecr", "login"].map(OsString::from))),
        _ if args.get(1).is_some_and(|word| word == "helm") => return wrapper::run(&args[2..]),
        _ => {}
    }
    cli::run(args)
}
