//! Any text is refused, or gives objects that read back as the same objects.
#![no_main]

#[path = "../../src/manifest/mod.rs"]
mod manifest;
#[path = "../../src/sops/mod.rs"]
mod sops;

use manifest::{Options, Origin, finish};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let origin = Origin {
        release: Some("web".into()),
        namespace: "shop".into(),
        depth: Some(1),
    };
    let options = Options {
        api_rewrites: [("old/v1".into(), "new/v1".into())].into(),
        server_side_apply_large: true,
        ..Options::default()
    };
    let objects = match finish(&[(origin, text)], &options) {
        Ok(objects) => objects,
        Err(error) => return drop(error.to_string()),
    };
    for object in objects {
        let again = finish(&[(Origin::default(), object.text())], &Options::default())
            .unwrap_or_else(|error| panic!("{error} in our own output:\n{}", object.text()));
        let [again] = &again[..] else {
            panic!("not one object:\n{}", object.text());
        };
        let (first, second) = (object.identity(), again.identity());
        assert_eq!(
            (&first.group, &first.kind, &first.name),
            (&second.group, &second.kind, &second.name)
        );
        // Alone, a custom resource has lost the definition that made it cluster-scoped.
        assert!(first.namespace.is_empty() || first.namespace == second.namespace);
    }
});
