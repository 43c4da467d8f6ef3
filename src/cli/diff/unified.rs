//! Writes a unified diff in which secrets are compared, but never shown.
//!
//! The texts hold a numbered stand-in for each secret. Equal secrets have equal numbers, and the
//! numbers are not printed, so the output tells nothing about a secret except that it changed.

use std::time::Duration;

use similar::{DiffOp, DiffTag, TextDiff};

use crate::cli::local::Masker;

/// Brackets a stand-in's number. It is a noncharacter, which Unicode keeps for such internal use.
const BRACKET: char = '\u{fdd0}';
const CHANGED: &str = "<masked, changed>";
/// After this, the rest of an object's diff is correct but longer than it could be.
const PATIENCE: Duration = Duration::from_secs(5);

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

/// What to put in a text for the secret with this number.
pub fn stand_in(number: usize) -> String {
    format!("{BRACKET}{number}{BRACKET}")
}

/// The diff between two sides, each a label and a text.
pub fn diff(sides: &[(String, String); 2], context: usize) -> String {
    let [(old_label, old), (new_label, new)] = sides;
    let mut out = String::new();
    let mut line = |sign: &str, text: &str| out.extend([sign, text, "\n"]);
    line("--- ", old_label);
    line("+++ ", new_label);

    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_slices(&old, &new);
    for hunk in diff.grouped_ops(context) {
        line(
            "",
            &similar::udiff::UnifiedHunkHeader::new(&hunk).to_string(),
        );
        for (tag, before, after) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let (before, after) = (&old[before], &new[after]);
            let sign = if tag == DiffTag::Equal { " " } else { "-" };
            for text in before {
                line(sign, &readable(text));
            }
            for text in after.iter().filter(|_| tag != DiffTag::Equal) {
                line("+", &shown_after(text, before));
            }
        }
    }
    out
}

/// One result of [`diff`], for a terminal.
pub fn coloured(diff: &str) -> String {
    let line = |(number, line): (usize, &str)| match (number, line.chars().next()) {
        (0 | 1, _) => styled(BOLD, line),
        (_, Some('@')) => styled(CYAN, line),
        (_, Some('-')) => styled(RED, line),
        (_, Some('+')) => styled(GREEN, line),
        _ => format!("{line}\n"),
    };
    diff.lines().enumerate().map(line).collect()
}

fn styled(style: &str, line: &str) -> String {
    format!("\x1b[{style}m{line}\x1b[0m\n")
}

/// A text with stand-ins, as people see it.
pub fn readable(text: &str) -> String {
    shown(text, |_| false)
}

/// A new line. Its secrets are marked where they differ from those of the line that it replaces.
fn shown_after(line: &str, replaced: &[&str]) -> String {
    let Some((lead, _)) = line.split_once(BRACKET) else {
        return line.to_owned();
    };
    let key = |text: &str| text.split([':', '=']).next().map(str::to_owned);
    let earlier = replaced.iter().find(|earlier| {
        earlier
            .split_once(BRACKET)
            .is_some_and(|(other, _)| key(other) == key(lead))
    });
    shown(line, |number| {
        earlier.is_some_and(|earlier| {
            !earlier
                .split(BRACKET)
                .skip(1)
                .step_by(2)
                .any(|it| it == number)
        })
    })
}

fn shown(line: &str, has_changed: impl Fn(&str) -> bool) -> String {
    let piece = |(index, piece)| match index % 2 {
        0 => piece,
        _ if has_changed(piece) => CHANGED,
        _ => Masker::TEXT,
    };
    line.split(BRACKET).enumerate().map(piece).collect()
}
