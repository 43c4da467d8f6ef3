//! The types that a parameter can have, and how each takes an entry of the Application.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::config::parse_bool;

pub type Map = BTreeMap<String, String>;

/// An entry of `ARGOCD_APP_PARAMETERS`.
#[derive(Default, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    #[serde(default)]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub string: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<Map>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    Flag,
    List,
    Map,
}

impl Shape {
    pub fn collection(self) -> &'static str {
        match self {
            Self::Text | Self::Flag => "string",
            Self::List => "array",
            Self::Map => "map",
        }
    }
}

/// A parameter's value, and who chose it.
#[derive(Default)]
pub struct Chosen<T> {
    /// The Application's, else the operator's default, else the built-in one.
    pub value: T,
    /// Whether the Application set it.
    pub own: bool,
}

impl<T> Deref for Chosen<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Clone> Chosen<Option<T>> {
    /// The app's parameter, else `setting`, which the app gives some other way, else the operator's default.
    pub fn or_unless_own(&self, setting: Option<T>) -> Option<T> {
        setting.filter(|_| !self.own).or(self.value.clone())
    }
}

/// Text that keeps the white space around it.
#[derive(Default)]
pub struct Verbatim(pub Option<String>);

/// A [`Chosen`] of any type.
pub trait Field {
    fn shape(&self) -> Shape;
    fn is_own(&self) -> bool;
    /// The value as an entry.
    fn shown(&self) -> Entry;
    /// A fault continues the words "parameter NAME".
    fn take(&mut self, entry: Entry, own: bool) -> Result<(), String>;
}

impl<T: Typed> Field for Chosen<T> {
    fn shape(&self) -> Shape {
        T::SHAPE
    }

    fn is_own(&self) -> bool {
        self.own
    }

    fn shown(&self) -> Entry {
        let mut entry = Entry::default();
        self.value.show(&mut entry);
        entry
    }

    fn take(&mut self, mut entry: Entry, own: bool) -> Result<(), String> {
        // The UI leaves entries without content behind. An array without items means "none".
        entry.string.take_if(|text| text.trim().is_empty());
        entry.map.take_if(|pairs| pairs.is_empty());
        let none = T::SHAPE == Shape::List && entry.string.is_none();
        entry.array.take_if(|items| {
            items.iter().all(|item| item.trim().is_empty()) && !(items.is_empty() && none)
        });
        if let (None, None, None) = (&entry.string, &entry.array, &entry.map) {
            return Ok(());
        }
        // Argo CD lays .argocd-source.yaml over the Application by position, which can leave an entry
        // with another parameter's content in a second shape. So only the right shape is looked at.
        let wrong = || {
            format!(
                "has the wrong type; give it as `{}:`",
                T::SHAPE.collection()
            )
        };
        self.value.merge(entry, self.own).ok_or_else(wrong)??;
        self.own |= own;
        Ok(())
    }
}

pub trait Typed {
    const SHAPE: Shape;
    /// `None` if the entry has nothing of this shape. `again` says that the app has given it before.
    fn merge(&mut self, entry: Entry, again: bool) -> Option<Result<(), String>>;
    fn show(&self, entry: &mut Entry);
}

impl Typed for Option<String> {
    const SHAPE: Shape = Shape::Text;

    fn merge(&mut self, entry: Entry, _: bool) -> Option<Result<(), String>> {
        *self = Some(entry.string?.trim().into());
        Some(Ok(()))
    }

    fn show(&self, entry: &mut Entry) {
        entry.string.clone_from(self);
    }
}

impl Typed for Verbatim {
    const SHAPE: Shape = Shape::Text;

    fn merge(&mut self, entry: Entry, _: bool) -> Option<Result<(), String>> {
        self.0 = Some(entry.string?);
        Some(Ok(()))
    }

    fn show(&self, entry: &mut Entry) {
        self.0.show(entry);
    }
}

impl Typed for bool {
    const SHAPE: Shape = Shape::Flag;

    fn merge(&mut self, entry: Entry, _: bool) -> Option<Result<(), String>> {
        let text = entry.string?;
        let parsed = parse_bool(&text).ok_or(format!("is {text:?}; set it to true or false"));
        Some(parsed.map(|on| *self = on))
    }

    fn show(&self, entry: &mut Entry) {
        entry.string = Some(self.to_string());
    }
}

/// A boolean for which unset differs from false.
impl Typed for Option<bool> {
    const SHAPE: Shape = Shape::Flag;

    fn merge(&mut self, entry: Entry, again: bool) -> Option<Result<(), String>> {
        self.get_or_insert_default().merge(entry, again)
    }

    fn show(&self, entry: &mut Entry) {
        self.iter().for_each(|on| on.show(entry));
    }
}

/// An app's list replaces the default's; one that it gives twice adds up.
impl Typed for Vec<String> {
    const SHAPE: Shape = Shape::List;

    fn merge(&mut self, entry: Entry, again: bool) -> Option<Result<(), String>> {
        let items = entry.array.or(entry.string.map(|text| vec![text]))?;
        self.retain(|_| again);
        let items = items.iter().map(|item| item.trim().to_owned());
        self.extend(items.filter(|item| !item.is_empty()));
        Some(Ok(()))
    }

    fn show(&self, entry: &mut Entry) {
        entry.array = Some(self.clone());
    }
}

/// An app's map adds to the default's.
impl Typed for Map {
    const SHAPE: Shape = Shape::Map;

    fn merge(&mut self, entry: Entry, _: bool) -> Option<Result<(), String>> {
        let pairs = entry.map?;
        if pairs.keys().any(|key| key.trim().is_empty()) {
            return Some(Err("has an empty key; remove it".into()));
        }
        self.extend(pairs.into_iter().map(|(key, it)| (key.trim().into(), it)));
        Some(Ok(()))
    }

    fn show(&self, entry: &mut Entry) {
        entry.map = Some(self.clone());
    }
}
