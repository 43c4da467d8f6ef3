//! `tiphys render` on a directory.

use std::process::Stdio;

use base64::prelude::*;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

const HELMFILE: &str = "releases:\n- {name: web, chart: ../chart, secrets: [secrets.yaml]}\n";

#[test]
fn it_gives_what_the_sidecar_gives_and_writes_nothing() {
    let (key, repo, work) = (AgeKey::new(), Repo::new(), scratch());
    let helmfile = "environments: {prod: {}}\n---\nreleases:\n- name: web\n  chart: ../chart\n  secrets: [secrets.yaml]\n  \
        hooks: [{events: [prepare], command: touch, args: [made-by-a-hook]}]\n  \
        values: [greeting: '{{ .Environment.Name }} {{ .Values.a }} {{ env \"WHO\" }} {{ env \"ARGOCD_APP_NAME\" }} \
        {{ env \"ARGOCD_APP_PROJECT_NAME\" }} {{ env \"ARGOCD_APP_REVISION\" }} {{ env \"ARGOCD_APP_SOURCE_PATH\" }} {{ env \"KUBE_API_VERSIONS\" }}']\n";
    repo.chart("chart")
        .write("shop/helmfile.yaml.gotmpl", helmfile)
        .encrypted(
            "shop/secrets.yaml",
            &format!("password: {PASSWORD}\n"),
            &key,
        );
    let commit = repo.commit();
    let app = App::new(&repo, "shop")
        .revision(&commit)
        .project("team")
        .api_versions(&["a/v1", "b/v1"])
        .param("environment", "prod")
        .map("state-values", &[("a", "b=c")])
        .env("WHO", "me");
    let expected = Sidecar::builder()
        .envs(key.env())
        .start()
        .generate(&app)
        .unwrap();
    assert_eq!(
        expected.config("web", "greeting"),
        format!("prod b=c me app team {commit} shop a/v1,b/v1")
    );

    let before = snapshot(repo.path());
    let line = "render --app app --namespace dest --project team --kube-version v1.31.2-eks-1 \
                --api-versions a/v1,b/v1 -p environment=prod -p state-values=a=b=c -e WHO=me";
    for rules in [None, Some("--sandbox")] {
        let command = run_in(repo.join("shop"), line).args(rules).envs(key.env());
        let outcome = command.env("ARGOCD_CMP_WORKDIR", work.path()).run();
        assert_eq!(outcome.stderr, "");
        assert_eq!(Objects::parse(&outcome.ok()), expected);
    }
    assert!(snapshot(repo.path()) == before);
    assert_eq!(std::fs::read_dir(&work).unwrap().count(), 0);
}

#[test]
fn only_the_sandbox_hides_the_users_environment() {
    let repo = Repo::new();
    let helmfile =
        "releases: [{name: web, chart: ./chart, values: [greeting: '{{ env \"MINE\" }}']}]";
    repo.chart("chart").write("helmfile.yaml.gotmpl", helmfile);
    let greeting = |line| {
        run_in(&repo, line)
            .env("MINE", "seen")
            .objects()
            .config("web", "greeting")
            .to_owned()
    };
    assert_eq!(greeting("render"), "seen");
    assert_eq!(greeting("render --sandbox"), "");
}

#[test]
fn the_copy_holds_what_a_commit_of_everything_would() {
    let (repo, library, outside) = (Repo::new(), Repo::new(), Repo::new());
    library
        .write("inner.yaml", config_map("submodule", "a: b"))
        .commit();
    outside.write("a.yaml", config_map("outside", "a: b"));
    repo.chart("My App")
        .write(
            "My App/templates/deleted.yaml",
            config_map("deleted", "a: b"),
        )
        .write("shared.yaml", config_map("linked", "a: b"))
        .symlink("My App/templates/linked.yaml", "../../shared.yaml")
        .write(".gitignore", "ignored.yaml\nbuild/\n");
    repo.submodule("My App/templates/library", &library);
    repo.commit();
    repo.remove("My App/templates/deleted.yaml")
        .write("My App/templates/new.yaml", config_map("new", "a: b"))
        .write(
            "My App/templates/ignored.yaml",
            config_map("ignored", "a: b"),
        )
        .symlink("My App/templates/outside.yaml", outside.join("a.yaml"))
        .chart("build/chart");

    let outcome = tiphys(["render"]).arg(repo.join("My App")).run();
    assert_has(
        &outcome.stderr,
        &["left out the link My App/templates/outside.yaml"],
    );
    let mut names = Objects::parse(&outcome.ok()).names();
    names.sort();
    assert_eq!(
        names.join(" "),
        "ConfigMap/linked ConfigMap/my-app ConfigMap/new ConfigMap/submodule Secret/my-app"
    );
    assert_eq!(run_in(&repo, "render build/chart").objects().len(), 2);
}

