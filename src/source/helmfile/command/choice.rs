//! What sets one of a request's runs apart from the app's own.

/// What one run is told in place of the app's own choices.
#[derive(Clone, Default)]
pub struct Choice {
    /// Only for an app that leaves it open.
    pub namespace: Option<String>,
    pub way: Way,
    pub selectors: Option<Vec<String>>,
}

/// How helmfile is given a namespace.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Way {
    /// By `--namespace`.
    #[default]
    Flag,
    /// By an edit that sets each state file's `namespace:`, since one has it and so refuses the flag.
    Attribute,
    /// By an edit that gives it to the releases that name none. That fills only `.Release.Namespace`.
    Inheritance,
    /// Only to the state files' own text, if at all, so that each release stays where it is.
    Withheld,
}

impl Way {
    /// Spellings of a flag that every run has anyway.
    const MARKS: [&str; 3] = ["--no-color=1", "--no-color=t", "--no-color=T"];

    /// Whether a run with these arguments has its namespace from an edit alone.
    pub fn rests_on_edit(args: &[String]) -> bool {
        args.iter().any(|it| Self::MARKS.contains(&it.as_str()))
    }
}

impl Choice {
    pub fn by(&self, way: Way) -> Self {
        Self {
            way,
            ..self.clone()
        }
    }

    /// An argument that no run of the app's own has, so that neither is taken for the other.
    pub fn mark(&self) -> Option<String> {
        let [attribute, inheritance, withheld] = Way::MARKS;
        match (self.way, &self.namespace) {
            (Way::Withheld, _) => Some(withheld.into()),
            (_, None) => None,
            (Way::Flag, Some(name)) => Some(format!("-n={name}")),
            (Way::Attribute, _) => Some(attribute.into()),
            (Way::Inheritance, _) => Some(inheritance.into()),
        }
    }
}
