//! Writing to stdout.

use std::io::{self, Write};

use anyhow::Context;

/// Writes a result to stdout. A reader that has left, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// As [`print`], but a reader that stalls, such as a pager, does not hold up an interrupt.
pub async fn print_text(text: String) -> anyhow::Result<()> {
    let written = crate::task::blocking(move || print(text.as_bytes())).await;
    written.context("cannot write to stdout")
}
