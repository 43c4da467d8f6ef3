//! Where plaintext is written.

use std::fmt;

use zeroize::Zeroizing;

use super::scalar::Bytes;
use super::{Bounds, Error};

/// A bounded buffer that leaves no copy behind when it grows.
pub struct Buffer {
    bytes: Bytes,
    limits: Bounds,
    full: bool,
}

impl Buffer {
    /// Escapes and indentation may make the output this many times larger than a file may be.
    const GROWTH: u64 = 6;

    pub fn new(limits: Bounds) -> Self {
        Self {
            bytes: Zeroizing::new(Vec::with_capacity(1024)),
            limits,
            full: false,
        }
    }

    pub fn push(&mut self, more: impl AsRef<[u8]>) {
        let more = more.as_ref();
        let needed = self.bytes.len() + more.len();
        self.full |= needed as u64 > self.limits.size.saturating_mul(Self::GROWTH);
        if self.full {
            return;
        }
        if needed > self.bytes.capacity() {
            let mut larger = Zeroizing::new(Vec::with_capacity(needed * 2));
            larger.extend_from_slice(&self.bytes);
            self.bytes = larger;
        }
        self.bytes.extend_from_slice(more);
    }

    pub fn push_char(&mut self, c: char) {
        self.push(c.encode_utf8(&mut [0; 4]));
    }

    pub fn repeat(&mut self, byte: u8, count: usize) {
        for _ in 0..count {
            if self.full {
                return;
            }
            self.push([byte]);
        }
    }

    /// Lets `write!` be used, with no result to handle.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        // `write_str` below never fails.
        let _ = fmt::write(self, arguments);
    }

    pub fn finish(self) -> Result<Bytes, Error> {
        if self.full {
            return Err(Error::Expands(self.limits.size));
        }
        Ok(self.bytes)
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}
