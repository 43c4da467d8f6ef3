//! Every plugin parameter. This table makes the type, the UI's fields, `-p` and the reference.

use super::field::{Chosen, Field, Map, Verbatim};
use SourceKind::{Chart, Directory, Helmfile, Kustomize};

/// The kinds of source, as far as parameters tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// A helmfile.
    Helmfile,
    /// A local or remote chart.
    Chart,
    /// A kustomization.
    Kustomize,
    /// Plain manifests.
    Directory,
}

const ALL: &[SourceKind] = &[Helmfile, Chart, Kustomize, Directory];

impl SourceKind {
    /// As the `kind` parameter spells it.
    pub fn name(self) -> &'static str {
        match self {
            Helmfile => "helmfile",
            Chart => "chart",
            Kustomize => "kustomize",
            Directory => "directory",
        }
    }

    /// The kind of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let is_it = |kind: &Self| kind.name().eq_ignore_ascii_case(name);
        ALL.iter().copied().find(is_it)
    }
}

pub struct Row {
    pub name: &'static str,
    pub kinds: &'static [SourceKind],
    pub title: &'static str,
    pub meaning: &'static str,
    pub field: fn(&Parameters) -> &dyn Field,
    pub field_mut: fn(&mut Parameters) -> &mut dyn Field,
}

