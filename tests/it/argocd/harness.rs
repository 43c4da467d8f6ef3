//! The harness agrees with the real programs that it imitates.

use crate::support::*;

/// A plugin that prints `manifests.yaml`, then what Argo CD told it.
const ECHO: &str = r#"
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata: {name: helmfile}
spec:
  generate:
    command: [sh, -c, 'cat manifests.yaml; printf -- "---\nkind: Told\nmetadata: {name: %s}\nparameters: %s\nsaid: %s" "$ARGOCD_APP_NAME" "$ARGOCD_APP_PARAMETERS" "$ARGOCD_APP_PROJECT_NAME,$ARGOCD_APP_NAMESPACE,$KUBE_VERSION,$ARGOCD_ENV_A"']
"#;

#[test]
fn the_direct_client_and_the_parser_agree_with_the_repo_server() {
    let manifests = "kind: A\nvalues: [0755, 0o755, yes, on, n, 1e3, 1.0, 1.10, 0x1F, 1_000, 2024-01-01, '1']\n\
                     ---\n# nothing\n---\nkind: List\nitems: [{kind: B}]\n";
    let repo = Repo::new();
    repo.write("a/b/manifests.yaml", manifests).commit();
    let stock = StockServer::start(ECHO, |command| command);
    let app = App::new(&repo, "a/b")
        .env("A", "1")
        .param("s", "x")
        .array("a", &["y"])
        .map("m", &[("k", "v")]);

    let real = RepoServer::start(stock.sockets()).generate(&app).unwrap();
    assert_eq!(real.find("Told", "app")["said"], "default,dest,1.31.2,1");
    assert_eq!(stock.plugin().generate(&app).unwrap(), real);
    assert_eq!(*Objects::parse(manifests), real[..2]);
}

#[test]
fn the_oracle_decrypts_with_the_real_sops() {
    let (kms, age) = (Moto::shared().create_key(), AgeKey::new());
    let repo = Repo::new();
    repo.chart("chart")
        .encrypted("kms.yaml", "password: hunter2\n", &kms)
        .encrypted("age.yaml", "greeting: hi\n", &age)
        .write(
            "helmfile.yaml",
            "releases: [{name: web, chart: ./chart, secrets: [kms.yaml, age.yaml]}]",
        );
    for helm in Helm::BOTH {
        let objects = oracle::helmfile(helm, &repo)
            .envs(kms.env())
            .envs(age.env())
            .objects();
        assert_eq!(objects.secret("web", "password"), "hunter2");
        assert_eq!(objects.config("web", "greeting"), "hi");
        assert_eq!(objects.config("web", "namespace"), App::NAMESPACE);
    }
    assert_eq!(kms.decrypts(), 2);
}

#[test]
fn a_network_namespace_has_only_loopback() {
    in_network_namespace(|| {
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "{routes}");
        assert!(Redis::start().port.is_open());
    });
}
