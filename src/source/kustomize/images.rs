//! The `kustomize-images` and `images` parameters, as arguments of `kustomize edit set image`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::request::Target;
use crate::text::pattern;

/// Of two for one image the later wins, and so Image Updater's come last.
pub fn of(target: &Target) -> Vec<String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(?:\{(\w+)\}|(\w+))"));
    let (parameters, app) = (&target.parameters, &target.app);
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
        app.env.get(name).unwrap_or_default().to_owned()
    };
    let listed = parameters.kustomize_images.iter();
    let listed = listed.map(|image| VARIABLE.replace_all(image, value).into_owned());
    let updated = parameters.images.iter().filter_map(|(image, variable)| {
        let variable = variable.trim().trim_start_matches("ARGOCD_ENV_");
        let value = app.variables.get(variable)?.trim();
        (!value.is_empty()).then(|| updated(image, value))
    });
    listed.chain(updated).collect()
}

/// Image Updater writes a whole reference, a tag, or a digest. `*` keeps the kustomization's own name.
fn updated(image: &str, value: &str) -> String {
    let before_digest = value.split('@').next().unwrap_or(value);
    if value.starts_with('@') || value.starts_with("sha256:") {
        format!("{image}=*@{}", value.trim_start_matches('@'))
    } else if before_digest.contains(['/', ':']) {
        format!("{image}={value}")
    } else {
        format!("{image}=*:{value}")
    }
}
