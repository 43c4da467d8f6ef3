//! No archive writes outside its directory, leaves a link that leads out, or passes its quota.
#![no_main]

#[path = "../../src/workspace/unpack.rs"]
mod unpack;

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

const QUOTA: unpack::Quota = unpack::Quota {
    bytes: 2000,
    entries: 30,
    keep_git: false,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let gzipped = match input {
        [0, gzipped @ ..] => gzipped.to_vec(),
        [1, blocks @ ..] => gzip(&with_checksums(blocks)),
        script => gzip(&from_script(script)),
    };
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    let root = top.join("1/2/3/root");
    std::fs::create_dir_all(&root).unwrap();
    let result = unpack::unpack(&gzipped[..], &root, QUOTA);

    let (mut bytes, mut entries) = (0, 0);
    for entry in walkdir::WalkDir::new(&top) {
        let entry = entry.unwrap();
        if root.starts_with(entry.path()) {
            continue;
        }
        assert!(
            entry.path().starts_with(&root) && entry.file_name() != ".git",
            "{entry:?}"
        );
        entries += 1;
        if entry.file_type().is_file() {
            bytes += entry.metadata().unwrap().len();
        } else if result.is_ok()
            && let Ok(end) = entry.path().canonicalize()
        {
            assert!(end.starts_with(&root), "{entry:?} leads to {end:?}");
        }
    }
    assert!(bytes <= QUOTA.bytes && entries <= QUOTA.entries + u64::from(result.is_err()));
    if let Err(error) = result {
        assert!(
            !matches!(error, unpack::UnpackError::Write(_)),
            "blames the disk: {error}"
        );
        assert!(error.to_string().len() <= 4096);
    }
});

/// Five bytes make an entry. Names come from a few words, so that entries meet each other.
fn from_script(script: &[u8]) -> Vec<u8> {
    let name = |pair: [u8; 2]| {
        let words = ["a", "b", "c", "..", ".", "", ".git", "root"];
        let bits = usize::from(u16::from_le_bytes(pair));
        let parts = (0..=bits & 3).map(|place| words[bits >> (2 + 3 * place) & 7]);
        parts.collect::<Vec<_>>().join("/")
    };
    let mut archive = tar::Builder::new(Vec::new());
    for &[kind, a, b, c, d] in script.as_chunks().0 {
        let kind = EntryType::new(b"0225512LKxgS3726"[usize::from(kind & 15)]);
        let (path, other) = (name([a, b]), name([c, d]));
        let data = match kind {
            EntryType::Regular => vec![0; usize::from(c)],
            EntryType::GNULongName | EntryType::GNULongLink => other.clone().into(),
            EntryType::XHeader => format!("{} path={other}\n", other.len() + 9).into(),
            _ => Vec::new(),
        };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..other.len()].copy_from_slice(other.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(d.into());
        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, &data[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Any bytes, with each block made to pass as a header.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut archive = Vec::new();
    for block in bytes.chunks(512) {
        let mut header = Header::new_old();
        header.as_mut_bytes()[..block.len()].copy_from_slice(block);
        header.set_cksum();
        archive.extend(header.as_bytes());
    }
    archive.extend([0; 1024]);
    archive
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
