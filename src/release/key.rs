//! Cache keys: everything that can change what helm prints.

use std::os::unix::fs::MetadataExt;

use sha2::{Digest as _, Sha256};

use super::{Helm, Release};
use crate::config::Scope;

pub type Digest = [u8; 32];

/// Hashes fields with their lengths, so that no two lists of fields give the same bytes.
#[derive(Default)]
struct Fields(Sha256);

impl Fields {
    fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(field.as_ref().len().to_le_bytes());
        self.0.update(field);
        self
    }

    fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}

/// The project and app are part of the key, so that no two apps share a generated password.
pub fn of_release(scope: &Scope, helm: &Helm, release: &Release) -> Digest {
    let mut fields = Fields::default();
    fields
        .add(&scope.project)
        .add(&scope.app)
        .add(&helm.namespace);
    // The program's identity stands for its version, and costs no run of it.
    let program = helm
        .program
        .metadata()
        .map(|meta| (meta.ino(), meta.size(), meta.ctime(), meta.ctime_nsec()));
    fields.add(format!("{:?} {:?}", helm.program, program.ok()));
    fields
        .add(release.name.as_deref().unwrap_or_default())
        .add(release.chart.digest());
    fields.add(release.inputs.len().to_le_bytes());
    for input in &release.inputs {
        fields.add(format!("{:?}", input.key)).add(&input.bytes);
    }
    for flag in release.flags.to_args() {
        fields.add(flag);
    }
    fields.finish()
}
