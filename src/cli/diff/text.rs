//! A report for a terminal: what goes to stdout, and what to stderr.

use super::report::{AppReport, Report, Status};
use super::unified;

pub fn of_one(report: &Report, colour: bool) -> (String, String) {
    let (mut out, mut remarks) = (String::new(), remarks(&report.notes));
    for app in &report.apps {
        remarks += &self::remarks(&app.notes);
        match (app.status, &app.reason) {
            (Status::Skipped, Some(reason)) => remarks += &format!("tiphys: skipped: {reason}\n"),
            (_, Some(reason)) => remarks += &format!("tiphys: {reason}\n"),
            (_, None) => {}
        }
        if !app.objects.is_empty() {
            out += &diffs(app, colour);
            let count = |status| app.objects.iter().filter(|it| it.status == status).count();
            let [added, changed, removed] =
                [Status::Added, Status::Changed, Status::Removed].map(count);
            remarks += &format!("{added} added, {changed} changed, {removed} removed\n");
        }
    }
    (out, remarks)
}

pub fn of_many(report: &Report, colour: bool) -> (String, String) {
    let mut out = String::new();
    for app in report.apps.iter().filter(|it| it.status != Status::Same) {
        out += &format!("=== {}: {}\n", app.title(), app.status);
        for line in app
            .reason
            .iter()
            .chain(&app.notes)
            .flat_map(|it| it.lines())
        {
            out += &format!("# {line}\n");
        }
        out += &diffs(app, colour);
    }
    let totals = format!("apps: {}\n", report.totals());
    (out, remarks(&report.notes) + &failures(report) + &totals)
}

/// For the log of a job whose stdout goes elsewhere.
pub fn failures(report: &Report) -> String {
    let failed = report.apps.iter().filter(|it| it.status == Status::Failed);
    let line = |app: &AppReport| {
        let reason = app.reason.as_deref().unwrap_or_default();
        format!("tiphys: {}: {reason}\n", app.title())
    };
    failed.map(line).collect()
}

fn remarks(notes: &[String]) -> String {
    notes.iter().map(|note| format!("note: {note}\n")).collect()
}

fn diffs(app: &AppReport, colour: bool) -> String {
    let diffs = app.objects.iter().map(|it| &it.diff);
    diffs
        .map(|it| {
            if colour {
                unified::coloured(it)
            } else {
                it.clone()
            }
        })
        .collect()
}
