//! The `sops` block.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::format::Format;
use super::scalar::{Scalar, Time};
use super::tree::{Item, Node, entries};
use super::{Error, rule};

/// Each key may cost a remote call, so a file cannot list any number of them.
const MAX_KEYS: usize = 1024;
/// Bytes in a wrapped key. Each of the recipients inside one costs a key exchange.
const MAX_ENC: usize = 16 << 10;
/// Bytes in a suffix or regular expression.
const MAX_RULE: usize = 16 << 10;

/// The services that only the `sops` program speaks to, with the fields that name a key and what
/// sops puts before each when it prints one.
const SERVICES: [(&str, &[(&str, &str)]); 4] = [
    ("gcp_kms", &[("", "resource_id")]),
    ("hckms", &[("", "key_id")]),
    (
        "azure_kv",
        &[("", "vault_url"), ("/keys/", "name"), ("/", "version")],
    ),
    (
        "hc_vault",
        &[
            ("", "vault_address"),
            ("/v1/", "engine_path"),
            ("/keys/", "key_name"),
        ],
    ),
];

/// What a file says about its keys. None of it is authenticated: the file's author chose it.
pub struct Metadata {
    /// Any one key of a group opens it. With several groups, each holds a share of the data key.
    pub groups: Vec<Vec<WrappedKey>>,
    /// How many groups must be opened.
    pub threshold: usize,
    pub(super) mac: String,
    pub(super) last_modified: String,
    pub(super) mac_only_encrypted: bool,
    pub(super) rule: (&'static str, String),
    version: String,
}

/// The data key, or a share of it, wrapped for one key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WrappedKey {
    /// For an age or ssh key.
    Age {
        /// The public key.
        recipient: String,
        /// An armored age file.
        enc: String,
    },
    /// For a PGP key.
    Pgp {
        /// The key's fingerprint, as the author gave it.
        fingerprint: String,
        /// An armored message.
        enc: String,
    },
    /// For AWS KMS.
    Kms(KmsKey),
    /// For another key service.
    Service(ServiceKey),
}

/// An AWS KMS entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KmsKey {
    /// A key or alias ARN.
    pub arn: String,
    /// The role to assume first.
    pub role: Option<String>,
    /// The AWS profile to use.
    pub profile: Option<String>,
    /// The encryption context.
    pub context: BTreeMap<String, String>,
    /// The ciphertext blob in base64.
    pub enc: String,
}

/// An entry for GCP KMS, Azure Key Vault, Vault or Huawei Cloud KMS.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceKey {
    /// The list that it stands in, such as `gcp_kms`.
    pub service: &'static str,
    /// The key's name, as sops prints it.
    pub id: String,
    /// The fields that make up `id`.
    pub fields: Vec<(&'static str, String)>,
    /// The service's ciphertext.
    pub enc: String,
}

impl WrappedKey {
    /// The name of its list in the metadata.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Age { .. } => "age",
            Self::Pgp { .. } => "pgp",
            Self::Kms(_) => "kms",
            Self::Service(key) => key.service,
        }
    }

    fn enc(&self) -> &str {
        match self {
            Self::Age { enc, .. } | Self::Pgp { enc, .. } => enc,
            Self::Kms(key) => &key.enc,
            Self::Service(key) => &key.enc,
        }
    }

    /// The recipient, fingerprint, ARN or other name of the key.
    pub fn id(&self) -> &str {
        match self {
            Self::Age { recipient, .. } => recipient,
            Self::Pgp { fingerprint, .. } => fingerprint,
            Self::Kms(key) => &key.arn,
            Self::Service(key) => &key.id,
        }
    }
}

/// Whether a `sops` key holds SOPS metadata, whole or damaged, rather than somebody's settings.
pub fn is_block(node: &Node) -> bool {
    matches!(node, Node::Map(_)) && is_metadata(&to_value(node))
}

fn is_metadata(block: &Value) -> bool {
    let wraps = |keys: &Value| items(keys).any(|key| key.get("enc").is_some());
    text(block, "mac").starts_with("ENC[")
        || block.get("lastmodified").is_some()
        || block.get("key_groups").is_some()
        || items(block).any(wraps)
}

