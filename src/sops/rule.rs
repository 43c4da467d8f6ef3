//! Which values a file encrypts.

use std::fmt::Write;

use regex::bytes::{Regex, RegexBuilder};

use super::Error;

/// Compiled sizes, each with the bytes that it may match in one file. At worst, matching takes
/// time in proportion to their product.
const BUDGETS: [(usize, usize); 2] = [(16 << 10, 2 << 20), (256 << 10, 128 << 10)];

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
pub struct Coverage<'a> {
    encrypts_marked: bool,
    test: Test<'a>,
}

enum Test<'a> {
    Suffix(&'a str),
    Key(Expression),
    Comment(Expression),
    /// sops takes a broken expression to match nothing.
    Never,
}

impl<'a> Coverage<'a> {
    pub fn new(field: &str, value: &'a str) -> Result<Self, Error> {
        let test = if field.ends_with("_suffix") {
            Test::Suffix(value)
        } else if field.ends_with("_comment_regex") {
            Expression::new(value)?.map_or(Test::Never, Test::Comment)
        } else {
            Expression::new(value)?.map_or(Test::Never, Test::Key)
        };
        Ok(Self {
            encrypts_marked: field.starts_with("encrypted"),
            test,
        })
    }

    pub fn marks_key(&mut self, key: &str) -> Result<bool, Error> {
        match &mut self.test {
            Test::Suffix(suffix) => Ok(key.ends_with(*suffix)),
            Test::Key(expression) => expression.matches(key.as_bytes()),
            Test::Comment(_) | Test::Never => Ok(false),
        }
    }

    pub fn marks_comment(&mut self, text: &[u8]) -> Result<bool, Error> {
        match &mut self.test {
            Test::Comment(expression) => expression.matches(text),
            _ => Ok(false),
        }
    }

    pub fn encrypts(&self, marked: bool) -> bool {
        marked == self.encrypts_marked
    }
}

struct Expression {
    regex: Regex,
    bytes_left: usize,
}

impl Expression {
    /// `None` for a broken one.
    fn new(go: &str) -> Result<Option<Self>, Error> {
        let Some(pattern) = translate(go) else {
            return Ok(None);
        };
        for (size, bytes_left) in BUDGETS {
            match RegexBuilder::new(&pattern).size_limit(size).build() {
                Ok(regex) => return Ok(Some(Self { regex, bytes_left })),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => return Ok(None),
            }
        }
        Err(Error::CostlyRule)
    }

    fn matches(&mut self, text: &[u8]) -> Result<bool, Error> {
        let left = self.bytes_left.checked_sub(text.len());
        self.bytes_left = left.ok_or(Error::CostlyRule)?;
        Ok(self.regex.is_match(text))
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
    use super::{Coverage, Error};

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
            let mut rule = Coverage::new("encrypted_regex", expression).unwrap();
            assert!(
                rule.marks_key(matching).unwrap(),
                "{expression} on {matching}"
            );
            assert!(!rule.marks_key(other).unwrap(), "{expression} on {other}");
        }
        assert!(
            !Coverage::new("encrypted_regex", "a|(")
                .unwrap()
                .marks_key("a")
                .unwrap()
        );
    }

    #[test]
    fn the_work_of_an_expression_is_bounded() {
        let rule = |expression| Coverage::new("unencrypted_regex", expression);
        assert_eq!(
            rule("(?:[ab]{1,1000}){1,30}c").err(),
            Some(Error::CostlyRule)
        );
        let key = "x".repeat(100_000);
        for (expression, fitting) in [("^(data|stringData)$", 20), ("[ab]{1,1000}c", 1)] {
            let mut rule = rule(expression).unwrap();
            for _ in 0..fitting {
                assert_eq!(rule.marks_key(&key), Ok(false), "{expression}");
            }
            assert_eq!(rule.marks_key(&key), Err(Error::CostlyRule), "{expression}");
        }
    }
}
