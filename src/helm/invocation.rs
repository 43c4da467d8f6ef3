//! Splits a helm command line into flags and positional words, as helm's flag parser would.

/// The long flags of helm and helm-diff that take the next word as their value.
#[rustfmt::skip]
const TAKES_VALUE: &[&str] = &[
    "api-versions", "app-version", "burst-limit", "ca-file", "cert-file",
    "content-cache", "context", "description", "destination", "find-renames", "history-max",
    "key-file", "keyring", "kube-apiserver", "kube-as-group", "kube-as-user", "kube-ca-file",
    "kube-context", "kube-tls-server-name", "kube-token", "kube-version", "kubeconfig", "labels",
    "name-template", "namespace", "output", "output-dir", "password", "post-renderer",
    "post-renderer-args", "qps", "registry-config", "repo", "repository-cache",
    "repository-config", "set", "set-file", "set-json", "set-literal", "set-string",
    "show-only", "suppress", "suppress-output-line-regex", "template", "timeout", "untardir",
    "username", "values", "version",
];

/// Flags that are boolean in one command and take one of these words in another: `--server-side`
/// in `template` and `upgrade`, `--color` in helm-diff and helm 4.
const TAKES_CHOICE: &[(&str, [&str; 3])] = &[
    ("color", ["never", "auto", "always"]),
    ("colour", ["never", "auto", "always"]),
    ("server-side", ["true", "false", "auto"]),
];

const SHORT: &[(char, &str)] = &[
    ('a', "api-versions"),
    ('C', "context"),
    ('d', "destination"),
    ('f', "values"),
    ('l', "labels"),
    ('n', "namespace"),
    ('o', "output"),
    ('p', "password"),
    ('s', "show-only"),
    ('u', "username"),
];

/// One part of a command line.
#[derive(Clone, PartialEq, Eq)]
pub enum Word {
    /// A subcommand, release name, chart and so on.
    Positional(String),
    /// A flag, with its value.
    Flag {
        /// The long name, without dashes. Unknown short flags and `--` keep their spelling.
        name: String,
        /// The value, if one was given.
        value: Option<String>,
        /// The one or two arguments that spelled it.
        raw: Vec<String>,
    },
}

impl Word {
    /// The same flag in the same spelling, with another value.
    pub fn with_value(&self, new: &str) -> Self {
        let Self::Flag {
            name,
            value: Some(old),
            raw,
        } = self
        else {
            return self.clone();
        };
        let mut raw = raw.clone();
        if let Some(last) = raw.last_mut() {
            last.replace_range(last.len() - old.len().., new);
        }
        Self::Flag {
            name: name.clone(),
            value: Some(new.to_owned()),
            raw,
        }
    }
}

/// The arguments of one helm call. They may hold passwords, so they don't print.
#[derive(Clone, Default)]
pub struct Invocation {
    /// In their original order.
    pub words: Vec<Word>,
}

impl Invocation {
    /// Never fails: what helm would refuse is kept, for helm to refuse.
    pub fn parse(args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut args = args.into_iter().map(Into::<String>::into).peekable();
        let mut words = Vec::new();
        let mut flags_ended = false;
        while let Some(arg) = args.next() {
            if flags_ended || arg == "-" || !arg.starts_with('-') {
                words.push(Word::Positional(arg));
                continue;
            }
            flags_ended = arg == "--";
            let (name, mut value) = name_and_value(&arg);
            let mut raw = vec![arg];
            if value.is_none() {
                value = args.next_if(|next| takes(&name, next));
                raw.extend(value.clone());
            }
            words.push(Word::Flag { name, value, raw });
        }
        Self { words }
    }

    /// The arguments again, spelled as they came.
    pub fn to_args(&self) -> Vec<String> {
        let spelled = self.words.iter().flat_map(|word| match word {
            Word::Positional(text) => std::slice::from_ref(text),
            Word::Flag { raw, .. } => raw.as_slice(),
        });
        spelled.cloned().collect()
    }

    /// The words that are not flags, starting with the subcommand.
    pub fn positionals(&self) -> Vec<&str> {
        let texts = self.words.iter().filter_map(|word| match word {
            Word::Positional(text) => Some(text.as_str()),
            Word::Flag { .. } => None,
        });
        texts.collect()
    }

    /// Every flag's long name and value, in order.
    pub fn flags(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.words.iter().filter_map(|word| match word {
            Word::Flag { name, value, .. } => Some((name.as_str(), value.as_deref())),
            Word::Positional(_) => None,
        })
    }

