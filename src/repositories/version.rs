//! Versions and ranges as helm reads them. Its rules differ from Cargo's and npm's.

use std::cmp::Ordering;

use semver::{BuildMetadata, Prerelease};

use super::Error;

/// A version, in order of precedence. Build metadata plays no part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    numbers: [u64; 3],
    pre: Prerelease,
}

impl Version {
    /// Allows a leading `v`, leading zeros and missing numbers.
    pub(super) fn parse(text: &str) -> Option<Self> {
        match Self::with_wildcards(text)? {
            (version, _, false) => Some(version),
            _ => None,
        }
    }

    /// Whether `text` can mean only one version.
    pub(super) fn is_exact(text: &str) -> bool {
        matches!(Self::with_wildcards(text), Some((_, 3, false)))
    }

    /// Also says how many numbers were given, and whether a wildcard followed them.
    fn with_wildcards(text: &str) -> Option<(Self, usize, bool)> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let suffix = |text, mark| match str::split_once(text, mark) {
            Some((_, "")) => None,
            other => Some(other.unwrap_or((text, ""))),
        };
        let (text, build) = suffix(text, '+')?;
        let (text, pre) = suffix(text, '-')?;
        BuildMetadata::new(build).ok()?;
        let (mut numbers, mut given, mut wild) = ([0; 3], 0, false);
        for (at, part) in text.split('.').enumerate() {
            let number = numbers.get_mut(at)?;
            if matches!(part, "x" | "X" | "*") {
                wild = true;
            } else if let (value, false) = (part.parse().ok()?, wild) {
                *number = value;
                given += 1;
            }
        }
        let pre = Prerelease::new(pre).ok()?;
        Some((Self { numbers, pre }, given, wild))
    }
}

/// Alternatives, each a list of bounds that must all hold.
#[derive(Debug)]
pub(super) struct Range(Vec<Vec<Bound>>);

#[derive(Debug)]
struct Bound {
    operator: &'static str,
    version: Version,
    /// How many of the three numbers were written.
    given: usize,
}

/// Longer ones first.
const OPERATORS: [&str; 12] = [
    "!=", ">=", "=>", "<=", "=<", "~>", ">", "<", "=", "~", "^", "",
];

impl Range {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let alternatives = text.split("||").map(bounds);
        alternatives.collect::<Option<_>>().map(Self)
    }

    /// A prerelease fits only an alternative that itself names one.
    pub(super) fn allows(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| {
            (version.pre.is_empty() || bounds.iter().any(|bound| !bound.version.pre.is_empty()))
                && bounds.iter().all(|bound| bound.allows(version))
        })
    }

    /// The place of the highest version that fits; of equal ones, the first.
    pub(super) fn best<'a>(&self, versions: impl Iterator<Item = &'a str>) -> Option<usize> {
        versions
            .enumerate()
            .filter_map(|(at, text)| Some((Version::parse(text)?, std::cmp::Reverse(at))))
            .filter(|(version, _)| self.allows(version))
            .max()
            .map(|(_, at)| at.0)
    }
}

