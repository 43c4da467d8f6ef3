//! A chart's files, as helm's loader finds them in a directory or an archive.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::Error;
use super::ignore::Ignore;
use crate::config::Limits;
use crate::telemetry::metrics;
use crate::workspace::{Kind, PathError, Tree};

pub const SIZE_SETTING: &str = "limits.chartSize";
const MAX_DEPTH: usize = 128;

/// A chart's files in memory, by path relative to the chart's root.
#[derive(Clone, Debug, Default)]
pub struct ChartFiles(pub BTreeMap<PathBuf, Bytes>);

impl ChartFiles {
    /// What helm's loader reads from a directory: `.helmignore` applied, links followed inside
    /// `tree`. Blocks.
    ///
    /// `.helmignore` is kept unless it names itself, so the result gives the same `.Files` whether
    /// it is packed or written out again.
    pub fn read(tree: &Tree, dir: &Path, limits: &Limits) -> Result<Self, Error> {
        let path = dir.join(".helmignore");
        let rules = read_optional(tree, &path, limits)?.unwrap_or_default();
        let ignore = Ignore::parse(&String::from_utf8_lossy(&rules));
        let mut walk = ChartWalk {
            tree,
            limits,
            chart: dir,
            ignore: ignore.map_err(|cause| Error::invalid(tree.display(&path), cause))?,
            above: Vec::new(),
            bytes: 0,
            entries: 0,
            files: Self::default(),
        };
        walk.directory(dir, Path::new(""))?;
        Ok(walk.files)
    }

    /// What helm's loader reads from a `.tgz`. `name` is for errors.
    pub fn unpack(name: &str, archive: &[u8], limits: &Limits) -> Result<Self, Error> {
        let mut files = Self::default();
        each_file(name, archive, limits, |path, content| {
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes)?;
            files.0.insert(path, bytes.into());
            Ok(true)
        })?;
        Ok(files)
    }

    pub(super) fn size(&self) -> usize {
        self.0.values().map(Bytes::len).sum()
    }

    /// A `.tgz` below the directory `name`; the same files give the same bytes.
    pub fn pack(&self, name: &str) -> Result<Bytes, Error> {
        let write = || {
            let zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            let mut tar = tar::Builder::new(zip);
            for (path, bytes) in &self.0 {
                let mut header = tar::Header::new_gnu();
                header.set_entry_type(tar::EntryType::Regular);
                header.set_mode(0o644);
                header.set_mtime(0);
                header.set_size(bytes.len() as u64);
                tar.append_data(&mut header, Path::new(name).join(path), &bytes[..])?;
            }
            tar.into_inner()?.finish()
        };
        write()
            .map(Bytes::from)
            .map_err(|cause| Error::invalid(name, format!("cannot be packed: {cause}")))
    }
}

