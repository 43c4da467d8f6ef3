//! Kubernetes label selectors.

use std::collections::BTreeMap;

use anyhow::bail;
use serde_json::Value;

use super::parameters::{list, only, printed, word};

pub struct Selector(Vec<Requirement>);

struct Requirement {
    key: String,
    /// `None` is any value.
    values: Option<Vec<String>>,
    wanted: bool,
}

impl Selector {
    /// Null selects everything.
    pub fn read(selector: &Value) -> anyhow::Result<Self> {
        only(selector, "a selector", &["matchLabels", "matchExpressions"])?;
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let equal = |(key, value): (&String, &Value)| Requirement {
            key: key.clone(),
            values: Some(vec![printed(value)]),
            wanted: true,
        };
        let mut requirements: Vec<_> = labels.map(equal).collect();
        for expression in list(selector, "matchExpressions")? {
            only(expression, "an expression", &["key", "operator", "values"])?;
            let values = list(expression, "values")?.iter().map(printed).collect();
            let (values, wanted) = match &*word(expression, "operator")? {
                "In" => (Some(values), true),
                "NotIn" => (Some(values), false),
                "Exists" => (None, true),
                "DoesNotExist" => (None, false),
                other => bail!("{other:?} is no operator; use In, NotIn, Exists or DoesNotExist"),
            };
            requirements.push(Requirement {
                key: word(expression, "key")?,
                values,
                wanted,
            });
        }
        Ok(Self(requirements))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|it| {
            let is_listed = |value| it.values.as_ref().is_none_or(|all| all.contains(value));
            labels.get(&it.key).is_some_and(is_listed) == it.wanted
        })
    }
}
