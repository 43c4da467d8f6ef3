//! The settings of the argo-cd-helmfile plugin, so that its Applications work unedited.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::parse_bool;
use crate::text::pattern;
use crate::workspace::{Kind, Tree};

/// The env file's default name.
pub const ENV_FILE: &str = ".argo-cd-helmfile-env";

pub fn given<'a>(variables: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    variables
        .get(name)
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
}

/// What the settings tell auto-discovery to answer.
pub fn discovery_answer(variables: &BTreeMap<String, String>) -> Option<bool> {
    given(variables, "HELMFILE_DISCOVERY_RESPONSE").map(|answer| parse_bool(answer) == Some(true))
}

/// Whether the settings give a helmfile, inline or by `--file`.
pub fn is_given_by_variables(variables: &BTreeMap<String, String>) -> bool {
    let options = given(variables, "HELMFILE_GLOBAL_OPTIONS").unwrap_or_default();
    given(variables, "HELMFILE_HELMFILE").is_some()
        || given(variables, "HELMFILE_FILE_PATH").is_some()
        || options
            .split_whitespace()
            .any(|word| word.starts_with("-f") || word.starts_with("--file"))
}

/// Whether a script of the app's runs before helmfile, and could bring the helmfile.
pub fn may_be_written(tree: &Tree, dir: &Path, variables: &BTreeMap<String, String>) -> bool {
    ["HELMFILE_INIT_SCRIPT_FILE", "HELMFILE_ENV_FILE"]
        .iter()
        .any(|name| given(variables, name).is_some())
        || tree.has(&dir.join(ENV_FILE), Kind::File)
}

/// An option string as words. Nothing is run, and a variable's value is never read as quotes.
pub fn split<'a>(
    text: &str,
    get: impl Fn(&str) -> Option<&'a str>,
) -> Result<Vec<String>, shell_words::ParseError> {
    let mut words = Vec::new();
    for word in shell_words::split(&text.replace('\r', ""))? {
        let value = expand(&word, &get);
        // A variable that stands alone may hold several options, or none.
        let alone = VARIABLE
            .find(&word)
            .is_some_and(|found| found.len() == word.len());
        if alone && (value.is_empty() || value.starts_with('-')) {
            words.extend(value.split_whitespace().map(str::to_owned));
        } else {
            words.push(value);
        }
    }
    Ok(words)
}

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))"));

/// Replaces `$NAME` and `${NAME}`.
pub fn expand<'a>(text: &str, get: impl Fn(&str) -> Option<&'a str>) -> String {
    let value = |found: &Captures| {
        found
            .get(1)
            .or(found.get(2))
            .and_then(|name| get(name.as_str()))
            .unwrap_or_default()
    };
    VARIABLE.replace_all(text, value).into_owned()
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn options_are_words_and_never_code() {
        let get = |name: &str| match name {
            "E" => Some("it's prod"),
            "MORE" => Some("-l a=b"),
            _ => None,
        };
        let words = split(
            "-e ${E} $MORE $NONE --set 'a=b c' --set x=$(id);`id`\r\n",
            get,
        )
        .unwrap();
        assert_eq!(
            words,
            [
                "-e",
                "it's prod",
                "-l",
                "a=b",
                "--set",
                "a=b c",
                "--set",
                "x=$(id);`id`"
            ]
        );
    }
}