/// A file's bytes, or `None` if there is none.
pub fn read_optional(tree: &Tree, path: &Path, limits: &Limits) -> Result<Option<Vec<u8>>, Error> {
    match tree.read(path, limits.chart_size, SIZE_SETTING) {
        Err(PathError::Missing(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// Fails unless a `.tgz` can be read to its end. Blocks.
pub fn check_whole(name: &str, archive: &[u8], limits: &Limits) -> Result<(), Error> {
    each_file(name, archive, limits, |_, _| Ok(true))
}

struct ChartWalk<'a> {
    tree: &'a Tree,
    limits: &'a Limits,
    chart: &'a Path,
    ignore: Ignore,
    /// The directories being read, without links.
    above: Vec<PathBuf>,
    bytes: u64,
    entries: u64,
    files: ChartFiles,
}

impl ChartWalk<'_> {
    fn directory(&mut self, dir: &Path, below: &Path) -> Result<(), Error> {
        let real = self.tree.resolve(dir)?;
        if self.above.contains(&real) || self.above.len() > MAX_DEPTH {
            let cause = "is a link to a directory that contains it, or is nested too deeply; \
                         remove it or list it in .helmignore";
            return Err(Error::invalid(self.tree.display(dir), cause));
        }
        self.above.push(real.clone());
        for name in self.tree.list(&real)? {
            self.entries += 1;
            if self.entries > self.limits.repository_entries {
                return Err(too_many(&self.tree.display(self.chart), self.limits));
            }
            self.entry(&real.join(&name), below.join(&name))?;
        }
        self.above.pop();
        Ok(())
    }

    fn entry(&mut self, path: &Path, below: PathBuf) -> Result<(), Error> {
        let text = below.to_string_lossy();
        let [skip_file, skip_directory] = [false, true].map(|is| self.ignore.skips(&text, is));
        if skip_file && skip_directory {
            return Ok(());
        }
        // Most entries are files, so reading first saves a look-up for each.
        if !skip_file {
            let room = self.limits.chart_size - self.bytes;
            match self.tree.read(path, room, SIZE_SETTING) {
                Ok(bytes) => {
                    self.bytes += bytes.len() as u64;
                    self.files.0.insert(below, bytes.into());
                    return Ok(());
                }
                Err(PathError::TooLarge { .. }) => {
                    return Err(too_large(&self.tree.display(self.chart), self.limits));
                }
                Err(PathError::Outside(_)) if skip_directory => return Ok(()),
                Err(PathError::NotAFile(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        match self.tree.kind(path)? {
            Kind::Directory if !skip_directory => self.directory(path, &below),
            Kind::Directory => Ok(()),
            _ if skip_file => Ok(()),
            _ => Err(PathError::NotAFile(self.tree.display(path)).into()),
        }
    }
}

/// Calls `visit` for each file of a `.tgz`, until it returns false.
pub(super) fn each_file(
    name: &str,
    archive: &[u8],
    limits: &Limits,
    mut visit: impl FnMut(PathBuf, &mut dyn Read) -> io::Result<bool>,
) -> Result<(), Error> {
    let broken = |cause: &dyn std::fmt::Display| {
        let cause = format!("is not a valid chart archive ({cause}); package it with helm package");
        Error::invalid(name, cause)
    };
    if !archive.starts_with(b"\x1f\x8b") {
        return Err(broken(&"not gzip"));
    }
    // Long names and extended headers are read before an entry's size can be checked.
    let with_headers = limits.chart_size.saturating_mul(2).max(1 << 20);
    let mut tar =
        tar::Archive::new(flate2::bufread::MultiGzDecoder::new(archive).take(with_headers));
    let (mut bytes, mut files) = (0u64, 0);
    for entry in tar.entries().map_err(|cause| broken(&cause))? {
        let mut entry = entry.map_err(|cause| broken(&cause))?;
        let kind = entry.header().entry_type();
        bytes = bytes.saturating_add(entry.size());
        if bytes > limits.chart_size {
            return Err(too_large(name, limits));
        }
        if kind.is_dir() || kind.is_pax_global_extensions() || entry.path_bytes().ends_with(b"/") {
            continue;
        }
        files += 1;
        if files > limits.repository_entries {
            return Err(too_many(name, limits));
        }
        let path = inner_path(&entry.path_bytes())
            .ok_or_else(|| broken(&"a file lies outside the chart's directory"))?;
        if !visit(path, &mut entry).map_err(|cause| broken(&cause))? {
            return Ok(());
        }
    }
    if tar.into_inner().limit() == 0 {
        return Err(too_large(name, limits));
    }
    if files == 0 {
        return Err(broken(&"no files"));
    }
    Ok(())
}

/// An entry's path without its first directory. Archives made on Windows use backslashes.
fn inner_path(name: &[u8]) -> Option<PathBuf> {
    let delimiter = if name.contains(&b'\\') { b'\\' } else { b'/' };
    let rest = &name[memchr::memchr(delimiter, name)? + 1..];
    let separator = |byte: &u8| *byte == b'/' || *byte == delimiter;
    if rest.first().is_some_and(separator) {
        return None;
    }
    let mut path = PathBuf::new();
    for part in rest.split(separator) {
        match part {
            b"" | b"." => {}
            b".." => path.pop().then_some(())?,
            _ => path.push(OsStr::from_bytes(part)),
        }
    }
    path.file_name().is_some().then_some(path)
}

fn too_large(chart: &str, limits: &Limits) -> Error {
    metrics::refusal("limit");
    Error::TooLarge(chart.into(), limits.chart_size)
}

fn too_many(chart: &str, limits: &Limits) -> Error {
    let cause = format!(
        "has more than {} files; raise limits.repositoryEntries in the configuration file",
        limits.repository_entries
    );
    Error::invalid(chart, cause)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn tree_with(files: &[(&str, &str)]) -> (tempfile::TempDir, Tree) {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::open(dir.path(), dir.path()).unwrap();
        for (path, text) in files {
            tree.write(Path::new(path), text.as_bytes()).unwrap();
        }
        (dir, tree)
    }

    fn read(tree: &Tree, limits: &Limits) -> Result<Vec<String>, String> {
        let files = ChartFiles::read(tree, Path::new("c"), limits).map_err(|e| e.to_string())?;
        Ok(files.0.keys().map(|p| p.display().to_string()).collect())
    }

    #[test]
    fn applies_the_rules_and_follows_links() {
        let (dir, tree) = tree_with(&[
            ("c/.helmignore", "ci/\n*.bak\nvenv/\n"),
            ("c/Chart.yaml", ""),
            ("c/ci/values.yaml", ""),
            ("c/files/ci", ""),
            ("shared/a.yaml", ""),
            ("shared/a.bak", ""),
            ("shared/.a.swp", ""),
        ]);
        symlink("../shared", dir.path().join("c/templates")).unwrap();
        let outside = tempfile::tempdir().unwrap();
        symlink(outside.path(), dir.path().join("c/venv")).unwrap();
        assert_eq!(
            read(&tree, &Limits::default()).unwrap(),
            [".helmignore", "Chart.yaml", "files/ci", "templates/a.yaml"]
        );
        symlink(outside.path(), dir.path().join("c/out")).unwrap();
        let error = read(&tree, &Limits::default()).unwrap_err();
        assert!(error.starts_with("c/out is outside"), "{error}");
    }

    #[test]
    fn loops_and_sizes_are_bounded() {
        let (dir, tree) = tree_with(&[("c/a", "123456"), ("c/d/b", "123456")]);
        let limits = Limits {
            chart_size: 11,
            ..Limits::default()
        };
        assert!(read(&tree, &limits).unwrap_err().contains(SIZE_SETTING));
        symlink("..", dir.path().join("c/d/up")).unwrap();
        let error = read(&tree, &Limits::default()).unwrap_err();
        assert!(error.starts_with("c/d/up: is a link"), "{error}");
    }

    #[test]
    fn packs_and_unpacks() {
        let long = format!("templates/{}.yaml", "n".repeat(200));
        let files = ChartFiles(BTreeMap::from([
            ("Chart.yaml".into(), Bytes::from("name: c")),
            (long.into(), vec![7; 5000].into()),
        ]));
        let packed = files.pack("c").unwrap();
        let mut limits = Limits::default();
        assert_eq!(
            ChartFiles::unpack("c", &packed, &limits).unwrap().0,
            files.0
        );
        assert!(ChartFiles::unpack("c", &packed[..packed.len() / 2], &limits).is_err());
        limits.chart_size = 5000;
        let error = ChartFiles::unpack("c", &packed, &limits).unwrap_err();
        assert!(error.to_string().contains(SIZE_SETTING), "{error}");
    }

    #[test]
    fn no_entry_leaves_the_chart() {
        assert_eq!(inner_path(b"c\\a\\b"), Some("a/b".into()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let name: String = (0..random.usize(..8))
                .map(|_| ["/", "\\", "..", ".", "a"][random.usize(..5)])
                .collect();
            let plain =
                |part: std::path::Component| matches!(part, std::path::Component::Normal(_));
            let path = inner_path(name.as_bytes());
            assert!(
                path.is_none_or(|path| path.components().all(plain)),
                "{name}"
            );
        }
    }
}
