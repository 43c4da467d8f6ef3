//! argo-cd-helmfile's env file and init script, run in helmfile's sandbox.

use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::{legacy, stderr, variables};
use crate::request::variables::SETTINGS;
use crate::request::{Error, Target};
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

pub async fn run(target: &Target, environment: &mut Environment) -> Result<(), Error> {
    let named = environment.setting("HELMFILE_ENV_FILE");
    match script(target, named.as_deref().unwrap_or(legacy::ENV_FILE))? {
        Some(path) => source(target, environment, &path).await?,
        // Apps share a setting such as `.env-$ARGOCD_APP_NAME` and only some have the file.
        None => named.iter().for_each(|file| {
            tracing::warn!(
                app = target.app.name,
                file,
                "HELMFILE_ENV_FILE does not exist"
            )
        }),
    }
    if let Some(file) = environment.setting("HELMFILE_INIT_SCRIPT_FILE") {
        let path = script(target, &file)?
            .ok_or_else(|| PathError::Missing(format!("HELMFILE_INIT_SCRIPT_FILE {file}")))?;
        bash(
            target,
            environment,
            &path,
            vec![path.to_string_lossy().into()],
        )
        .await?;
    }
    Ok(())
}

/// A script in the repository, or among the operator's `readPaths`.
fn script(target: &Target, file: &str) -> Result<Option<PathBuf>, Error> {
    let operators = Path::new(file).canonicalize().ok().filter(|path| {
        file.starts_with('/')
            && target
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
    let path = match Path::new(file).strip_prefix(target.workspace.repo()) {
        Ok(_) => target.tree().resolve(Path::new(file))?,
        Err(_) => target.confine(Path::new(file))?,
    };
    if target.tree().kind(&path)? != Kind::File {
        return Ok(None);
    }
    // bash would take a BOM for a command, and leave a CR at the end of every value.
    let saved = target.read(&path)?;
    let clean = crate::text::decode(&saved).replace("\r\n", "\n");
    if std::str::from_utf8(&saved).is_ok_and(|text| text != clean) {
        target.tree().write(&path, clean.as_bytes())?;
    }
    Ok(Some(path))
}

async fn source(target: &Target, environment: &mut Environment, path: &Path) -> Result<(), Error> {
    // bash gets these from the gateway, not from the file.
    let asking = environment
        .gateway
        .variables(&|name| environment.get(name).map(Into::into))?;
    let args = ["-c", SOURCE, "bash", &path.to_string_lossy()].map(str::to_owned);
    let stdout = bash(
        target,
        environment,
        path,
        args.into_iter().chain(SETTINGS.map(Into::into)).collect(),
    )
    .await?;
    let Some(entries) = stdout.strip_suffix("end\0") else {
        return Err(Error::Input(format!(
            "{} exits the shell; use `return` in a file that is sourced",
            target.tree().display(path)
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
        let is_gateways = asking.iter().any(|it| it.0 == name && it.1 == value);
        if !is_gateways && !SHELL_OWN.contains(&name) && environment.get(name) != Some(value) {
            if variables::looks_secret(name) {
                environment.redactor.add(value);
            }
            environment.set_own(name, value);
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
    target: &Target,
    environment: &Environment,
    path: &Path,
    args: Vec<String>,
) -> Result<String, Error> {
    let name = target.tree().display(path);
    let _step = target
        .scope
        .progress
        .step(Phase::Helmfile, format!("bash {name}"));
    let program = environment.programs.tools.locate("bash")?;
    let mut output = environment.run(&program, args.clone(), false).await?;
    if environment.gateway.steps_aside() {
        output = environment.run(&program, args, false).await?;
    }
    if !output.status.success() {
        let said = stderr::last_lines(environment, &output);
        let said = format!("{name} ended with {}: {said}", output.status);
        return Err(stderr::after(
            environment.gateway.take_faults().first(),
            said,
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
