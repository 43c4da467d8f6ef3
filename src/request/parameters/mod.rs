//! Reads the plugin parameters of an Application, over the operator's defaults.

mod field;
mod table;

pub use field::{Chosen, Verbatim};
pub use table::{Parameters, SourceKind};

use serde::Serialize;

use super::{App, Error, variables};
use crate::config::{Config, DefaultValue};
use field::{Entry, Shape};
use table::TABLE;

impl Parameters {
    /// The parameters that are good, and the faults of the others. Those that stand for variables
    /// go to the app's variables.
    pub fn read(app: &mut App, config: &Config) -> (Self, Result<(), Error>) {
        let mut parameters = Self::defaults(config).unwrap_or_default();
        let json = app.env.get("ARGOCD_APP_PARAMETERS").unwrap_or("null");
        let mut faults = Vec::new();
        let entries = serde_json::from_str::<Option<Vec<Entry>>>(json).unwrap_or_else(|error| {
            faults.push(format!(
                "ARGOCD_APP_PARAMETERS is not a JSON list of parameters (column {})",
                error.column()
            ));
            None
        });
        for entry in entries.unwrap_or_default() {
            match variables::given_as_parameter(&entry.name) {
                Some(name) => app.variables.extend(entry.string.map(|text| (name, text))),
                None => faults.extend(parameters.take(entry, true).err()),
            }
        }
        app.choose_cluster(parameters.kube_version.as_deref(), &parameters.api_versions);
        let fault = (!faults.is_empty()).then(|| Error::Input(faults.join("\n")));
        (parameters, fault.map_or(Ok(()), Err))
    }

    fn defaults(config: &Config) -> Result<Self, String> {
        let mut parameters = Self::default();
        for (name, value) in &config.defaults {
            let mut entry = Entry {
                name: name.clone(),
                ..Entry::default()
            };
            match value.clone() {
                DefaultValue::Text(text) => entry.string = Some(text),
                DefaultValue::List(items) => entry.array = Some(items),
                DefaultValue::Map(pairs) => entry.map = Some(pairs),
            }
            parameters.take(entry, false)?;
        }
        Ok(parameters)
    }

    fn take(&mut self, entry: Entry, own: bool) -> Result<(), String> {
        let row = table::find(entry.name.trim())?;
        let taken = (row.field_mut)(self).take(entry, own);
        taken.map_err(|fault| format!("parameter {} {fault}", row.name))
    }

    /// A parameter that would be ignored is a mistake, unless it is a default for every app.
    /// `reason` says what the app is.
    pub fn check_for(&self, kind: SourceKind, reason: &str) -> Result<(), Error> {
        let unset = Self::default();
        let stray = TABLE.iter().find(|row| {
            let field = (row.field)(self);
            let changes =
                field.shape() != Shape::Flag || field.shown() != (row.field)(&unset).shown();
            field.is_own() && changes && !row.kinds.contains(&kind)
        });
        if let Some(row) = stray {
            return Err(Error::Input(format!(
                "parameter {} does not apply here: the app is {reason}; remove it",
                row.name
            )));
        }
        let remote = [
            ("chart-repo", &self.chart_repo),
            ("chart-version", &self.chart_version),
        ];
        match remote.iter().find(|(_, field)| field.own) {
            Some((name, _)) if self.chart.is_none() => Err(Error::Input(format!(
                "parameter {name} needs the chart parameter; set that too, or remove it"
            ))),
            _ => Ok(()),
        }
    }
}

/// Whether the configuration's `defaults` are parameters.
pub fn check_defaults(config: &Config) -> Result<(), String> {
    Parameters::defaults(config)
        .map(drop)
        .map_err(|fault| format!("under defaults: {fault}"))
}

/// The `ARGOCD_APP_PARAMETERS` entries for `-p` arguments: `NAME=VALUE`, repeated for an array,
/// or `NAME=KEY=VALUE` for a map.
pub fn from_flags(flags: &[String]) -> Result<Vec<serde_json::Value>, Error> {
    let entry = |flag: &String| -> Result<_, String> {
        let (name, text) = flag
            .split_once('=')
            .ok_or(format!("-p {flag} has no value; write -p {flag}=VALUE"))?;
        let mut entry = Entry {
            name: name.into(),
            ..Entry::default()
        };
        let shape = if variables::given_as_parameter(name).is_some() {
            Shape::Text
        } else {
            (table::find(name.trim())?.field)(&Parameters::default()).shape()
        };
        match shape {
            Shape::Text | Shape::Flag => entry.string = Some(text.into()),
            Shape::List => entry.array = Some(vec![text.into()]),
            Shape::Map => {
                let (key, value) = text
                    .split_once('=')
                    .ok_or(format!("{name} is a map; write -p {name}=KEY=VALUE"))?;
                entry.map = Some([(key.into(), value.into())].into());
            }
        }
        Ok(entry)
    };
    let mut entries: Vec<Entry> = Vec::new();
    for flag in flags {
        let entry = entry(flag).map_err(Error::Input)?;
        let earlier = entries
            .iter_mut()
            .find(|earlier| earlier.name == entry.name);
        match earlier.and_then(|earlier| earlier.array.as_mut()) {
            Some(items) => items.extend(entry.array.into_iter().flatten()),
            None => entries.push(entry),
        }
    }
    Ok(entries
        .iter()
        .map(|entry| serde_json::json!(entry))
        .collect())
}

