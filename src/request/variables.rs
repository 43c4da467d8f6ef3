//! The variables that may also be given as plugin parameters, or on the sidecar for every app.

/// argo-cd-helmfile's settings.
pub const SETTINGS: [&str; 17] = [
    "HELMFILE_GLOBAL_OPTIONS",
    "HELMFILE_TEMPLATE_OPTIONS",
    "HELM_TEMPLATE_OPTIONS",
    "HELMFILE_HELMFILE",
    "HELMFILE_HELMFILE_STRATEGY",
    "HELMFILE_USE_CONTEXT_NAMESPACE",
    "HELMFILE_DISCOVERY_RESPONSE",
    "HELMFILE_ENV_FILE",
    "HELMFILE_INIT_SCRIPT_FILE",
    // These are ignored, with a reason in the log.
    "HELMFILE_CACHE_CLEANUP",
    "HELMFILE_REPO_CACHE_TIMEOUT",
    "HELM_BINARY",
    "HELMFILE_BINARY",
    "HELM_HOME",
    "HELM_CACHE_HOME",
    "HELM_CONFIG_HOME",
    "HELM_DATA_HOME",
];

/// Whether a variable on the sidecar's container is a setting for every app.
pub(super) fn is_fleet_wide(name: &str) -> bool {
    SETTINGS[..9].contains(&name) || name == "HELMFILE_RENDER_YAML"
}

/// A parameter's name as Argo CD spells it in a variable, without its case and punctuation.
pub(super) fn spelled(name: &str) -> String {
    name.to_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The setting that a plugin parameter stands for.
pub(super) fn given_as_parameter(parameter: &str) -> Option<String> {
    let name = spelled(parameter.trim());
    let known = SETTINGS.contains(&name.as_str())
        || ["HELMFILE_RENDER_YAML", "HELMFILE_ENVIRONMENT"].contains(&name.as_str());
    known.then_some(name)
}
