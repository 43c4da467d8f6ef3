//! INI in the dialect of Go's ini.v1, which sops uses.
//!
//! The tree has one map per section. In it a comment follows the key that it describes, and a
//! comment before the first key describes the section.

use super::super::buffer::Buffer;
use super::super::error::{Error, syntax};
use super::super::tree::{Budget, Item, Node, entries, flat};

const DEFAULT: &str = "DEFAULT";
const QUOTES: [&str; 3] = ["\"\"\"", "`", "\""];

pub fn read(text: &str, mut budget: Budget) -> Result<Vec<Item>, Error> {
    let mut sections = Vec::new();
    let (mut name, mut start, mut items) = (DEFAULT, 1, Vec::new());
    let mut comments = Vec::new();
    let mut unnamed = 0;
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let fault = |cause| syntax("INI", number, cause);
        let line = line.trim_start();
        if line.is_empty() {
            continue;
        }
        budget.spend(line.len())?;
        if line.starts_with(['#', ';']) {
            comments.push(line);
            continue;
        }
        if let Some(header) = line.strip_prefix('[') {
            let (next, after) = header.rsplit_once(']').ok_or_else(|| fault("expected ]"))?;
            comments.extend(after.find(['#', ';']).map(|at| &after[at..]));
            sections.push(Item::entry(
                name,
                Node::Map(std::mem::take(&mut items)),
                start,
            ));
            (name, start, unnamed) = (next, number, 0);
        } else {
            let (key, rest) = split_key(line).ok_or_else(|| fault("expected NAME = VALUE"))?;
            let mut following = lines.by_ref().map(|(_, line)| line);
            let value = value(rest, &mut following, &mut comments)
                .ok_or_else(|| fault("a quote is not closed"))?;
            let key = if key == "-" {
                unnamed += 1;
                format!("#{unnamed}")
            } else {
                key.to_owned()
            };
            items.push(Item::entry(key, Node::string(&value), number));
        }
        if !comments.is_empty() {
            let comment = std::mem::take(&mut comments).join("\n");
            let sign = if comment.starts_with('#') { '#' } else { ';' };
            items.push(Item::comment(
                comment.trim_start_matches([sign, ' ']).trim_end(),
                false,
            ));
        }
    }
    sections.push(Item::entry(name, Node::Map(items), start));
    Ok(sections)
}

fn split_key(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = match QUOTES.into_iter().find(|quote| line.starts_with(quote)) {
        Some(quote) => {
            let (key, rest) = line[quote.len()..].split_once(quote)?;
            (key, rest.split_once(['=', ':'])?.1)
        }
        None => line.split_once(['=', ':'])?,
    };
    Some((key.trim(), rest.trim_start()))
}

fn value<'a>(
    first: &'a str,
    following: &mut impl Iterator<Item = &'a str>,
    comments: &mut Vec<&'a str>,
) -> Option<String> {
    if let Some(quote) = QUOTES[..2].iter().find(|quote| first.starts_with(**quote)) {
        let (mut value, mut line) = (String::new(), &first[quote.len()..]);
        loop {
            if let Some((last, _)) = line.rsplit_once(quote) {
                return Some(value + last);
            }
            value.extend([line, "\n"]);
            line = following.next()?;
        }
    }
    let mut line = first.trim_end();
    if line.ends_with('\\') {
        let mut value = String::new();
        while let Some(part) = line.strip_suffix('\\') {
            value.push_str(part);
            line = following.next().unwrap_or_default().trim();
        }
        return Some(value + line);
    }
    if let Some(at) = line.find(['#', ';']) {
        comments.push(&line[at..]);
        line = line[..at].trim_end();
    }
    let unquoted = ['"', '\''].into_iter().find_map(|quote| {
        let inner = line.strip_prefix(quote)?.strip_suffix(quote)?;
        (!inner.contains(quote)).then_some(inner)
    });
    Some(unquoted.unwrap_or(line).to_owned())
}

pub fn write(sections: &[Item], out: &mut Buffer) {
    let mut separator = "";
    for (index, section) in entries(sections).enumerate() {
        let Node::Map(items) = &section.node else {
            continue;
        };
        let headless = index == 0 && section.key == DEFAULT;
        if headless && items.is_empty() {
            continue;
        }
        out.push(std::mem::replace(&mut separator, "\n"));
        write_comment(items.first(), out);
        if !headless {
            writeln!(out, "[{}]", section.key);
        }
        let width = entries(items).map(|entry| spelt(&entry.key).len()).max();
        for (index, item) in items.iter().enumerate() {
            let Item::Entry(entry) = item else { continue };
            write_comment(items.get(index + 1), out);
            let key = spelt(&entry.key);
            out.push(&key);
            out.repeat(b' ', width.unwrap_or_default() - key.len());
            let value = flat(&entry.node);
            let quote = if value.iter().any(|byte| b"\n`".contains(byte)) {
                "\"\"\""
            } else if value.iter().any(|byte| b"#;".contains(byte)) {
                "`"
            } else if str::from_utf8(&value).is_ok_and(|text| text.trim() != text) {
                "\""
            } else {
                ""
            };
            write!(out, " = {quote}");
            out.push(value);
            writeln!(out, "{quote}");
        }
    }
}

fn spelt(key: &str) -> String {
    if key
        .strip_prefix('#')
        .is_some_and(|count| count.parse::<u32>().is_ok())
    {
        "-".to_owned()
    } else if key.contains(['"', '=', ':']) {
        format!("`{key}`")
    } else if key.contains('`') {
        format!("\"\"\"{key}\"\"\"")
    } else {
        key.to_owned()
    }
}

fn write_comment(item: Option<&Item>, out: &mut Buffer) {
    let Some(Item::Comment { text, .. }) = item else {
        return;
    };
    for line in text.split(|byte| *byte == b'\n') {
        let (sign, text) = match line {
            [] => continue,
            [sign @ (b'#' | b';'), text @ ..] => (*sign, text),
            _ => (b';', line),
        };
        out.push([sign, b' ']);
        out.push(text.trim_ascii());
        out.push("\n");
    }
}