/// Removes the metadata from every document and returns the first, with all scalars as strings.
pub fn take(format: Format, documents: &mut [Vec<Item>]) -> Option<Value> {
    let is_part = |key: &str| match format {
        Format::Dotenv => key.starts_with("sops_"),
        _ => key == "sops",
    };
    let block = documents.iter().find_map(|document| {
        let mut parts = entries(document).filter(|entry| is_part(&entry.key));
        let block = match format {
            Format::Dotenv => unflatten(parts.map(|entry| (&entry.key[5..], &entry.node))),
            Format::Ini => match &parts.next()?.node {
                Node::Map(items) => unflatten(entries(items).map(|e| (e.key.as_str(), &e.node))),
                _ => return None,
            },
            _ => to_value(&parts.next()?.node),
        };
        is_metadata(&block).then_some(block)
    })?;
    for document in documents {
        document.retain(|item| !matches!(item, Item::Entry(entry) if is_part(&entry.key)));
    }
    Some(block)
}

fn to_value(node: &Node) -> Value {
    match node {
        Node::Null => Value::Null,
        Node::Scalar(scalar) => String::from_utf8_lossy(&scalar.printed()).into(),
        Node::List(items) => entries(items).map(|entry| to_value(&entry.node)).collect(),
        Node::Map(items) => entries(items)
            .map(|entry| (entry.key.clone(), to_value(&entry.node)))
            .collect(),
    }
}

/// Undoes `a__list_0__map_b`. Lists become maps by index, which [`items`] reads alike.
fn unflatten<'a>(flat: impl Iterator<Item = (&'a str, &'a Node)>) -> Value {
    let mut root = Value::Null;
    for (key, node) in flat {
        let parts = key.split("__map_").flat_map(|part| part.split("__list_"));
        let mut place = &mut root;
        for part in parts.take(8) {
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[part];
        }
        *place = match to_value(node) {
            Value::String(text) => text.replace("\\n", "\n").into(),
            other => other,
        };
    }
    root
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    let indexed = list.as_object().into_iter().flat_map(Map::values);
    list.as_array().into_iter().flatten().chain(indexed)
}

fn text(map: &Value, field: &str) -> String {
    map[field].as_str().unwrap_or_default().to_owned()
}

fn group(lists: &Value) -> Vec<WrappedKey> {
    let mut keys = Vec::new();
    keys.extend(items(&lists["age"]).map(|key| WrappedKey::Age {
        recipient: text(key, "recipient"),
        enc: text(key, "enc"),
    }));
    keys.extend(items(&lists["pgp"]).map(|key| WrappedKey::Pgp {
        fingerprint: text(key, "fp"),
        enc: text(key, "enc"),
    }));
    keys.extend(items(&lists["kms"]).map(|key| {
        let optional = |field| Some(text(key, field)).filter(|text| !text.is_empty());
        let context = key["context"].as_object().into_iter().flatten();
        WrappedKey::Kms(KmsKey {
            arn: text(key, "arn"),
            role: optional("role"),
            profile: optional("aws_profile"),
            context: context
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
                .collect(),
            enc: text(key, "enc"),
        })
    }));
    for (service, fields) in SERVICES {
        keys.extend(items(&lists[service]).map(|key| {
            let part = |(before, field): &(&str, &str)| format!("{before}{}", text(key, field));
            WrappedKey::Service(ServiceKey {
                service,
                id: fields.iter().map(part).collect(),
                fields: fields
                    .iter()
                    .map(|(_, field)| (*field, text(key, field)))
                    .collect(),
                enc: text(key, "enc"),
            })
        }));
    }
    keys
}

