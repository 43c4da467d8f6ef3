//! Copies a directory's files, and chooses where to.

use std::collections::HashSet;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail};

use crate::config::{Limits, Settings};
use crate::workspace::is_in_memory;

/// What a render needs besides the repository: charts, values and helmfile's temporary files.
const SPARE_ROOM: u64 = 256 << 20;
/// How many files are copied between two looks for an interrupt.
const BATCH: usize = 256;

/// The files, directories and links to copy, relative to their root.
pub struct Listing(Vec<(PathBuf, Metadata)>);

impl Listing {
    /// Those of `paths` that exist. A directory comes before what it holds.
    pub fn of(
        root: &Path,
        paths: impl Iterator<Item = io::Result<PathBuf>>,
        limits: &Limits,
    ) -> anyhow::Result<Self> {
        let mut entries = Vec::new();
        let mut links = HashSet::new();
        let mut size = 0;
        for path in paths {
            let path = path?;
            let metadata = match root.join(&path).symlink_metadata() {
                // git still lists what was deleted, or lay in a directory that is now a link.
                _ if !links.is_empty() && path.ancestors().any(|dir| links.contains(dir)) => {
                    continue;
                }
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) => continue,
                metadata => metadata.with_context(|| format!("cannot read {}", path.display()))?,
            };
            if metadata.is_symlink() {
                links.insert(path.clone());
                if leaves_root(root, &path) {
                    tracing::warn!(
                        "left out the link {}: it leaves the repository, and Argo CD refuses a commit that has one",
                        path.display()
                    );
                    continue;
                }
            }
            size += metadata.len();
            entries.push((path, metadata));
            let count = entries.len() as u64;
            for (amount, limit, setting) in [
                (size, limits.repository_size, "repositorySize"),
                (count, limits.repository_entries, "repositoryEntries"),
            ] {
                if amount > limit {
                    bail!(
                        "{} exceeds limits.{setting} ({limit}); is it the right directory, and does git ignore what is generated?",
                        root.display()
                    );
                }
            }
        }
        Ok(Self(entries))
    }

    pub fn entries(&self) -> &[(PathBuf, Metadata)] {
        &self.0
    }

    /// The bytes that a copy takes, in whole pages.
    pub fn size(&self) -> u64 {
        self.0
            .iter()
            .map(|(_, metadata)| metadata.len().next_multiple_of(4096))
            .sum()
    }

    pub async fn copy(&self, from: &Path, to: &Path) -> anyhow::Result<()> {
        for batch in self.0.chunks(BATCH) {
            for (path, metadata) in batch {
                copy_entry(&from.join(path), &to.join(path), metadata)
                    .with_context(|| format!("cannot copy {}", path.display()))?;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// Everything below a directory that is no git work tree.
pub fn walk(root: &Path) -> impl Iterator<Item = io::Result<PathBuf>> {
    let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    entries
        .filter_entry(|entry| entry.file_name() != ".git")
        .map(move |entry| {
            let path = entry?.into_path();
            Ok(path
                .strip_prefix(root)
                .map_err(io::Error::other)?
                .to_owned())
        })
}

/// Sockets and the like are passed over. Modes become git's two, so that the copy is writable.
pub fn copy_entry(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent)?;
    }
    if metadata.is_dir() {
        fs::create_dir_all(to)?;
    } else if metadata.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if metadata.is_file() {
        fs::copy(from, to)?;
        let executable = metadata.permissions().mode() & 0o100 != 0;
        let mode = if executable { 0o755 } else { 0o644 };
        fs::set_permissions(to, Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Whether the link `path` below `root` points outside it. Through its copy, a render could write
/// to the user's files.
pub fn leaves_root(root: &Path, path: &Path) -> bool {
    let Ok(target) = fs::read_link(root.join(path)) else {
        return false;
    };
    let joined = path.with_file_name(target);
    let depth = joined
        .components()
        .try_fold(0_usize, |depth, part| match part {
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            Component::RootDir | Component::Prefix(_) => None,
        });
    depth.is_none()
        || root
            .join(path)
            .canonicalize()
            .is_ok_and(|real| !real.starts_with(root))
}

/// Where to put a copy of `size` bytes. helmfile writes plaintext there, so memory is preferred,
/// unless `ARGOCD_CMP_WORKDIR` says where.
pub fn work_dir(settings: &Settings, size: u64) -> PathBuf {
    let usual = settings.work_dir.clone();
    if settings.env.get("ARGOCD_CMP_WORKDIR").is_some() {
        return usual;
    }
    let candidates = [
        Some(usual.clone()),
        settings.env.path("XDG_RUNTIME_DIR"),
        Some("/dev/shm".into()),
    ];
    let suits =
        |dir: &PathBuf| is_in_memory(dir).unwrap_or(false) && can_hold(dir, size + SPARE_ROOM);
    candidates
        .into_iter()
        .flatten()
        .find(suits)
        .unwrap_or(usual)
}

/// Hooks run from the copy, so a mount with `noexec` will not do.
fn can_hold(dir: &Path, size: u64) -> bool {
    let usable = rustix::fs::statvfs(dir).is_ok_and(|mount| {
        #[cfg(target_os = "linux")]
        if mount.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC) {
            return false;
        }
        mount.f_bavail.saturating_mul(mount.f_frsize) >= size
    });
    usable && rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok()
}
