//! The single assignments in helm's `--set` flags.
//!
//! helm applies such flags kind by kind, whatever their order, and all of them after the value files.

use serde_json::Value;

/// The kinds of flag, in the order in which helm applies them.
pub const SET_FLAGS: [&str; 5] = ["set-json", "set", "set-string", "set-file", "set-literal"];

/// One step of a path into the values.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Into a map.
    Key(String),
    /// Into a list.
    Index(usize),
}

/// `PATH=VALUE`, each as it was spelled.
pub struct Assignment<'a> {
    /// The path.
    pub key: &'a str,
    /// The value.
    pub value: &'a str,
}

impl<'a> Assignment<'a> {
    /// Those in the argument of one of [`SET_FLAGS`]. `None` for what helm will refuse.
    pub fn all(flag: &str, mut text: &'a str) -> Option<Vec<Self>> {
        let mut all = Vec::new();
        while !text.is_empty() {
            let (key, rest) = text.split_at(unescaped(text, '=')?);
            let rest = &rest[1..];
            let start = match flag {
                "set-literal" => rest.len(),
                "set-json" => {
                    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
                    values
                        .next()
                        .and_then(Result::ok)
                        .map_or(0, |_| values.byte_offset())
                }
                _ if rest.starts_with('{') => unescaped(rest, '}')?,
                _ => 0,
            };
            let end = unescaped(&rest[start..], ',').map_or(rest.len(), |end| start + end);
            all.push(Self {
                key,
                value: &rest[..end],
            });
            text = rest.get(end + 1..).unwrap_or_default();
        }
        Some(all)
    }

    /// The items of a value that is spelled `{a,b}`.
    pub fn items(&self) -> Option<Vec<String>> {
        let inside = self.value.strip_prefix('{')?.strip_suffix('}')?;
        let (mut items, mut item) = (Vec::new(), String::new());
        let mut chars = inside.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => item.extend(chars.next()),
                ',' => items.push(std::mem::take(&mut item)),
                _ => item.push(c),
            }
        }
        items.push(item);
        Some(items)
    }
}

/// The steps of a path such as `a.b\.c[0]`.
pub fn steps(path: &str) -> Vec<Step> {
    let (mut steps, mut key) = (Vec::new(), String::new());
    let mut chars = path.chars();
    while let Some(c) = chars.next() {
        if matches!(c, '.' | '[') && !key.is_empty() {
            steps.push(Step::Key(std::mem::take(&mut key)));
        }
        match c {
            '\\' => key.extend(chars.next()),
            '.' => {}
            '[' => {
                let digits: String = chars.by_ref().take_while(|c| *c != ']').collect();
                steps.push(digits.parse().map_or(Step::Key(digits), Step::Index));
            }
            _ => key.push(c),
        }
    }
    steps.extend((!key.is_empty()).then_some(Step::Key(key)));
    steps
}

fn unescaped(text: &str, wanted: char) -> Option<usize> {
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if c == wanted {
            return Some(at);
        } else if c == '\\' {
            chars.next();
        }
    }
    None
}
