//! Runs kustomize in helmfile's place: with its `helm`, its ports and its git credentials.

use std::path::Path;

use futures::future::BoxFuture;

use super::broker::Broker;
use crate::process::Output;
use crate::request::Error;
use crate::source::Context;
use crate::source::kustomize::Run;

/// A [`WithHelm`](crate::source::kustomize::WithHelm).
pub(in crate::source) fn with_helm<'a>(
    context: &'a Context<'a>,
    program: &'a Path,
    run: Run,
) -> BoxFuture<'a, Result<Output, Error>> {
    Box::pin(async move {
        let (broker, mut environment, listener) = Broker::open(context).await?;
        for (name, value) in &run.variables {
            environment.set(name, value);
        }
        let work = environment.run(program, run.args, false);
        let output = broker.serve(listener, work).await?;
        // kustomize ends at the first call that fails, and buries the cause in its command line.
        match broker.take_ledger().faults.pop() {
            Some(fault) if !output.status.success() => Err(fault),
            _ => Ok(output),
        }
    })
}
