//! The `helm` that helmfile sees.

/// Hands the call to the broker, if this process was started as a request's `helm`.
pub fn run(_args: &[std::ffi::OsString]) -> Option<std::process::ExitCode> {
    None
}
