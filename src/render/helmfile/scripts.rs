//! argo-cd-helmfile's env file and init script, run in helmfile's sandbox.

use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::{stderr, variables};
use crate::render::context::Context;
use crate::render::legacy;
use crate::render::{Error, inputs};
use crate::telemetry::Phase;
use crate::workspace::{Kind, PathError};

/// Sources `$1`, then prints the exported variables and the settings among the other arguments,
/// which count even where the file does not export them. The last entry shows that it got that far.
const SOURCE: &str = r#"set -e
__names=("${@:2}")
source "$1" >&2
for __name in $(compgen -e) "${__names[@]}"; do
  if [ -n "${!__name+set}" ]; then printf '%s=%s\0' "$__name" "${!__name}"; fi
done
printf 'end\0'"#;

/// What bash sets by itself.
const SHELL_OWN: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];

pub async fn run(context: &Context, environment: &mut Environment) -> Result<(), Error> {
    let named = environment.setting("HELMFILE_ENV_FILE");
    match script(context, named.as_deref().unwrap_or(legacy::ENV_FILE))? {
        Some(path) => source(context, environment, &path).await?,
        // Apps share a setting such as `.env-$ARGOCD_APP_NAME` and only some have the file.
        None => named.iter().for_each(|file| {
            tracing::warn!(
                app = context.app.name,
                file,
                "HELMFILE_ENV_FILE does not exist"
            )
        }),
    }
    if let Some(file) = environment.setting("HELMFILE_INIT_SCRIPT_FILE") {
        let path = script(context, &file)?
            .ok_or_else(|| PathError::Missing(format!("HELMFILE_INIT_SCRIPT_FILE {file}")))?;
        bash(
            context,
            environment,
            &path,
            vec![path.to_string_lossy().into()],
        )
        .await?;
    }
    Ok(())
}

/// A script in the repository, or among the operator's `readPaths`.
fn script(context: &Context, file: &str) -> Result<Option<PathBuf>, Error> {
    let operators = Path::new(file).canonicalize().ok().filter(|path| {
        file.starts_with('/')
            && context
                .scope
                .config
                .read_paths
                .iter()
                .filter_map(|dir| dir.canonicalize().ok())
                .any(|dir| path.starts_with(dir))
    });
    if operators.is_some() {
        return Ok(operators);
    }
    let path = match Path::new(file).strip_prefix(context.workspace.repo()) {
        Ok(_) => context.tree().resolve(Path::new(file))?,
        Err(_) => inputs::confine(&context.workspace, &context.dir, Path::new(file))?,
    };
    if context.tree().kind(&path)? != Kind::File {
        return Ok(None);
    }
    // bash would take a BOM for a command, and leave a CR at the end of every value.
    let saved = context.read(&path)?;
    if let Ok(text) = std::str::from_utf8(&saved) {
        let clean = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if clean != text {
            context.tree().write(&path, clean.as_bytes())?;
        }
    }
    Ok(Some(path))
}

async fn source(
    context: &Context,
    environment: &mut Environment,
    path: &Path,
) -> Result<(), Error> {
    let args = ["-c", SOURCE, "bash", &path.to_string_lossy()].map(str::to_owned);
    let stdout = bash(
        context,
        environment,
        path,
        args.into_iter()
            .chain(legacy::SETTINGS.map(Into::into))
            .collect(),
    )
    .await?;
    let Some(entries) = stdout.strip_suffix("end\0") else {
        return Err(Error::Input(format!(
            "{} exits the shell; use `return` in a file that is sourced",
            context.tree().display(path)
        )));
    };
    let entries: Vec<_> = entries
        .split('\0')
        .filter_map(|entry| entry.split_once('='))
        .collect();
    environment
        .own
        .retain(|own, _| !is_shell_name(own) || entries.iter().any(|(name, _)| name == own));
    for (name, value) in entries {
        if !SHELL_OWN.contains(&name) && environment.get(name) != Some(value) {
            if variables::looks_secret(name) {
                context.secrets.redactor().add(value);
            }
            environment.set_own(context, name, value);
        }
    }
    Ok(())
}

/// bash passes other names on without knowing them, so the file cannot have unset those.
fn is_shell_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit())
}

async fn bash(
    context: &Context,
    environment: &Environment,
    path: &Path,
    args: Vec<String>,
) -> Result<String, Error> {
    let name = context.tree().display(path);
    let _step = context
        .scope
        .progress
        .step(Phase::Helmfile, format!("bash {name}"));
    let output = environment
        .run(context, &context.tools.locate("bash")?, args, false)
        .await?;
    if !output.status.success() {
        return Err(Error::Program(format!(
            "{name} ended with {}: {}",
            output.status,
            stderr::last_lines(context, &output)
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
