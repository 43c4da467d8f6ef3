//! One request's watch.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::event::{Peer, Use};
use super::inputs::{Change, Inputs};
use super::observers::{Observation, Observers};
use super::reads::Reads;
use super::trace::{Run, Trace, Unfit};
use super::walk::{Found, Places, Walk};
use crate::digest::Digest;
use crate::task::{blocking, lock};

/// Bounds the memory that one request's programs can make us spend.
const MAX_BYTES_OF_PATHS: usize = 32 << 20;

/// What the programs of one request, and Tiphys itself, do with its files. Clones share it.
#[derive(Clone, Debug)]
pub struct Watch(Arc<(Places, Mutex<Notes>, Observers)>);

#[derive(Debug, Default)]
struct Notes {
    /// Set once something may have been missed.
    blind: Option<Unfit>,
    known: HashSet<PathBuf>,
    bytes: usize,
    opened: Vec<PathBuf>,
    is_opened: HashSet<PathBuf>,
    own_peers: Vec<Peer>,
    /// `None` if nobody wants them, or if another process may have read for the program.
    reads: Option<Reads>,
    trace: Option<Trace>,
    hindered: bool,
    is_online: bool,
    before_programs: Option<Preparation>,
}

#[derive(Clone)]
struct Preparation(Arc<dyn Fn() -> io::Result<()> + Send + Sync>);

impl std::fmt::Debug for Preparation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Preparation")
    }
}

impl Notes {
    fn open(&mut self, path: &Path) {
        if self.is_opened.insert(path.into()) {
            self.opened.push(path.into());
        }
    }

    fn spoil(&mut self, unfit: Unfit) {
        if let Some(trace) = &mut self.trace {
            trace.unfit.get_or_insert(unfit);
        }
    }
}

impl Watch {
    /// One that has seen nothing yet.
    pub fn new(places: Places) -> Self {
        Self(Arc::new((places, Mutex::default(), Observers::default())))
    }

    /// Starts afresh, for another request in the same directories.
    pub fn forget(&self) {
        *self.notes() = Notes::default();
    }

