//! What a helmfile's programs can reach. Each case is tried again with the sandbox off.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::Path;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::fixture::*;
use crate::support::{Cmd, Sidecar, SidecarBuilder, assert_has, net, scratch};

fn enforces(sidecar: &Sidecar, part: &str) -> bool {
    sidecar.metric("tiphys_sandbox_enforced", &[("part", part)]) == 1.0
}

/// Makes the kernel look like one without Landlock.
fn without_landlock(builder: SidecarBuilder) -> SidecarBuilder {
    failing(
        builder,
        libc::SYS_landlock_create_ruleset,
        Vec::new(),
        libc::ENOSYS,
    )
}

/// Makes a system call fail with `errno`: always, or where one of `rules` matches.
pub fn failing(
    builder: SidecarBuilder,
    call: i64,
    rules: Vec<seccompiler::SeccompRule>,
    errno: i32,
) -> SidecarBuilder {
    let calls = [(call, rules)].into();
    let absent = SeccompAction::Errno(errno as u32);
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, absent, arch).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    builder.with(|mut command| {
        let apply = move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other);
        #[allow(unsafe_code, reason = "the filter must be set between fork and exec")]
        // SAFETY: unless it fails, the closure only makes two system calls.
        unsafe {
            command.raw().pre_exec(apply)
        };
        command
    })
}

/// A shell command that connects to a Unix socket; perl comes with git.
fn connect(address: &str, then: &str) -> String {
    format!(
        "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); \
         connect(S, pack_sockaddr_un(\"{address}\")) or exit 1; {then}'"
    )
}

#[test]
fn files_outside_the_requests_tree_are_out_of_reach() {
    let prefix = scratch();
    let at = |name: &str| prefix.path().join(name).display().to_string();
    let put = |name: &str, text: &str| {
        fs::create_dir_all(Path::new(&at(name)).parent().unwrap()).unwrap();
        fs::write(at(name), text).unwrap();
    };
    let keys = [
        "token",
        "bin/age.txt",
        "bin/unnamed-key",
        "lib/keys/team.txt",
        "vendor/password",
    ];
    for name in keys
        .iter()
        .chain(&["lib/module", "vendor/values.yaml", "victim"])
    {
        put(name, "# text\n");
    }
    put("bin/tool", "#!/bin/sh\n");
    Cmd::new("chmod")
        .args(["a+x", &at("bin/tool"), &at("bin/age.txt")])
        .ok();
    Cmd::new("chmod")
        .args(["a+w", &at("victim"), &at("vendor/values.yaml")])
        .ok();
    let config = format!(
        "readPaths: [{}]\nprojects: {{team: {{ageKeyFiles: [{}]}}}}\n\
         repositories: [{{url: 'oci://r.invalid', username: u, passwordFile: {}}}]",
        at("vendor"),
        at("lib/keys/team.txt"),
        at("vendor/password"),
    );
    as_each_user(|user| {
        for mode in ["auto", "off"] {
            let builder = user.sidecar().env("TIPHYS_SANDBOX", mode).with(|command| {
                let path = format!(
                    "{}:{}",
                    command.variable("PATH").unwrap().display(),
                    at("bin")
                );
                command
                    .env("PATH", path)
                    .env("SOPS_AGE_KEY_FILE", at("bin/age.txt"))
            });
            let sidecar = builder.config(&config).start();
            assert_eq!(
                enforces(&sidecar, "files"),
                mode == "auto",
                "the tests need Landlock"
            );
            fs::write(sidecar.cache_dir().join("stored"), "chart").unwrap();
            let (_repo, app) = running(HOLD);
            let other = Held::start(&sidecar, &app);

            let read = |path: &Path| format!("cat {}", path.display());
            let mut guarded = keys
                .map(|name| (name, format!("cat {}", at(name))))
                .to_vec();
            guarded.extend([
                ("configuration", read(&sidecar.home().join("config.yaml"))),
                ("chart store", read(&sidecar.cache_dir().join("stored"))),
                ("another tree", read(&other.dir.join("script.sh"))),
                (
                    "list of trees",
                    format!("ls {}", sidecar.work_dir().display()),
                ),
                (
                    "environment",
                    format!("cat /proc/{}/environ", sidecar.pid()),
                ),
                ("arguments", format!("cat /proc/{}/cmdline", sidecar.pid())),
                ("symlink", format!("ln -s {} soft && cat soft", at("token"))),
                ("write", format!("echo >>{}", at("victim"))),
                (
                    "write a read path",
                    format!("echo >>{}", at("vendor/values.yaml")),
                ),
                (
                    "write another tree",
                    format!("mkdir {}/planted", other.dir.display()),
                ),
            ]);
            let needed = [
                ("own tree", "mkdir -p a b && echo x >a/f && mv a/f b && ln b/f a/g && rm -r a b".into()),
                ("home", "echo x >$HOME/f && echo x >$(mktemp)".into()),
                ("program on PATH", "tool".into()),
                ("its library", format!("cat {}", at("lib/module"))),
                ("read path", format!("cat {}", at("vendor/values.yaml"))),
                ("git", "git init r && git -C r -c user.name=a -c user.email=a@example.com commit --allow-empty -m x && git clone r c".into()),
                ("name look-up", "getent hosts localhost && id -un".into()),
                ("streams", "cat <(head -c1 /dev/urandom) <<<x".into()),
            ];
            let results = attempts(&sidecar, "default", &[&guarded[..], &needed].concat());
            for (name, _) in guarded {
                assert_eq!(results[name], mode == "off", "{name}, sandbox {mode}");
            }
            for (name, _) in needed {
                assert!(results[name], "{name}, sandbox {mode}");
            }
            other.release().unwrap();
        }
    });
}