    /// Every value of a flag that can repeat.
    pub fn values<'a>(&'a self, flag: &str) -> impl Iterator<Item = &'a str> {
        self.flags()
            .filter(move |(name, _)| *name == flag)
            .filter_map(|(_, value)| value)
    }

    /// The value that counts: the last, unless it is empty.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.values(flag).last().filter(|value| !value.is_empty())
    }

    /// Whether a boolean flag is on.
    pub fn enabled(&self, flag: &str) -> bool {
        let last = self.flags().filter(|(name, _)| *name == flag).last();
        last.is_some_and(|(_, value)| {
            matches!(
                value,
                None | Some("1" | "t" | "T" | "true" | "True" | "TRUE")
            )
        })
    }

    /// Adds a flag at the end.
    pub fn push(&mut self, flag: &str, value: Option<&str>) {
        let raw = value.map_or(format!("--{flag}"), |value| format!("--{flag}={value}"));
        self.words.push(Word::Flag {
            name: flag.into(),
            value: value.map(Into::into),
            raw: vec![raw],
        });
    }

    /// Drops every use of a flag, and says whether there was one.
    pub fn remove(&mut self, flag: &str) -> bool {
        let before = self.words.len();
        self.words
            .retain(|word| !matches!(word, Word::Flag { name, .. } if name == flag));
        self.words.len() < before
    }
}

fn takes(flag: &str, next: &str) -> bool {
    let is_choice = |(name, words): &(&str, [&str; 3])| *name == flag && words.contains(&next);
    TAKES_VALUE.contains(&flag) || TAKES_CHOICE.iter().any(is_choice)
}

fn name_and_value(arg: &str) -> (String, Option<String>) {
    if let Some(long) = arg.strip_prefix("--").filter(|long| !long.is_empty()) {
        return match long.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (long.to_owned(), None),
        };
    }
    // Boolean letters may come first, as in `-gf values.yaml`.
    let letters = arg[1..].trim_start_matches(['g', 'h', 'i', 'q']);
    let known = SHORT
        .iter()
        .find_map(|(letter, name)| Some((*name, letters.strip_prefix(*letter)?)));
    match known {
        Some((name, "")) => (name.to_owned(), None),
        Some((name, rest)) => (
            name.to_owned(),
            Some(rest.strip_prefix('=').unwrap_or(rest).to_owned()),
        ),
        None => (arg.to_owned(), None),
    }
}

/// The items of a `--values` argument, which helm reads as a line of CSV.
pub fn split_list(value: &str) -> Vec<String> {
    let mut items = Vec::new();
    let (mut item, mut quoted) = (String::new(), false);
    let mut chars = value.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if quoted && chars.next_if_eq(&'"').is_some() => item.push('"'),
            '"' if quoted || item.is_empty() => quoted = !quoted,
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(c),
        }
    }
    if !value.is_empty() {
        items.push(item);
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_flags_wherever_they_stand() {
        let line = "--kube-context k template --debug=false --include-crds web -fa.yaml ./c -f=b --values c -n x -n y -- -z";
        let call = Invocation::parse(line.split(' '));
        assert_eq!(call.positionals(), ["template", "web", "./c", "-z"]);
        assert_eq!(
            call.values("values").collect::<Vec<_>>(),
            ["a.yaml", "b", "c"]
        );
        assert_eq!(call.value("namespace"), Some("y"));
        assert!(call.enabled("include-crds") && !call.enabled("debug"));
    }

    #[test]
    fn a_new_value_keeps_the_spelling() {
        let mut call = Invocation::parse(["-fa", "--values=a", "-f", "a"]);
        call.words = call
            .words
            .iter()
            .map(|word| word.with_value("new"))
            .collect();
        assert_eq!(call.to_args(), ["-fnew", "--values=new", "-f", "new"]);
    }

    #[test]
    fn any_command_line_survives_the_round_trip() {
        let parts = [
            "-", "--", "-f", "=", "é", "values", "g", "n", "", " ", "set", ",",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let word = |rng: &mut fastrand::Rng| {
                (0..rng.usize(..4))
                    .map(|_| parts[rng.usize(..parts.len())])
                    .collect()
            };
            let args: Vec<String> = (0..rng.usize(..6)).map(|_| word(&mut rng)).collect();
            assert_eq!(Invocation::parse(args.clone()).to_args(), args);
        }
    }

    #[test]
    fn lists_are_csv() {
        assert_eq!(split_list(r#"a,"b,""c""",d"#), ["a", r#"b,"c""#, "d"]);
        assert!(split_list("").is_empty());
    }

    #[test]
    fn a_flag_that_may_be_boolean_takes_only_its_own_words() {
        let line = "diff --server-side -f a --color --values b --colour --set-file k=c \
                    --server-side auto --color never --server-side web -qf d";
        let call = Invocation::parse(line.split(' '));
        assert_eq!(call.positionals(), ["diff", "web"]);
        assert_eq!(call.values("values").collect::<Vec<_>>(), ["a", "b", "d"]);
        assert_eq!(call.value("set-file"), Some("k=c"));
        assert_eq!(call.value("server-side"), Some("auto"));
    }
}
