//! The chart store: a directory of checksummed files that any process may add to or lose.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::digest::{Digest, Fields};
use crate::task::blocking;

/// Changes with the format of any entry, so that older ones read as damaged.
const FORMAT: &[u8] = b"tiphys chart store 2";
const UNFINISHED: &str = ".new-";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Never fails: what cannot be read is a miss, and what cannot be written is not kept.
#[derive(Clone)]
pub(super) struct Store {
    dir: PathBuf,
    warned: Arc<AtomicBool>,
}

impl Store {
    pub(super) fn new(cache_dir: &Path) -> Self {
        Self {
            dir: cache_dir.join("charts"),
            warned: Arc::default(),
        }
    }

    pub(super) async fn get(&self, key: Digest) -> Option<Bytes> {
        let store = self.clone();
        blocking(move || store.read(key).ok()).await
    }

    /// Adds an entry, then evicts the least recently used until `cap` bytes are left.
    pub(super) async fn put(&self, key: Digest, content: Bytes, cap: u64) {
        let store = self.clone();
        let written = blocking(move || {
            let written = store.write(key, &content, cap);
            store.evict(cap).and(written)
        });
        if let Err(cause) = written.await
            && !self.warned.swap(true, Ordering::Relaxed)
        {
            let dir = self.dir.display();
            tracing::warn!(%dir, %cause, "charts are not being stored; check TIPHYS_CACHE_DIR");
        }
    }

    fn read(&self, key: Digest) -> io::Result<Bytes> {
        let mut file = File::open(self.dir.join(hex::encode(key)))?;
        // The directory may lie in a /tmp that others can write.
        if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let (mut sum, mut content) = ([0; 32], Vec::new());
        file.read_exact(&mut sum)?;
        file.read_to_end(&mut content)?;
        if sum != checksum(key, &content) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // Only the order of eviction suffers if the store is read-only.
        let _ = file.set_modified(SystemTime::now());
        Ok(content.into())
    }

    fn write(&self, key: Digest, content: &[u8], cap: u64) -> io::Result<()> {
        let mut directory = fs::DirBuilder::new();
        directory.recursive(true).mode(0o700).create(&self.dir)?;
        if content.len() as u64 > cap {
            return Ok(());
        }
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .tempfile_in(&self.dir)?;
        file.write_all(&checksum(key, content))?;
        file.write_all(content)?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.dir.join(hex::encode(key)))?;
        Ok(())
    }

    fn evict(&self, cap: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.dir)?.flatten() {
            // Another process may have evicted it.
            let Ok(meta) = entry.metadata() else { continue };
            let (name, used) = (entry.file_name(), meta.modified()?);
            let name = name.as_encoded_bytes();
            if name.len() == 64 && name.iter().all(u8::is_ascii_hexdigit) {
                entries.push((used, meta.len(), entry.path()));
            } else if name.starts_with(UNFINISHED.as_bytes())
                && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in entries {
            if total <= cap {
                break;
            }
            let _ = fs::remove_file(path);
            total -= size;
        }
        Ok(())
    }
}

fn checksum(key: Digest, content: &[u8]) -> [u8; 32] {
    Fields::default().with_all([FORMAT, &key, content]).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn evicts_the_least_recently_used_and_nothing_foreign() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let [a, b, c] = [b"a", b"b", b"c"].map(|name| Fields::default().with(name).finish());
        let content = Bytes::from(vec![1; 1000]);
        store.put(a, content.clone(), 2500).await;
        fs::write(store.dir.join("notes"), [0; 5000]).unwrap();
        store.put(b, content.clone(), 2500).await;
        assert_eq!(store.get(a).await, Some(content.clone()));
        store.put(c, content, 2500).await;
        assert!(store.get(a).await.is_some() && store.get(c).await.is_some());
        assert!(store.get(b).await.is_none() && store.dir.join("notes").exists());
    }

    #[tokio::test]
    async fn an_entry_under_another_name_is_a_miss() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let [a, b] = [b"a", b"b"].map(|name| Fields::default().with(name).finish());
        store.put(a, "chart".into(), 100).await;
        let path = |key: Digest| store.dir.join(hex::encode(key));
        fs::rename(path(a), path(b)).unwrap();
        assert_eq!(store.get(b).await, None);
    }
}
