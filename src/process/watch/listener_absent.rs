//! Stands in for the listener on systems other than Linux, where nothing is watched.

use std::io;

use super::state::Watch;

pub(in crate::process) fn is_possible() -> bool {
    false
}

pub(in crate::process) fn offer(_: &mut std::process::Command) -> io::Result<()> {
    Ok(())
}

pub(in crate::process) async fn accept(
    _: &tokio::net::UnixStream,
    _: &Watch,
    _: Vec<std::path::PathBuf>,
) -> io::Result<Vec<u8>> {
    Ok(Vec::new())
}
