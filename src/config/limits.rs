//! The bound on every input. A refusal names its setting as `limits.NAME`.

use serde::{Deserialize, Deserializer, de};

const MIB: u64 = 1 << 20;

/// The `limits` block of the configuration file.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// Bytes in an unpacked repository.
    #[serde(deserialize_with = "size")]
    pub repository_size: u64,
    /// Files, directories and links in an unpacked repository.
    pub repository_entries: u64,
    /// Bytes in a SOPS file.
    #[serde(deserialize_with = "size")]
    pub sops_file_size: u64,
    /// Levels of nesting in a SOPS file.
    pub sops_depth: usize,
    /// Bytes in a chart repository's index.
    #[serde(deserialize_with = "size")]
    pub index_size: u64,
    /// Bytes in an unpacked chart.
    #[serde(deserialize_with = "size")]
    pub chart_size: u64,
    /// Bytes of manifests in one answer.
    #[serde(deserialize_with = "size")]
    pub output_size: u64,
    /// Bytes that the chart store may keep on disk.
    #[serde(deserialize_with = "size")]
    pub chart_store_size: u64,
    /// Bytes of rendered releases kept in memory. Read at start only.
    #[serde(deserialize_with = "size")]
    pub release_cache_size: u64,
    /// Bytes of helmfile's recordings kept in memory. Read at start only.
    #[serde(deserialize_with = "size")]
    pub recording_cache_size: u64,
    /// Requests worked on at once; by default four per helm process, at least 8. Read at start only.
    pub active_requests: Option<usize>,
    /// Requests that may wait for their turn.
    pub queued_requests: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            repository_size: 1024 * MIB,
            repository_entries: 200_000,
            sops_file_size: 16 * MIB,
            sops_depth: 128,
            index_size: 256 * MIB,
            chart_size: 100 * MIB,
            output_size: 100 * MIB,
            chart_store_size: 1024 * MIB,
            release_cache_size: 128 * MIB,
            recording_cache_size: 64 * MIB,
            active_requests: None,
            queued_requests: 256,
        }
    }
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let text = String::deserialize(input)?;
    parse_size(&text).ok_or_else(|| {
        de::Error::custom(format!(
            "{text:?} is not a size; write bytes, or 100Mi or 1Gi"
        ))
    })
}

/// Bytes, with Kubernetes' suffixes and an optional `B`.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text
        .find(|c: char| !c.is_ascii_digit())
        .unwrap_or(text.len());
    let unit = match text[digits..].trim().trim_end_matches('b') {
        "" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        _ => return None,
    };
    text[..digits].parse::<u64>().ok()?.checked_mul(unit)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes() {
        assert_eq!(parse_size("512"), Some(512));
        assert_eq!(parse_size(" 100 MiB"), Some(100 << 20));
        assert_eq!(parse_size("2G"), Some(2_000_000_000));
        for bad in ["", "Mi", "1.5Gi", "-1", "1Ti", "99999999999999Gi"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
