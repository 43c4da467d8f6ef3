//! What a watch is told.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

/// What is done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Asking what is there, through a last link.
    Look,
    /// Asking what is there, which may be a link.
    LookAtLink,
    /// Opening it to read.
    Read,
    /// Reading a directory's names.
    List,
    /// Running it.
    Start,
    /// Creating or changing a file, through a last link.
    Write,
    /// Making a directory or a link, which fails if something is there.
    Make,
    /// Removing it.
    Remove,
    /// Renaming it, or something else to it.
    Move,
}

impl Use {
    pub(super) fn follows_link(self) -> bool {
        use Use::{List, Look, Read, Start, Write};
        matches!(self, Look | Read | List | Start | Write)
    }

    /// Whether the path may be another thing afterwards.
    pub fn changes(self) -> bool {
        matches!(self, Self::Write | Self::Make | Self::Remove | Self::Move)
    }
}

/// The other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A Unix socket.
    Socket(PathBuf),
    /// An address and port.
    Address(SocketAddr),
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(out),
            Self::Address(address) => address.fmt(out),
        }
    }
}
