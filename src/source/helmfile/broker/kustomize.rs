//! Decrypts the kustomization or the directory of manifests that is a release's chart.

use std::path::Path;

use futures::future::join_all;

use super::patched::BUILT;
use super::{Answer, Broker, Caller, Error};
use crate::chart::ChartFiles;
use crate::manifest::{self, Options, Origin};
use crate::sops;
use crate::source::encrypted::Encrypted;
use crate::source::kustomize::Build;

impl Broker {
    pub(super) async fn kustomize(
        &self,
        caller: &Caller,
        args: &[String],
    ) -> Result<Answer, Error> {
        // Which calls are passed over follows from the plan, which a recording holds.
        if self.would_move_objects(caller, args) {
            return Ok(Answer::DONE);
        }
        let warnings = &self.target.scope.warnings;
        let warned = warnings.all().len();
        let answer = self.build(caller, args).await;
        // A replay would not give it again, and so pass under `strict`.
        if warnings.all().len() != warned {
            self.spoil_tape("has a kustomization with a warning");
        }
        // The real kustomize is watched like helmfile, so its calls need no tape.
        if !matches!(answer, Ok(Answer::Become(..))) {
            self.spoil_tape("has a kustomization with encrypted files");
        }
        answer
    }

    /// Only chartify's build of a release is taken over. Any other call, such as a hook's, goes to
    /// the real kustomize and reads the committed files.
    async fn build(&self, caller: &Caller, args: &[String]) -> Result<Answer, Error> {
        let (target, program) = (&self.target, self.programs.tools.locate("kustomize")?);
        let untouched = Answer::Become(program.clone(), args.to_vec());
        let Some((dir, flags)) = args.split_last() else {
            return Ok(untouched);
        };
        let built = Path::new(dir).join(BUILT);
        let builds = |it: &[String]| it[0] == "-o" && Path::new(&it[1]) == built;
        if !flags.windows(2).any(builds) || !built.starts_with(target.workspace.tmp()) {
            return Ok(untouched);
        }
        let dir = self.resolve(caller, dir)?;
        let read = |only_ksops| Build::of_release(target, &self.loader, &dir, only_ksops);
        let build = match read(*target.parameters.allow_ciphertext).await {
            Ok(Some(build)) => build,
            Ok(None) => return Ok(untouched),
            // An overlay may delete or replace a base's secret, and then needs no key for it.
            Err(error @ Error::Secrets(_)) => {
                if !matches!(read(true).await, Ok(None)) {
                    return Err(error);
                }
                let output = self.run_for(caller, &program, args, &[]).await?;
                let is_clear = output.status.success()
                    && target
                        .read(&built)
                        .is_ok_and(|bytes| has_only_plain_objects(&bytes));
                return is_clear.then_some(Answer::DONE).ok_or(error);
            }
            Err(error) => return Err(error),
        };
        let copy = build.write().await?;
        let run = build.run(flags, &copy, &dir)?;
        let output = self
            .run_for(caller, &program, &run.args, &run.variables)
            .await?;
        Ok(Answer::Print(build.outcome(output, &copy)?.into()))
    }

    /// chartify makes a chart of a directory by giving each file a template that only includes it.
    /// With `allow-ciphertext`, a release deploys its SOPS files as they are.
    pub(super) async fn open_manifests(&self, chart: &mut ChartFiles) -> Result<(), Error> {
        if *self.target.parameters.allow_ciphertext {
            return Ok(());
        }
        let mut encrypted = Vec::new();
        for (path, bytes) in &chart.0 {
            let Ok(template) = path.strip_prefix("files") else {
                continue;
            };
            let include = format!("{{{{ .Files.Get \"{}\" }}}}", path.display());
            let is_included = chart.0.get(template).is_some_and(|it| *it == include);
            if is_included && template != Path::new(BUILT) && sops::may_be_encrypted(bytes) {
                let original = self.reading.original(bytes);
                let copied = template.strip_prefix("templates").unwrap_or(template);
                let name = original.unwrap_or_else(|| self.target.tree().display(copied));
                let file = Encrypted::manifests(name, bytes.clone(), |_| true);
                encrypted.push((path.clone(), file));
            }
        }
        let files = encrypted.iter().map(|(_, file)| file);
        let opened = join_all(files.map(|it| it.open(&self.loader, &self.target.scope))).await;
        for ((path, _), plaintext) in encrypted.into_iter().zip(opened) {
            chart.0.extend(plaintext?.map(|bytes| (path, bytes)));
        }
        Ok(())
    }
}

fn has_only_plain_objects(bytes: &[u8]) -> bool {
    let text = crate::text::decode(bytes);
    manifest::finish(&[(Origin::default(), &*text)], &Options::default()).is_ok()
}
