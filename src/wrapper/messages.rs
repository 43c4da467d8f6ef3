//! Masks decrypted values in what helm says.

use std::cell::Cell;
use std::io::Write;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::secrets::Redactor;

/// A value may span lines, so text is held back until helm has been quiet for this long.
const QUIET: Duration = Duration::from_millis(500);

/// Argo CD builds dependencies when it sees these words, so no secret may mask a part of them.
const TRIGGERS: [&str; 2] = [
    "found in Chart.yaml, but missing in charts/ directory",
    "found in requirements.yaml, but missing in charts",
];

pub(super) struct Messages {
    redactor: Redactor,
    /// Descriptors' paths, and the files that they stand for.
    names: Vec<(String, String)>,
}

impl Messages {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self {
            redactor,
            names: Vec::new(),
        }
    }

    /// Has messages say `name` where helm says `path`.
    pub(super) fn rename(&mut self, path: String, name: &str) {
        self.names.push((path, name.into()));
        // `/dev/fd/10` before `/dev/fd/1`.
        self.names
            .sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
    }

    /// Copies a stream until it ends, or is quiet after helm has `ended`: something that helm left
    /// running may hold it open. A reader that has left does not stop helm.
    pub(super) async fn relay(
        &self,
        from: Option<impl AsyncRead + Unpin>,
        mut to: impl Write,
        ended: &Cell<bool>,
    ) {
        let Some(mut from) = from else { return };
        let mut held = Vec::new();
        let mut pass = |bytes: &[u8]| {
            let text = self.apply(&String::from_utf8_lossy(bytes));
            let _ = to.write_all(text.as_bytes()).and_then(|()| to.flush());
        };
        loop {
            held.reserve(1 << 16);
            let last_chance = ended.get();
            match tokio::time::timeout(QUIET, from.read_buf(&mut held)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return pass(&held),
                Err(_) if last_chance => return pass(&held),
                Err(_) => {
                    if let Some(end) = memchr::memrchr(b'\n', &held) {
                        pass(held.drain(..=end).as_slice());
                    }
                }
            }
        }
    }

    fn apply(&self, text: &str) -> String {
        if let Some(trigger) = TRIGGERS.into_iter().find(|words| text.contains(words)) {
            let parts: Vec<_> = text.split(trigger).map(|part| self.apply(part)).collect();
            return parts.join(trigger);
        }
        let masked = self.redactor.redact(text);
        self.names
            .iter()
            .fold(masked, |text, (path, name)| text.replace(path, name))
    }
}
