//! All that a run is started with, in terms that hold for any request.

use std::collections::BTreeMap;

use crate::digest::{Digest, Fields};
use crate::helm::call;
use crate::process::Command;
use crate::source::helmfile::broker::Broker;
use crate::source::helmfile::environment::Environment;
use crate::source::helmfile::spelling::Spelling;
use crate::source::helmfile::unseen::{self, Signs};

/// The longer words come first, since the socket usually lies in the workspace.
pub fn spelling(environment: &Environment, broker: &Broker) -> Spelling {
    let workspace = environment.target.workspace.path().to_string_lossy();
    let socket = environment.get(call::SOCKET_VARIABLE);
    Spelling(vec![
        socket.unwrap_or(call::SOCKET_VARIABLE).into(),
        workspace.into_owned(),
        broker.token().into(),
        environment.gateway.url(),
    ])
}

/// Each part's digest, by its name in a log line.
pub struct Parts {
    digests: BTreeMap<String, Digest>,
    /// Those in the arguments and variables.
    pub signs: Signs,
}

impl Parts {
    /// `earlier` are the recordings of the request's runs so far, whose answers shaped this one.
    pub fn of(
        environment: &Environment,
        broker: &Broker,
        spelling: &Spelling,
        command: &Command,
        earlier: &[Option<u64>],
    ) -> Self {
        let mut parts = Self {
            digests: BTreeMap::new(),
            signs: Signs::default(),
        };
        let args: Vec<_> = command.args.iter().map(|it| it.to_string_lossy()).collect();
        parts.add(
            "its list of arguments",
            &spelling.general(&format!("{args:?}")),
        );
        for (name, value) in command.env.iter().filter(|it| !unseen::is_revision(it.0)) {
            let mut pieces: Vec<&str> = value.split(',').collect();
            // Argo CD lists them in any order.
            if name == "KUBE_API_VERSIONS" {
                pieces.sort_unstable();
            }
            parts.add(
                &format!("the variable {name}"),
                &spelling.general(&pieces.join(",")),
            );
        }
        let mut access = command.access.clone();
        if let Some(access) = &mut access {
            access
                .ports
                .retain(|port| *port != environment.gateway.port());
        }
        let settings = (
            &command.cwd,
            access,
            *environment.target.parameters.allow_ciphertext,
        );
        parts.add(
            "the configuration",
            &spelling.general(&format!("{settings:?}")),
        );

        let unique = || getrandom::u64().unwrap_or_default();
        let earlier = earlier
            .iter()
            .map(|id| id.unwrap_or_else(unique).to_le_bytes());
        let others = [
            (
                "the helmfile program",
                Fields::default().with_program(&command.program),
            ),
            (
                "what an earlier run told",
                Fields::default()
                    .with_all(earlier)
                    .with(format!("{:?}", broker.variant())),
            ),
        ];
        let others = others.map(|(name, fields)| (name.to_owned(), fields.finish()));
        parts.digests.extend(others);
        parts
    }

    fn add(&mut self, name: &str, text: &str) {
        self.signs.add(text.as_bytes(), || name.into());
        let digest = Fields::default().with(text).finish();
        self.digests.insert(name.into(), digest);
    }

    /// The first part that is new, gone or different.
    pub fn change_since(&self, then: &Self) -> Option<String> {
        let mut names = self.digests.keys().chain(then.digests.keys());
        let name = names.find(|name| self.digests.get(*name) != then.digests.get(*name))?;
        Some(format!("{name} has changed"))
    }

    pub fn size(&self) -> usize {
        self.digests.keys().map(|name| name.len() + 96).sum()
    }
}