/// The place of the version that helm picks: the very text, or else the highest in the range.
pub(super) fn choose(chart: &str, versions: &[&str], wanted: &str) -> Result<usize, Error> {
    let wanted = if wanted.is_empty() { "*" } else { wanted };
    let range = Range::parse(wanted).ok_or_else(|| Error::range(chart, wanted))?;
    let exact = versions
        .iter()
        .position(|text| *text == wanted && Version::parse(text).is_some());
    exact
        .or_else(|| range.best(versions.iter().copied()))
        .ok_or_else(|| {
            let mut known: Vec<_> = versions
                .iter()
                .filter_map(|text| Some((Version::parse(text)?, *text)))
                .collect();
            known.sort();
            let newest: Vec<_> = known.iter().rev().take(3).map(|(_, text)| *text).collect();
            Error::NoVersion {
                chart: chart.into(),
                wanted: wanted.into(),
                newest: newest.join(", "),
            }
        })
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    let mut bounds: Vec<Bound> = Vec::new();
    let mut rest = text.trim();
    let mut upper_end = false;
    loop {
        let operator = OPERATORS.into_iter().find(|op| rest.starts_with(op))?;
        rest = rest[operator.len()..].trim_start();
        let end = rest.find(|c: char| c == ',' || c.is_whitespace());
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        let (version, given, _) = Version::with_wildcards(word)?;
        let after = after.trim_start();
        let hyphen = after
            .strip_prefix('-')
            .filter(|after| after.starts_with(char::is_whitespace));
        let operator = match (operator, upper_end, hyphen.is_some()) {
            (operator, false, false) => operator,
            ("", false, true) => ">=",
            ("", true, false) => "<=",
            _ => return None,
        };
        bounds.push(Bound {
            operator,
            version,
            given,
        });
        if after.is_empty() {
            return Some(bounds);
        }
        upper_end = hyphen.is_some();
        rest = hyphen
            .or(after.strip_prefix(','))
            .unwrap_or(after)
            .trim_start();
    }
}

impl Bound {
    fn allows(&self, version: &Version) -> bool {
        let own = &self.version;
        let leading = |count: usize| version.numbers[..count].cmp(&own.numbers[..count]);
        let same = |count| leading(count) == Ordering::Equal;
        match (self.operator, self.given) {
            ("" | "=", 3) => version == own,
            ("" | "=" | "~" | "~>", 0 | 3) if own.numbers == [0; 3] => version >= own,
            ("" | "=" | "~" | "~>", given) => version >= own && same(given.min(2)),
            ("^", given) => {
                let fixed = match own.numbers {
                    [major, ..] if major > 0 || given == 1 => 1,
                    [_, minor, _] if minor > 0 || given == 2 => 2,
                    _ => 3,
                };
                version >= own && same(fixed)
            }
            ("!=", 1) => !same(1),
            ("!=", 2) => !same(2) || version.pre != own.pre,
            ("!=", _) => version != own,
            (">", given @ (1 | 2)) => leading(given).is_gt(),
            (">", _) => version > own,
            ("<", _) => version < own,
            (">=" | "=>", _) => version >= own,
            (_, 3) => version <= own,
            (_, 1) => leading(1).is_le(),
            _ => leading(2).is_le(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_as_helm_does() {
        let known = [
            "0.0.3",
            "0.2.1",
            "1.2.3",
            "v1.2.9",
            "1.3.0-rc.2",
            "1.3.0-rc.10",
            "1.10.0+b",
            "2.0.0-a",
        ];
        for (range, wanted) in [
            ("*", Some("1.10.0+b")),
            ("1.2", Some("v1.2.9")),
            ("1.2.9", Some("v1.2.9")),
            ("~1.2.3", Some("v1.2.9")),
            ("^0.0.3", Some("0.0.3")),
            ("^0", Some("0.2.1")),
            (">= 1.0, <1.2.9", Some("1.2.3")),
            ("1.0 - 1.2", Some("v1.2.9")),
            ("~1.3.0-0", Some("1.3.0-rc.10")),
            ("~1.3", None),
            (">0.0.0-0", Some("2.0.0-a")),
            ("0.x || 3", Some("0.2.1")),
            (">1", None),
        ] {
            let best = Range::parse(range).unwrap().best(known.into_iter());
            assert_eq!(best.map(|at| known[at]), wanted, "{range}");
        }
    }

    #[test]
    fn refuses_what_helm_refuses() {
        for bad in [
            "", "latest", "1.2.3.4", ">=1<2", "1,", "1 ||", "1.2.3-", "1 -", "V1",
        ] {
            assert!(Range::parse(bad).is_none(), "{bad}");
        }
        assert!(Version::is_exact("v1.2.3-x.1") && !Version::is_exact("1.2.x"));
    }
}
