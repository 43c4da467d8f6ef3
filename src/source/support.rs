//! Which versions of helm and helmfile Tiphys works with.

/// A version's first two numbers.
type Minor = (u32, u32);

/// Each program, the oldest version that can work, and the oldest and newest that the tests run.
/// helmfile has `--sequential-helmfiles` and `print-env` from 1.3.
const RANGES: [(&str, Minor, [Minor; 2]); 2] = [
    ("helm", (3, 0), [(3, 9), (4, 2)]),
    ("helmfile", (1, 3), [(1, 5), (1, 5)]),
];

/// How a program's version stands with Tiphys. The texts follow the version, and end in the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Support {
    /// The tests cover it, or it does not matter.
    Tested,
    /// It may well work.
    Untested(String),
    /// It cannot work.
    TooOld(String),
}

impl Support {
    /// `version` is as the program `name` prints it.
    pub fn of(name: &str, version: &str) -> Self {
        let Some((_, least, [oldest, newest])) = RANGES.into_iter().find(|range| range.0 == name)
        else {
            return Self::Tested;
        };
        let shown = |(major, minor): Minor| format!("{major}.{minor}");
        let mut tested = vec![shown(oldest), shown(newest)];
        tested.dedup();
        // A build from source calls itself 0.0.0.
        match minor(version).filter(|found| *found != (0, 0)) {
            Some(found) if found < least => Self::TooOld(format!(
                "is too old; install {name} {} or later",
                shown(least)
            )),
            Some(found) if (oldest..=newest).contains(&found) => Self::Tested,
            _ => Self::Untested(format!(
                "is outside the tested range, {}; compare a render with {name}'s own before you rely on it",
                tested.join(" to ")
            )),
        }
    }
}

/// The first two numbers in a version's text.
pub(super) fn minor(version: &str) -> Option<Minor> {
    let words = version.split(|c: char| !c.is_ascii_digit());
    let mut numbers = words.filter_map(|word| word.parse::<u32>().ok());
    numbers.next().zip(numbers.next())
}
