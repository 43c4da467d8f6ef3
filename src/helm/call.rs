//! What the shim and the broker say to each other.
//!
//! A frame is a 4-byte big-endian length and that many bytes. The shim sends a [`Call`] as JSON. The
//! broker sends [`Reply`] frames, also JSON, until one ends the call.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable that holds the path of the request's socket.
pub const SOCKET_VARIABLE: &str = "TIPHYS_BROKER";

/// The variable that holds the request's token.
pub const TOKEN_VARIABLE: &str = "TIPHYS_BROKER_TOKEN";

/// The subcommand that a call to the shim under the name `kustomize` arrives as.
pub const KUSTOMIZE_COMMAND: &str = "tiphys-kustomize";

/// The shim's name as an age plugin.
pub const AGE_PROGRAM: &str = "age-plugin-tiphys";

/// The identity that makes sops start [`AGE_PROGRAM`]. It holds nothing but that name.
pub const AGE_IDENTITY: &str = "AGE-PLUGIN-TIPHYS-1C7UXR0";

/// The shim's name as sops's gpg.
pub const GPG_PROGRAM: &str = "tiphys-gpg";

/// One run of the shim.
#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The value of [`TOKEN_VARIABLE`].
    pub token: String,
    /// The working directory.
    pub cwd: PathBuf,
    /// The arguments, without the program.
    pub args: Vec<String>,
    /// The environment.
    pub env: Vec<(String, String)>,
}

/// What the shim is to do.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Send a frame with the contents of this stream of your own, such as `/dev/stdin`.
    Read(PathBuf),
    /// Become this program, inside the sandbox that you are in.
    Exec(PathBuf, Vec<String>),
    /// Print the next two frames to stdout and stderr, and exit with this status.
    Exit(u8),
}
