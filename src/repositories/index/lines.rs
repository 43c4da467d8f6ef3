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