/// `PARAM_NAME`, `PARAM_NAME_INDEX` and `PARAM_NAME_KEY`, as Argo CD gives them to any plugin. They
/// are worked out here, so that the local commands have them too.
pub fn as_variables(app: &App) -> Vec<(String, String)> {
    let json = app.env.get("ARGOCD_APP_PARAMETERS").unwrap_or_default();
    let mut all = Vec::new();
    for entry in serde_json::from_str::<Vec<Entry>>(json).unwrap_or_default() {
        let name = |end: &str| variables::spelled(&format!("PARAM_{}{end}", entry.name));
        let items = entry.array.into_iter().flatten().enumerate();
        let items = items.map(|(index, item)| (index.to_string(), item));
        let parts = items.chain(entry.map.into_iter().flatten());
        all.extend(parts.map(|(key, value)| (name(&format!("_{key}")), value)));
        all.extend(entry.string.map(|text| (name(""), text)));
    }
    all.retain(|(_, value)| !value.contains('\0'));
    all
}

/// A parameter as the Argo CD UI shows it. Serialises as `tiphys parameters` prints it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement {
    /// Its name.
    pub name: &'static str,
    /// The field's label.
    pub title: &'static str,
    /// The field's help.
    pub tooltip: &'static str,
    /// `string` or `boolean`.
    pub item_type: &'static str,
    /// `string`, `array` or `map`.
    pub collection_type: &'static str,
    /// The default of a string.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub string: String,
    /// The default of an array.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub array: Vec<String>,
    /// The default of a map.
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub map: std::collections::BTreeMap<String, String>,
}

/// The parameters for a kind of source; all of them while nothing is detected, since some decide that.
pub fn announce(kind: Option<SourceKind>, config: &Config) -> Vec<Announcement> {
    let defaults = Parameters::defaults(config).unwrap_or_default();
    let rows = TABLE
        .iter()
        .filter(|row| kind.is_none_or(|kind| row.kinds.contains(&kind)));
    rows.map(|row| {
        let field = (row.field)(&defaults);
        let (shape, default) = (field.shape(), field.shown());
        Announcement {
            name: row.name,
            title: row.title,
            tooltip: row.meaning,
            item_type: if shape == Shape::Flag {
                "boolean"
            } else {
                "string"
            },
            collection_type: shape.collection(),
            string: default.string.unwrap_or_default(),
            array: default.array.unwrap_or_default(),
            map: default.map.unwrap_or_default(),
        }
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Env;

    fn read(json: &str, config: &str) -> Result<Parameters, String> {
        let mut app = App::new(
            &[("ARGOCD_APP_PARAMETERS", json)].into_iter().collect(),
            &Env::default(),
        );
        let (parameters, faults) = Parameters::read(&mut app, &Config::parse(config).unwrap());
        faults
            .map(|()| parameters)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_app_overrides_defaults_and_adds_to_their_maps() {
        let parameters = read(
            r#"[{"name":"skip-crds","string":" False"},{"name":"set","string":"left over","map":{"b":"2"}},{"name":"selectors","array":["x=y"]},{"name":"file"}]"#,
            "defaults: {skip-crds: True, set: {a: 1.10}, selectors: [a=b], file: f.yaml}",
        )
        .unwrap();
        assert!(!*parameters.skip_crds);
        assert_eq!(
            parameters
                .set
                .iter()
                .map(|(key, value)| (&**key, &**value))
                .collect::<Vec<_>>(),
            [("a", "1.10"), ("b", "2")]
        );
        assert_eq!(*parameters.selectors, ["x=y"]);
        assert_eq!(parameters.file.as_deref(), Some("f.yaml"));
    }

    #[test]
    fn every_fault_is_named() {
        let json = r#"[{"name":"valueFiles","array":["a"]},{"name":"cache","string":"nope"},{"name":"set","string":"a=b"}]"#;
        assert_eq!(
            read(json, "").err().unwrap(),
            "unknown parameter \"valueFiles\"; did you mean \"value-files\"?\n\
             parameter cache is \"nope\"; set it to true or false\n\
             parameter set has the wrong type; give it as `map:`"
        );
        assert!(read("null", "").is_ok());
    }
}
