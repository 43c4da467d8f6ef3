//! What both readers of an index share: the table's lines, and their faults.

/// How much of the text is kept, so that the full parser can start over without a second download.
pub const REPLAY: usize = 1 << 20;

/// Why a text gave no table.
#[derive(Debug)]
pub enum Unread {
    /// Only the full parser can read it, and its start is gone: send it again with `thorough`.
    Unusual,
    TooLarge,
    Malformed(String),
}

const SEPARATORS: [char; 2] = ['\t', '\n'];

pub fn add_chart(table: &mut String, name: &str) {
    table.extend(["\n", &name.replace(SEPARATORS, " ")]);
}

pub fn add_version(table: &mut String, fields: [&str; 3]) {
    let [version, digest, url] = fields;
    if !version.is_empty()
        && !url.is_empty()
        && !fields.iter().any(|field| field.contains(SEPARATORS))
    {
        table.extend(["\t", version, "\t", digest, "\t", url]);
    }
}

/// Whether helm keeps an entry with this `name` and `type`. It skips others as if they were not there.
pub fn is_valid(name: &str, kind: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && !name.contains('/')
        && matches!(kind, "" | "application" | "library")
}

/// Likewise for the `alias` of one of its dependencies.
pub fn is_valid_alias(alias: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    alias.bytes().all(allowed)
}
