//! Text of one request, kept so that it holds for another.

use memchr::memmem;
use zeroize::Zeroizing;

/// The words that differ from one request to the next, such as its directory and its token. Every
/// request has as many, in the same order.
#[derive(Clone)]
pub struct Spelling(pub Vec<String>);

impl Spelling {
    /// The same text for every request. No argument, path or variable can hold a NUL.
    pub fn general(&self, text: &str) -> String {
        let put = |text: String, (number, word): (usize, &String)| {
            text.replace(word, &format!("\0{number}\0"))
        };
        self.0.iter().enumerate().fold(text.into(), put)
    }

    /// The reverse of [`Self::general`].
    pub fn own(&self, text: &str) -> String {
        let word = |(at, piece): (usize, &'_ str)| match piece.parse::<usize>() {
            Ok(number) if at % 2 == 1 => self.0.get(number).cloned().unwrap_or_default(),
            _ => piece.to_owned(),
        };
        text.split('\0').enumerate().map(word).collect()
    }

    /// Whether `bytes` hold any of the words.
    pub fn shows_in(&self, bytes: &[u8]) -> bool {
        let shows = |word: &String| memmem::find(bytes, word.as_bytes()).is_some();
        self.0.iter().any(shows)
    }

    /// `bytes` of the request that had the words of `then`, as this one would have them.
    pub fn translate(&self, then: &Self, bytes: &[u8]) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(bytes.to_vec());
        for (old, new) in then.0.iter().zip(&self.0) {
            let starts: Vec<usize> = memmem::find_iter(&bytes, old).collect();
            if starts.is_empty() {
                continue;
            }
            let room = bytes.len() + starts.len() * new.len();
            let (mut changed, mut from) = (Zeroizing::new(Vec::with_capacity(room)), 0);
            for start in starts {
                changed.extend_from_slice(&bytes[from..start]);
                changed.extend_from_slice(new.as_bytes());
                from = start + old.len();
            }
            changed.extend_from_slice(&bytes[from..]);
            bytes = changed;
        }
        bytes
    }
}
