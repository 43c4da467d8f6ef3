//! The request's socket: takes each call of the shim, and sends back its answer or its fault.

use std::io;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::{Answer, Broker, Caller, Error, lock};
use crate::helm::call::{self, Reply};
use crate::secrets::Presented;
use crate::telemetry::metrics;

/// Calls served at once. Further ones wait in the socket's backlog.
const MAX_CALLS: usize = 128;

/// Bytes in a PGP message that holds a data key.
const MAX_MESSAGE: u64 = 64 << 10;

/// What comes before a fault's number in its message.
const FAULT: &str = "[tiphys fault ";

impl Broker {
    /// Answers calls, with the gateway, until `work` is done. That ends the calls in progress.
    pub async fn serve<T>(
        self: &Arc<Self>,
        listener: UnixListener,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut calls = JoinSet::new();
        let (mut work, mut endpoint) = (Box::pin(work), Box::pin(self.gateway.serve()));
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                never = &mut endpoint => match never {},
                accepted = listener.accept(), if calls.len() < MAX_CALLS => {
                    let (stream, _) = accepted.map_err(|cause| Error::Io("accept a helm call", cause))?;
                    calls.spawn(self.clone().converse(stream));
                }
                // A call that broke off fails in the shim, and helmfile with it.
                Some(_) = calls.join_next() => {}
            }
        }
    }

    /// The numbers of the recorded faults that `text` repeats.
    pub fn faults_in(text: &str) -> impl Iterator<Item = usize> {
        let numbers = text.split(FAULT).skip(1);
        numbers.filter_map(|rest| rest.split_once(']')?.0.parse().ok())
    }

    async fn converse(self: Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let (mut caller, token, args) = Caller::receive(stream).await?;
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            metrics::refusal("peer");
            let message = b"Error: this helm call does not belong to the request\n";
            return caller.exit(1, b"", message).await;
        }
        let answer = match args.as_slice() {
            [program, body] if program == call::AGE_PROGRAM => {
                return self.give_key(caller, Presented::Age(body.clone())).await;
            }
            [program] if program == call::GPG_PROGRAM => {
                let message = caller.read("/dev/stdin", MAX_MESSAGE).await;
                let message = message.map_err(io::Error::other)?;
                let key = Presented::Pgp(String::from_utf8_lossy(&message).into());
                return self.give_key(caller, key).await;
            }
            [first, args @ ..] if first == call::KUSTOMIZE_COMMAND => {
                Box::pin(self.kustomize(&caller, args)).await
            }
            _ => Box::pin(self.answer_on_tape(&mut caller, args)).await,
        };
        match answer {
            Ok(Answer::Print(stdout)) => caller.exit(0, &stdout, b"").await,
            Ok(Answer::Become(program, args)) => caller.reply(&Reply::Exec(program, args)).await,
            Ok(Answer::Forward(args)) => {
                let helm = self.templater.helm().to_owned();
                caller.reply(&Reply::Exec(helm, args)).await
            }
            Err(error) => caller.exit(1, b"", self.note_fault(error).as_bytes()).await,
        }
    }

    async fn give_key(&self, mut caller: Caller, key: Presented) -> io::Result<()> {
        match Box::pin(self.gateway.unwrap(key)).await {
            Some(answer) => caller.exit(0, &answer, b"").await,
            None => caller.exit(1, b"", b"").await,
        }
    }

    /// Keeps `error` in the ledger, and gives it in words that a child may see.
    fn note_fault(&self, error: Error) -> String {
        let text = self.loader.secrets.redactor().redact(&error.to_string());
        let faults = &mut lock(&self.ledger).faults;
        faults.push(error);
        format!("Error: {text} {FAULT}{}]\n", faults.len() - 1)
    }
}