    /// The request's directories.
    pub fn places(&self) -> &Places {
        &self.0.0
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.0.1)
    }

    fn walk(&self, how: Use, path: &Path) -> Walk {
        Walk::to(path, how.follows_link(), &self.places().workspace)
    }

    /// The regular files that watched programs have opened to read so far, in that order, by
    /// absolute paths without links. `None` if some may have been missed.
    pub fn opened(&self) -> Option<Vec<PathBuf>> {
        let notes = self.notes();
        notes.blind.is_none().then(|| notes.opened.clone())
    }

    /// Has `observer` told of each use before it takes effect: the path without links, as far as it
    /// exists, and the program's thread, or `None` for Tiphys itself and for a run that is assumed.
    pub fn observe(
        &self,
        observer: impl Fn(Use, &Path, Option<u32>) + Send + Sync + 'static,
    ) -> Observation {
        self.0.2.add(Arc::new(observer))
    }

    /// Has `prepare`, which may block, called before each program that is given this watch starts.
    pub fn before_programs(&self, prepare: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
        self.notes().before_programs = Some(Preparation(Arc::new(prepare)));
    }

    pub(in crate::process) async fn prepare(&self) -> io::Result<()> {
        let preparation = self.notes().before_programs.clone();
        blocking(move || preparation.map_or(Ok(()), |it| (it.0)())).await
    }

    /// Names a socket or port of Tiphys's own, whose answers the caller accounts for.
    pub fn expect(&self, peer: Peer) {
        self.notes().own_peers.push(peer);
    }

    /// From now on, keeps what [`Self::reads`] gives.
    pub fn keep_reads(&self) {
        self.notes().reads.get_or_insert_default();
    }

    /// What programs and Tiphys have read of the repository, if that is known. Blocks.
    pub fn reads(&self) -> Option<Reads> {
        let notes = self.notes();
        let reads = notes.reads.clone().filter(|_| notes.blind.is_none())?;
        Some(reads.completed(&self.places().repo))
    }

    /// Starts the record of a run, in place of any other. It may start the shim and `programs`.
    pub fn begin(&self, programs: &[PathBuf]) {
        self.notes().trace = Some(Trace::new(self.places(), programs));
    }

    /// Ends the record.
    pub fn end(&self) -> Result<Run, Unfit> {
        let mut notes = self.notes();
        let run = notes.trace.take().ok_or(Unfit::Unwatched)?.finish()?;
        notes.blind.clone().map_or(Ok(run), Err)
    }

    /// Whether what is at `path`, which has no links, is the work of the recorded run. An error
    /// means that the run is unfit, so that nothing need be kept of it.
    pub fn has_made(&self, path: &Path) -> Result<bool, Unfit> {
        let notes = self.notes();
        let trace = notes.trace.as_ref().ok_or(Unfit::Unwatched)?;
        match trace.unfit.as_ref().or(notes.blind.as_ref()) {
            Some(unfit) => Err(unfit.clone()),
            None => trace.has_made(path),
        }
    }

    /// What [`Run::given`] would be for a run with these inputs, since [`Self::begin`].
    pub fn given(&self, inputs: &Inputs) -> Option<Digest> {
        Some(self.notes().trace.as_ref()?.given(inputs))
    }

    /// How this request's files differ from `inputs`. Blocks.
    pub fn changes(&self, inputs: &Inputs) -> Vec<Change> {
        inputs.changes(self.places())
    }

    /// Takes it that the run of `inputs` has happened in this request too.
    pub fn assume(&self, inputs: &Inputs) {
        for (key, how) in inputs.uses() {
            let path = self.places().workspace.join(key);
            self.own_use(how, &path);
            if how == Use::Read {
                self.notes().open(&path);
            }
        }
    }

    /// Tiphys itself is about to use `path`, which is absolute.
    pub fn own_use(&self, how: Use, path: &Path) {
        if how == Use::Read || how.changes() {
            self.0.2.tell(how, &self.walk(how, path), None);
        }
        if let Some(reads) = &mut self.notes().reads {
            reads.see(&self.places().repo, how, &self.walk(how, path));
        }
    }

    /// Tiphys itself is about to write these bytes to `path`, or else to remove it.
    pub fn own_write(&self, path: &Path, bytes: Option<&[u8]>) {
        let how = bytes.map_or(Use::Remove, |_| Use::Write);
        self.own_use(how, path);
        if let Some(trace) = &mut self.notes().trace {
            trace.give(path, &self.walk(how, path), bytes);
        }
    }

    /// Takes back what Tiphys has written since [`Self::begin`]: everywhere, or only outside the
    /// repository. No program may be running. Blocks.
    pub fn undo(&self, everywhere: bool) -> io::Result<()> {
        let trace = self.notes().trace.take();
        trace.map_or(Ok(()), |trace| trace.undo(everywhere))
    }

    /// Has [`Self::undo`] cover `path`, which is about to be written in a program's place.
    pub fn lend(&self, path: &Path) {
        if let Some(trace) = &mut self.notes().trace {
            trace.save(&self.walk(Use::Write, path));
        }
    }

    /// Whether, since the last question, a program may have fared otherwise for being watched, as
    /// `sudo` does, whose rights a filter denies. Run it again: it will then not be watched.
    pub fn has_hindered(&self) -> bool {
        std::mem::take(&mut self.notes().hindered)
    }

    /// Whether a program has connected to a network address that is not Tiphys's own.
    pub fn is_online(&self) -> bool {
        self.notes().is_online
    }

    pub(super) fn hinder(&self) {
        self.notes().hindered = true;
    }

    pub(in crate::process) fn is_blind(&self) -> bool {
        self.notes().blind.is_some()
    }

    /// Says that something will be missed.
    pub(in crate::process) fn lose(&self, why: Unfit) {
        let mut notes = self.notes();
        notes.spoil(why.clone());
        notes.blind.get_or_insert(why);
    }

    /// A program is about to use `path`, which is absolute.
    pub(super) fn see(&self, how: Use, path: &Path, thread: Option<u32>) {
        let walk = self.walk(how, path);
        self.note(how, path, &walk);
        self.0.2.tell(how, &walk, thread);
    }

    fn note(&self, how: Use, path: &Path, walk: &Walk) {
        if walk.is_lost() {
            return self.lose(Unfit::Lost("reaches files through /proc"));
        }
        if how == Use::Start && walk.goal().is_some_and(|(file, _)| gains_rights(file)) {
            self.hinder();
            return self.lose(Unfit::Starts(self.places().shown(path)));
        }
        let mut notes = self.notes();
        if notes.blind.is_some() {
            return;
        }
        for (step, _) in &walk.steps {
            if !notes.known.contains(step) {
                notes.bytes += step.as_os_str().len() + 64;
                notes.known.insert(step.clone());
            }
        }
        if notes.bytes > MAX_BYTES_OF_PATHS {
            drop(notes);
            return self.lose(Unfit::Lost("looks at too many paths"));
        }
        if let Some((file, _)) = walk.goal().filter(|it| how == Use::Read && it.1.is_file()) {
            notes.open(file);
        }
        if let Some(reads) = &mut notes.reads {
            reads.see(&self.places().repo, how, walk);
        }
        if let Some(trace) = &mut notes.trace {
            trace.see(how, path, walk);
        }
    }

    /// A program is about to connect.
    pub(super) fn connect(&self, peer: Peer) {
        if self.notes().own_peers.contains(&peer) {
            return;
        }
        self.notes().is_online |= matches!(peer, Peer::Address(_));
        if let Peer::Socket(path) = &peer {
            // The C library asks for daemons that are seldom there.
            let walk = self.walk(Use::Look, path);
            if path.is_absolute() && walk.steps.last().is_some_and(|it| it.1 == Found::Missing) {
                return self.see(Use::Look, path, None);
            }
            // A daemon such as Docker's can read the repository unseen.
            self.notes().reads = None;
        }
        self.notes().spoil(Unfit::Connects(peer));
    }
}

/// Whether starting `program` would give this user more rights.
fn gains_rights(program: &Path) -> bool {
    const SET_ID: u32 = 0o6000;
    let meta = program.metadata();
    let mut value = [0_u8; 64];
    !rustix::process::geteuid().is_root()
        && (meta.is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & SET_ID != 0)
            || rustix::fs::getxattr(program, "security.capability", &mut value[..]).is_ok())
}
