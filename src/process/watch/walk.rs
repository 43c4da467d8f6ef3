//! Follows a path as the kernel does, one name at a time.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The links that Linux follows in one path.
const MAX_LINK_HOPS: u32 = 40;

/// The directories of one request, without links.
#[derive(Clone, Debug)]
pub struct Places {
    /// Holds the others, and has another name in each request.
    pub workspace: PathBuf,
    /// The repository's copy.
    pub repo: PathBuf,
    /// What Tiphys made for this request alone, which is nobody's input.
    pub private: PathBuf,
}

impl Places {
    /// `path` as any request can use it: relative inside the workspace, else absolute.
    pub(super) fn key<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.workspace).unwrap_or(path)
    }

    /// `path` as a user knows it.
    pub(super) fn shown(&self, path: &Path) -> String {
        let path = self.workspace.join(path);
        match path.strip_prefix(&self.repo).unwrap_or(self.key(&path)) {
            below if below.as_os_str().is_empty() => ".".into(),
            below => below.display().to_string(),
        }
    }
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Missing,
    File {
        executable: bool,
    },
    Directory,
    Link(PathBuf),
    /// A device, pipe or socket, or a place that is closed to us.
    Other,
}

impl Found {
    pub(super) fn at(path: &Path) -> Self {
        use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => Self::Directory,
            Ok(meta) if meta.is_file() => Self::File {
                executable: meta.permissions().mode() & 0o111 != 0,
            },
            Ok(meta) if meta.is_symlink() => path.read_link().map_or(Self::Other, Self::Link),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                Self::Missing
            }
            _ => Self::Other,
        }
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self, Self::File { .. })
    }
}

/// Where the absolute `path` leads, or where the way there ends, without links.
pub fn leads_to(path: &Path, known: &Path) -> Option<PathBuf> {
    Walk::to(path, true, known).steps.pop().map(|step| step.0)
}

/// How a walk ended.
pub(super) enum End {
    /// At its last step.
    Arrived,
    /// Before that, at something that is no directory.
    Stopped,
    /// In `/proc` or `/sys`, whose links would mean this process and not the caller.
    Kernel(PathBuf),
}

/// The way to an absolute path.
pub(super) struct Walk {
    /// Each path without links that decided the way, with what is there.
    pub(super) steps: Vec<(PathBuf, Found)>,
    pub(super) end: End,
}

impl Walk {
    /// `known` is a directory without links, which need not be walked.
    pub(super) fn to(path: &Path, follow: bool, known: &Path) -> Self {
        let spelled = path.as_os_str().as_bytes();
        let follow = follow || spelled.ends_with(b"/") || spelled.ends_with(b"/.");
        let (mut at, rest) = match path.strip_prefix(known) {
            Ok(rest) => (known.to_owned(), rest),
            Err(_) => (PathBuf::from("/"), path),
        };
        let mut ahead: Vec<OsString> = rest.iter().rev().map(OsStr::to_owned).collect();
        let (mut steps, mut hops) = (Vec::new(), 0);
        let end = loop {
            let Some(name) = ahead.pop() else {
                steps.push((at, Found::Directory));
                break End::Arrived;
            };
            if name == ".." {
                at.pop();
                continue;
            } else if name == "." {
                continue;
            }
            at.push(name);
            if at == Path::new("/proc") || at == Path::new("/sys") {
                at.extend(ahead.iter().rev());
                break End::Kernel(at);
            }
            let found = Found::at(&at);
            steps.push((at.clone(), found.clone()));
            match found {
                Found::Link(target) if hops < MAX_LINK_HOPS && (follow || !ahead.is_empty()) => {
                    hops += 1;
                    at.pop();
                    ahead.extend(target.iter().rev().map(OsStr::to_owned));
                }
                _ if ahead.is_empty() => break End::Arrived,
                Found::Directory => {}
                _ => break End::Stopped,
            }
        };
        Self { steps, end }
    }

    /// What the whole path names.
    pub(super) fn goal(&self) -> Option<(&Path, &Found)> {
        let (path, found) = self.steps.last()?;
        matches!(self.end, End::Arrived).then_some((path, found))
    }

    /// Whether it may come out of `/proc` again, at a place that we cannot tell.
    pub(super) fn is_lost(&self) -> bool {
        let End::Kernel(path) = &self.end else {
            return false;
        };
        let names: Vec<&OsStr> = path.iter().collect();
        let leads_on = |(at, name): (usize, &&OsStr)| match name.as_bytes() {
            b".." => true,
            b"cwd" | b"root" => at + 1 < names.len(),
            b"fd" => at + 2 < names.len(),
            _ => false,
        };
        names.iter().enumerate().any(leads_on)
    }
}
