//! Which documents of a file are to be decrypted, and which are for an operator in the cluster.

use bytes::Bytes;
use zeroize::Zeroizing;

use crate::config::Scope;
use crate::manifest::{self, Node};
use crate::request::Error;
use crate::request::values::Loader;
use crate::secrets::{self, Form};
use crate::text;

/// A file that may hold SOPS ciphertext.
pub struct Encrypted {
    name: String,
    parts: Vec<Part>,
    has_manifests: bool,
}

/// Documents that sops encrypted together, or plain ones.
struct Part {
    bytes: Bytes,
    /// The `apiVersion` and `kind` of each, if they stay as committed.
    kept: Vec<String>,
}

impl Encrypted {
    /// A file that is decrypted whatever it holds. `name` is its path in the repository.
    pub fn whole(name: String, bytes: Bytes) -> Self {
        let kept = Vec::new();
        let parts = vec![Part { bytes, kept }];
        Self {
            name,
            parts,
            has_manifests: false,
        }
    }

    /// A file of manifests. Custom resources with their own `sops` block stay as committed, if
    /// `keeps` says so of their `apiVersion` and `kind`.
    pub fn manifests(name: String, bytes: Bytes, keeps: impl Fn(&str) -> bool) -> Self {
        let parts = parts(&bytes, keeps);
        match parts {
            Some(parts) => Self {
                name,
                parts,
                has_manifests: true,
            },
            // The decryption says best what is wrong with it.
            None => Self::whole(name, bytes),
        }
    }

    /// The `apiVersion` and `kind` of the documents that stay as committed.
    pub fn kept(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().flat_map(|part| &part.kept)
    }

    /// The file as `sops decrypt` prints it, or `None` if nothing in it was to be decrypted.
    pub async fn open(&self, loader: &Loader, scope: &Scope) -> Result<Option<Bytes>, Error> {
        let name = &self.name;
        for kind in self.kept() {
            if !kind.to_lowercase().contains("sops") {
                scope.warnings.add(
                    "kept-encrypted",
                    format!(
                        "{name}: the {kind} stays encrypted, since a custom resource's sops block is taken to be for \
                         its operator. To have it decrypted, encrypt its apiVersion too, or list the file in a \
                         kustomization's ksops generator"
                    ),
                );
            }
        }
        let (mut texts, mut decrypted) = (Vec::new(), false);
        for part in &self.parts {
            let mut plaintext = None;
            if part.kept.is_empty() {
                plaintext = loader.open(name, &part.bytes, Form::Native).await?;
            }
            if plaintext.as_deref().is_some_and(secrets::is_encrypted) {
                let message = format!(
                    "{name} is encrypted twice, and only the outer layer is opened; run `sops decrypt -i` on it once"
                );
                scope.warnings.add("encrypted-twice", message);
            }
            if self.has_manifests {
                plaintext = plaintext.map(|it| without_empty(&it));
            }
            decrypted |= plaintext.is_some();
            texts.push(plaintext.unwrap_or_else(|| part.bytes.clone()));
        }
        Ok(decrypted.then(|| Bytes::from_owner(Zeroizing::new(texts.join(&b"---\n"[..])))))
    }
}

/// Whether sops has made it of an empty document, such as the one after a last `---`.
pub fn is_only_metadata(root: &Node) -> bool {
    matches!(root.entries(), [(key, _)] if key.text() == "sops")
}

/// sops prints such a document as `{}`, which is no manifest.
fn without_empty(plaintext: &Bytes) -> Bytes {
    let text = text::decode(plaintext);
    let documents = manifest::documents(&text);
    let is_empty = |root: &Node| root.is_mapping() && root.entries().is_empty();
    let rest = documents
        .iter()
        .filter(|it| !it.1.as_ref().is_ok_and(is_empty));
    let rest: Vec<&str> = rest.map(|it| it.0).collect();
    if rest.len() == documents.len() {
        return plaintext.clone();
    }
    Bytes::from_owner(Zeroizing::new(rest.join("---\n").into_bytes()))
}

/// Files that were encrypted one by one and then joined have a MAC each.
fn parts(bytes: &Bytes, keeps: impl Fn(&str) -> bool) -> Option<Vec<Part>> {
    let text = text::decode(bytes);
    let mut documents = Vec::new();
    for (piece, root) in manifest::documents(&text) {
        documents.push((piece, root.ok()?));
    }
    let same_mac = |a: &(&str, Node), b: &(&str, Node)| {
        a.1.text_at(&["sops", "mac"]) == b.1.text_at(&["sops", "mac"])
    };
    let kept_kind = |root: &Node| {
        let version = root.text_at(&["apiVersion"])?;
        let kind = format!("{version} {}", root.text_at(&["kind"])?);
        let group = version.split_once('/')?.0;
        (manifest::is_for_operator(group, root) && keeps(&kind)).then_some(kind)
    };
    let mut parts = Vec::new();
    for group in documents.chunk_by(same_mac) {
        let mut joined = Vec::from_iter(group.iter().map(|(piece, _)| *piece)).join("---\n");
        if !joined.ends_with('\n') {
            joined.push('\n');
        }
        let objects = group.iter().filter(|(_, root)| !is_only_metadata(root));
        let kept: Option<Vec<_>> = objects.map(|(_, root)| kept_kind(root)).collect();
        parts.push(Part {
            bytes: joined.into(),
            kept: kept.unwrap_or_default(),
        });
    }
    // The committed bytes keep the line numbers of errors right.
    if let [only] = parts.as_mut_slice() {
        only.bytes = bytes.clone();
    }
    Some(parts)
}
