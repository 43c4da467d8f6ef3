//! Cuts a program's output into documents, and tools' chatter off their ends.

use std::sync::LazyLock;

use regex::Regex;

/// How helm names the template of the document that follows.
pub(super) const SOURCE: &str = "# Source: ";

/// The lines that helm, helmfile and helm-secrets print about their work.
const CHATTER: &[&str] = &[
    r#"removed ['"‘].*['"’]$"#,
    r"\[helm-secrets\] ",
    r"(Pulled|Pulling|Digest|Signed by|Using Key With Fingerprint|Chart Hash Verified):? \S",
    r"(Adding repo|Updating repo|Logging in to registry|Login Succeeded)\b",
    r"(Building dependency|Templating|Fetching|Exporting) \S",
    r"Decrypting \S",
    r#"".*" (has been added to your repositories|already exists with the same configuration)"#,
    r"(Hang tight while we grab|Getting updates for unmanaged Helm repositories)",
    r"\.\.\.Successfully got an update from ",
    r"Update Complete\. ",
    r"(Saving \d+ charts|Deleting outdated charts)$",
    r"Downloading \S+ from repo ",
    r"Already downloaded \S+ from repo ",
    r"Dependency \S+ did not declare a repository",
    r"wrote \S+$",
    r"(WARNING|Warning): ",
    r"(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d )?\w+\.go:\d+: ",
    r"(time=\S+ )?level=(DEBUG|INFO|WARN) msg=",
];

static CHATTER_LINE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("^(?:{})", CHATTER.join("|"))).ok());

/// The text between two separators.
pub(super) struct Document<'a> {
    pub text: &'a str,
    /// Its own `# Source:`, or the last one: a file in `crds/` has one for all its documents.
    pub template: Option<&'a str>,
}

/// The documents of `output`, without the chatter ahead of each.
pub(super) fn documents(output: &str) -> Vec<Document<'_>> {
    let mut template = None;
    let mut documents = Vec::new();
    for (_, piece) in pieces(output) {
        let text = without_leading_chatter(piece.trim_start_matches('\u{feff}'));
        let mut header = text.lines().take_while(|line| is_blank_or_comment(line));
        if let Some(source) = header.find_map(|line| line.strip_prefix(SOURCE)) {
            template = Some(source.trim());
            if source.trim().ends_with("/templates/NOTES.txt") {
                continue;
            }
        }
        if !text.is_empty() {
            documents.push(Document { text, template });
        }
    }
    documents
}

/// Splits at `---` and `...`, which end a document wherever they start a line. Each piece comes
/// with its offset.
pub(super) fn pieces(output: &str) -> Vec<(usize, &str)> {
    let line_starts = memchr::memchr_iter(b'\n', output.as_bytes()).map(|end| end + 1);
    let mut pieces = Vec::new();
    let mut from = 0;
    for start in std::iter::once(0).chain(line_starts) {
        if !matches!(output.as_bytes().get(start), Some(b'-' | b'.' | 0xef)) {
            continue;
        }
        let line = output[start..].trim_start_matches('\u{feff}');
        if let Some(rest) = line.strip_prefix("---").or(line.strip_prefix("..."))
            && (rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#']))
        {
            pieces.push((from, &output[from..start]));
            from = output.len() - rest.trim_start_matches([' ', '\t']).len();
        }
    }
    pieces.push((from, &output[from..]));
    pieces
}

fn without_leading_chatter(text: &str) -> &str {
    let mut start = 0;
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        if line.starts_with(SOURCE) {
            break;
        } else if is_chatter(line) || (start == at && line.trim().is_empty()) {
            start = at + line.len();
        } else if !is_blank_or_comment(line) {
            break;
        }
        at += line.len();
    }
    &text[start..]
}

/// `text` without the chatter or notes that follow its last value, if it seems to have any.
/// They may yet be the end of a quoted string, which only a parser can tell.
pub(super) fn without_trailing_chatter(text: &str) -> Option<&str> {
    let mut end = start_of_notes(text);
    let mut at = end.unwrap_or(text.len());
    for line in text[..at].split_inclusive('\n').rev() {
        at -= line.len();
        // On its own, a line that reads as a key is the object's.
        let pulled = || {
            text[..at]
                .lines()
                .next_back()
                .is_some_and(|it| it.starts_with("Pulled: "))
        };
        let is_key = line
            .split(' ')
            .next()
            .is_some_and(|word| word.ends_with(':'));
        let paired = (line.starts_with("Digest: ") && pulled())
            || (line.starts_with("Pulled: ") && end == Some(at + line.len()));
        if paired || (!is_key && is_chatter(line)) {
            end = Some(at);
        } else if !line.trim().is_empty() {
            break;
        }
    }
    end.map(|end| &text[..end])
}

/// A chart's notes are free text after a line `NOTES:`, unless that is plainly a key of an object.
fn start_of_notes(text: &str) -> Option<usize> {
    let start = memchr::memmem::find_iter(text.as_bytes(), "NOTES:")
        .find(|&at| at == 0 || text[..at].ends_with('\n'))?;
    let mut lines = text[start..].lines();
    let is_heading = lines.next()?.trim_end() == "NOTES:";
    let is_field = |line: &str| {
        let key = line.split_once(':').map_or("", |(key, _)| key);
        [
            "apiVersion",
            "kind",
            "metadata",
            "spec",
            "data",
            "stringData",
            "items",
        ]
        .contains(&key)
    };
    let is_value = start > 0
        && lines
            .clone()
            .all(|line| line.is_empty() || line.starts_with(' '));
    (is_heading && !is_value && !lines.any(is_field)).then_some(start)
}

fn is_chatter(line: &str) -> bool {
    // Nearly every line that gets here is one of these, and so most renders compile no pattern.
    let ordinary = line.starts_with([' ', '#', '-', '\r', '\n'])
        || line.split_once(':').is_some_and(|(key, _)| {
            key.starts_with(|c: char| c.is_ascii_lowercase())
                && key.chars().all(char::is_alphanumeric)
        });
    !ordinary
        && CHATTER_LINE
            .as_ref()
            .is_some_and(|it| it.is_match(line.trim_end()))
}

fn is_blank_or_comment(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}