macro_rules! parameters {
    ($($field:ident: $type:ty $(= $default:expr)?, $name:literal, $kinds:expr, $title:literal, $meaning:literal;)*) => {
        /// An app's parameters, checked, over the operator's defaults.
        pub struct Parameters {
            $(#[doc = $title] pub $field: Chosen<$type>,)*
        }

        impl Default for Parameters {
            fn default() -> Self {
                Self { $($field: Chosen { $(value: $default,)? ..Chosen::default() },)* }
            }
        }

        pub const TABLE: &[Row] = &[$(Row {
            name: $name,
            kinds: $kinds,
            title: $title,
            meaning: $meaning,
            field: |all| &all.$field,
            field_mut: |all| &mut all.$field,
        },)*];
    };
}

parameters! {
    file: Option<String>, "file", &[Helmfile], "Helmfile",
        "The helmfile, or a directory of helmfiles, relative to the app's path.";
    environment: Option<String>, "environment", &[Helmfile], "Environment",
        "The helmfile environment to render.";
    selectors: Vec<String>, "selectors", &[Helmfile], "Selectors",
        "Render only releases that match one of these, such as tier=web,name!=proxy.";
    state_value_files: Vec<String>, "state-value-files", &[Helmfile], "State value files",
        "Files that override the environment's values. They may be encrypted.";
    state_values: Map, "state-values", &[Helmfile], "State values",
        "Overrides of the environment's values, as --state-values-set.";
    force_namespace: Option<bool>, "force-namespace", &[Helmfile], "Force the destination namespace",
        "true puts every release into the destination. Otherwise the destination is only a default.";
    sync_waves: bool, "sync-waves", &[Helmfile], "Sync waves from needs",
        "Sync releases in the order that needs gives them.";
    release_name: Option<String>, "release-name", &[Chart], "Release name",
        "By default the Application's name.";
    values: Verbatim, "values", &[Chart], "Values",
        "Inline YAML, applied after the value files.";
    resolve_refs: bool, "resolve-refs", &[Chart], "Resolve references",
        "Resolve ref+ references in the values, as a helmfile does.";
    chart: Option<String>, "chart", &[Chart], "Remote chart",
        "A chart's name in chart-repo, or its oci:// URL. It is rendered with this directory's value files.";
    chart_repo: Option<String>, "chart-repo", &[Chart], "Chart repository",
        "The https:// or oci:// URL that holds the remote chart.";
    chart_version: Option<String>, "chart-version", &[Chart], "Chart version",
        "A version or range of the remote chart.";
    value_files: Vec<String>, "value-files", &[Helmfile, Chart], "Value files",
        "Plain or encrypted; globs work. For a chart the default is its secrets.yaml, if that is encrypted.";
    set: Map, "set", &[Helmfile, Chart], "Set values",
        "As helm --set. A key is PATH, or RELEASE:PATH for one release.";
    set_string: Map, "set-string", &[Helmfile, Chart], "Set strings",
        "As helm --set-string. A key is PATH, or RELEASE:PATH for one release.";
    images: Map, "images", &[Helmfile, Chart, Kustomize], "Images",
        "PATH, RELEASE:PATH or a kustomization's image to the name of a plugin env variable that Image Updater writes.";
    kustomize_images: Vec<String>, "kustomize-images", &[Kustomize], "Kustomize images",
        "As kustomize edit set image, such as web=registry.example.com/web:1.2.";
    recurse: bool, "recurse", &[Directory], "Recurse",
        "Read the subdirectories too.";
    include: Option<String>, "include", &[Directory], "Include",
        "Read only files that match this glob, such as {*.yaml,apps/*}.";
    exclude: Option<String>, "exclude", &[Directory], "Exclude",
        "Leave out files that match this glob.";
    kind: Option<String>, "kind", ALL, "Kind of source",
        "helmfile, chart, kustomize or directory, instead of detection.";
    set_file: Map, "set-file", &[Helmfile, Chart], "Set files",
        "As helm --set-file: PATH, or RELEASE:PATH, to a file, which may be encrypted.";
    ignore_missing_value_files: bool, "ignore-missing-value-files", &[Helmfile, Chart], "Ignore missing value files",
        "Skip the value-files that do not exist, and globs that match nothing.";
    skip_schema_validation: bool, "skip-schema-validation", &[Helmfile, Chart], "Skip schema validation",
        "Do not check values against values.schema.json. Needs helm 3.16.";
    kube_version: Option<String>, "kube-version", &[Helmfile, Chart], "Kubernetes version",
        "The version that charts see, instead of the cluster's.";
    api_versions: Vec<String>, "api-versions", &[Helmfile, Chart], "API versions",
        "The API versions that charts see, instead of the cluster's.";
    helm_version: Option<String>, "helm-version", ALL, "Helm version",
        "3 or 4, among the operator's programs.";
    api_rewrites: Map, "api-rewrites", ALL, "API rewrites",
        "Old apiVersion to new apiVersion.";
    skip_crds: bool, "skip-crds", &[Helmfile, Chart], "Skip CRDs",
        "Leave out the charts' crds/ directories.";
    skip_tests: bool, "skip-tests", &[Helmfile, Chart], "Skip tests",
        "Leave out test hooks.";
    allow_empty: bool, "allow-empty", ALL, "Allow no objects",
        "Accept a render without objects. With pruning on, that deletes everything.";
    allow_ciphertext: bool, "allow-ciphertext", ALL, "Allow ciphertext",
        "Deploy objects that hold SOPS ciphertext.";
    server_side_apply_large: bool = true, "server-side-apply-large", ALL, "Server-side apply for large objects",
        "Give objects too big for client-side apply the ServerSideApply=true sync option.";
    strict: bool, "strict", ALL, "Strict",
        "Fail the render on a warning.";
    cache: bool = true, "cache", ALL, "Cache",
        "false asks KMS, the repositories and helm anew on every render.";
}

/// The parameter of this name, or an error that suggests the nearest.
pub fn find(name: &str) -> Result<&'static Row, String> {
    TABLE
        .iter()
        .find(|known| known.name == name)
        .ok_or_else(|| {
            let typed = name.to_lowercase().replace('_', "-");
            let likeness = |known: &&Row| strsim::jaro_winkler(known.name, &typed);
            let nearest = TABLE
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

#[cfg(test)]
mod tests {
    use super::super::field::Shape;
    use super::*;

    #[test]
    fn the_reference_is_this_table() {
        let unset = Parameters::default();
        let line = |row: &Row| {
            let field = (row.field)(&unset);
            let kind = match field.shape() {
                Shape::Flag if field.shown().string.is_some_and(|on| on == "true") => {
                    "boolean, default true"
                }
                Shape::Flag => "boolean",
                shape => shape.collection(),
            };
            let kinds: Vec<_> = row.kinds.iter().map(|kind| format!("{kind:?}")).collect();
            let kinds = if row.kinds == ALL {
                "all".into()
            } else {
                kinds.join(", ").to_lowercase()
            };
            format!("| `{}` | {kind} | {kinds} | {} |\n", row.name, row.meaning)
        };
        let table: String = TABLE.iter().map(line).collect();
        assert!(
            include_str!("../../../docs/reference.md").contains(&format!("|---|\n{table}\n")),
            "docs/reference.md must hold:\n{table}"
        );
    }
}
