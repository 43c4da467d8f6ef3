//! The five file formats, read into one tree and written from it.

mod dotenv;
mod ini;
mod json;
mod yaml_read;
mod yaml_write;

use super::buffer::Buffer;
use super::scalar::Bytes;
use super::tree::{Budget, Entry, Item, Node, entries, flat};
use super::{Bounds, Error};
use yaml_write::Style;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// JSON whose one value, `data`, is the content.
    Binary,
}

impl Format {
    /// Each document's top-level map.
    pub fn read(self, text: &str, limits: Bounds) -> Result<Vec<Vec<Item>>, Error> {
        let budget = Budget::new(limits);
        let document = match self {
            Self::Yaml => return yaml_read::read(text, budget),
            Self::Json | Self::Binary => json::read(text, budget),
            Self::Dotenv => dotenv::read(text, budget),
            Self::Ini => ini::read(text, budget),
        };
        Ok(vec![document?])
    }

    /// sops treats every file with a name that it does not know as binary.
    pub fn or_binary(self, name: &str, documents: &[Vec<Item>]) -> Self {
        let named_json = name.to_ascii_lowercase().ends_with(".json");
        match documents.first().map(Vec::as_slice) {
            Some(
                [
                    Item::Entry(Entry {
                        key,
                        node: Node::Scalar(_),
                        ..
                    }),
                ],
            ) if self == Self::Json && key == "data" && !named_json => Self::Binary,
            _ => self,
        }
    }

    /// As sops writes it.
    pub fn write(self, documents: &[Vec<Item>], limits: Bounds) -> Result<Bytes, Error> {
        let mut out = Buffer::new(limits);
        let first = documents.first().map_or(&[][..], Vec::as_slice);
        match self {
            Self::Yaml => yaml_write::write(documents, Style::Sops, &mut out),
            Self::Json => json::write(first, &mut out),
            Self::Dotenv => dotenv::write(first, &mut out),
            Self::Ini => ini::write(first, &mut out),
            Self::Binary => entries(first).for_each(|data| out.push(flat(&data.node))),
        }
        out.finish()
    }

    /// As a value file.
    pub fn write_values(self, documents: &[Vec<Item>], limits: Bounds) -> Result<Bytes, Error> {
        let style = match self {
            Self::Binary => return self.write(documents, limits),
            Self::Yaml => Style::Quoted,
            Self::Json | Self::Dotenv | Self::Ini => Style::QuotedJson,
        };
        let mut out = Buffer::new(limits);
        yaml_write::write(documents, style, &mut out);
        out.finish()
    }
}
