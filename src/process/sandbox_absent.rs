//! Stands in for the sandbox on systems other than Linux, where no part of it is enforced.

pub(super) fn probe() -> (u8, bool) {
    (0, false)
}

pub(super) fn hide_own_memory() {}

pub(super) fn confine(_: &mut std::process::Command, _: &super::Access) -> std::io::Result<()> {
    Ok(())
}
