mod checks;
mod edits;
mod properties;

use super::*;

const CIPHERTEXT: &str =
    "ENC[AES256_GCM,data:p673w==,iv:YY2Hx0Zq+1/mAAAAAAAAAAA=,tag:UQ1vBvLmTQ==,type:str]";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

fn origin(namespace: &str, depth: Option<u32>) -> Origin {
    Origin {
        release: Some("web".into()),
        namespace: namespace.into(),
        depth,
    }
}

fn run(output: &str, origin: Origin, options: &Options) -> Result<Vec<Object>, Error> {
    finish(&[(origin, output)], options)
}

/// The objects' texts, for a release in `namespace`.
#[track_caller]
fn texts(output: &str, namespace: &str) -> Vec<String> {
    match run(output, origin(namespace, None), &Options::default()) {
        Ok(objects) => objects.into_iter().map(Object::into_text).collect(),
        Err(error) => panic!("{error}\n{output}"),
    }
}

#[track_caller]
fn refusal(output: &str) -> Error {
    let result = run(output, origin("shop", None), &Options::default());
    result
        .err()
        .unwrap_or_else(|| panic!("accepted:\n{output}"))
}
