//! Reads the plugin parameters of an Application, over the operator's defaults.

mod catalogue;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::app::App;
use super::legacy;
use super::{Error, Failure, Source};
use crate::config::{Config, DefaultValue, parse_bool};
use catalogue::{CATALOGUE, Parameter, Shape};

/// An entry of `ARGOCD_APP_PARAMETERS`.
#[derive(Default, Deserialize, Serialize)]
struct Entry {
    #[serde(default)]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    string: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    array: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    map: Option<BTreeMap<String, String>>,
}

#[derive(Clone)]
enum Value {
    Text(String),
    Flag(bool),
    List(Vec<String>),
    Map(BTreeMap<String, String>),
}

/// Checked values, by the names of the catalogue.
#[derive(Default)]
pub struct Parameters {
    values: BTreeMap<&'static str, Value>,
    /// Those that the Application set, rather than the defaults.
    own: BTreeSet<&'static str>,
}

impl Parameters {
    /// Moves argo-cd-helmfile's settings to the app's variables. An error comes with the
    /// parameters that were good.
    pub fn read(app: &mut App, config: &Config) -> Result<Self, (Box<Self>, Error)> {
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
            match legacy::setting_name(&entry.name) {
                Some(name) => app.variables.extend(entry.string.map(|text| (name, text))),
                None => faults.extend(parameters.set(entry, true).err()),
            }
        }
        if faults.is_empty() {
            Ok(parameters)
        } else {
            Err((Box::new(parameters), Error::Input(faults.join("\n"))))
        }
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
            parameters.set(entry, false)?;
        }
        Ok(parameters)
    }

    /// An app's map adds to the default's; anything else replaces it. A list that is given twice adds up.
    fn set(&mut self, entry: Entry, own: bool) -> Result<(), String> {
        let parameter = catalogue::find(entry.name.trim())?;
        let Some(new) = value(parameter, entry)? else {
            return Ok(());
        };
        let again = own && !self.own.insert(parameter.name);
        match (self.values.get_mut(parameter.name), new) {
            (Some(Value::Map(old)), Value::Map(new)) => old.extend(new),
            (Some(Value::List(old)), Value::List(new)) if again => old.extend(new),
            (_, new) => drop(self.values.insert(parameter.name, new)),
        }
        Ok(())
    }

    /// A parameter that would be ignored is a mistake, unless it is a default for every app.
    pub fn check_for(&self, source: &Source) -> Result<(), Error> {
        let changes_something = |parameter: &Parameter| match parameter.shape {
            Shape::Flag(default) => self.flag(parameter.name) != default,
            _ => true,
        };
        let mut own = CATALOGUE
            .iter()
            .filter(|parameter| self.own.contains(parameter.name));
        if let Some(stray) =
            own.find(|parameter| !parameter.applies_to(source) && changes_something(parameter))
        {
            return Err(Error::Input(format!(
                "parameter {} does not apply here: the app is {}; remove it",
                stray.name,
                source.reason()
            )));
        }
        match ["chart-repo", "chart-version"]
            .into_iter()
            .find(|name| self.own.contains(name))
        {
            Some(name) if *source == Source::Chart => Err(Error::Input(format!(
                "parameter {name} needs the chart parameter; set that too, or remove it"
            ))),
            _ => Ok(()),
        }
    }

    pub fn is_own(&self, name: &str) -> bool {
        self.own.contains(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Value::Text(text)) = self.get(name) {
            Some(text)
        } else {
            None
        }
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        if let Some(Value::Flag(flag)) = self.get(name) {
            Some(*flag)
        } else {
            None
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub fn list(&self, name: &str) -> &[String] {
        if let Some(Value::List(items)) = self.get(name) {
            items
        } else {
            &[]
        }
    }

    pub fn map(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        let pairs = if let Some(Value::Map(pairs)) = self.get(name) {
            Some(pairs)
        } else {
            None
        };
        pairs
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    fn get(&self, name: &str) -> Option<&Value> {
        debug_assert!(
            catalogue::find(name).is_ok(),
            "{name} is not in the catalogue"
        );
        self.values.get(name)
    }
}

/// `None` for an entry without content, as the UI leaves behind.
fn value(parameter: &Parameter, entry: Entry) -> Result<Option<Value>, String> {
    let name = parameter.name;
    let string = entry.string.filter(|text| !text.trim().is_empty());
    let map = entry.map.filter(|pairs| !pairs.is_empty());
    // An array without items means "none"; one with only blank rows was left behind too.
    let array = entry.array.filter(|items| {
        items.iter().any(|item| !item.trim().is_empty())
            || items.is_empty() && parameter.shape == Shape::List && string.is_none()
    });
    let trimmed = |items: Vec<String>| {
        items
            .iter()
            .map(|item| item.trim().to_owned())
            .filter(|item| !item.is_empty())
            .collect()
    };
    // Argo CD lays .argocd-source.yaml over the Application by position, which can leave an entry
    // with another parameter's content in a second shape.
    Ok(Some(match (parameter.shape, string, array, map) {
        (_, None, None, None) => return Ok(None),
        (Shape::Text, Some(text), ..) if name == "values" => Value::Text(text),
        (Shape::Text, Some(text), ..) => Value::Text(text.trim().to_owned()),
        (Shape::Flag(_), Some(text), ..) => Value::Flag(parse_bool(&text).ok_or(format!(
            "parameter {name} is {text:?}; set it to true or false"
        ))?),
        (Shape::List, Some(text), None, _) => Value::List(trimmed(vec![text])),
        (Shape::List, _, Some(items), _) => Value::List(trimmed(items)),
        (Shape::Map, _, _, Some(pairs)) => {
            if pairs.keys().any(|key| key.trim().is_empty()) {
                return Err(format!("parameter {name} has an empty key; remove it"));
            }
            Value::Map(
                pairs
                    .into_iter()
                    .map(|(key, value)| (key.trim().to_owned(), value))
                    .collect(),
            )
        }
        (shape, ..) => {
            return Err(format!(
                "parameter {name} has the wrong type; give it as `{}:`",
                collection(shape)
            ));
        }
    }))
}

fn collection(shape: Shape) -> &'static str {
    match shape {
        Shape::Text | Shape::Flag(_) => "string",
        Shape::List => "array",
        Shape::Map => "map",
    }
}

pub fn check_defaults(config: &Config) -> Result<(), String> {
    Parameters::defaults(config)
        .map(drop)
        .map_err(|fault| format!("under defaults: {fault}"))
}

/// The name of every plugin parameter.
pub fn parameter_names() -> impl Iterator<Item = &'static str> {
    CATALOGUE.iter().map(|parameter| parameter.name)
}

