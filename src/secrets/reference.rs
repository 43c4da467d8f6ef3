//! helm-secrets' spellings of a value file.

use super::error::Error;

/// A value file as a user spells it, helm-secrets' schemes included.
#[derive(Debug, PartialEq, Eq)]
pub enum Reference {
    /// A file.
    File {
        /// A path or a URL.
        location: String,
        /// Whether a missing file is empty.
        optional: bool,
        /// Whether it was behind a helm-secrets scheme.
        scheme: bool,
    },
    /// `secrets+literal://`; may be inline SOPS JSON.
    Literal(String),
}

impl Reference {
    /// The key that an import scheme names is dropped: only keys that Tiphys was given are used.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let ours = |(scheme, _): &(&str, &str)| {
            (*scheme == "secrets" || scheme.starts_with("secrets+")) && !scheme.contains('/')
        };
        let Some((scheme, rest)) = text.trim_start().split_once("://").filter(ours) else {
            return Ok(Self::File {
                location: text.into(),
                optional: false,
                scheme: false,
            });
        };
        // What follows the scheme may be a literal secret or a URL with a password.
        let fault = |cause: &str| Error::Reference {
            reference: format!("{scheme}://…"),
            cause: cause.to_owned(),
        };
        let (mut optional, mut rest) = (false, rest);
        match scheme {
            "secrets+literal" if rest.starts_with("vals!") => return Err(fault(VALS)),
            "secrets+literal" => {
                return Ok(Self::Literal(
                    rest.strip_prefix("sops!").unwrap_or(rest).into(),
                ));
            }
            "secrets" => {}
            "secrets+age-import"
            | "secrets+gpg-import"
            | "secrets+age-import-kubernetes"
            | "secrets+gpg-import-kubernetes" => {
                optional = strip(&mut rest, "?");
                let parts = rest.split_once('?');
                (_, rest) = parts.ok_or_else(|| fault("expected KEY?FILE after the scheme"))?;
            }
            _ => return Err(fault("unknown scheme; write secrets://FILE")),
        }
        optional |= strip(&mut rest, "?");
        if strip(&mut rest, "sops!") {
            optional |= strip(&mut rest, "?");
        } else if rest.starts_with("vals!") {
            return Err(fault(VALS));
        }
        let location = rest.trim();
        if location.is_empty() {
            return Err(fault("it names no file"));
        }
        Ok(Self::File {
            location: location.into(),
            optional,
            scheme: true,
        })
    }
}

const VALS: &str =
    "the vals backend is not supported; drop `vals!`, and set the plugin's resolve-refs parameter";

fn strip(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, location, optional, scheme) in [
            ("values.yaml", "values.yaml", false, false),
            (
                "https://h/secrets://x",
                "https://h/secrets://x",
                false,
                false,
            ),
            ("secrets://a/b!.yaml", "a/b!.yaml", false, true),
            ("secrets://?s.yaml", "s.yaml", true, true),
            ("secrets://sops!s.yaml", "s.yaml", false, true),
            ("secrets://?sops!s.yaml", "s.yaml", true, true),
            ("secrets://sops!?s.yaml", "s.yaml", true, true),
            (
                "secrets://https://h/s.yaml?ref=1",
                "https://h/s.yaml?ref=1",
                false,
                true,
            ),
            (
                "secrets+age-import:///keys/k.txt?s.yaml",
                "s.yaml",
                false,
                true,
            ),
            ("secrets+gpg-import://?/k.asc?s.yaml", "s.yaml", true, true),
            (
                "secrets+age-import-kubernetes://ns/keys#k.txt?s.yaml",
                "s.yaml",
                false,
                true,
            ),
        ] {
            let location = location.to_owned();
            let expected = Reference::File {
                location,
                optional,
                scheme,
            };
            assert_eq!(Reference::parse(text).unwrap(), expected, "{text}");
        }
        let literal = Reference::parse("secrets+literal://a?b!c").unwrap();
        assert_eq!(literal, Reference::Literal("a?b!c".into()));
    }

    #[test]
    fn refuses_what_it_cannot_honour_without_quoting_it() {
        for (text, cause) in [
            ("secrets://?", "names no file"),
            ("secrets://vals!hunter2", "vals backend"),
            ("secrets+literal://vals!hunter2", "vals backend"),
            ("secrets+age-import://hunter2", "KEY?FILE"),
            ("secrets+litteral://hunter2", "unknown scheme"),
        ] {
            let error = Reference::parse(text).unwrap_err().to_string();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
