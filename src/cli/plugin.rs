//! `tiphys generate`, `discover` and `parameters`.
use crate::config::Settings;
use std::process::ExitCode;

pub async fn generate(_settings: Settings) -> anyhow::Result<ExitCode> {
    todo!()
}
pub fn discover(_settings: Settings) -> anyhow::Result<ExitCode> {
    todo!()
}
pub fn parameters(_settings: Settings) -> anyhow::Result<ExitCode> {
    todo!()
}
