//! Changes the files that helmfile loads its state from, for helmfile's eyes only.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::Dir;

use super::change::Change;
use crate::process::{Observation, Use, Watch};
use crate::request::{Error, Target};
use crate::task::lock;

/// The edit of one run. The watch holds each call, so a file is changed from just before helmfile
/// opens it to load it until anything else opens it or any program starts.
pub struct Edit {
    files: Arc<Mutex<Files>>,
    observation: Option<Observation>,
}

struct Files {
    tree: Dir,
    root: PathBuf,
    changes: HashMap<PathBuf, Change>,
    /// How often each helmfile process has loaded each. One that fails may be started again.
    loaded: HashMap<(String, PathBuf), usize>,
    /// Those that are changed, below the root, with their own bytes.
    edited: Vec<(PathBuf, Vec<u8>)>,
    fault: Option<io::Error>,
}

impl Edit {
    /// `argument` is one that only this run has.
    pub fn begin(
        target: &Target,
        watch: &Watch,
        changes: HashMap<PathBuf, Change>,
        argument: String,
    ) -> Result<Self, Error> {
        let root = target.tree().root().to_owned();
        let tree = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map_err(fault)?;
        let mut files = Files {
            tree,
            root,
            changes,
            loaded: HashMap::new(),
            edited: Vec::new(),
            fault: None,
        };
        let is_watched = watch.opened().is_some();
        if !is_watched {
            let paths: Vec<PathBuf> = files.changes.keys().cloned().collect();
            files.fault = paths.iter().try_for_each(|path| files.change(path)).err();
        }
        let files = Arc::new(Mutex::new(files));
        let shared = files.clone();
        let observe = move |how, path: &Path, thread: Option<u32>| {
            let mut files = lock(&shared);
            let helmfile = || process_with(thread?, &argument);
            if let Err(fault) = files.see(how, path, helmfile) {
                files.fault = Some(fault);
            }
        };
        let observation = is_watched.then(|| watch.observe(observe));
        Ok(Self { files, observation })
    }

    /// Fails if a file could not be edited, or put back.
    pub fn end(self) -> Result<(), Error> {
        drop(self.observation);
        let mut files = lock(&self.files);
        let restored = files.restore();
        files.fault.take().map_or(restored, Err).map_err(fault)
    }
}

impl Files {
    fn see(
        &mut self,
        how: Use,
        path: &Path,
        helmfile: impl Fn() -> Option<String>,
    ) -> io::Result<()> {
        if how == Use::Start {
            return self.restore();
        }
        let (loads, must_be_seen) = match self.changes.get(path).filter(|_| how == Use::Read) {
            Some(Change::State(amendment)) => (amendment.loads, amendment.must_be_seen),
            Some(Change::Render { .. }) => (None, false),
            None => return Ok(()),
        };
        self.restore()?;
        if let Some(process) = helmfile() {
            let loaded = self.loaded.entry((process, path.into())).or_default();
            *loaded += 1;
            if loads.is_none_or(|loads| *loaded <= loads) {
                self.change(path)?;
            } else if must_be_seen {
                return Err(io::Error::other("a template reads it too"));
            }
        }
        Ok(())
    }

    fn change(&mut self, path: &Path) -> io::Result<()> {
        let below = path.strip_prefix(&self.root);
        let below = below.map_err(|_| io::Error::other("it is outside the repository"))?;
        if !self.tree.symlink_metadata(below)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let own = self.tree.read(below)?;
        self.replace(below, &self.changes[path].applied_to(&own))?;
        self.edited.push((below.into(), own));
        Ok(())
    }

    fn restore(&mut self) -> io::Result<()> {
        let edited = std::mem::take(&mut self.edited);
        edited
            .iter()
            .try_for_each(|(path, own)| self.replace(path, own))
    }

    /// With a new file, so that whoever has the old one open reads it to its end.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let permissions = self.tree.symlink_metadata(path)?.permissions();
        self.tree.remove_file(path)?;
        let mut options = cap_std::fs::OpenOptions::new();
        let options = options.write(true).create_new(true);
        let mut file = self.tree.open_with(path, options)?;
        file.write_all(bytes)?;
        file.set_permissions(permissions)
    }
}

/// The thread's process, if it has `argument`. A script may stand between Tiphys and helmfile.
fn process_with(thread: u32, argument: &str) -> Option<String> {
    let line = std::fs::read(format!("/proc/{thread}/cmdline")).ok()?;
    let mut words = line.split(|byte| *byte == 0);
    words.find(|word| *word == argument.as_bytes())?;
    let status = std::fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    let process = status.lines().find_map(|line| line.strip_prefix("Tgid:"));
    process.map(Into::into)
}

fn fault(cause: io::Error) -> Error {
    Error::Io("give a helmfile the destination namespace", cause)
}