#[test]
fn a_secret_volume_below_a_system_directory_is_hidden_without_being_named() {
    let script = "exec unshare --map-root-user --mount sh -c 'mount -t tmpfs secret /usr/share \
        && echo key >/usr/share/key && exec $TIPHYS serve'";
    as_each_user(|user| {
        for mode in ["auto", "off"] {
            let sidecar = user.sidecar_by(script).env("TIPHYS_SANDBOX", mode).start();
            let results = attempts(&sidecar, "default", &[("key", "cat /usr/share/key".into())]);
            assert_eq!(results["key"], mode == "off");
        }
    });
}

#[test]
fn only_listed_ports_and_no_other_process_can_be_reached() {
    let [listed, unlisted] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let name = format!("tiphys-test-{}", port(&listed));
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let dir = scratch();
    let path = dir.path().join("other-plugin.sock");
    let _named = UnixListener::bind(&path).unwrap();
    Cmd::new("chmod").arg("a+w").arg(&path).ok();
    let config = format!(
        "ports: [{}]\nprojects: {{offline: {{ports: []}}}}",
        port(&listed)
    );
    as_each_user(|user| {
        for mode in ["auto", "off"] {
            let sidecar = user
                .sidecar()
                .env("TIPHYS_SANDBOX", mode)
                .config(&config)
                .start();
            let tcp = |listener| format!(": </dev/tcp/127.0.0.1/{}", port(listener));
            let commands = [
                ("listed", tcp(&listed)),
                ("tcp", tcp(&unlisted)),
                (
                    "udp",
                    format!(
                        "echo >/dev/udp/127.0.0.1/{}",
                        udp.local_addr().unwrap().port()
                    ),
                ),
                ("signals", format!("kill -0 {}", sidecar.pid())),
                ("abstract", connect(&format!("\\0{name}"), "")),
                ("sockets", connect(path.to_str().unwrap(), "")),
            ];
            let online = attempts(&sidecar, "default", &commands);
            assert!(online["listed"]);
            for part in ["tcp", "signals", "sockets"] {
                assert_eq!(
                    online[part],
                    !enforces(&sidecar, part),
                    "{part}, sandbox {mode}"
                );
            }
            assert_eq!(online["abstract"], online["signals"]);
            let offline = attempts(&sidecar, "offline", &commands[..3]);
            assert!(
                offline.values().all(|reached| *reached == (mode == "off")),
                "{offline:?}"
            );
        }
    });
}

