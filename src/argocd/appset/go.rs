//! Rewrites an ApplicationSet's Go template so that helm gives it the meaning that Argo CD does.
//!
//! Both have Go's engine and sprig. They differ in a few functions, and in what a missing key is.

use std::sync::LazyLock;

use anyhow::bail;
use regex::Regex;

use crate::text::pattern;

/// helm has these, and ApplicationSets do not. helm itself refuses every other unknown function.
const ONLY_IN_HELM: [&str; 11] = [
    "include",
    "tpl",
    "required",
    "lookup",
    "getHostByName",
    "toToml",
    "mustToToml",
    "fromToml",
    "toYamlPretty",
    "mustToYaml",
    "fromJsonArray",
];

/// Go's option `missingkey`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MissingKey {
    /// It has no value, and neither have its fields.
    Invalid,
    /// It is nil, as in helm.
    Zero,
    Error,
}

/// An action, or a pair of parentheses in one.
#[derive(Default)]
struct Pipeline {
    /// Where it begins in the output.
    start: usize,
    /// What must follow its current command.
    then: &'static str,
}

/// Text that is no valid template stays so, for helm to say why.
pub fn for_helm(template: &str, missing: MissingKey) -> anyhow::Result<String> {
    let (mut out, mut rest) = (String::new(), template);
    while let Some((text, action)) = rest.split_once("{{") {
        out.extend([text, "{{"]);
        rest = rewrite_action(action, missing, &mut out)?;
    }
    Ok(out + rest)
}

/// Returns what follows the action.
fn rewrite_action<'a>(
    action: &'a str,
    missing: MissingKey,
    out: &mut String,
) -> anyhow::Result<&'a str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?s)/\*.*?\*/|"(?:[^"\\]|\\.)*"|`[^`]*`|'(?:[^'\\]|\\.)*'|(?:\s-)?\}\}|[$.\w]+|."#,
        )
    });
    let mut current = Pipeline::default();
    let mut outer = Vec::new();
    // Where the parentheses began that the last token closed.
    let mut closed = None;
    let mut previous = "";
    for found in TOKEN.find_iter(action) {
        let (token, receiver) = (found.as_str(), closed.take());
        let is_end = token.trim_start().trim_start_matches('-') == "}}";
        if is_end || token == "|" || token == ")" {
            out.push_str(std::mem::take(&mut current.then));
        }
        match token {
            _ if is_end => {
                out.push_str(token);
                return Ok(&action[found.end()..]);
            }
            "(" => {
                let (start, then) = (out.len(), "");
                outer.push(std::mem::replace(&mut current, Pipeline { start, then }));
                out.push('(');
            }
            ")" => {
                closed = outer
                    .pop()
                    .map(|it| std::mem::replace(&mut current, it).start);
                out.push(')');
            }
            "normalize" => out.push_str(r#"include "argocd.normalize""#),
            "slugify" => {
                out.push_str("list");
                current.then = r#" | include "argocd.slugify""#;
            }
            // helm's own reads only maps.
            "fromJson" => out.push_str("mustFromJson"),
            _ if ONLY_IN_HELM.contains(&token) => bail!("function {token:?} not defined"),
            _ if reads_fields(token) => {
                // These hold only strings, so an absent one is empty.
                let strings = [".metadata.labels", ".metadata.annotations"];
                if previous == "index" && strings.iter().any(|map| token.ends_with(map)) {
                    current.then = r#" | default """#;
                }
                let receiver = receiver.map(|start| out.split_off(start));
                out.push_str(&fields(receiver.as_deref(), token, missing));
            }
            _ => out.push_str(token),
        }
        if !token.trim().is_empty() {
            previous = token;
        }
    }
    Ok("")
}

/// `.a.b` or `$x.a`, but not `.`, `$x` or `.5`.
fn reads_fields(token: &str) -> bool {
    let is_name = |name: &str| name.starts_with(|c: char| !c.is_ascii_digit());
    token.starts_with(['.', '$']) && token.contains('.') && token.split('.').skip(1).all(is_name)
}

/// The last field stays outside all parentheses, because it may be a method with arguments.
fn fields(receiver: Option<&str>, token: &str, missing: MissingKey) -> String {
    let mut names = token.split('.');
    let variable = names.next().unwrap_or_default();
    let start = receiver.unwrap_or(variable);
    match missing {
        MissingKey::Zero => format!("{}{token}", receiver.unwrap_or_default()),
        // Parentheses turn helm's nil into no value.
        MissingKey::Invalid => {
            let first = format!("{start}.{}", names.next().unwrap_or_default());
            names.fold(first, |above, name| format!("({above}).{name}"))
        }
        MissingKey::Error => {
            let start = if start.is_empty() { "." } else { start };
            let keys: String = names.map(|name| format!(" \"{name}\"")).collect();
            let path = &token[variable.len()..];
            format!(r#"(and (include "argocd.has" (list {start}{keys})) {start}){path}"#)
        }
    }
}
