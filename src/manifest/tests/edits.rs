//! What is changed in an object, and what is not.

use super::*;

#[test]
fn the_namespace_is_spliced_into_every_style() {
    for (before, after) in [
        (
            "kind: A\nmetadata:\n    name: a # b\n    labels: {}\nmode: 0755\n",
            "kind: A\nmetadata:\n    name: a # b\n    namespace: shop\n    labels: {}\nmode: 0755\n",
        ),
        (
            "kind: A\r\nmetadata:\r\n  name: 'a'\r\n",
            "kind: A\r\nmetadata:\r\n  name: 'a'\r\n  namespace: shop\r\n",
        ),
        (
            "# é\n  kind: A\n  metadata:\n    generateName: a-\n",
            "# é\n  kind: A\n  metadata:\n    namespace: shop\n    generateName: a-\n",
        ),
        (
            "kind: A\nmetadata: {name: a}",
            "kind: A\nmetadata: {\"namespace\": \"shop\", name: a}\n",
        ),
        (
            "{\"kind\":\"A\",\"metadata\":{\"namespace\":null}}\n",
            "#\n{\"kind\":\"A\",\"metadata\":{\"namespace\":\"shop\"}}\n",
        ),
        (
            "kind: A\nmetadata:\n  namespace: \"\" # b\n",
            "kind: A\nmetadata:\n  namespace: shop # b\n",
        ),
        (
            "kind: A\nmetadata:\n  namespace: # b\n  name: a\n",
            "kind: A\nmetadata:\n  namespace: shop # b\n  name: a\n",
        ),
        (
            "kind: A\nmetadata:\n  name: &n a\n  labels: &l {a: *n}\nspec: *l\n",
            "kind: A\nmetadata:\n  namespace: shop\n  name: &n a\n  labels: &l {a: *n}\nspec: *l\n",
        ),
        (
            "kind: A\nmetadata: &m\n  name: a\ntemplate: *m\nmode: 0755\n",
            "kind: A\nmetadata:\n  name: a\n  namespace: shop\ntemplate:\n  name: a\nmode: 0755\n",
        ),
    ] {
        assert_eq!(texts(before, "shop"), [after]);
    }
    assert!(texts(MAP, "0755")[0].contains("namespace: \"0755\""));
}

#[test]
fn own_namespaces_and_cluster_scoped_kinds_are_left_alone() {
    let documents = [
        "kind: A\nmetadata:\n  namespace: own\n",
        "kind: A\nb: &b {namespace: own}\nmetadata:\n  <<: *b\n",
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: a}\n",
        "apiVersion: a.example/v1\nkind: Planet\nmetadata: {name: a}\n",
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
         spec: {group: a.example, scope: Cluster, names: {kind: Planet}}\n",
    ];
    assert_eq!(texts(&documents.join("---\n"), "shop"), documents);
    let namesake = texts("apiVersion: longhorn.io/v1\nkind: Node\n", "shop");
    assert!(namesake[0].contains("namespace: shop"));
}

#[test]
fn each_item_of_a_list_is_an_object() {
    let list = "# Source: a.yaml\nkind: List\nitems:\n- kind: A\n  metadata: &m {name: a}\n  mode: 0755\n\
                - kind: BList\n  items: [{kind: B, metadata: *m, on: 'yes'}]\n";
    let metadata = "metadata:\n  name: a\n  namespace: shop";
    assert_eq!(
        texts(list, "shop"),
        [
            format!("# Source: a.yaml\nkind: A\n{metadata}\nmode: 0755\n"),
            format!("# Source: a.yaml\nkind: B\n{metadata}\non: \"yes\"\n"),
        ]
    );
}

#[test]
fn only_an_objects_own_api_version_is_rewritten() {
    let options = Options {
        api_rewrites: [("batch/v1beta1".into(), "batch/v1".into())].into(),
        ..Options::default()
    };
    let text = "apiVersion: 'batch/v1beta1' # a\nkind: A\nref:\n  apiVersion: batch/v1beta1\n";
    assert_eq!(
        run(text, Origin::default(), &options).unwrap()[0].text(),
        "apiVersion: batch/v1 # a\nkind: A\nref:\n  apiVersion: batch/v1beta1\n"
    );
}

#[test]
fn waves_follow_needs_and_keep_a_charts_own_order() {
    let release = |annotations: &[&str]| -> String {
        let object = |it| format!("---\n{MAP}  annotations: {it}\n");
        annotations.iter().map(object).collect()
    };
    let database = release(&["null", "{argocd.argoproj.io/sync-wave: '250'}"]);
    let app = release(&[
        "",
        "{argocd.argoproj.io/sync-wave: '-1', helm.sh/hook-weight: '9'}",
        "{helm.sh/hook: post-install, helm.sh/hook-weight: '5'}",
    ]);
    let outputs = [
        (origin("", Some(1)), app.as_str()),
        (origin("", Some(0)), database.as_str()),
        (origin("", Some(2)), MAP),
        (origin("", None), MAP),
    ];
    let objects = finish(&outputs, &Options::default()).unwrap();
    let waves: Vec<i64> = objects
        .iter()
        .map(|it| sync::wave(&it.parse().unwrap()))
        .collect();
    assert_eq!(waves, [300, 299, 305, 0, 250, 400, 0]);
    assert!(
        objects[5]
            .text()
            .ends_with("  annotations:\n    argocd.argoproj.io/sync-wave: \"400\"\n")
    );
}

#[test]
fn objects_too_big_for_client_side_apply_get_server_side_apply() {
    let sync_options = |own: &str, value: String, server_side_apply_large| {
        let text = format!("{MAP}  annotations: {{{own}}}\ndata:\n  a: {value}\n");
        let options = Options {
            server_side_apply_large,
            ..Options::default()
        };
        let objects = run(&text, Origin::default(), &options).unwrap();
        let root = objects[0].parse().unwrap();
        let found = root.text_at(&["metadata", "annotations", sync::OPTIONS]);
        found.unwrap_or_default().to_owned()
    };
    let own = |options| format!("{}: '{options}'", sync::OPTIONS);
    let big = || "a".repeat(262_144);
    assert_eq!(sync_options("", big(), true), "ServerSideApply=true");
    assert_eq!(sync_options("", big(), false), "");
    assert_eq!(sync_options("", "a".repeat(250_000), true), "");
    // Comments and indentation do not count; Go's escapes do.
    assert_eq!(sync_options("", format!("a # {}", big()), true), "");
    assert_eq!(
        sync_options("", "<".repeat(50_000), true),
        "ServerSideApply=true"
    );
    assert_eq!(
        sync_options(&own("Prune=false"), big(), true),
        "Prune=false,ServerSideApply=true"
    );
    assert_eq!(
        sync_options(&own("ServerSideApply=false"), big(), true),
        "ServerSideApply=false"
    );
}