#[test]
fn a_blocked_connection_names_the_setting() {
    let listener = net::block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let files = axum::Router::new()
        .route(
            "/values.yaml",
            axum::routing::get(|| async { "greeting: fetched" }),
        )
        .route(
            "/schema.json",
            axum::routing::get(|| async { r#"{"type": "object"}"# }),
        );
    let server = net::runtime().spawn(axum::serve(listener, files).into_future());
    let (_repo, remote_values) = helmfile(&format!(
        "releases:\n- name: web\n  chart: ./chart\n  values: ['http://{address}/values.yaml']\n"
    ));
    let (repo, remote_schema) = chart();
    repo.write(
        "values.schema.json",
        format!(r#"{{"$ref": "http://{address}/schema.json"}}"#),
    );
    as_each_user(|user| {
        let sidecar = user.sidecar().config("{}").start();
        for app in [&remote_values, &remote_schema] {
            match sidecar.generate(app) {
                Err(error) => assert_has(&error, &["`ports`"]),
                Ok(_) => assert!(!enforces(&sidecar, "tcp")),
            }
        }
        sidecar.set_config(&format!("ports: [{}]", address.port()));
        assert_eq!(
            sidecar
                .generate(&remote_values)
                .unwrap()
                .config("web", "greeting"),
            "fetched"
        );
        sidecar.generate(&remote_schema).unwrap();
    });
    server.abort();
}

#[test]
fn helm_template_has_no_network_even_where_helmfile_has() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let dir = scratch();
    let helm = dir.path().join("helm");
    let script = format!(
        "#!/bin/bash\n[ $1 = version ] && exec echo v4.0.0\n\
         : </dev/tcp/127.0.0.1/{port} && reached=online\n\
         echo \"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: ${{reached:-offline}}}}}}\"\n"
    );
    fs::write(&helm, script).unwrap();
    Cmd::new("chmod").arg("a+x").arg(&helm).ok();
    let (_repo, app) = chart();
    as_each_user(|user| {
        for (mode, name) in [("auto", "ConfigMap/offline"), ("off", "ConfigMap/online")] {
            let builder = user
                .sidecar()
                .env("TIPHYS_SANDBOX", mode)
                .env("TIPHYS_HELM", &helm);
            let sidecar = builder.config(&format!("ports: [{port}]")).start();
            assert_eq!(sidecar.generate(&app).unwrap().names(), [name]);
        }
    });
}

#[test]
fn no_child_can_call_the_plugin_with_or_without_landlock() {
    as_each_user(|user| {
        for has_landlock in [true, false] {
            let builder = user.sidecar();
            let sidecar = if has_landlock {
                builder
            } else {
                without_landlock(builder)
            }
            .start();
            let socket = sidecar.sockets().join("helmfile.sock");
            // An HTTP/2 server speaks first.
            let call = connect(socket.to_str().unwrap(), "exit !sysread(S, $_, 1)");
            Cmd::new("sh").args(["-c", &call]).ok();

            let detached = format!(
                "echo {} >call.sh; (setsid sh -c 'sh call.sh; echo $? >status' &); \
                 until [ -s status ]; do sleep 0.05; done; exit $(cat status)",
                shell_words::quote(&call)
            );
            let results = attempts(
                &sidecar,
                "default",
                &[("child", call), ("detached", detached)],
            );
            assert!(!results["child"] && !results["detached"]);
            let refused = sidecar.metric("tiphys_refusals_total", &[("reason", "peer")]);
            assert_eq!(refused >= 2.0, !enforces(&sidecar, "sockets"));
        }
    });
}

#[test]
fn without_landlock_auto_says_so_and_strict_refuses_to_start() {
    as_each_user(|user| {
        let sidecar = without_landlock(user.sidecar()).start();
        assert_has(
            &sidecar.metrics(),
            &["tiphys_sandbox_enforced{part=\"files\"} 0"],
        );
        assert_has(
            &sidecar.logs(),
            &["the sandbox cannot keep programs from keys", "Linux 5.13"],
        );
        let commands = [
            (
                "environment",
                format!("cat /proc/{}/environ", sidecar.pid()),
            ),
            ("arguments", format!("cat /proc/{}/cmdline", sidecar.pid())),
        ];
        let results = attempts(&sidecar, "default", &commands);
        assert!(results["arguments"] && !results["environment"]);

        let strict = without_landlock(user.sidecar().env("TIPHYS_SANDBOX", "strict")).spawn();
        assert!(!strict.wait().success());
        assert_has(
            &strict.logs(),
            &["TIPHYS_SANDBOX is strict", "files (needs Linux 5.13"],
        );
        assert!(entries(&strict.sockets()).is_empty());

        let can_be_strict = enforces(&user.sidecar().start(), "signals");
        let strict = user.sidecar().env("TIPHYS_SANDBOX", "strict").spawn();
        strict.wait_until(|| strict.exit_status().is_some() || strict.get("/readyz").is_some());
        assert_eq!(strict.exit_status().is_none(), can_be_strict);
    });
}
