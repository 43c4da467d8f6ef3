//! Bytes that helm can open by name, though they are on no disk.

use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::Context;
use bytes::Bytes;

/// A descriptor that children inherit.
pub(super) struct Descriptor(OwnedFd);

impl Descriptor {
    pub(super) fn holding(content: Bytes) -> anyhow::Result<Self> {
        open(content)
            .map(Self)
            .context("cannot hand a file to helm in memory")
    }

    pub(super) fn path(&self) -> String {
        format!("/dev/fd/{}", self.0.as_raw_fd())
    }
}

/// A memory file, which can be read any number of times.
#[cfg(target_os = "linux")]
fn open(content: Bytes) -> std::io::Result<OwnedFd> {
    use rustix::fs::{MemfdFlags, memfd_create};
    let mut file = std::fs::File::from(memfd_create("tiphys", MemfdFlags::empty())?);
    file.write_all(&content)?;
    Ok(file.into())
}

/// A pipe, which can be read once.
#[cfg(not(target_os = "linux"))]
fn open(content: Bytes) -> std::io::Result<OwnedFd> {
    let (reader, mut writer) = std::io::pipe()?;
    rustix::io::fcntl_setfd(&reader, rustix::io::FdFlags::empty())?;
    // This fails only if helm ends without reading.
    std::thread::spawn(move || writer.write_all(&content));
    Ok(reader.into())
}
