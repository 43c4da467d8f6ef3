//! Every plugin parameter: its name, shape, and what the Argo CD UI says about it.

use crate::render::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// With its default, if leaving it unset means the same as a value.
    Flag(Option<bool>),
    List,
    Map,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum For {
    Helmfile,
    Chart,
    Both,
}

pub struct Parameter {
    pub name: &'static str,
    pub shape: Shape,
    pub applies: For,
    pub title: &'static str,
    pub tooltip: &'static str,
}

impl Parameter {
    pub fn applies_to(&self, source: &Source) -> bool {
        let kind = if matches!(source, Source::Helmfile(_)) {
            For::Helmfile
        } else {
            For::Chart
        };
        self.applies == For::Both || self.applies == kind
    }
}

const fn p(
    name: &'static str,
    shape: Shape,
    applies: For,
    title: &'static str,
    tooltip: &'static str,
) -> Parameter {
    Parameter {
        name,
        shape,
        applies,
        title,
        tooltip,
    }
}

const OFF: Shape = Shape::Flag(Some(false));
const ON: Shape = Shape::Flag(Some(true));

#[rustfmt::skip]
pub const CATALOGUE: &[Parameter] = &[
    p("file", Shape::Text, For::Helmfile, "Helmfile",
      "The helmfile, or a directory of helmfiles, relative to the app's path."),
    p("environment", Shape::Text, For::Helmfile, "Environment",
      "The helmfile environment to render."),
    p("selectors", Shape::List, For::Helmfile, "Selectors",
      "Render only releases that match one of these, such as tier=web,name!=proxy."),
    p("state-value-files", Shape::List, For::Helmfile, "State value files",
      "Files that override the environment's values. They may be encrypted."),
    p("state-values", Shape::Map, For::Helmfile, "State values",
      "Overrides of the environment's values, as --state-values-set."),
    p("force-namespace", Shape::Flag(None), For::Helmfile, "Force the destination namespace",
      "true puts every release into the destination. Otherwise the destination is only a default."),
    p("sync-waves", OFF, For::Helmfile, "Sync waves from needs",
      "Sync releases in the order that needs gives them."),
    p("release-name", Shape::Text, For::Chart, "Release name",
      "By default the Application's name."),
    p("values", Shape::Text, For::Chart, "Values",
      "Inline YAML, applied after the value files."),
    p("chart", Shape::Text, For::Chart, "Remote chart",
      "A chart's name in chart-repo, or its oci:// URL. It is rendered with this directory's value files."),
    p("chart-repo", Shape::Text, For::Chart, "Chart repository",
      "The https:// or oci:// URL that holds the remote chart."),
    p("chart-version", Shape::Text, For::Chart, "Chart version",
      "A version or range of the remote chart."),
    p("value-files", Shape::List, For::Both, "Value files",
      "Plain or encrypted. For a chart the default is its secrets.yaml, if that is encrypted."),
    p("set", Shape::Map, For::Both, "Set values",
      "As helm --set. A key is PATH, or RELEASE:PATH for one release."),
    p("set-string", Shape::Map, For::Both, "Set strings",
      "As helm --set-string. A key is PATH, or RELEASE:PATH for one release."),
    p("images", Shape::Map, For::Both, "Images",
      "PATH or RELEASE:PATH to the name of a plugin env variable that Image Updater writes."),
    p("api-rewrites", Shape::Map, For::Both, "API rewrites",
      "Old apiVersion to new apiVersion."),
    p("skip-crds", OFF, For::Both, "Skip CRDs",
      "Leave out the charts' crds/ directories."),
    p("skip-tests", OFF, For::Both, "Skip tests",
      "Leave out test hooks."),
    p("allow-empty", OFF, For::Both, "Allow no objects",
      "Accept a render without objects. With pruning on, that deletes everything."),
    p("allow-ciphertext", OFF, For::Both, "Allow ciphertext",
      "Deploy objects that hold SOPS ciphertext."),
    p("server-side-apply-large", ON, For::Both, "Server-side apply for large objects",
      "Give objects too big for client-side apply the ServerSideApply=true sync option."),
    p("cache", ON, For::Both, "Cache",
      "false asks KMS, the repositories and helm anew on every render."),
];

/// The parameter of this name, or an error that suggests the nearest.
pub fn find(name: &str) -> Result<&'static Parameter, String> {
    CATALOGUE
        .iter()
        .find(|known| known.name == name)
        .ok_or_else(|| {
            let typed = name.to_lowercase().replace('_', "-");
            let likeness = |known: &&Parameter| strsim::jaro_winkler(known.name, &typed);
            let nearest = CATALOGUE
                .iter()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let mut message = format!(
                "unknown parameter {name:?}; did you mean {:?}?",
                nearest.map_or("", |known| known.name)
            );
            if name == name.to_uppercase() {
                message.push_str(" A variable for the helmfile belongs in plugin env.");
            }
            message
        })
}