impl Metadata {
    pub(super) fn parse(block: &Value) -> Result<Self, Error> {
        let damaged = |cause: &str| Error::Metadata(cause.to_owned());
        let mac = text(block, "mac");
        if mac.is_empty() {
            return Err(damaged("it has no mac"));
        }
        // YAML libraries that rewrite a time put a space before the hour.
        let written = text(block, "lastmodified");
        let with_t = written.trim().replacen(' ', "T", 1);
        let last_modified = Time::parse(&with_t)
            .or_else(|| Time::parse(written.trim()))
            .ok_or_else(|| damaged("lastmodified is missing or not a time"))?
            .whole_seconds();

        let mut groups = vec![group(block)];
        if groups[0].is_empty() {
            groups = items(&block["key_groups"]).map(group).collect();
        }
        match groups.iter().map(Vec::len).sum() {
            0 => return Err(damaged("it lists no key of a known kind")),
            1..=MAX_KEYS if groups.len() <= 255 => {}
            _ => return Err(damaged("it lists too many keys")),
        }
        if groups.iter().flatten().any(|key| key.enc().len() > MAX_ENC) {
            return Err(damaged("a key's `enc` is longer than 16 KiB"));
        }
        let threshold = match text(block, "shamir_threshold").as_str() {
            _ if groups.len() == 1 => 1,
            "" | "0" => groups.len(),
            count => count
                .parse()
                .ok()
                .filter(|count| (2..=groups.len()).contains(count))
                .ok_or_else(|| damaged("shamir_threshold does not fit the key groups"))?,
        };

        let mut rules = rule::FIELDS
            .into_iter()
            .map(|field| (field, text(block, field)))
            .filter(|(_, value)| !value.is_empty());
        let rule = rules.next();
        if let (Some((first, _)), Some((second, _))) = (&rule, rules.next()) {
            return Err(damaged(&format!("it sets both {first} and {second}")));
        }
        if rule
            .as_ref()
            .is_some_and(|(_, value)| value.len() > MAX_RULE)
        {
            return Err(damaged("its encryption rule is too long"));
        }
        Ok(Self {
            groups,
            threshold,
            mac,
            last_modified,
            mac_only_encrypted: text(block, "mac_only_encrypted").eq_ignore_ascii_case("true"),
            rule: rule.unwrap_or(("unencrypted_suffix", "_unencrypted".into())),
            version: text(block, "version"),
        })
    }

    /// Whether decrypting runs a regular expression that the file's author chose.
    pub fn has_regex_rule(&self) -> bool {
        self.rule.0.ends_with("_regex")
    }

    /// This metadata with one PGP entry in place of all others, as top-level entries in `format`.
    pub(super) fn for_stand_in(&self, format: Format, enc: &str) -> Vec<Item> {
        let prefix = if format == Format::Dotenv {
            "sops_"
        } else {
            ""
        };
        let entry = |key: &str, node| Item::entry(format!("{prefix}{key}"), node, 0);
        let string = |key: &str, value: &str| entry(key, Node::string(value));
        let fields = [
            ("created_at", self.last_modified.as_str()),
            ("enc", enc),
            ("fp", enc),
        ];
        let mut block = if matches!(format, Format::Dotenv | Format::Ini) {
            let flat = |(name, value)| string(&format!("pgp__list_0__map_{name}"), value);
            fields.map(flat).into()
        } else {
            let key = Node::Map(fields.map(|(name, value)| string(name, value)).into());
            vec![entry("pgp", Node::List(vec![entry("", key)]))]
        };
        block.extend([
            string("lastmodified", &self.last_modified),
            string("mac", &self.mac),
            string(self.rule.0, &self.rule.1),
            string("version", &self.version),
        ]);
        if self.mac_only_encrypted {
            block.push(entry(
                "mac_only_encrypted",
                Node::Scalar(Scalar::bool(true)),
            ));
        }
        match format {
            Format::Dotenv => block,
            _ => vec![entry("sops", Node::Map(block))],
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_bounded_in_size_and_number() {
        for kind in ["age", "pgp", "kms", "hc_vault"] {
            let fault = |count: usize, size: usize| {
                let keys = vec![json!({ "enc": "x".repeat(size) }); count];
                let block =
                    json!({ "mac": "m", "lastmodified": "2020-01-01T00:00:00Z", kind: keys });
                Metadata::parse(&block).err()
            };
            let damaged = |cause: &str| Some(Error::Metadata(cause.into()));
            assert_eq!((fault(1, MAX_ENC), fault(MAX_KEYS, 1)), (None, None));
            assert_eq!(
                fault(1, MAX_ENC + 1),
                damaged("a key's `enc` is longer than 16 KiB")
            );
            assert_eq!(fault(MAX_KEYS + 1, 1), damaged("it lists too many keys"));
        }
    }
}
