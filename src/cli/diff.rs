//! `tiphys diff`.

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(
    _args: Args,
    _settings: crate::config::Settings,
) -> anyhow::Result<std::process::ExitCode> {
    todo!()
}
