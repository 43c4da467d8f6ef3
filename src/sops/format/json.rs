//! JSON, with exact numbers, repeated keys and line numbers, none of which serde_json's tree keeps.

use super::super::buffer::Buffer;
use super::super::error::{Error, syntax};
use super::super::scalar::{Scalar, ScalarKind, shortest};
use super::super::tree::{Budget, Item, Node, entries};

pub fn read(text: &str, budget: Budget) -> Result<Vec<Item>, Error> {
    let mut reader = JsonReader {
        rest: text,
        line: 1,
        budget,
    };
    let root = reader.node(0)?;
    reader.skip_space();
    match root {
        Node::Map(items) if reader.rest.is_empty() => Ok(items),
        _ => Err(reader.fault("expected one object")),
    }
}

struct JsonReader<'a> {
    rest: &'a str,
    line: usize,
    budget: Budget,
}

impl JsonReader<'_> {
    fn fault(&self, cause: &str) -> Error {
        syntax("JSON", self.line, cause)
    }

    fn skip_space(&mut self) {
        let rest = self.rest.trim_ascii_start();
        self.line += self.rest[..self.rest.len() - rest.len()]
            .matches('\n')
            .count();
        self.rest = rest;
    }

    fn eat(&mut self, token: char) -> bool {
        self.skip_space();
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn node(&mut self, depth: usize) -> Result<Node, Error> {
        self.budget.spend(0)?;
        if self.eat('{') {
            return self.collection('}', depth + 1).map(Node::Map);
        }
        if self.eat('[') {
            return self.collection(']', depth + 1).map(Node::List);
        }
        if self.rest.starts_with('"') {
            return Ok(Node::string(&self.string()?));
        }
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word;
        (word, self.rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(in_word).count());
        let scalar = match (word, word.parse::<i64>(), word.parse::<f64>()) {
            ("null", ..) => return Ok(Node::Null),
            ("true" | "false", ..) => Scalar::bool(word == "true"),
            (_, Ok(number), _) if word != "-0" => Scalar::int(number.into()),
            (_, _, Ok(number)) if number.is_finite() => Scalar::float(number),
            _ => return Err(self.fault("expected a value")),
        };
        Ok(Node::Scalar(scalar))
    }

    fn string(&mut self) -> Result<String, Error> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            return Err(self.fault("expected a string"));
        };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text)
    }

    fn collection(&mut self, close: char, depth: usize) -> Result<Vec<Item>, Error> {
        self.budget.enter(depth)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(',') {
                return Err(self.fault(&format!("expected , or {close}")));
            }
            self.skip_space();
            let line = self.line;
            let mut key = String::new();
            if close == '}' {
                key = self.string()?;
                if !self.eat(':') {
                    return Err(self.fault("expected :"));
                }
            }
            items.push(Item::entry(key, self.node(depth)?, line));
        }
        Ok(items)
    }
}

pub fn write(items: &[Item], out: &mut Buffer) {
    write_collection(items, true, 0, out);
    out.push("\n");
}

/// A float as Go's encoding/json writes it.
pub fn float(value: f64) -> String {
    shortest(value, -6..21, 1)
}

fn write_collection(items: &[Item], map: bool, depth: usize, out: &mut Buffer) {
    out.push(if map { "{" } else { "[" });
    let mut empty = true;
    for entry in entries(items) {
        out.push(if empty { "\n" } else { ",\n" });
        empty = false;
        out.repeat(b'\t', depth + 1);
        if map {
            write_string(entry.key.as_bytes(), out);
            out.push(": ");
        }
        match &entry.node {
            Node::Null => out.push("null"),
            Node::Map(items) => write_collection(items, true, depth + 1, out),
            Node::List(items) => write_collection(items, false, depth + 1, out),
            Node::Scalar(scalar) => match scalar.kind {
                ScalarKind::Float if scalar.number().is_finite() => {
                    out.push(float(scalar.number()))
                }
                ScalarKind::Int | ScalarKind::Bool => out.push(scalar.printed()),
                ScalarKind::String | ScalarKind::Time | ScalarKind::Float => {
                    write_string(&scalar.text, out)
                }
            },
        }
    }
    if !empty {
        out.push("\n");
        out.repeat(b'\t', depth);
    }
    out.push(if map { "}" } else { "]" });
}

fn write_string(bytes: &[u8], out: &mut Buffer) {
    out.push("\"");
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' => write!(out, "\\{c}"),
                '\n' => out.push("\\n"),
                '\r' => out.push("\\r"),
                '\t' => out.push("\\t"),
                '\x08' => out.push("\\b"),
                '\x0c' => out.push("\\f"),
                '\0'..='\x1f' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    write!(out, "\\u{:04x}", u32::from(c));
                }
                _ => out.push_char(c),
            }
        }
        chunk.invalid().iter().for_each(|_| out.push("\\ufffd"));
    }
    out.push("\"");
}
