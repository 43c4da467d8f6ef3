//! dotenv as sops knows it: no quoting, no `export`, `\n` for a line break.

use super::super::buffer::Buffer;
use super::super::cipher::MARKER;
use super::super::error::{Error, syntax};
use super::super::tree::{Budget, Item, Node, flat};

pub fn read(text: &str, mut budget: Budget) -> Result<Vec<Item>, Error> {
    let mut items = Vec::new();
    // A CRLF file that sops encrypted has carriage returns in its clear values only. One that was
    // converted later has them after ciphertext too.
    let converted = text
        .split('\n')
        .any(|line| line.ends_with('\r') && (line.starts_with("sops_") || line.contains(MARKER)));
    for (number, line) in (1..).zip(text.split('\n')) {
        let line = line
            .strip_suffix('\r')
            .filter(|_| converted)
            .unwrap_or(line);
        if line.trim().is_empty() {
            continue;
        }
        budget.spend(line.len())?;
        if let Some(comment) = line.strip_prefix('#') {
            items.push(Item::comment(comment, false));
        } else if let Some((key, value)) = line.split_once('=') {
            let value = if key.starts_with("sops_") {
                value.trim_end()
            } else {
                value
            };
            items.push(Item::entry(
                key,
                Node::string(&value.replace("\\n", "\n")),
                number,
            ));
        } else {
            return Err(syntax("dotenv", number, "expected NAME=VALUE"));
        }
    }
    Ok(items)
}

pub fn write(items: &[Item], out: &mut Buffer) {
    for item in items {
        let text = match item {
            Item::Comment { text, .. } => {
                out.push("#");
                text.clone()
            }
            Item::Entry(entry) => {
                write!(out, "{}=", entry.key);
                flat(&entry.node)
            }
        };
        for (index, line) in text.split(|byte| *byte == b'\n').enumerate() {
            out.push(if index > 0 { "\\n" } else { "" });
            out.push(line);
        }
        out.push("\n");
    }
}
