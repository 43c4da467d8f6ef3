//! Keeps secrets out of the log. A task does not know whom it logs for, so every line passes the
//! masks of all the requests that are in hand.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Map, Value};
use tracing::field::Field;
use tracing_subscriber::fmt::format::Writer;

use crate::task::lock;

/// What stands in a secret's place.
pub const MASK: &str = "***";

/// Fields that hold our own words, or names from Argo CD and the configuration. Masking them would
/// let an author blank out the audit trail, by encrypting a value that equals the project's name.
const NEVER_SECRET: [&str; 10] = [
    "timestamp",
    "level",
    "message",
    "method",
    "outcome",
    "kind",
    "project",
    "app",
    "revision",
    "key",
];

static IN_HAND: Mutex<Vec<Weak<dyn Mask>>> = Mutex::new(Vec::new());

/// Knows one request's secrets.
pub trait Mask: Send + Sync {
    /// The bytes of `text` that must not be shown.
    fn hidden(&self, text: &str) -> Vec<Range<usize>>;
}

/// The masks of one request. The log obeys each for as long as a copy of this lives.
#[derive(Clone, Default)]
pub(super) struct Masks(Vec<Arc<dyn Mask>>);

impl Masks {
    pub(super) fn add(&mut self, mask: Arc<dyn Mask>) {
        let mut in_hand = lock(&IN_HAND);
        in_hand.retain(|other| other.strong_count() > 0);
        in_hand.push(Arc::downgrade(&mask));
        self.0.push(mask);
    }

    /// All look at the whole text: one would not recognise a secret that another had cut.
    pub(super) fn apply(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for range in self.0.iter().flat_map(|mask| mask.hidden(text)) {
            hidden.get_mut(range).unwrap_or_default().fill(true);
        }
        let (mut shown, mut was_hidden) = (String::new(), false);
        for (at, character) in text.char_indices() {
            let is_hidden = hidden[at..at + character.len_utf8()].contains(&true);
            if !is_hidden {
                shown.push(character);
            } else if !was_hidden {
                shown.push_str(MASK);
            }
            was_hidden = is_hidden;
        }
        shown
    }
}

impl fmt::Debug for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.len().fmt(f)
    }
}

fn masked(field: &str, text: String) -> String {
    // A path in the repository is no secret, but a value file's URL may hold one.
    if NEVER_SECRET.contains(&field) || field == "file" && !text.contains("://") {
        return text;
    }
    let masks = Masks(lock(&IN_HAND).iter().filter_map(Weak::upgrade).collect());
    masks.apply(&text)
}

/// Writes a field of a text line.
pub(super) fn text_field(
    line: &mut Writer<'_>,
    field: &Field,
    value: &dyn fmt::Debug,
) -> fmt::Result {
    let text = format!("{value:?}");
    match field.name() {
        "message" => line.write_str(&text),
        // Numbers and flags, as in JSON.
        name if text.parse::<u64>().is_ok() || text.parse::<bool>().is_ok() => {
            write!(line, "{name}={text}")
        }
        name => write!(line, "{name}={}", masked(name, text)),
    }
}

/// Standard error, for whole lines of JSON.
pub(super) struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut fields: Map<String, Value> = serde_json::from_slice(line)?;
        for (name, value) in &mut fields {
            if let Value::String(text) = value {
                *text = masked(name, std::mem::take(text));
            }
        }
        let mut shown = serde_json::to_vec(&fields)?;
        shown.push(b'\n');
        io::stderr().write_all(&shown).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
