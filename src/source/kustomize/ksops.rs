//! KSOPS generators without the ksops program. kustomize starts this binary as their plugin, in a
//! copy whose files are decrypted already, and so applies their annotations itself.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::dotenv;
use super::fields::{field, list, split_key, text};
use crate::manifest::{self, Content, Node, Scalar};
use crate::source::generator::{FUNCTION, NAME, is_generator};
use crate::text::decode;
use crate::workspace::lexical;

const API_VERSION: &str = "viaduct.ai/v1";

/// Makes each ksops generator use the plugin of [`install`], wherever it expects its program.
/// Gives the file's new text, if it has any such generator.
pub fn adopt_all(documents: &mut [Node]) -> Option<String> {
    adopt(documents).then(|| Vec::from_iter(documents.iter().map(Node::to_yaml)).join("---\n"))
}

fn adopt(plugins: &mut [Node]) -> bool {
    let mut any = false;
    for plugin in plugins {
        let is_ours = is_generator(plugin);
        any |= is_ours;
        for (key, value) in entries_mut(plugin) {
            match (key.text(), &mut value.content) {
                ("items", Content::Sequence(items)) => any |= adopt(items),
                ("apiVersion", _) if is_ours => *value = string(API_VERSION),
                ("kind", _) if is_ours => *value = string(NAME),
                ("metadata", Content::Mapping(metadata)) if is_ours => {
                    metadata.retain(|(key, _)| key.text() != "configFn");
                    for (_, map) in metadata {
                        if let Content::Mapping(pairs) = &mut map.content {
                            pairs.retain(|(key, _)| !FUNCTION.contains(&key.text()));
                        }
                    }
                }
                _ => {}
            }
        }
    }
    any
}

fn entries_mut<'n, 'a>(node: &'n mut Node<'a>) -> &'n mut [(Node<'a>, Node<'a>)] {
    match &mut node.content {
        Content::Mapping(entries) => entries,
        _ => &mut [],
    }
}

/// Makes `home` a `KUSTOMIZE_PLUGIN_HOME` that holds this program.
pub fn install(home: &Path) -> io::Result<()> {
    let dir = home.join(API_VERSION).join(NAME);
    std::fs::create_dir_all(&dir)?;
    match std::os::unix::fs::symlink(std::env::current_exe()?, dir.join(NAME)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

/// Prints a generator's manifests, if this process was started as kustomize's ksops plugin.
pub fn play_ksops(args: &[OsString]) -> Option<ExitCode> {
    let [program, configuration, ..] = args else {
        return None;
    };
    if !Path::new(program).ends_with(Path::new(API_VERSION).join(NAME).join(NAME)) {
        return None;
    }
    let printed = generate(Path::new(configuration)).and_then(|manifests| {
        let written = io::stdout().write_all(manifests.as_bytes());
        written.map_err(|error| error.to_string())
    });
    Some(printed.map_or_else(
        |cause| {
            let _ = write!(io::stderr(), "{cause}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn generate(configuration: &Path) -> Result<String, String> {
    let configuration = read(configuration)?;
    let configuration = decode(&configuration);
    let documents = manifest::parse_file(&configuration)?;
    let generator = documents.first().ok_or("a ksops generator is empty")?;
    let name = generator.text_at(&["metadata", "name"]).unwrap_or_default();
    let named = |cause: String| format!("ksops generator {name}: {cause}");
    if field(generator, "files").is_none() && field(generator, "secretFrom").is_none() {
        return Err(named("it has neither files nor secretFrom; add one".into()));
    }
    let files = list(generator, "files").iter();
    let files = files.map(|path| objects(path.text()));
    let secrets = list(generator, "secretFrom").iter().map(secret);
    let manifests: Result<Vec<_>, _> = files.chain(secrets).collect();
    let ended = |text: &String| if text.ends_with('\n') { "" } else { "\n" };
    let manifests = manifests.map_err(named)?.into_iter();
    Ok(String::from_iter(
        manifests.map(|text| format!("---\n{text}{}", ended(&text))),
    ))
}

/// kustomize would refuse a file that is no manifest too, but without naming it.
fn objects(path: &str) -> Result<String, String> {
    let text = decode(&read(path)?).into_owned();
    // sops prints an empty document as `{}`.
    let is_empty = |root: &Node| root.is_mapping() && root.entries().is_empty();
    let is_stray = |root: &Node| !is_empty(root) && root.text_at(&["kind"]).is_none();
    let has_stray = manifest::documents(&text)
        .iter()
        .any(|(_, root)| root.as_ref().is_ok_and(is_stray));
    if has_stray {
        return Err(format!(
            "{path} has a document without a kind; to make a Secret of the file, list it under secretFrom"
        ));
    }
    Ok(text)
}

fn secret(from: &Node) -> Result<String, String> {
    let (mut texts, mut binaries) = (BTreeMap::new(), BTreeMap::new());
    for (key, path) in list(from, "files").iter().map(|it| split_key(it.text())) {
        let content = String::from_utf8(read(path)?);
        let content = content.map_err(|_| format!("{path} is not text; use binaryFiles"))?;
        texts.insert(key.to_owned(), content);
    }
    for entry in list(from, "binaryFiles") {
        let (key, path) = split_key(entry.text());
        binaries.insert(key.to_owned(), BASE64_STANDARD.encode(read(path)?));
    }
    for path in list(from, "envs").iter().map(Node::text) {
        let variables = dotenv::parse(&decode(&read(path)?));
        texts.extend(variables.map_err(|cause| format!("{path}: {cause}"))?);
    }
    let strings = |pairs: BTreeMap<String, String>| {
        mapping(pairs.iter().map(|(key, it)| (key.as_str(), string(it))))
    };
    let given = field(from, "metadata");
    let given = |name| given.and_then(|metadata| field(metadata, name));
    let scalar = |name| (name, string(given(name).map_or("", Node::text)));
    let map = |name| {
        let pairs = given(name).map_or(&[][..], Node::entries).iter();
        let pairs = pairs.map(|(key, value)| (key.text(), string(value.text())));
        (name, mapping(pairs))
    };
    let metadata = [
        scalar("name"),
        scalar("namespace"),
        map("labels"),
        map("annotations"),
    ];
    let secret = [
        ("apiVersion", string("v1")),
        ("kind", string("Secret")),
        ("metadata", mapping(metadata.into_iter().filter(is_set))),
        ("type", string(text(from, "type"))),
        ("stringData", strings(texts)),
        ("data", strings(binaries)),
    ];
    Ok(mapping(secret.into_iter().filter(is_set)).to_yaml())
}

fn is_set((_, value): &(&str, Node)) -> bool {
    !value.text().is_empty() || !value.entries().is_empty()
}

fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, String> {
    let path = path.as_ref();
    let bytes = std::env::current_dir().and_then(|dir| std::fs::read(lexical(&dir.join(path))));
    bytes.map_err(|error| format!("{}: {error}", path.display()))
}

fn string(text: &str) -> Node<'static> {
    Scalar::string(text.to_owned()).into()
}

fn mapping<'k>(pairs: impl Iterator<Item = (&'k str, Node<'static>)>) -> Node<'static> {
    Content::Mapping(pairs.map(|(key, value)| (string(key), value)).collect()).into()
}