#[test]
fn a_directory_without_git_is_its_own_root() {
    let repo = Repo::new();
    repo.chart("web");
    std::fs::remove_dir_all(repo.join(".git")).unwrap();
    assert_eq!(
        run_in(&repo, "render web")
            .objects()
            .config("web", "namespace"),
        "default"
    );
    assert_has(
        &run_in(&repo, "diff HEAD web").err(),
        &["not part of a git work tree"],
    );
}

#[test]
fn masking_hides_every_secret_and_keeps_the_rest() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let secrets = format!(
        "password: {PASSWORD}\npin: 73519046\ncertificate: |\n  first-secret-line\n  second-secret-line\n"
    );
    let data = "url: postgres://app:{{ .Values.password }}@db/shop # {{ .Values.password }}\n\
                header: Basic {{ printf \"app:%s\" .Values.password | b64enc }}\n\
                pin: {{ int .Values.pin }}\nmode: 0755\n{{ .Values.password }}: as a key\n\
                json: {{ toJson .Values.certificate | quote }}\n\
                file: |\n  before\n  {{- .Values.certificate | nindent 4 }}after";
    repo.chart("chart")
        .write("chart/templates/uses.yaml", config_map("uses", data))
        .write("chart/templates/plain.yaml", "kind: Secret\napiVersion: v1\nmetadata: {name: plain}\nstringData: {token: never-encrypted}\n")
        .write("shop/helmfile.yaml", HELMFILE)
        .encrypted("shop/secrets.yaml", &secrets, &key);

    let text = run_in(&repo, "render shop --mask-secrets")
        .envs(key.env())
        .ok();
    let encoded = BASE64_STANDARD.encode(format!("app:{PASSWORD}"));
    for secret in [
        PASSWORD,
        "73519046",
        "secret-line",
        "never-encrypted",
        &encoded[8..24],
    ] {
        assert!(!text.contains(secret), "{secret} in:\n{text}");
    }
    assert_has(
        &text,
        &[
            "# Source: demo/templates/uses.yaml",
            "mode: 0755",
            "before\n",
            "after\n",
        ],
    );
    let objects = Objects::parse(&text);
    assert_eq!(
        objects.config("uses", "url"),
        "postgres://app:<masked>@db/shop"
    );
    assert_eq!(objects.config("web", "greeting"), "hello");
    assert_eq!(
        objects.find("Secret", "web")["data"]["password"],
        "<masked>"
    );
}

#[test]
fn mistakes_name_their_fix_and_leave_stdout_empty() {
    let repo = Repo::new();
    repo.chart("web").write("empty/README", "");
    for (line, fragment) in [
        ("render wbe", "there is no directory wbe"),
        ("render web/Chart.yaml", "give the app's directory"),
        ("render empty", "helmfile.yaml"),
        ("render web -p relase-name=a", "release-name"),
        ("render web -e prod", "-p environment=NAME"),
        ("render web --kube-version latest", "such as 1.31"),
        ("render --application none.yaml", "cannot read none.yaml"),
    ] {
        let outcome = run_in(&repo, line).run();
        assert_eq!(outcome.stdout, "");
        assert_has(&outcome.err(), &[fragment]);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let repo = Repo::new();
    repo.chart("web").commit();
    repo.write("web/values.yaml", "greeting: hi\n");
    for (line, status) in [("render web", 0), ("diff HEAD web", 1), ("check", 0)] {
        let mut command = run_in(&repo, line);
        command.raw().stdout(std::io::pipe().unwrap().1);
        let outcome = command.run();
        assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
        assert!(!outcome.stderr.contains("pipe"), "{outcome:?}");
    }
}

#[test]
fn an_interrupt_ends_its_programs_and_removes_the_copy() {
    let (repo, work, marks) = (Repo::new(), scratch(), scratch());
    let mark = marks.path().join("pid");
    let hook = format!(
        "{{events: [prepare], command: sh, args: [-c, 'echo $$ > {}; exec sleep 600']}}",
        mark.display()
    );
    repo.chart("chart").write(
        "helmfile.yaml",
        format!("releases: [{{name: web, chart: ./chart, hooks: [{hook}]}}]"),
    );
    let mut command = run_in(&repo, "render").env("ARGOCD_CMP_WORKDIR", work.path());
    let mut child = command.raw().stdout(Stdio::null()).spawn().unwrap();
    let hook: u32 = wait_for("the hook", || {
        std::fs::read_to_string(&mark).ok()?.trim().parse().ok()
    });
    assert_ne!(std::fs::read_dir(&work).unwrap().count(), 0);

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(std::fs::read_dir(&work).unwrap().count(), 0);
    wait_until("the hook to end", || {
        !Path::new(&format!("/proc/{hook}")).exists()
    });
}

#[test]
fn help_has_examples() {
    for command in ["render", "diff", "check"] {
        assert_has(
            &tiphys([command, "--help"]).ok(),
            &["Examples:", &format!("  tiphys {command} ")],
        );
    }
}
