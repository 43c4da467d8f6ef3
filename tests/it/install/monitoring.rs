//! Alerts, dashboard and manual name only metrics that exist.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use tiphys::telemetry::metrics;

use crate::support::Objects;
use crate::support::project::{captures, read};

/// The name of every series, with its labels.
fn series() -> BTreeMap<String, BTreeSet<String>> {
    // A family is exported only once it has a member.
    metrics::render("default", "ok");
    metrics::phase("total", Duration::ZERO);
    metrics::cache_lookup("chart", true);
    metrics::remote_call("kms", true);
    metrics::refusal("path");
    metrics::warning("variable");
    metrics::sandbox_enforced("files", true);
    let text = metrics::encode();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    samples
        .map(|line| {
            (
                line.split(['{', ' ']).next().unwrap().into(),
                captures(r"(\w+)=", line),
            )
        })
        .collect()
}

fn queries(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => match fields.get("expr") {
            Some(query) => vec![query.as_str().unwrap()],
            None => fields.values().flat_map(queries).collect(),
        },
        _ => Vec::new(),
    }
}

#[test]
fn every_metric_and_label_in_a_query_exists() {
    let series = series();
    for file in ["alerts.yaml", "dashboard.json"] {
        let document = Objects::parse(&read(format!("manifests/monitoring/{file}")));
        let queries = queries(&document[0]);
        assert!(queries.len() > 5, "{file}");
        for query in queries {
            let selected = captures(r"(\w+)(?:=~?|!=)\x22", query);
            let grouped = captures(r"by \(([^)]+)\)", query);
            let labels = selected
                .iter()
                .chain(&grouped)
                .flat_map(|list| list.split(", "));
            let names = captures(r"(tiphys_\w+)", query);
            assert!(!names.is_empty(), "{query}");
            for name in names {
                let known = series
                    .get(&name)
                    .unwrap_or_else(|| panic!("{file}: no metric {name}"));
                labels.clone().for_each(|label| {
                    assert!(known.contains(label), "{file}: {name} has no label {label}")
                });
            }
        }
    }
}

#[test]
fn the_manual_lists_every_metric_and_alert() {
    let manual = read("docs/monitoring.md");
    let suffix = Regex::new("_(bucket|sum|count)$").unwrap();
    let names = series()
        .into_keys()
        .map(|name| suffix.replace(&name, "").into_owned());
    assert_eq!(captures(r"\| `(tiphys_\w+)`", &manual), names.collect());
    let alerts = captures(r"alert: (\w+)", &read("manifests/monitoring/alerts.yaml"));
    assert_eq!(captures(r"\| `(Tiphys\w+)`", &manual), alerts);
}
