//! The SOPS format: parse, decrypt, verify. No I/O.
//!
//! [`File::parse`] tells plain files from encrypted ones, [`File::metadata`] says which keys wrap
//! the data key, and [`File::decrypt`] gives a [`Decrypted`] only once the MAC has held.
//!
//! Nothing here imports from the rest of the crate, so the fuzz target can build it alone.

mod buffer;
mod cipher;
mod decrypt;
mod detect;
mod error;
mod file;
mod format;
mod metadata;
mod placeholder;
mod resolve;
mod rule;
mod scalar;
mod shamir;
mod tree;

pub use cipher::{DataKey, VALUE_START};
pub use decrypt::{Decrypted, Secret};
pub use detect::may_be_encrypted;
pub use error::Error;
pub use file::File;
pub use metadata::{KmsKey, Metadata, ServiceKey, WrappedKey};
pub use scalar::shortest;
pub use shamir::combine;
pub use tree::Bounds;
