//! Warnings that need only the app's directory, or its finished objects.

use std::sync::LazyLock;

use base64::prelude::*;
use regex::Regex;

use crate::manifest::Object;
use crate::request::Target;
use crate::source::{Detected, kustomize};
use crate::text::pattern;

/// `ref+`, and what base64 makes of it at each of the three offsets.
const SIGNS_OF_REF: [&str; 4] = ["ref+", "cmVmK", "JlZi", "yZWYr"];

pub fn about_source(target: &Target, source: &Detected) {
    if *source == Detected::Chart
        && target.parameters.kind.is_none()
        && let Some(file) = kustomize::default_file(target.tree(), &target.dir)
    {
        let file = target.tree().display(&target.dir.join(file));
        let message = format!(
            "{file} is ignored, because Chart.yaml is beside it; set the kind parameter to kustomize or to chart"
        );
        target.scope.warnings.add("kustomization", message);
    }
}

pub fn about_objects(target: &Target, objects: &[Object]) {
    static REF: LazyLock<Regex> = LazyLock::new(|| pattern(r"ref\+[a-z0-9]+://"));
    let may_have_one = |object: &&Object| {
        object.identity().is_secret() && SIGNS_OF_REF.iter().any(|it| object.text().contains(it))
    };
    for object in objects.iter().filter(may_have_one) {
        let Ok(root) = object.parse() else {
            continue;
        };
        for field in ["data", "stringData"] {
            for (key, value) in root
                .get(&[field])
                .map(|it| it.entries())
                .unwrap_or_default()
            {
                let encoded = value.text().replace('\n', "");
                let bytes = match field {
                    "data" => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
                    _ => value.text().into(),
                };
                if REF.is_match(&String::from_utf8_lossy(&bytes)) {
                    let message = format!(
                        "{} ({}) holds an unresolved ref+ reference in {field}.{}; put it into a helmfile release's \
                         values, or set resolve-refs for a chart",
                        object.identity(),
                        object.place(),
                        key.text()
                    );
                    target.scope.warnings.add("reference", message);
                }
            }
        }
    }
}
