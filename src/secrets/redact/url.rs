//! Credentials in URLs, which no file told us about.

use std::ops::Range;

/// A query parameter whose name holds one of these words carries a credential.
const SECRET_WORDS: [&str; 8] = [
    "token",
    "secret",
    "password",
    "passwd",
    "sshkey",
    "apikey",
    "credential",
    "signature",
];

/// The user information and secret query values of every URL in `text`.
pub fn credentials(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut done = 0;
    while let Some(at) = text[done..].find("://") {
        let start = done + at + 3;
        // A URL inside this one, as after `secrets://`, gets its own turn.
        let rest = text[start..].split("://").next().unwrap_or_default();
        let ends = |c: char| c.is_whitespace() || "\"`<>".contains(c);
        let url = rest.split(ends).next().unwrap_or_default();
        ranges.extend(user_information(url).map(|length| start..start + length));
        let mut offset = start;
        for (index, part) in url.split(['?', '&']).enumerate() {
            if let Some((name, value)) = part.split_once('=').filter(|_| index > 0)
                && is_secret(name)
                && let value = value.trim_end_matches([':', ',', ')', '\'', '\\'])
                && !value.is_empty()
            {
                let value_start = offset + name.len() + 1;
                ranges.push(value_start..value_start + value.len());
            }
            offset += part.len() + 1;
        }
        done = start;
    }
    ranges
}

/// As [`credentials`], without the user's name before a password and the image's before a digest.
pub fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let all = credentials(text).into_iter();
    all.filter(|range| !text[range.end..].starts_with("@sha256:"))
        .map(|range| match text[range.clone()].split_once(':') {
            // Before these two, the name is a token.
            Some((_, "" | "x-oauth-basic")) => range,
            Some((user, _)) if text[..range.start].ends_with("://") => {
                range.start + user.len() + 1..range.end
            }
            _ => range,
        })
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    name == "sig" || SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// The length of what stands before the host.
fn user_information(url: &str) -> Option<usize> {
    let authority = url.split('/').next()?;
    let length = authority.rfind('@').or_else(|| {
        // A password with an unescaped slash looks like a port that is no number.
        let (_, port) = authority
            .rsplit_once(':')
            .filter(|_| !authority.starts_with('['))?;
        port.parse::<u16>().is_err().then(|| url.find('@'))?
    })?;
    (length > 0 && &url[..length] != "git").then_some(length)
}
