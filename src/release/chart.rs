//! A chart held in memory, and what must be known about its inside before helm runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::Error;
use super::key::{self, Digest};
use crate::config::Limits;
use crate::repositories::ChartFiles;

/// Deeper nesting of packaged subcharts than this is left to helm.
const MAX_NESTING: usize = 8;

/// A chart as helm will get it.
#[derive(Clone)]
pub enum Contents {
    /// A directory's files.
    Files(ChartFiles),
    /// A `.tgz`.
    Archive(Bytes),
}

/// A chart that can no longer change.
pub struct Chart {
    pub(super) contents: Contents,
    pub(super) digest: Digest,
    pub(super) survey: Arc<Survey>,
}

/// A `values.yaml` of the chart or a subchart.
#[derive(Clone)]
pub struct Embedded {
    /// Relative to the chart. A packaged subchart counts as a directory.
    pub path: PathBuf,
    /// The contents.
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct Survey {
    embedded: Vec<Embedded>,
    /// What schemas refer to outside themselves, which helm fetches on every run.
    pub schema_urls: Vec<String>,
}

impl Chart {
    /// The chart's own value files that may be encrypted.
    pub fn embedded(&self) -> &[Embedded] {
        &self.survey.embedded
    }

    pub(super) fn replaced(&self, files: &[Embedded], limits: &Limits) -> Result<Self, Error> {
        let mut swap = |path: &Path, _: &Bytes| {
            files
                .iter()
                .find(|new| new.path == path)
                .map(|new| new.bytes.clone())
        };
        let contents = visit(&self.contents, Path::new(""), limits, &mut swap)?;
        let contents = contents.unwrap_or_else(|| self.contents.clone());
        Ok(Self {
            digest: key::of_chart(&contents),
            contents,
            survey: self.survey.clone(),
        })
    }
}

impl Survey {
    pub fn of(contents: &Contents, limits: &Limits) -> Result<Self, Error> {
        let mut survey = Self::default();
        visit(contents, Path::new(""), limits, &mut |path, bytes| {
            if is_chart_file(path, "values.yaml") && memchr::memmem::find(bytes, b"ENC[").is_some()
            {
                survey.embedded.push(Embedded {
                    path: path.into(),
                    bytes: Bytes::copy_from_slice(bytes),
                });
            } else if is_chart_file(path, "values.schema.json") {
                // helm reports a schema that is not JSON.
                let schema =
                    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
                references(&schema.unwrap_or_default(), &mut survey.schema_urls);
            }
            None
        })?;
        Ok(survey)
    }

    pub fn size(&self) -> usize {
        self.embedded
            .iter()
            .map(|file| file.bytes.len())
            .chain(self.schema_urls.iter().map(String::len))
            .sum()
    }
}

/// Whether `path` is `name` at the top of the chart or of a subchart.
fn is_chart_file(path: &Path, name: &str) -> bool {
    let above: Vec<_> = path.parent().into_iter().flatten().collect();
    path.ends_with(name)
        && above
            .chunks(2)
            .all(|pair| pair.len() == 2 && pair[0] == "charts")
}

fn references(schema: &Value, urls: &mut Vec<String>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| references(item, urls)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), value.as_str()) {
                    ("$ref" | "$dynamicRef", Some(url)) if !url.starts_with('#') => {
                        urls.push(url.into())
                    }
                    // helm has the standard drafts built in.
                    ("$schema", Some(url)) if !url.contains("://json-schema.org/") => {
                        urls.push(url.into())
                    }
                    _ => references(value, urls),
                }
            }
        }
        _ => {}
    }
}

/// Shows every file to `edit`, those of packaged subcharts too. If it changes one, gives the changed chart.
fn visit(
    contents: &Contents,
    above: &Path,
    limits: &Limits,
    edit: &mut dyn FnMut(&Path, &Bytes) -> Option<Bytes>,
) -> Result<Option<Contents>, Error> {
    let mut files = match contents {
        Contents::Files(files) => files.clone(),
        Contents::Archive(bytes) => ChartFiles::unpack(
            above
                .to_str()
                .filter(|name| !name.is_empty())
                .unwrap_or("the chart"),
            bytes,
            limits,
        )?,
    };
    let mut changed = false;
    for (path, bytes) in &mut files.0 {
        let path = above.join(path);
        let packaged = path.extension().is_some_and(|end| end == "tgz")
            && path
                .parent()
                .is_some_and(|dir| is_chart_file(dir, "charts"))
            && !path.file_name().is_some_and(|name| {
                name.as_encoded_bytes().starts_with(b"_")
                    || name.as_encoded_bytes().starts_with(b".")
            })
            && path.iter().count() <= 2 * MAX_NESTING;
        let new = if packaged {
            match visit(&Contents::Archive(bytes.clone()), &path, limits, edit)? {
                Some(Contents::Archive(new)) => Some(new),
                _ => None,
            }
        } else {
            edit(&path, bytes)
        };
        if let Some(new) = new {
            (*bytes, changed) = (new, true);
        }
    }
    Ok(match contents {
        _ if !changed => None,
        Contents::Files(_) => Some(Contents::Files(files)),
        Contents::Archive(_) => Some(Contents::Archive(files.pack("chart")?)),
    })
}
