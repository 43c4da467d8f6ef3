//! Keys belong to AppProjects.

use serde_json::json;

use super::stack::{OTHER_PROJECT, Stack, plugin_source};
use crate::support::*;

const GENERATOR: &str = "apiVersion: viaduct.ai/v1
kind: ksops
metadata:
  name: secrets
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: ksops
files: [secret.enc.yaml]
";

pub fn a_ksops_overlay_syncs_under_its_project_and_under_no_other(stack: &Stack) {
    let repo = Repo::new();
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: overlaid}\n";
    repo.write(
        "kustomization.yaml",
        "namePrefix: prod-\ngenerators: [generator.yaml]\n",
    )
    .write("generator.yaml", GENERATOR)
    .encrypted("secret.enc.yaml", secret, &stack.key)
    .commit();
    let source = plugin_source(&repo, json!([]));
    let password = |namespace| stack.cluster.secret(namespace, "prod-db", "password");

    stack.create("ksops", source.clone()).sync().unwrap();
    assert_eq!(password("ksops").unwrap(), "overlaid");

    let other = stack.create_in(OTHER_PROJECT, "ksops-other", source);
    let error = other.sync().unwrap_err();
    assert_has(&error, &["cannot decrypt secret.enc.yaml", "kmsKeys"]);
    assert_eq!(password("ksops-other"), None);
}
