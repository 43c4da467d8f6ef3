//! The `state-values` and `state-value-files` parameters, as helmfile's flags.

use std::path::Path;

use serde_json::{Value, json};

use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::source::helmfile::reading::STATE_VALUES_DIR;
use crate::text::json_as_yaml;

/// Writes the files that they name.
pub async fn state_values(target: &Target, loader: &Loader) -> Result<Vec<String>, Error> {
    let files = loader
        .listed(target, &target.parameters.state_value_files)
        .await?;
    // A template stays one, and an error still names the file.
    let name = |input: &crate::release::Input| {
        Path::new(&input.name)
            .file_name()
            .unwrap_or_default()
            .to_owned()
    };
    let mut files: Vec<_> = files
        .into_iter()
        .map(|input| (name(&input), input.bytes))
        .collect();
    let mut flags = Vec::new();
    let mut with_commas = json!({});
    for (key, value) in target.parameters.state_values.iter() {
        if key.contains([',', '=']) || value.contains(',') && key.contains('[') {
            return Err(Error::Input(format!(
                "parameter state-values: helmfile cannot take {key:?} with this value; use state-value-files"
            )));
        } else if value.contains(',') {
            // helmfile would cut the value at the comma, and has no escape for it.
            insert(&mut with_commas, key, value);
        } else {
            flags.push(format!("--state-values-set={key}={value}"));
        }
    }
    if with_commas != json!({}) {
        files.push((
            "state-values.yaml".into(),
            json_as_yaml(&with_commas).into(),
        ));
    }
    for (index, (name, bytes)) in files.iter().enumerate() {
        let path = target
            .workspace
            .tmp()
            .join(format!("{STATE_VALUES_DIR}/{index}"))
            .join(name);
        target.tree().write(&path, bytes)?;
        flags.push(format!("--state-values-file={}", path.display()));
    }
    Ok(flags)
}

fn insert(values: &mut Value, key: &str, text: &str) {
    let mut place = values;
    for part in key.replace("\\.", "\0").split('.') {
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[part.replace('\0', ".")];
    }
    *place = text.into();
}
