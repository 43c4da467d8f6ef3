//! A report as the comment on a pull request.
//!
//! Text from the repository stands only in a fence that is longer than any of its own, or with
//! every sign escaped.

use super::report::{AppReport, Report, Status, totals};

const CUT: &str = "\n… cut to fit a comment\n";
/// The least of a diff that is worth its frame.
const LEAST_BODY: usize = 300;
/// How many bytes of names and of a reason stand on one line.
const MAX_LINE: usize = 1500;

/// Apps with the same change, of which the first is shown.
type Group<'a> = Vec<&'a AppReport>;

/// At most `limit` bytes.
pub fn write(report: &Report, limit: usize) -> String {
    let groups = groups(report);
    let mut out = format!("### Argo CD apps: {}\n\n", report.totals());
    let mut lines: Vec<_> = report
        .notes
        .iter()
        .map(|it| format!("> {}\n\n", escaped(it, MAX_LINE)))
        .collect();
    if !groups.is_empty() {
        lines.push("| Status | Apps | Objects or reason |\n|---|---|---|\n".into());
        lines.extend(groups.iter().map(row));
    }
    let fitting = count_fitting(lines.iter().map(String::len), limit / 2);
    out.extend(lines[..fitting].iter().map(String::as_str));
    if fitting < lines.len() {
        out += &format!("\n… and {} more lines\n", lines.len() - fitting);
    }

    let folds: Vec<_> = groups.iter().filter_map(Fold::of).collect();
    let room = limit.saturating_sub(out.len() + 200);
    let shown = count_fitting(folds.iter().map(|it| it.size(LEAST_BODY)), room);
    // Long diffs share evenly what the short ones leave.
    let size = |most: usize| folds[..shown].iter().map(|it| it.size(most)).sum::<usize>();
    let sizes: Vec<_> = (LEAST_BODY..=limit).step_by(100).collect();
    let most = sizes[sizes
        .partition_point(|most| size(*most) <= room)
        .saturating_sub(1)];
    out.extend(folds[..shown].iter().map(|it| it.write(most)));
    if shown < folds.len() {
        let count = folds.len() - shown;
        out += &format!(
            "\n{count} more diffs were cut to fit a comment; `tiphys diff` without `--format` prints all.\n"
        );
    }
    out
}

/// How many of the first `sizes` fit in `room`.
fn count_fitting(sizes: impl Iterator<Item = usize>, room: usize) -> usize {
    let fitting = sizes.scan(room, |left, size| {
        left.checked_sub(size).map(|rest| *left = rest)
    });
    fitting.count()
}

fn groups(report: &Report) -> Vec<Group<'_>> {
    let mut groups: Vec<(Vec<String>, Group)> = Vec::new();
    for app in report.apps.iter().filter(|it| it.status != Status::Same) {
        let change = essence(app);
        match groups.iter_mut().find(|(other, _)| *other == change) {
            Some((_, group)) => group.push(app),
            None => groups.push((change, vec![app])),
        }
    }
    groups.sort_by_key(|(_, group)| group[0].status);
    groups.into_iter().map(|(_, group)| group).collect()
}

/// The fields and lines that change, without the names that tell one app from another.
fn essence(app: &AppReport) -> Vec<String> {
    let mut lines = vec![app.status.to_string()];
    lines.extend(app.reason.iter().chain(&app.notes).cloned());
    let mut objects = Vec::new();
    for object in &app.objects {
        let changed = object
            .diff
            .lines()
            .skip(2)
            .filter(|it| it.starts_with(['+', '-']));
        let mut text = format!("{} {}", object.status, object.kind);
        let names = [&object.name, &app.name, &app.namespace];
        for field in &object.fields {
            text += &names.iter().fold(format!("\n{field}"), |field, name| {
                without_word(&field, name)
            });
        }
        for line in changed {
            // A value that happens to be a name is part of the change.
            let is_name = object.status != Status::Changed || line.contains(&app.name);
            let names = names.into_iter().filter(|_| is_name);
            text += &names.fold(format!("\n{line}"), |line, name| without_word(&line, name));
        }
        objects.push(text);
    }
    objects.sort();
    lines.extend(objects);
    lines
}

fn without_word(text: &str, word: &str) -> String {
    let (mut out, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(word).filter(|_| !word.is_empty()) {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            out.extend([&text[done..at], "\0"]);
            done = at + word.len();
        }
    }
    out + &text[done..]
}

fn row(group: &Group) -> String {
    let first = group[0];
    let detail = match (&first.reason, first.notes.first()) {
        (Some(reason), _) => escaped(reason.lines().next().unwrap_or_default(), 400),
        (None, Some(note)) if first.objects.is_empty() => escaped(note, 400),
        _ => totals(first.objects.iter().map(|it| it.status)),
    };
    format!(
        "| {} | {} | {detail} |\n",
        first.status,
        names(group, usize::MAX)
    )
}

/// The first `most` of them, as far as they fit on a line.
fn names(group: &Group, most: usize) -> String {
    let name = |app: &&AppReport| format!("<code>{}</code>", escaped(&app.title(), 260));
    let names: Vec<_> = group.iter().take(most).map(name).collect();
    let fitting = count_fitting(names.iter().map(String::len), 4 * MAX_LINE).max(1);
    match (names[..fitting].join(", "), group.len() - fitting) {
        (shown, 0) => shown,
        (shown, more) => format!("{shown} and {more} more"),
    }
}

/// One line of about `most` bytes at most, in which nothing is Markdown or HTML, or calls a user.
fn escaped(text: &str, most: usize) -> String {
    let mut out = String::new();
    for c in text.chars() {
        match c {
            _ if out.len() > most => return out + "…",
            _ if c.is_alphanumeric() || " -.,/;:'=".contains(c) => out.push(c),
            _ if c.is_control() || c.is_whitespace() => out.push(' '),
            '@' => out.push_str("@&#8203;"),
            _ => out.push_str(&format!("&#{};", u32::from(c))),
        }
    }
    out
}

/// A group's notes and diffs, folded.
struct Fold {
    head: String,
    body: String,
    foot: String,
}

impl Fold {
    fn of(group: &Group) -> Option<Self> {
        let first = group[0];
        let is_short = |reason: &String| first.status == Status::Skipped && reason.len() < 200;
        let reason = first.reason.iter().filter(|it| !is_short(it));
        let remarks = reason.chain(&first.notes).flat_map(|it| it.lines());
        let mut body: String = remarks.map(|line| format!("# {line}\n")).collect();
        body.extend(first.objects.iter().map(|it| &*it.diff));
        let longest = body.split(|c| c != '`').map(str::len).max();
        let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
        let alike = if group.len() > 1 {
            " alike, shown for the first"
        } else {
            ""
        };
        let title = format!("{}: {}{alike}", names(group, 3), first.status);
        (!body.is_empty()).then(|| Self {
            head: format!("\n<details>\n<summary>{title}</summary>\n\n{fence}diff\n"),
            body,
            foot: format!("{fence}\n\n</details>\n"),
        })
    }

    fn size(&self, most: usize) -> usize {
        self.head.len() + self.body.len().min(most) + self.foot.len()
    }

    /// With at most `most` bytes between the fences.
    fn write(&self, most: usize) -> String {
        if self.body.len() <= most {
            return [&*self.head, &self.body, &self.foot].concat();
        }
        let start = &self.body[..self.body.floor_char_boundary(most - CUT.len())];
        let lines = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
        [&*self.head, lines, CUT, &self.foot].concat()
    }
}
