//! Argo CD's kinds of git credentials, from the real repo-server to a `git::` source.

use std::fs;
use std::path::Path;

use crate::support::chart_repository::Pki;
use crate::support::http_server::Reply;
use crate::support::repo_server::{self, wire};
use crate::support::{
    App, ArgoCd, ChartRepository, Cmd, Objects, Port, Repo, RepoServer, Server, Sidecar,
    assert_has, scratch, tools,
};

/// A repository whose helmfile takes its chart from the same repository, at `url`.
fn commit_helmfile(repo: &Repo, url: &str) -> String {
    let release = format!("releases: [{{name: web, chart: 'git::{url}@chart?ref=main'}}]");
    repo.chart("chart").write("helmfile.yaml", release).commit()
}

/// A sidecar and a repo-server that share `mounts`, as the `git-credentials` component has them.
fn pod(mounts: &Path, port: u16) -> (Sidecar, RepoServer) {
    let shared = [
        ("ARGOCD_SSH_DATA_PATH", mounts),
        ("ARGOCD_TLS_DATA_PATH", mounts),
    ];
    let config =
        format!("ports: [{port}]\nprojects: {{trusted: {{gitCredentials: true}}, default: {{}}}}");
    let sidecar = Sidecar::builder().config(&config).envs(shared).start();
    let server = RepoServer::builder(ArgoCd::V3)
        .sockets(sidecar.sockets())
        .with(|command| command.envs(shared).on_path("argocd", ArgoCd::V3.path()))
        .start();
    (sidecar, server)
}

fn generate(
    server: &RepoServer,
    app: App,
    login: impl Fn(&mut wire::Repository),
) -> Result<Objects, String> {
    let mut request = repo_server::request(&app);
    login(request.repo.as_mut().unwrap());
    server.generate_request(request)
}

#[test]
fn a_bearer_token_and_argo_cds_ca_serve_a_git_source() {
    let (repo, pki, mounts) = (Repo::new(), Pki::new(), scratch());
    let (host, git_dir) = (ChartRepository::start_tls(&pki, false), repo.join(".git"));
    host.intercept(move |request| {
        let file = request.path.split_once(".git/")?.1.split('?').next()?;
        Some(match fs::read(git_dir.join(file)) {
            _ if request.header("authorization") != "Bearer hunter2-token" => Reply::challenge(),
            Ok(bytes) => Reply::new(200, bytes),
            Err(_) => Reply::new(404, ""),
        })
    });
    let url = format!("{}/apps.git", host.url());
    let commit = commit_helmfile(&repo, &url);
    repo.git(["update-server-info"]);
    // Argo CD's own git looks for the file with the port in its name.
    for name in ["127.0.0.1".into(), host.host()] {
        fs::copy(pki.file("ca.crt"), mounts.path().join(name)).unwrap();
    }

    let (sidecar, server) = pod(mounts.path(), host.port());
    let app = App::new(&repo, ".").remote(&url, "", "").revision(&commit);
    let login = |login: &mut wire::Repository| login.bearer_token = "hunter2-token".into();
    let objects = generate(&server, app.clone().project("trusted"), login).unwrap();
    assert_eq!(objects.config("web", "greeting"), "hello");
    assert_has(
        &generate(&server, app, login).unwrap_err(),
        &["certificate"],
    );
    assert!(!sidecar.logs().contains("hunter2-token"));
}

/// An sshd for the user `git`, who logs in with the key `client` of `dir`.
fn sshd(dir: &Path, port: &Port) -> Server {
    for name in ["host", "client"] {
        let keygen = Cmd::tool("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", name]);
        keygen.dir(dir).ok();
    }
    let at = dir.display();
    let settings = format!(
        "ListenAddress {}\nHostKey {at}/host\nAuthorizedKeysFile {at}/client.pub\nPidFile none\n\
         StrictModes no\nPasswordAuthentication no\nPerSourcePenalties no\nDisableForwarding yes\n",
        port.addr()
    );
    fs::write(dir.join("sshd_config"), settings).unwrap();
    fs::write(
        dir.join("passwd"),
        format!("git:*:1000:1000::{at}:/bin/sh\n"),
    )
    .unwrap();
    // That user exists only in these namespaces. Run by root, sshd would need accounts on this machine.
    let script = "mount --bind passwd /etc/passwd && \
        exec unshare --map-user=1000 --map-group=1000 \"$0\" -D -e -f \"$PWD/sshd_config\"";
    let command = Cmd::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
    Server::listening("sshd", command.arg(tools::tool("sshd")).dir(dir), port)
}

#[test]
fn an_ssh_key_and_argo_cds_known_hosts_serve_a_git_source() {
    let (repo, keys, mounts, port) = (Repo::new(), scratch(), scratch(), Port::reserve());
    let _sshd = sshd(keys.path(), &port);
    let read = |name| fs::read_to_string(keys.path().join(name)).unwrap();
    let known = format!("[127.0.0.1]:{port} {}", read("host.pub"));
    fs::write(mounts.path().join("ssh_known_hosts"), known).unwrap();
    let url = format!("ssh://git@{}{}/.git", port.addr(), repo.path().display());
    let commit = commit_helmfile(&repo, &url);

    let (sidecar, server) = pod(mounts.path(), port.number());
    let app = App::new(&repo, ".").remote(&url, "", "").revision(&commit);
    let key = read("client");
    let login = |login: &mut wire::Repository| login.ssh_private_key = key.clone();
    let objects = generate(&server, app.clone().project("trusted"), login).unwrap();
    assert_eq!(objects.config("web", "greeting"), "hello");
    let error = generate(&server, app, login).unwrap_err();
    assert_has(&error, &["Host key verification failed"]);
    assert!(!sidecar.logs().contains(key.lines().nth(2).unwrap()));
}
