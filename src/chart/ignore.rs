//! `.helmignore`, which only resembles `.gitignore`.

/// A chart's rules, followed by helm's built-in one.
#[derive(Debug)]
pub(super) struct Ignore(Vec<IgnoreRule>);

#[derive(Debug)]
struct IgnoreRule {
    glob: Vec<Token>,
    /// Unlike git's, a negated rule brings nothing back: it drops whatever it does not match.
    negated: bool,
    only_directories: bool,
    whole_path: bool,
}

#[derive(Debug)]
enum Token {
    Star,
    Any,
    Literal(char),
    Class(bool, Vec<(char, char)>),
}

impl Ignore {
    /// The error starts with the line's number.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // Not `text::decode`: to helm, rules in UTF-16 match nothing.
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.lines().chain(["templates/.?*"])) {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            if line.contains("**") {
                return Err(format!("line {number}: helm does not support **; use *"));
            }
            let glob = line.strip_prefix('!').unwrap_or(line);
            let glob = glob.strip_suffix('/').unwrap_or(glob);
            rules.push(IgnoreRule {
                negated: line.starts_with('!'),
                only_directories: line.ends_with('/'),
                whole_path: glob.contains('/'),
                glob: tokens(glob.strip_prefix('/').unwrap_or(glob)).ok_or_else(|| {
                    format!("line {number}: malformed pattern; close its [ ] or escape it with \\")
                })?,
            });
        }
        Ok(Self(rules))
    }

    /// Whether helm skips `path`, which is relative to the chart.
    pub(super) fn skips(&self, path: &str, directory: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let text = if rule.whole_path { path } else { name };
            rule.negated != ((directory || !rule.only_directories) && matches(&rule.glob, text))
        })
    }
}

/// Reads the syntax of Go's `filepath.Match`.
fn tokens(glob: &str) -> Option<Vec<Token>> {
    let mut chars = glob.chars().peekable();
    let mut tokens = Vec::new();
    let bound = |chars: &mut dyn Iterator<Item = char>| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        other => Some(other),
    };
    while let Some(next) = chars.next() {
        tokens.push(match next {
            '*' => Token::Star,
            '?' => Token::Any,
            '\\' => Token::Literal(chars.next()?),
            '[' => {
                let negated = chars.next_if_eq(&'^').is_some();
                let mut ranges = Vec::new();
                while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
                    let low = bound(&mut chars)?;
                    ranges.push(match chars.next_if_eq(&'-') {
                        Some(_) => (low, bound(&mut chars)?),
                        None => (low, low),
                    });
                }
                Token::Class(negated, ranges)
            }
            other => Token::Literal(other),
        });
    }
    Some(tokens)
}

fn matches(glob: &[Token], text: &str) -> bool {
    let (mut at, mut rest) = (0, text);
    // Only the latest star is ever retried, so the time is at most quadratic.
    let mut star = None;
    loop {
        let next = rest.chars().next();
        let fits = match (glob.get(at), next) {
            (None, None) => return true,
            (Some(Token::Star), _) => {
                at += 1;
                star = Some((at, rest));
                continue;
            }
            (Some(Token::Any), Some(c)) => c != '/',
            (Some(Token::Literal(wanted)), Some(c)) => c == *wanted,
            (Some(Token::Class(negated, ranges)), Some(c)) => {
                *negated != ranges.iter().any(|(low, high)| (*low..=*high).contains(&c))
            }
            _ => false,
        };
        if fits {
            at += 1;
            rest = &rest[next.map_or(0, char::len_utf8)..];
            continue;
        }
        let Some((after, from)) = star else {
            return false;
        };
        let Some(shorter) = from.strip_prefix(|c| c != '/') else {
            return false;
        };
        star = Some((after, shorter));
        (at, rest) = (after, shorter);
    }
}

#[cfg(test)]
mod tests {
    use super::Ignore;

    #[test]
    fn follows_helm_rather_than_git() {
        for (rules, path, directory, skipped) in [
            ("*.txt", "docs/a.txt", false, true),
            ("/*.txt", "docs/a.txt", false, false),
            ("/*.txt", "a.txt", false, true),
            ("docs/*.txt", "more/docs/a.txt", false, false),
            ("docs/*", "docs/deep/a", false, false),
            ("ci/", "sub/ci", true, true),
            ("ci/", "ci", false, false),
            ("a[b-d].?", "ac.é", false, true),
            ("a[^b-d]", "ac", false, false),
            ("a[!b]", "ab", false, true),
            ("{a,b}", "a", false, false),
            ("\\*", "a", false, false),
            ("!*.yaml", "README.md", false, true),
            ("!*.yaml", "Chart.yaml", false, false),
            ("*.md\n!README.md", "README.md", false, true),
            ("\u{feff}  *~ \r\n# a\r\n", "a~", false, true),
            ("", "templates/.swap", false, true),
            ("", "templates/deep/.swap", false, false),
        ] {
            let ignore = Ignore::parse(rules).unwrap();
            assert_eq!(ignore.skips(path, directory), skipped, "{rules:?} {path}");
        }
    }

    #[test]
    fn names_the_bad_line() {
        for bad in ["a/**", "[", "[]", "[a-]", "a\\"] {
            let error = Ignore::parse(&format!("# first\n{bad}")).unwrap_err();
            assert!(error.starts_with("line 2: "), "{bad}: {error}");
        }
    }
}
