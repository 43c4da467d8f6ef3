//! Which values a file encrypts.

use std::fmt::Write;

use regex::bytes::Regex;

/// The metadata fields that set a rule. A file has at most one.
pub const FIELDS: [&str; 6] = [
    "unencrypted_suffix",
    "encrypted_suffix",
    "unencrypted_regex",
    "encrypted_regex",
    "unencrypted_comment_regex",
    "encrypted_comment_regex",
];

/// A key or comment that matches marks its entry and everything below it.
pub struct Rule<'a> {
    encrypts_marked: bool,
    test: Test<'a>,
}

enum Test<'a> {
    Suffix(&'a str),
    Key(Regex),
    Comment(Regex),
    /// sops takes a broken expression to match nothing.
    Never,
}

impl<'a> Rule<'a> {
    pub fn new(field: &str, value: &'a str) -> Self {
        let regex = || Regex::new(&translate(value)?).ok();
        let test = if field.ends_with("_suffix") {
            Test::Suffix(value)
        } else if field.ends_with("_comment_regex") {
            regex().map_or(Test::Never, Test::Comment)
        } else {
            regex().map_or(Test::Never, Test::Key)
        };
        Self {
            encrypts_marked: field.starts_with("encrypted"),
            test,
        }
    }

    pub fn marks_key(&self, key: &str) -> bool {
        match &self.test {
            Test::Suffix(suffix) => key.ends_with(suffix),
            Test::Key(regex) => regex.is_match(key.as_bytes()),
            Test::Comment(_) | Test::Never => false,
        }
    }

    pub fn marks_comment(&self, text: &[u8]) -> bool {
        matches!(&self.test, Test::Comment(regex) if regex.is_match(text))
    }

    pub fn encrypts(&self, marked: bool) -> bool {
        marked == self.encrypts_marked
    }
}

/// Go's regular expression in the syntax of the `regex` crate; `None` if Go refuses it.
fn translate(go: &str) -> Option<String> {
    let mut out = String::new();
    let mut rest = go;
    while let Some(c) = take(&mut rest) {
        match c {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                quoted.chars().for_each(|c| literal(c, &mut out));
                rest = after;
            }
            '\\' if rest.starts_with(['b', 'B', 'A', 'z']) => {
                write!(out, "(?-u:\\{})", take(&mut rest)?).ok()?;
            }
            '\\' => match named_class(&mut rest) {
                Some(class) => out.push_str(&class),
                None => literal(escaped(&mut rest)?, &mut out),
            },
            '[' => class(&mut rest, &mut out)?,
            '{' => match rest.split_once('}').filter(|(counts, _)| repeats(counts)) {
                Some((counts, after)) => {
                    write!(out, "{{{counts}}}").ok()?;
                    rest = after;
                }
                None => literal(c, &mut out),
            },
            _ => out.push(c),
        }
    }
    Some(out)
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn literal(c: char, out: &mut String) {
    out.push_str(&format!("\\x{{{:x}}}", u32::from(c)));
}

fn repeats(counts: &str) -> bool {
    let number = |text: &str| {
        !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_digit())
            && (text == "0" || !text.starts_with('0'))
    };
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    number(least) && (most.is_empty() || number(most))
}

/// After a backslash: `\d`, `\s` and `\w`, which are ASCII in Go, and `\p`.
fn named_class(rest: &mut &str) -> Option<String> {
    let mut after = *rest;
    let letter = take(&mut after)?;
    let mut negated = letter.is_ascii_uppercase();
    let members = match letter.to_ascii_lowercase() {
        'd' => "0-9".to_owned(),
        's' => r"\t\n\f\r ".to_owned(),
        'w' => "0-9A-Za-z_".to_owned(),
        'p' => match after.strip_prefix('{') {
            Some(braced) => {
                let name;
                (name, after) = braced.split_once('}')?;
                negated ^= name.starts_with('^');
                format!("\\p{{{}}}", name.trim_start_matches('^'))
            }
            None => format!("\\p{}", take(&mut after)?),
        },
        _ => return None,
    };
    *rest = after;
    Some(format!("[{}{members}]", if negated { "^" } else { "" }))
}

/// After a backslash: one character.
fn escaped(rest: &mut &str) -> Option<char> {
    let octal = rest
        .bytes()
        .take(3)
        .take_while(|byte| (b'0'..=b'7').contains(byte))
        .count();
    let (digits, radix);
    if octal > 1 || rest.starts_with('0') {
        (digits, *rest) = rest.split_at(octal);
        radix = 8;
    } else if let Some(hex) = rest.strip_prefix('x') {
        (digits, *rest) = match hex.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => hex.split_at_checked(2)?,
        };
        radix = 16;
    } else {
        return match take(rest)? {
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
        };
    }
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}

/// After a `[`. Go has no nested classes and no set operators, so every member is spelt out.
fn class(rest: &mut &str, out: &mut String) -> Option<()> {
    let member = |rest: &mut &str| match take(rest)? {
        '\\' => escaped(rest),
        c => Some(c),
    };
    out.push('[');
    if rest.starts_with('^') {
        out.push(take(rest)?);
    }
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|s| s.split_once(":]")) {
            write!(out, "[:{name}:]").ok()?;
            *rest = after;
        } else if let Some(mut after) = rest.strip_prefix('\\')
            && let Some(class) = named_class(&mut after)
        {
            out.push_str(&class);
            *rest = after;
        } else {
            literal(member(rest)?, out);
            if rest.starts_with('-') && !rest.starts_with("-]") {
                out.push(take(rest)?);
                literal(member(rest)?, out);
            }
        }
        if rest.starts_with(']') {
            out.push(take(rest)?);
            return Some(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Rule;

    #[test]
    fn expressions_mean_what_they_mean_in_go() {
        for (expression, matching, other) in [
            (r"^(\Qa.b\E|x{)$", "a.b", "axb"),
            (r"^x{,2}$", "x{,2}", "xx"),
            (r"^x{1,2}$", "xx", "xxx"),
            (r"^\w+$", "key_1", "clé"),
            (r"^[\w-]+$", "a-b", "é"),
            (r"^\D$", "٣", "3"),
            (r"\bkey", "ékey", "akey"),
            (r"^[a&&b]$", "&", "c"),
            (r"^[][]$", "[", "a"),
            (r"^[^[:digit:]]$", "a", "1"),
            (r"^\<\101\x42\>$", "<AB>", "AB"),
            (r"(?i)^\p{^Greek}ass", "PASS", "πass"),
        ] {
            let rule = Rule::new("encrypted_regex", expression);
            assert!(rule.marks_key(matching), "{expression} on {matching}");
            assert!(!rule.marks_key(other), "{expression} on {other}");
        }
        assert!(!Rule::new("encrypted_regex", "a|(").marks_key("a"));
    }
}
