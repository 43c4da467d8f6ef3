//! Refuses what helm-secrets would have handed to vals, which would otherwise be deployed as text.

use std::sync::LazyLock;

use anyhow::ensure;
use regex::Regex;

use crate::config::{Env, parse_bool};
use crate::helm::{Invocation, split_list, split_settings};
use crate::text::{self, pattern};

/// helm-secrets' settings, if they choose vals.
pub(super) struct Vals {
    variable: &'static str,
    /// Whether references in the manifests are meant too.
    pub(super) evaluates_templates: bool,
}

impl Vals {
    pub(super) fn chosen(env: &Env) -> Option<Self> {
        let is_vals = |name: &str| name.trim().eq_ignore_ascii_case("vals");
        let mut variables = ["HELM_SECRETS_BACKEND", "HELM_SECRETS_DRIVER"].into_iter();
        let evaluates = env.get("HELM_SECRETS_EVALUATE_TEMPLATES");
        Some(Self {
            variable: variables.find(|name| env.get(name).is_some_and(is_vals))?,
            evaluates_templates: evaluates.and_then(parse_bool) == Some(true),
        })
    }

    /// Checks the settings on the command line, and the plain files that it names.
    pub(super) fn check_call(&self, call: &Invocation) -> anyhow::Result<()> {
        for (flag, value) in call.flags().filter(|(flag, _)| flag.starts_with("set")) {
            self.check(&format!("--{flag}"), value.unwrap_or_default().as_bytes())?;
        }
        let set = call.values("set-file").filter_map(split_settings).flatten();
        let listed = call.values("values").flat_map(split_list);
        for file in listed.chain(set.map(|(_, file)| file)) {
            let path = std::path::Path::new(&file);
            if let Some(Ok(bytes)) = path.is_file().then(|| std::fs::read(path)) {
                self.check(&super::values::shown(path), &bytes)?;
            }
        }
        Ok(())
    }

    /// `place` says where `bytes` come from.
    pub(super) fn check(&self, place: &str, bytes: &[u8]) -> anyhow::Result<()> {
        // A `#` within a word or in quotes starts no comment. The second form is
        // a reference in base64, as a Secret holds it.
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?m)^(?:[^#\n]|[^\s#]#+|"[^"\n]*"|'[^'\n]*')*(ref\+[a-z0-9_]+://|: "?cmVmK[23][A-Za-z0-9+/]{8})"#,
            )
        });
        ensure!(
            !REFERENCE.is_match(&text::decode(bytes)),
            "{place} holds a ref+ reference and {} is vals, which the wrapper does not run; \
             render the app with the plugin and its resolve-refs parameter",
            self.variable
        );
        Ok(())
    }
}
