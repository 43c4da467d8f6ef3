//! When to answer, so that the caller hears why instead of only that time ran out.

use std::time::{Duration, Instant};

use tonic::metadata::MetadataMap;

const MAX_MARGIN: Duration = Duration::from_secs(2);

/// The two moments before a caller's deadline.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deadline {
    /// Work stops: before the caller's deadline by a tenth of it, at most [`MAX_MARGIN`].
    pub(super) work: Instant,
    /// The answer leaves, even if the upload is still arriving.
    pub(super) answer: Instant,
}

impl Deadline {
    /// `None` if the caller will wait for ever.
    pub(super) fn of(metadata: &MetadataMap) -> Option<Self> {
        let timeout = parse(metadata.get("grpc-timeout")?.to_str().ok()?)?;
        let margin = (timeout / 10).min(MAX_MARGIN);
        let end = Instant::now().checked_add(timeout)?;
        Some(Self {
            work: end - margin,
            answer: end - margin / 2,
        })
    }
}

fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_a_tenth_and_at_most_two_seconds() {
        for (header, millis) in [("5S", 4500), ("1M", 58_000), ("59000000u", 57_000)] {
            let mut metadata = MetadataMap::new();
            metadata.insert("grpc-timeout", header.parse().unwrap());
            let before = Instant::now();
            let start = Deadline::of(&metadata).unwrap().work - Duration::from_millis(millis);
            assert!((before..=Instant::now()).contains(&start), "{header}");
        }
        for bad in ["", "S", "5", "-1S", "5é", "99999999999S"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
