//! Makes a later setting win over an earlier one that helm would apply after it, by taking that out.

use serde_json::{Value, json};

use crate::helm::{self, Assignment, Invocation, SET_FLAGS, Step, Word};
use crate::release::Input;

/// A release's values as far as they are known.
pub struct Layers<'a> {
    pub flags: &'a mut Invocation,
    /// Value files and `--set-file` inputs.
    pub inputs: &'a mut Vec<Input>,
}

impl Layers<'_> {
    /// Adds a value file. The flags whose arguments are in `kept` still come after it. Gives false
    /// if a flag may do so because the file could not be read.
    pub fn push_file(&mut self, file: Input, kept: &[String]) -> bool {
        let has_flags = self
            .flags
            .flags()
            .any(|(flag, _)| SET_FLAGS.contains(&flag))
            || self.inputs.iter().any(|input| input.key.is_some());
        let documents = match has_flags {
            true => parse(&file.bytes),
            false => Some(Vec::new()),
        };
        let mut below = Vec::new();
        for document in documents.iter().flatten().filter(|it| it.is_object()) {
            self.retain(&SET_FLAGS, kept, |flag, earlier| {
                let steps = helm::steps(earlier.key);
                let Some(found) = lookup(document, &steps) else {
                    return true;
                };
                // The file's map is merged into what the flag left, which may be nothing.
                if found.is_object() {
                    let value = serde_json::from_str(earlier.value).ok();
                    let value = value.filter(|_| flag == "set-json").unwrap_or_default();
                    below.extend(nested(&steps, value));
                }
                false
            });
        }
        self.inputs.extend(below.into_iter().map(|values| Input {
            name: "the release's own settings".into(),
            key: None,
            bytes: values.to_string().into(),
        }));
        self.inputs.push(file);
        documents.is_some()
    }

    /// Takes out what would undo a `flag` for the path `key` that is about to be added.
    pub fn make_way(&mut self, flag: &str, key: &str) {
        let later = helm::steps(key);
        let stronger = SET_FLAGS.into_iter().skip_while(|it| *it != flag).skip(1);
        let mut weakened = Vec::new();
        self.retain(&stronger.collect::<Vec<_>>(), &[], |flag, earlier| {
            let steps = helm::steps(earlier.key);
            match (steps.iter().zip(&later)).find(|(one, other)| one != other) {
                Some((Step::Key(_), Step::Key(_)) | (Step::Index(_), Step::Index(_))) => true,
                Some(_) => false,
                None => {
                    // The later one sets a part of it, so it has to be there first.
                    let items = earlier.items().filter(|_| flag == "set-string");
                    let value = later.get(steps.len()).map(|next| match next {
                        Step::Key(_) => json!({}),
                        Step::Index(_) => json!(items.unwrap_or_default()),
                    });
                    weakened.extend(value.map(|value| format!("{}={value}", earlier.key)));
                    false
                }
            }
        });
        for setting in weakened {
            self.flags.push("set-json", Some(&setting));
        }
    }

    fn retain(
        &mut self,
        flags: &[&str],
        kept: &[String],
        mut stays: impl FnMut(&str, &Assignment) -> bool,
    ) {
        if flags.contains(&"set-file") {
            self.inputs.retain(|input| {
                let key = input.key.as_deref();
                key.is_none_or(|key| stays("set-file", &Assignment { key, value: "" }))
            });
        }
        self.flags.words.retain_mut(|word| {
            let Word::Flag {
                name,
                value: Some(text),
                ..
            } = &*word
            else {
                return true;
            };
            let is_open = flags.contains(&name.as_str()) && !kept.contains(text);
            let Some(mut all) = is_open.then(|| Assignment::all(name, text)).flatten() else {
                return true;
            };
            let count = all.len();
            all.retain(|earlier| stays(name, earlier));
            if all.len() == count {
                return true;
            }
            let spelled = |it: &Assignment| format!("{}={}", it.key, it.value);
            let rest: Vec<String> = all.iter().map(spelled).collect();
            *word = word.with_value(&rest.join(","));
            !rest.is_empty()
        });
    }
}

fn parse(bytes: &[u8]) -> Option<Vec<Value>> {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    serde_saphyr::from_str_multiple_with_options(&crate::text::decode(bytes), options).ok()
}

/// What a value file puts at `steps`, or on the way there in place of a map or a list.
fn lookup<'a>(mut values: &'a Value, steps: &[Step]) -> Option<&'a Value> {
    for step in steps {
        match (values, step) {
            (Value::Object(fields), Step::Key(key)) => values = fields.get(key)?,
            _ => break,
        }
    }
    Some(values)
}

/// `None` for a path through a list, which no value file can follow.
fn nested(steps: &[Step], value: Value) -> Option<Value> {
    steps
        .iter()
        .rev()
        .try_fold(value, |value, step| match step {
            Step::Key(key) => Some(json!({ key: value })),
            Step::Index(_) => None,
        })
}
