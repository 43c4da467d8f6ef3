//! Keeps the manual in step with the code. The metrics' table is checked with the manifests.

use std::collections::BTreeSet;

use regex::Regex;
use tiphys::config::Config;

use crate::interface;
use crate::support::project::{captures, files_of_type, read, source};
use crate::support::tools::checkout;
use crate::support::{Repo, tiphys};

/// The names in backquotes in the first column of a section's tables.
fn listed(page: &str, heading: &str) -> BTreeSet<String> {
    let page = read(page);
    let section = page
        .split_once(heading)
        .unwrap()
        .1
        .split("\n## ")
        .next()
        .unwrap();
    let cells = section
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    cells.flat_map(|cell| captures("`([^`]+)`", cell)).collect()
}

fn reference(heading: &str) -> BTreeSet<String> {
    listed("docs/reference.md", &format!("\n## {heading}\n"))
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let (mut commands, mut flags) = (BTreeSet::new(), BTreeSet::new());
    for (name, command) in interface::commands() {
        let longs = command.get_arguments().filter_map(clap::Arg::get_long);
        flags.extend(longs.map(|long| format!("--{long}")));
        commands.extend((!command.has_subcommands()).then_some(name));
    }
    let words = |usage: &String| {
        usage
            .split(' ')
            .take_while(|word| word.starts_with(char::is_lowercase))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        reference("Commands")
            .iter()
            .map(words)
            .collect::<BTreeSet<_>>(),
        commands
    );
    assert_eq!(
        captures(
            r"(--[a-z-]+)",
            &Vec::from_iter(reference("Flags")).join(" ")
        ),
        flags
    );
}

#[test]
fn the_reference_has_every_parameter_and_variable() {
    assert_eq!(
        reference("Plugin parameters"),
        interface::parameters().into_keys().collect()
    );
    let ours = reference("Environment variables")
        .into_iter()
        .filter(|name| name.starts_with("TIPHYS_"));
    assert_eq!(
        ours.collect::<BTreeSet<_>>(),
        captures(r#""(TIPHYS_[A-Z0-9_]+)""#, &source())
    );
}

#[test]
fn the_reference_has_every_configuration_key_and_its_example_is_valid() {
    assert_eq!(
        reference("Configuration file"),
        interface::configuration_keys()
    );

    let page = read("docs/reference.md");
    let example = page
        .split_once("```yaml\n")
        .unwrap()
        .1
        .split("```")
        .next()
        .unwrap();
    assert!(Config::parse(example).unwrap().projects.is_some());
}

#[test]
fn every_message_under_troubleshooting_is_in_the_code() {
    let source = Regex::new(r"\\\n\s*")
        .unwrap()
        .replace_all(&source(), "")
        .into_owned();
    let messages = [
        "Sources and parameters",
        "Secrets",
        "Charts",
        "Output",
        "The sidecar",
    ]
    .map(|heading| listed("docs/troubleshooting.md", &format!("\n## {heading}\n")));
    assert!(messages.iter().all(|section| !section.is_empty()));
    let gone: Vec<_> = messages
        .iter()
        .flatten()
        .filter(|message| !source.contains(*message))
        .collect();
    assert!(gone.is_empty(), "{gone:#?}");
}

#[test]
fn every_link_leads_somewhere() {
    let top = ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"].map(checkout);
    for page in files_of_type("docs", "md").chain(top) {
        for link in captures(r"\]\(([^):]+)\)", &read(&page)) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.display());
            let slug = |heading: &String| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let found = anchor.is_empty()
                || captures(r"(?m)^#+ (.*)", &read(target))
                    .iter()
                    .any(|heading| slug(heading) == anchor);
            assert!(found, "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_examples_render_with_the_demo_key() {
    let repo = Repo::new();
    repo.copy("examples", checkout("examples"));
    let render = |application| {
        let command = tiphys(["render", "--application", application]).dir(&repo);
        command
            .env("SOPS_AGE_KEY_FILE", repo.join("examples/demo-age-key.txt"))
            .objects()
    };
    let shop = render("examples/applications/helmfile.yaml");
    assert_eq!(shop.secret("web", "PASSWORD"), "demo-production-password");
    assert_eq!(
        shop.find("Secret", "cache")["metadata"]["namespace"],
        "shop-data"
    );
    assert_eq!(
        render("examples/applications/chart.yaml").secret("mailer-smtp", "password"),
        "demo-smtp-password"
    );
    assert_eq!(
        render("examples/applications/kustomize.yaml").secret("billing-db", "PASSWORD"),
        "demo-database-password"
    );
    assert_eq!(
        render("examples/applications/directory.yaml").secret("deploy-token", "token"),
        "demo-deploy-token"
    );
}