/// The `ARGOCD_APP_PARAMETERS` entries for `-p` arguments: `NAME=VALUE`, repeated for an array,
/// or `NAME=KEY=VALUE` for a map.
pub fn parameters_from_flags(flags: &[String]) -> Result<Vec<serde_json::Value>, Failure> {
    let entry = |flag: &String| -> Result<_, String> {
        let (name, text) = flag
            .split_once('=')
            .ok_or(format!("-p {flag} has no value; write -p {flag}=VALUE"))?;
        let mut entry = Entry {
            name: name.into(),
            ..Entry::default()
        };
        let shape = if legacy::setting_name(name).is_some() {
            Shape::Text
        } else {
            catalogue::find(name.trim())?.shape
        };
        match shape {
            Shape::Text | Shape::Flag(_) => entry.string = Some(text.into()),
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
        let entry = entry(flag).map_err(Failure::plain)?;
        let earlier = entries
            .iter_mut()
            .find(|earlier| earlier.name == entry.name);
        match earlier.and_then(|earlier| earlier.array.as_mut()) {
            Some(items) => items.extend(entry.array.into_iter().flatten()),
            None => entries.push(entry),
        }
    }
    entries
        .iter()
        .map(serde_json::to_value)
        .collect::<Result<_, _>>()
        .map_err(Failure::plain)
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
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub map: BTreeMap<String, String>,
}

/// The parameters for `source`; all of them while nothing is detected, since some decide that.
pub fn announce(source: Option<&Source>, config: &Config) -> Vec<Announcement> {
    let defaults = Parameters::defaults(config).unwrap_or_default();
    let applies = |parameter: &&Parameter| source.is_none_or(|source| parameter.applies_to(source));
    let announcement = |parameter: &Parameter| {
        let name = parameter.name;
        let (item_type, string) = match parameter.shape {
            Shape::Flag(default) => (
                "boolean",
                defaults.flag(name).or(default).map(|flag| flag.to_string()),
            ),
            _ => ("string", defaults.text(name).map(str::to_owned)),
        };
        Announcement {
            name,
            title: parameter.title,
            tooltip: parameter.tooltip,
            item_type,
            collection_type: collection(parameter.shape),
            string: string.unwrap_or_default(),
            array: defaults.list(name).to_vec(),
            map: defaults
                .map(name)
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        }
    };
    CATALOGUE.iter().filter(applies).map(announcement).collect()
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
        Parameters::read(&mut app, &Config::parse(config).unwrap())
            .map_err(|(_, error)| error.to_string())
    }

    #[test]
    fn the_app_overrides_defaults_and_adds_to_their_maps() {
        let parameters = read(
            r#"[{"name":"skip-crds","string":" False"},{"name":"set","string":"left over","map":{"b":"2"}},{"name":"selectors","array":["x=y"]},{"name":"file"}]"#,
            "defaults: {skip-crds: True, set: {a: 1.10}, selectors: [a=b], file: f.yaml}",
        )
        .unwrap();
        assert_eq!(parameters.flag("skip-crds"), Some(false));
        assert_eq!(
            parameters.map("set").collect::<Vec<_>>(),
            [("a", "1.10"), ("b", "2")]
        );
        assert_eq!(parameters.list("selectors"), ["x=y"]);
        assert_eq!(parameters.text("file"), Some("f.yaml"));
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
