//! A chart held in memory, and what must be known about its inside before helm runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::files::ChartFiles;
use super::{Error, schema};
use crate::config::Limits;
use crate::digest::{Digest, Fields};
use crate::{sops, text};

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
    contents: Contents,
    digest: Digest,
    findings: Arc<Findings>,
}

/// A `values.yaml` of the chart or a subchart.
#[derive(Clone)]
pub struct Embedded {
    /// Relative to the chart. A packaged subchart counts as a directory.
    pub path: PathBuf,
    /// The contents.
    pub bytes: Bytes,
}

/// What a look through a chart and its subcharts found.
#[derive(Default)]
pub struct Findings {
    embedded: Vec<Embedded>,
    schema_urls: Vec<String>,
}

impl Contents {
    /// Equal for equal contents.
    pub fn digest(&self) -> Digest {
        let fields = match self {
            Self::Archive(bytes) => Fields::default().with("archive").with(bytes),
            Self::Files(files) => {
                let files = files.0.iter();
                let files = files.map(|(path, bytes)| (path.as_os_str().as_encoded_bytes(), bytes));
                Fields::default().with("files").with_pairs(files)
            }
        };
        fields.finish()
    }
}

impl Chart {
    /// `digest` and `findings` are those of `contents`; the caller may have them cached.
    pub fn new(contents: Contents, digest: Digest, findings: Arc<Findings>) -> Self {
        Self {
            contents,
            digest,
            findings,
        }
    }

    /// What helm gets.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// [`Contents::digest`], at no cost.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The bytes that it holds in memory.
    pub fn size(&self) -> usize {
        let own = match &self.contents {
            Contents::Files(files) => files.size(),
            Contents::Archive(bytes) => bytes.len(),
        };
        own + self.findings.size()
    }

    /// What schemas refer to outside themselves, which helm fetches on every run.
    pub fn schema_urls(&self) -> &[String] {
        &self.findings.schema_urls
    }

    /// The chart's own value files that may be encrypted.
    pub fn embedded(&self) -> &[Embedded] {
        &self.findings.embedded
    }

    /// Whether `test` holds for a file of the chart or of a subchart. Blocks.
    pub fn any_file(&self, limits: &Limits, test: impl Fn(&Path, &[u8]) -> bool) -> bool {
        let mut found = false;
        let _ = visit(
            &self.contents,
            Path::new(""),
            limits,
            &mut 0,
            &mut |path, bytes| {
                found |= test(path, bytes);
                None
            },
        );
        found
    }

    /// The chart with other contents for some of [`Chart::embedded`]. Blocks.
    pub fn replaced(&self, files: &[Embedded], limits: &Limits) -> Result<Self, Error> {
        let mut swap = |path: &Path, _: &Bytes| {
            files
                .iter()
                .find(|new| new.path == path)
                .map(|new| new.bytes.clone())
        };
        let contents = visit(&self.contents, Path::new(""), limits, &mut 0, &mut swap)?;
        let contents = contents.unwrap_or_else(|| self.contents.clone());
        let digest = contents.digest();
        Ok(Self::new(contents, digest, self.findings.clone()))
    }
}

impl Findings {
    /// Unpacks whatever is packaged. Blocks.
    pub fn of(contents: &Contents, limits: &Limits) -> Result<Self, Error> {
        let mut findings = Self::default();
        visit(
            contents,
            Path::new(""),
            limits,
            &mut 0,
            &mut |path, bytes| {
                if is_chart_file(path, "values.yaml") && sops::may_be_encrypted(bytes) {
                    findings.embedded.push(Embedded {
                        path: path.into(),
                        bytes: bytes.clone(),
                    });
                } else if is_chart_file(path, "values.schema.json") {
                    schema::references(&text::decode(bytes), &mut findings.schema_urls);
                }
                None
            },
        )?;
        Ok(findings)
    }

    /// The bytes that these hold in memory.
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

/// Shows every file to `edit`, those of packaged subcharts too. If it changes one, gives the changed chart.
/// `unpacked` counts bytes, because the limit holds for all the archives together.
fn visit(
    contents: &Contents,
    above: &Path,
    limits: &Limits,
    unpacked: &mut u64,
    edit: &mut dyn FnMut(&Path, &Bytes) -> Option<Bytes>,
) -> Result<Option<Contents>, Error> {
    let mut files = match contents {
        Contents::Files(files) => files.clone(),
        Contents::Archive(bytes) => {
            let name = above.to_str().filter(|name| !name.is_empty());
            let room = Limits {
                chart_size: limits.chart_size.saturating_sub(*unpacked),
                ..*limits
            };
            let files = match ChartFiles::unpack(name.unwrap_or("the chart"), bytes, &room) {
                Err(Error::TooLarge(name, _)) if *unpacked > 0 => {
                    let name = format!("{name}, with the archives before it,");
                    return Err(Error::TooLarge(name, limits.chart_size));
                }
                files => files?,
            };
            *unpacked += files.size() as u64;
            files
        }
    };
    let mut changed = false;
    for (path, bytes) in &mut files.0 {
        let path = above.join(path);
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let packaged = name.ends_with(b".tgz")
            && !matches!(name, [b'_' | b'.', ..])
            && is_chart_file(path.parent().unwrap_or(&path), "charts")
            && path.iter().count() <= 2 * MAX_NESTING;
        let new = if packaged {
            match visit(
                &Contents::Archive(bytes.clone()),
                &path,
                limits,
                unpacked,
                edit,
            )? {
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
