//! The chart store: a directory of files that any process may add to or lose.
//!
//! An entry is encrypted with the key that it is looked up by, which covers its URL and credentials.
//! So a token in a URL's path, which an index repeats for each chart, shows only to who has it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit};
use bytes::Bytes;

use crate::digest::{Digest, Fields};
use crate::task::{blocking, lock};

/// Changes with the format of any entry, so that older ones are not found.
const FORMAT: &str = "tiphys chart store 3";
const UNFINISHED: &str = ".new-";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
/// Files take whole blocks, and those are what the kubelet holds against a volume's limit.
const BLOCK: u64 = 4096;

/// Never fails: what cannot be read is a miss, and what cannot be written is not kept.
#[derive(Clone)]
pub(super) struct Store {
    dir: PathBuf,
    warned: Arc<AtomicBool>,
    /// Held from making room until it has been used.
    writing: Arc<Mutex<()>>,
}

impl Store {
    pub(super) fn new(cache_dir: &Path) -> Self {
        Self {
            dir: cache_dir.join("charts"),
            warned: Arc::default(),
            writing: Arc::default(),
        }
    }

    pub(super) async fn get(&self, key: Digest) -> Option<Bytes> {
        let store = self.clone();
        blocking(move || store.read(key).ok()).await
    }

    /// Evicts the least recently used entries until this one fits within `cap` bytes, and adds it.
    pub(super) async fn put(&self, key: Digest, content: Bytes, cap: u64) {
        let store = self.clone();
        if let Err(cause) = blocking(move || store.write(key, &content, cap)).await
            && !self.warned.swap(true, Ordering::Relaxed)
        {
            let dir = self.dir.display();
            tracing::warn!(%dir, %cause, "charts are not being stored; check TIPHYS_CACHE_DIR");
        }
    }

    fn path(&self, key: Digest) -> PathBuf {
        self.dir.join(hex::encode(derived(key, "name")))
    }

    fn read(&self, key: Digest) -> io::Result<Bytes> {
        let mut file = File::open(self.path(key))?;
        // The directory may lie in a /tmp that others can write.
        if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let (mut nonce, mut sealed) = ([0_u8; 12], Vec::new());
        file.read_exact(&mut nonce)?;
        file.read_to_end(&mut sealed)?;
        let content = cipher(key).decrypt(&nonce.into(), sealed.as_slice());
        let content = content.map_err(|_| io::ErrorKind::InvalidData)?;
        // Only the order of eviction suffers if the store is read-only.
        let _ = file.set_modified(SystemTime::now());
        Ok(content.into())
    }

    fn write(&self, key: Digest, content: &[u8], cap: u64) -> io::Result<()> {
        let mut directory = fs::DirBuilder::new();
        directory.recursive(true).mode(0o700).create(&self.dir)?;
        let mut nonce = [0_u8; 12];
        getrandom::fill(&mut nonce).map_err(|cause| io::Error::other(cause.to_string()))?;
        let sealed = cipher(key).encrypt(&nonce.into(), content);
        let sealed = sealed.map_err(|_| io::ErrorKind::InvalidInput)?;
        let _turn = lock(&self.writing);
        if !self.make_room((nonce.len() + sealed.len()) as u64, cap)? {
            return Ok(());
        }
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .tempfile_in(&self.dir)?;
        file.write_all(&nonce)?;
        file.write_all(&sealed)?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Whether a file of `size` bytes fits, once older entries have gone. A tenth of the room
    /// that the file system has for the store stays free.
    fn make_room(&self, size: u64, cap: u64) -> io::Result<bool> {
        let (mut entries, mut total) = (Vec::new(), 0);
        for entry in fs::read_dir(&self.dir)?.flatten() {
            // Another process may have evicted it.
            let Ok(meta) = entry.metadata() else { continue };
            let (name, used) = (entry.file_name(), meta.modified()?);
            let (name, taken) = (name.as_encoded_bytes(), meta.len().next_multiple_of(BLOCK));
            if name.len() == 64 && name.iter().all(u8::is_ascii_hexdigit) {
                entries.push((used, taken, entry.path()));
            } else if !name.starts_with(UNFINISHED.as_bytes())
                || used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
                    && fs::remove_file(entry.path()).is_ok()
            {
                continue;
            }
            total += taken;
        }
        let volume = rustix::fs::statvfs(&self.dir)?;
        let free = volume.f_bavail.saturating_mul(volume.f_frsize);
        let cap = match volume.f_blocks {
            // It does not say its size.
            0 => cap,
            _ => cap.min(free.saturating_add(total) / 10 * 9),
        };
        let size = size.next_multiple_of(BLOCK);
        let wanted = if size <= cap { size } else { 0 };
        entries.sort();
        for (_, taken, path) in entries {
            if total + wanted <= cap {
                break;
            }
            let _ = fs::remove_file(path);
            total -= taken;
        }
        Ok(total + size <= cap)
    }
}

fn derived(key: Digest, purpose: &str) -> Digest {
    let fields = Fields::default().with_all([FORMAT, purpose]);
    fields.with(key).finish()
}

fn cipher(key: Digest) -> Aes256Gcm {
    Aes256Gcm::new(&derived(key, "content").into())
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
        store.put(a, content.clone(), 2 * BLOCK).await;
        fs::write(store.dir.join("notes"), [0; 5000]).unwrap();
        store.put(b, content.clone(), 2 * BLOCK).await;
        assert_eq!(store.get(a).await, Some(content.clone()));
        store.put(c, content, 2 * BLOCK).await;
        assert!(store.get(a).await.is_some() && store.get(c).await.is_some());
        assert!(store.get(b).await.is_none() && store.dir.join("notes").exists());
    }

    #[tokio::test]
    async fn an_entry_under_another_name_is_a_miss() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let [a, b] = [b"a", b"b"].map(|name| Fields::default().with(name).finish());
        store.put(a, "chart".into(), BLOCK).await;
        fs::rename(store.path(a), store.path(b)).unwrap();
        assert_eq!(store.get(b).await, None);
    }
}
