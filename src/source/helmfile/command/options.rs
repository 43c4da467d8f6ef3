//! The option strings that an app gives helmfile and helm.

use crate::helm::Invocation;
use crate::request::Error;
use crate::source::helmfile::environment::Environment;

/// Options that would take the render out of Tiphys's hands: the long name, the short one, and why.
const REFUSED: [(&str, &str, &str); 6] = [
    (
        "--helm-binary",
        "-b",
        "the operator chooses programs, with TIPHYS_HELM",
    ),
    ("--kustomize-binary", "-k", "the operator chooses programs"),
    ("--output-dir", "", "the manifests must go to Argo CD"),
    (
        "--output-dir-template",
        "",
        "the manifests must go to Argo CD",
    ),
    ("--interactive", "-i", "nobody is there to answer"),
    (
        "--enable-live-output",
        "",
        "it mixes messages into the manifests",
    ),
];

/// The words of one of helmfile's, unless one is refused.
pub fn options(environment: &Environment, setting: &str) -> Result<Vec<String>, Error> {
    let words = environment.options(setting)?;
    let uses = |long, short: &str| {
        words.iter().any(|word| {
            word.split('=').next() == Some(long) || !short.is_empty() && word.starts_with(short)
        })
    };
    match REFUSED.iter().find(|(long, short, _)| uses(*long, short)) {
        Some((flag, _, reason)) => Err(Error::Input(format!(
            "{setting} has {flag}, but {reason}; remove it"
        ))),
        None if words.iter().any(|word| word == "--") => {
            Err(Error::Input(format!("{setting} has a lone --; remove it")))
        }
        None => Ok(words),
    }
}

pub fn checked(options: Invocation) -> Result<Invocation, Error> {
    if options.value("output-dir").is_some() || !options.positionals().is_empty() {
        return Err(Error::Input(
            "HELM_TEMPLATE_OPTIONS may hold only flags of helm template, and not --output-dir"
                .into(),
        ));
    }
    Ok(options)
}

/// Takes every use of a flag with a value out of `words`, and gives the values.
pub fn take(words: &mut Vec<String>, long: &str, short: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut rest = std::mem::take(words).into_iter();
    while let Some(word) = rest.next() {
        let attached = word
            .strip_prefix(long)
            .and_then(|value| value.strip_prefix('='));
        let attached = attached.or_else(|| {
            word.strip_prefix(short)
                .filter(|_| !short.is_empty())
                .map(|value| value.strip_prefix('=').unwrap_or(value))
        });
        match attached {
            _ if word == long || !short.is_empty() && word == short => {
                values.push(rest.next().unwrap_or_default())
            }
            Some(value) => values.push(value.into()),
            None => words.push(word),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::take;

    #[test]
    fn a_flag_is_taken_in_every_spelling() {
        let mut words = [
            "-e",
            "a",
            "-eb",
            "-e=c",
            "--environment=d",
            "--enable",
            "--environment",
            "e",
            "-q",
        ]
        .map(String::from)
        .to_vec();
        assert_eq!(
            take(&mut words, "--environment", "-e"),
            ["a", "b", "c", "d", "e"]
        );
        assert_eq!(words, ["--enable", "-q"]);
    }
}
