//! Credentials that reach a helmfile only where the operator says so.

use super::{fails, helmfile_repo, one_release};
use crate::support::http_server::Reply;
use crate::support::{App, ArgoCd, ChartRepository, Moto, Repo, RepoServer, Sidecar, scratch};

/// Serves a repository's commits by git's plain HTTP protocol, below any name, to `login` alone.
fn git_host(repo: &Repo, login: &'static str) -> ChartRepository {
    let (host, git_dir) = (ChartRepository::start(), repo.join(".git"));
    host.intercept(move |request| {
        let file = request.path.split_once(".git/")?.1.split('?').next()?;
        Some(match std::fs::read(git_dir.join(file)) {
            _ if request.basic().as_deref() != Some(login) => Reply::challenge(),
            Ok(bytes) => Reply::new(200, bytes),
            Err(_) => Reply::new(404, ""),
        })
    });
    host
}

#[test]
fn a_git_source_gets_the_apps_credentials_on_its_own_host_if_allowed() {
    let repo = Repo::new();
    let [own, other] = [(); 2].map(|()| git_host(&repo, "deploy:hunter2-token"));
    let release = |host: &ChartRepository| {
        format!(
            "releases: [{{name: web, chart: 'git::{}/charts.git@chart?ref=main'}}]",
            host.url()
        )
    };
    repo.chart("chart")
        .write("own/helmfile.yaml", release(&own))
        .write("other/helmfile.yaml", release(&other));
    let commit = repo.commit();
    repo.git(["update-server-info"]);

    let shared = scratch();
    let socket = shared.path().join("askpass.sock");
    let ports = [&own, &other]
        .map(|host| host.host().rsplit(':').next().unwrap().to_owned())
        .join(", ");
    let config =
        format!("ports: [{ports}]\nprojects: {{trusted: {{gitCredentials: true}}, default: {{}}}}");
    let sidecar = Sidecar::builder()
        .config(&config)
        .env("ARGOCD_ASK_PASS_SOCK", &socket)
        .start();
    let server = RepoServer::builder(ArgoCd::V3)
        .sockets(sidecar.sockets())
        .with(|command| {
            command
                .env("ARGOCD_ASK_PASS_SOCK", &socket)
                .on_path("argocd", ArgoCd::V3.path())
        })
        .start();
    let app = |path| {
        App::new(&repo, path)
            .remote(
                &format!("{}/apps.git", own.url()),
                "deploy",
                "hunter2-token",
            )
            .revision(&commit)
    };

    assert_eq!(
        server
            .generate(&app("own").project("trusted"))
            .unwrap()
            .config("web", "greeting"),
        "hello"
    );
    fails(server.generate(&app("own")), &["gitCredentials"]);
    fails(
        server.generate(&app("other").project("trusted")),
        &["could not read Username"],
    );
    assert!(
        other.count("charts.git") > 0
            && other
                .requests()
                .iter()
                .all(|request| request.basic().is_none())
    );
    assert!(!sidecar.logs().contains("hunter2-token"));
}

#[test]
fn the_operators_git_settings_stay_beside_the_apps_credentials() {
    let values = r#"values: [{greeting: '{{ exec "git" (list "config" "--default=" "user.name") | trim }}'}]"#;
    let repo = helmfile_repo(&one_release(values));
    let sidecar = Sidecar::builder()
        .config("gitCredentials: true\nenv: ['GIT_CONFIG_*']")
        .env("GIT_CONFIG_COUNT", "1")
        .env("GIT_CONFIG_KEY_0", "user.name")
        .env("GIT_CONFIG_VALUE_0", "operator")
        .start();
    let app = App::new(&repo, ".").remote("https://git.example.test/apps.git", "", "");
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("web", "greeting"), "operator");
}

#[test]
fn aws_credentials_are_those_of_the_projects_role_and_only_if_allowed() {
    let repo = helmfile_repo(&one_release(
        r#"values: [{greeting: '{{ env "AWS_ACCESS_KEY_ID" }}'}]"#,
    ));
    let role = format!("arn:aws:iam::{}:role/helmfile-values", Moto::ACCOUNT);
    let config =
        format!("projects: {{trusted: {{awsCredentials: true, role: '{role}'}}, default: {{}}}}");
    let sidecar = Sidecar::builder()
        .envs(Moto::shared().env())
        .config(&config)
        .start();
    let seen = |project| {
        sidecar
            .generate(&App::new(&repo, ".").project(project))
            .unwrap()
            .config("web", "greeting")
            .to_owned()
    };
    assert_eq!(seen("default"), "");
    assert!(seen("trusted").starts_with("ASIA"));
    assert_eq!(Moto::shared().count("AssumeRole", "helmfile-values"), 1);
}

#[test]
fn aws_credentials_without_a_role_fail_check_and_make_the_sidecar_warn() {
    let repo = helmfile_repo(&one_release(""));
    let bound = format!("{{role: 'arn:aws:iam::{}:role/bound'}}", Moto::ACCOUNT);
    let config = |entry: &str| {
        format!("awsCredentials: true\nprojects: {{default: {bound}, 'team-*': {entry}}}")
    };
    let check = |entry| {
        repo.write("config.yaml", config(entry));
        let command = crate::support::tiphys(["check"]).dir(&repo);
        let command = command.envs(Moto::shared().env());
        command.env("TIPHYS_CONFIG", "config.yaml").run()
    };
    check(&bound).ok();
    let outcome = check("{}");
    assert!(
        !outcome.status.success() && outcome.stdout.contains("set projects.team-*.role"),
        "{outcome:?}"
    );

    let sidecar = Sidecar::builder().envs(Moto::shared().env());
    let sidecar = sidecar.config(&config("{}")).start();
    let warnings = |project| {
        sidecar
            .generate(&App::new(&repo, ".").project(project))
            .unwrap();
        sidecar.metric("tiphys_warnings_total", &[("kind", "aws-credentials")])
    };
    assert_eq!([warnings("default"), warnings("team-a")], [0.0, 1.0]);
}
