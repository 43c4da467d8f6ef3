//! Files of manifests that no helm has printed.

use super::error::Defect;
use super::node::Node;
use super::parse::{Room, parse_strictly};
use super::split::{SOURCE, pieces};

/// The text and value of each document that is not empty, read as Argo CD and kustomize read it.
/// An error names the line in the file.
pub fn documents(text: &str) -> Vec<(&str, Result<Node<'_>, String>)> {
    let (mut room, mut counted, mut lines) = (Room::for_text(text.len()), 0, 0);
    let read = |(start, piece)| {
        let root = room.hold(piece).map_err(|defect| match defect {
            Defect::Syntax { line, cause } => {
                lines += text[counted..start].matches('\n').count();
                counted = start;
                format!("line {}: {cause}", lines + line)
            }
            other => other.to_string(),
        });
        (!root.as_ref().is_ok_and(Node::is_null)).then_some((piece, root))
    };
    pieces(text).into_iter().filter_map(read).collect()
}

/// Parses a file that a person wrote, such as an Application. Empty documents are left out, and
/// the error names the line.
pub fn parse_file(text: &str) -> Result<Vec<Node<'_>>, String> {
    let mut documents = Vec::new();
    for (start, piece) in pieces(text) {
        match parse_strictly(piece) {
            Ok(root) if root.is_null() => {}
            Ok(root) => documents.push(root),
            Err((line, cause)) => {
                let line = line + text[..start].matches('\n').count();
                let hint = if piece.contains('\u{a0}') {
                    "; replace the no-break spaces"
                } else {
                    ""
                };
                return Err(format!("line {line}: {cause}{hint}"));
            }
        }
    }
    Ok(documents)
}

/// `text` with each document marked, as helm would, so that errors and `diff` name the file.
pub fn from_source(file: &str, text: &str) -> String {
    let file = file.replace(|c: char| c.is_control() || c.is_whitespace(), " ");
    let mut marked = String::with_capacity(text.len() + file.len() * 8);
    for (_, piece) in pieces(text) {
        let piece = piece.trim_start_matches(['\u{feff}', '\r', '\n']);
        if !piece.is_empty() {
            marked.extend(["---\n", SOURCE, &file, "\n", piece]);
        }
    }
    marked
}
