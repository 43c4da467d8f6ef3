//! The fields of a kustomization, and of its built-in plugins, that name files.

use crate::manifest::Node;

/// What kustomize does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Manifests, or the directory of another kustomization.
    Resource,
    /// The configuration of a generator, transformer or validator, or a kustomization that gives some.
    Plugin,
    Patch,
    /// Content that is taken as it is.
    Data,
    /// A chart's values. They may come with a chart that is yet to be pulled.
    Values,
    /// Lines of `NAME=VALUE`.
    Env,
    /// A file of a ksops generator.
    Ksops,
    /// One of its `envs`.
    KsopsEnv,
}

impl Role {
    pub fn is_ksops(self) -> bool {
        matches!(self, Self::Ksops | Self::KsopsEnv)
    }
}

/// An entry of `helmCharts`. Unset fields are empty.
pub struct HelmChart<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub repo: &'a str,
    pub devel: bool,
    home: &'a str,
}

impl HelmChart<'_> {
    /// Where kustomize looks for it before it pulls it, from the kustomization.
    pub fn dir(&self) -> String {
        let Self { name, version, .. } = self;
        let home = Some(self.home).filter(|home| !home.is_empty());
        let home = home.unwrap_or("charts");
        if version.is_empty() || self.repo.is_empty() {
            format!("{home}/{name}")
        } else {
            format!("{home}/{name}-{version}/{name}")
        }
    }
}

/// What a kustomization or a plugin's configuration refers to, in the order that kustomize reads it.
#[derive(Default)]
pub struct References<'a> {
    pub files: Vec<(Role, &'a str)>,
    pub charts: Vec<HelmChart<'a>>,
}

/// The fields that list plugins.
pub const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];

impl<'a> References<'a> {
    pub fn of_kustomization(root: &'a Node<'a>) -> Self {
        let mut all = Self::default();
        for name in ["resources", "bases", "components"] {
            all.add(Role::Resource, list(root, name));
        }
        for name in ["crds", "configurations"] {
            all.add(Role::Data, list(root, name));
        }
        all.add(Role::Data, paths(field(root, "openapi")));
        for name in ["configMapGenerator", "secretGenerator"] {
            for generator in list(root, name) {
                all.add_generator(generator);
            }
        }
        let home = field(root, "helmGlobals").map_or("", |it| text(it, "chartHome"));
        for chart in list(root, "helmCharts") {
            all.add_chart(chart, home);
        }
        all.add_old_charts(list(root, "helmChartInflationGenerator"), home);
        for name in PLUGIN_FIELDS {
            all.add(Role::Plugin, list(root, name));
        }
        all.add(Role::Patch, list(root, "patchesStrategicMerge"));
        for name in ["patches", "patchesJson6902"] {
            all.add(Role::Patch, paths(list(root, name)));
        }
        all.add(Role::Data, paths(list(root, "replacements")));
        all
    }

    /// Of a plugin with `apiVersion: builtin`.
    pub fn of_builtin(root: &'a Node<'a>) -> Self {
        let mut all = Self::default();
        match text(root, "kind") {
            "ConfigMapGenerator" | "SecretGenerator" => all.add_generator(root),
            "HelmChartInflationGenerator" => all.add_chart(root, text(root, "chartHome")),
            "PatchTransformer" | "PatchJson6902Transformer" => {
                all.add(Role::Patch, field(root, "path"));
            }
            "PatchStrategicMergeTransformer" => all.add(Role::Patch, list(root, "paths")),
            "ReplacementTransformer" => all.add(Role::Data, paths(list(root, "replacements"))),
            "ValueAddTransformer" => all.add(Role::Data, field(root, "targetFilePath")),
            _ => {}
        }
        all
    }

    pub fn of_ksops(root: &'a Node<'a>) -> Self {
        let mut all = Self::default();
        all.add(Role::Ksops, list(root, "files"));
        for secret in list(root, "secretFrom") {
            all.add_keyed(Role::Ksops, list(secret, "files"));
            all.add_keyed(Role::Ksops, list(secret, "binaryFiles"));
            all.add(Role::KsopsEnv, list(secret, "envs"));
        }
        all
    }

    fn add(&mut self, role: Role, paths: impl IntoIterator<Item = &'a Node<'a>>) {
        let paths = paths.into_iter().filter(|path| !path.is_null());
        let paths = paths.map(Node::text).filter(|path| !path.is_empty());
        self.files.extend(paths.map(|path| (role, path)));
    }

    fn add_keyed(&mut self, role: Role, entries: &'a [Node<'a>]) {
        let paths = entries.iter().map(|entry| split_key(entry.text()).1);
        self.files.extend(paths.map(|path| (role, path)));
    }

    fn add_generator(&mut self, generator: &'a Node<'a>) {
        self.add_keyed(Role::Data, list(generator, "files"));
        self.add(Role::Env, list(generator, "envs"));
        self.add(Role::Env, field(generator, "env"));
    }

    fn add_chart(&mut self, chart: &'a Node<'a>, home: &'a str) {
        self.add(Role::Values, field(chart, "valuesFile"));
        self.add(Role::Values, list(chart, "additionalValuesFiles"));
        self.charts.push(HelmChart {
            name: text(chart, "name"),
            version: text(chart, "version"),
            repo: text(chart, "repo"),
            devel: crate::config::parse_bool(text(chart, "devel")) == Some(true),
            home,
        });
    }

    fn add_old_charts(&mut self, charts: &'a [Node<'a>], home: &'a str) {
        let mut homes = charts.iter().map(|chart| text(chart, "chartHome"));
        let home = homes.rfind(|home| !home.is_empty()).unwrap_or(home);
        for chart in charts {
            self.add(Role::Values, field(chart, "values"));
            self.charts.push(HelmChart {
                name: text(chart, "chartName"),
                version: text(chart, "chartVersion"),
                repo: text(chart, "chartRepoUrl"),
                devel: false,
                home,
            });
        }
    }
}

/// The key and the path of a generator's `PATH` or `KEY=PATH`.
pub fn split_key(entry: &str) -> (&str, &str) {
    let base = entry.rsplit('/').next().unwrap_or(entry);
    entry.split_once('=').unwrap_or((base, entry))
}

/// Go takes a field's name in any letter case.
pub fn field<'a>(node: &'a Node<'a>, name: &str) -> Option<&'a Node<'a>> {
    let mut entries = node.entries().iter();
    let (_, value) = entries.rfind(|(key, _)| key.text().eq_ignore_ascii_case(name))?;
    Some(value).filter(|value| !value.is_null())
}

pub fn list<'a>(node: &'a Node<'a>, name: &str) -> &'a [Node<'a>] {
    field(node, name).map_or(&[], Node::items)
}

pub fn text<'a>(node: &'a Node<'a>, name: &str) -> &'a str {
    field(node, name).map_or("", Node::text)
}

fn paths<'a>(
    entries: impl IntoIterator<Item = &'a Node<'a>>,
) -> impl Iterator<Item = &'a Node<'a>> {
    entries.into_iter().filter_map(|entry| field(entry, "path"))
}
