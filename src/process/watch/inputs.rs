//! What a run found, and whether a later request would find the same.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::event::Use;
use super::walk::{Found, Places};
use crate::digest::{Digest, Fields};

/// One path as it was before the run.
#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub(super) found: Found,
    /// Of a file that was opened, or a directory that was listed.
    pub(super) contents: Option<Digest>,
}

impl Fact {
    /// A file or directory that cannot be read is like no other.
    pub(super) fn whole(places: &Places, path: &Path) -> Self {
        let found = Found::at(path);
        let contents = match found {
            Found::Directory => Some(listing(path)),
            // Programs and libraries are too large to hash for each request.
            Found::File { .. } if !path.starts_with(&places.workspace) => {
                Some(Ok(Fields::default().with_program(path).finish()))
            }
            Found::File { .. } => Some(file(path)),
            _ => None,
        };
        let unique = |_| {
            let now = format!("{:?}", std::time::Instant::now());
            Fields::default().with(now).finish()
        };
        let contents = contents.map(|digest| digest.unwrap_or_else(unique));
        Self { found, contents }
    }

    fn use_of(&self) -> Use {
        match (&self.found, self.contents) {
            (_, None) => Use::LookAtLink,
            (Found::Directory, _) => Use::List,
            _ => Use::Read,
        }
    }
}

fn file(path: &Path) -> io::Result<Digest> {
    let mut file = io::BufReader::with_capacity(64 << 10, std::fs::File::open(path)?);
    let mut hash = Sha256::new();
    loop {
        let piece = file.fill_buf()?;
        let count = piece.len();
        if count == 0 {
            return Ok(hash.finalize().into());
        }
        hash.update(piece);
        file.consume(count);
    }
}

/// The names, and the kinds that a program is told with them.
fn listing(path: &Path) -> io::Result<Digest> {
    let mut entries = BTreeMap::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let kind = [kind.is_dir(), kind.is_symlink()].map(u8::from);
        entries.insert(entry.file_name().as_bytes().to_vec(), kind);
    }
    Ok(Fields::default().with_pairs(entries).finish())
}

/// Everything that a run learnt from the file system. Paths in the workspace are relative to it.
#[derive(Debug)]
pub struct Inputs {
    pub(super) facts: BTreeMap<PathBuf, Fact>,
}

/// A path that is not as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// As in [`Inputs`].
    pub path: PathBuf,
    /// Whether it is the same kind of thing, with other contents.
    pub contents_only: bool,
    words: String,
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.words)
    }
}

impl Inputs {
    /// Each path, parents first, and the most that was done with it.
    pub fn uses(&self) -> impl Iterator<Item = (&Path, Use)> {
        let facts = self.facts.iter();
        facts.map(|(path, fact)| (path.as_path(), fact.use_of()))
    }

    /// About the bytes of memory that it takes.
    pub fn size(&self) -> usize {
        let paths = self.facts.keys();
        paths.map(|path| path.as_os_str().len() + 128).sum()
    }

    /// What differs in another request, parents first. It ends at a change that is more than a
    /// file's contents, since paths below that may lead anywhere. Blocks.
    pub(super) fn changes(&self, places: &Places) -> Vec<Change> {
        let mut changes = Vec::new();
        for (key, then) in &self.facts {
            let path = places.workspace.join(key);
            let found = Found::at(&path);
            let is_alike = found == then.found;
            if is_alike
                && (then.contents.is_none() || Fact::whole(places, &path).contents == then.contents)
            {
                continue;
            }
            let what = match (&then.found, &found) {
                (Found::Missing, _) => "is new",
                (_, Found::Missing) => "is gone",
                (Found::Link(_), Found::Link(_)) => "points elsewhere",
                (Found::Directory, Found::Directory) => "holds other files",
                _ => "has changed",
            };
            let contents_only = is_alike && found.is_file();
            changes.push(Change {
                path: key.clone(),
                contents_only,
                words: format!("{} {what}", places.shown(&path)),
            });
            if !contents_only {
                break;
            }
        }
        changes
    }

    /// Whether the run could tell that something was made, changed or removed at `path`, and
    /// whether it could tell the contents too.
    pub(super) fn can_tell(&self, path: &Path) -> (bool, bool) {
        let fact = |path: &Path| self.facts.get(path);
        let was_missing = |path: &Path| fact(path).is_some_and(|it| it.found == Found::Missing);
        let was_read = |path: &Path| fact(path).is_some_and(|it| it.contents.is_some());
        let contents = was_read(path) || path.ancestors().any(was_missing);
        let name = fact(path).is_some() || path.parent().is_some_and(was_read);
        (name || contents, contents)
    }
}
