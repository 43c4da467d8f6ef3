//! `helm` with encrypted value files, for native Helm apps.

/// Runs helm with `args`.
pub fn run(_args: &[std::ffi::OsString]) -> std::process::ExitCode {
    todo!()
}
