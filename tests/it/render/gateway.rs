//! sops inside helmfile asks for data keys, and every file stays as it was committed.

use base64::prelude::*;
use serde_json::{Value, json};

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::stand_in::Vault;
use crate::support::{
    AgeKey, App, Cmd, Helm, Key, Moto, Objects, Repo, Sidecar, assert_has, net, oracle, tiphys,
    tools, wait_until,
};

const PLAIN: &str = "pw: hunter2-Zq81\n";
const VALUE: &str = "hunter2-Zq81";
const REF: &str = "values: [{password: 'ref+sops://s.yaml#/pw'}]";
const REF_AND_CHECKSUM: &str = r#"values: [{password: 'ref+sops://s.yaml#/pw', greeting: '{{ readFile "s.yaml" | sha256sum }}'}]"#;

fn password(result: Result<Objects, String>) -> String {
    result.unwrap().secret("web", "password")
}

fn real(repo: &Repo, dir: &str, key: &impl Key) -> Cmd {
    oracle::helmfile(Helm::V4, repo.join(dir)).envs(key.env())
}

fn checksum(repo: &Repo) -> String {
    tiphys::digest::sha256(&std::fs::read(repo.join("s.yaml")).unwrap())
}

/// The audit lines with this message.
pub fn audited(sidecar: &Sidecar, message: &str) -> Vec<Value> {
    let logs = sidecar.logs();
    let lines = logs.lines().filter_map(|it| serde_json::from_str(it).ok());
    let wanted = |line: &Value| line["audit"] == true && line["message"] == message;
    lines.filter(wanted).collect()
}

pub fn role(name: &str) -> String {
    format!("arn:aws:iam::{}:role/{name}", Moto::ACCOUNT)
}

#[test]
fn an_env_file_does_not_make_the_gateways_variables_the_apps() {
    let repo = helmfile_repo(&one_release(r#"values: [{greeting: '{{ env "A" }}'}]"#));
    repo.write(".argo-cd-helmfile-env", "export A=hello\n");
    let app = App::new(&repo, ".").param("strict", "true");
    let objects = Sidecar::start().generate(&app).unwrap();
    assert_eq!(objects.config("web", "greeting"), "hello");
}

#[test]
fn a_resource_for_an_operator_keeps_its_recipient() {
    let (key, sidecar) = with_age();
    let values = r#"values: [{password: 'ref+sops://{{ env "STAGE" }}.yaml#/pw'}]"#;
    let resource = "apiVersion: isindir.github.com/v1alpha3\nkind: SopsSecret\nmetadata: {name: s}\nspec: {secretTemplates: [{name: a}]}\n";
    let flags = ["--encrypted-suffix", "Templates"];
    let repo = helmfile_repo(&one_release(values));
    repo.encrypted("prod.yaml", PLAIN, &key).write(
        "chart/templates/s.yaml",
        key.encrypt_with("s.yaml", resource, &flags),
    );
    let app = App::new(&repo, ".").env("STAGE", "prod");
    let objects = sidecar.generate(&app).unwrap();
    objects.assert_same_as(&real(&repo, ".", &key).env("STAGE", "prod").objects());
    let recipient = &objects.find("SopsSecret", "s")["sops"]["age"][0]["recipient"];
    assert_eq!(*recipient, key.recipient);
    let lines = audited(&sidecar, "decrypted");
    assert!(
        lines.len() == 1 && lines[0]["file"] == "prod.yaml",
        "{lines:?}"
    );
}

#[test]
fn a_checksum_is_the_committed_files_and_no_key_is_in_the_environment() {
    let (kms, age) = (Moto::shared().create_key(), AgeKey::new());
    let other = Moto::shared().create_key();
    let repo = helmfile_repo(&one_release(REF_AND_CHECKSUM));
    repo.encrypted("s.yaml", PLAIN, &kms)
        .encrypted("other.yaml", PLAIN, &other);
    let expected = real(&repo, ".", &kms).objects();
    let before = kms.decrypts();
    let sidecar = Sidecar::builder().envs(kms.env()).envs(age.env()).start();
    for _ in 0..2 {
        let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
        objects.assert_same_as(&expected);
    }
    assert_eq!((kms.decrypts() - before, other.decrypts()), (1, 0));
    assert_eq!(audited(&sidecar, "decrypted").len(), 2);

    let values = r#"values: [{greeting: '{{ exec "env" (list) | b64enc }}'}]"#;
    let prying = helmfile_repo(&one_release(values));
    let seen = sidecar.generate(&App::new(&prying, "."));
    let seen = BASE64_STANDARD.decode(seen.unwrap().config("web", "greeting"));
    let seen = String::from_utf8(seen.unwrap()).unwrap();
    for secret in ["AGE-SECRET-KEY", "SOPS_AGE_KEY_FILE", "testing-secret"] {
        assert!(seen.contains("PATH=") && !seen.contains(secret), "{seen}");
    }

    kms.disable();
    let uncached = App::new(&repo, ".").param("cache", "false");
    fails(sidecar.generate(&uncached), &["s.yaml", "disabled"]);
}

#[test]
fn a_file_opens_however_helmfile_comes_by_its_name() {
    comes_by_names("true");
}

#[test]
fn where_helmfile_cannot_be_watched_the_results_are_the_same() {
    comes_by_names("false");
    masks_copies("false");
    opens_other_services("false");
}

fn comes_by_names(watch: &str) {
    let key = AgeKey::new();
    let sops = |command: Cmd| command.on_path("sops", tools::tool("sops"));
    let bin = tools::tool("sops")
        .parent()
        .unwrap()
        .canonicalize()
        .unwrap();
    let sidecar = Sidecar::builder()
        .envs(key.env())
        .config(&json!({"readPaths": [bin]}).to_string())
        .env("TIPHYS_WATCH", watch)
        .with(sops)
        .start();
    let helmfile = r#"
helmfiles: [nested/helmfile.yaml]
releases:
- {name: computed, chart: ../chart, values: [{password: 'ref+sops://{{ requiredEnv "FILE" }}#/pw'}]}
- {name: inner, chart: ../chart, secrets: [refs.yaml]}
- {name: exec, chart: ../chart, values: [{password: {{ exec "sops" (list "-d" "f") | quote }}}]}
"#;
    let nested = "releases: [{name: nested, chart: ../../chart, values: [{password: 'ref+sops://s.yaml#/pw'}]}]";
    let repo = Repo::new();
    repo.chart("chart")
        .write("app/helmfile.yaml.gotmpl", helmfile)
        .write("app/nested/helmfile.yaml", nested)
        .encrypted("shared/s.yaml", "pw: shared\n", &key)
        .encrypted("app/s.yaml", "pw: root\n", &key)
        .encrypted("app/nested/s.yaml", "pw: nested\n", &key)
        .encrypted("app/refs.yaml", "password: ref+sops://./s.yaml#/pw\n", &key)
        .encrypted("app/f", "binary", &key);
    let file = "../shared/s.yaml";
    let objects = sidecar.generate(&App::new(&repo, "app").env("FILE", file));
    let objects = objects.unwrap();
    objects.assert_same_as(&sops(real(&repo, "app", &key)).env("FILE", file).objects());
    let passwords =
        ["computed", "inner", "exec", "nested"].map(|it| objects.secret(it, "password"));
    assert_eq!(passwords, ["shared", "root", "binary", "nested"]);
}

#[test]
fn every_kind_of_local_key_opens_and_key_groups_do() {
    let corpus = tools::checkout("tests/sops-corpus");
    let keys = |names: &[&str]| -> Vec<_> {
        names
            .iter()
            .map(|it| corpus.join("keys").join(it))
            .collect()
    };
    let config = json!({"projects": {"default": {
        "ageKeyFiles": keys(&["age.txt", "age-second.txt", "age-pq.txt", "ssh-ed25519", "ssh-rsa"]),
        "pgpKeyFiles": keys(&["pgp-cv25519.asc"]),
    }}});
    let files = [
        "age-pq.yaml",
        "age-ssh-ed25519.yaml",
        "age-ssh-rsa.yaml",
        "pgp-cv25519.yaml",
        "shamir-2-of-3.yaml",
        "shamir-all.yaml",
        "shamir.env",
        "basic.json",
    ];
    let release = |(index, file): (usize, &&str)| {
        format!(
            "- {{name: r{index}, chart: ./chart, values: [{{password: 'ref+sops://{file}'}}]}}\n"
        )
    };
    let releases: String = files.iter().enumerate().map(release).collect();
    let repo = helmfile_repo(&format!("releases:\n{releases}"));
    for file in files {
        repo.write(file, std::fs::read(corpus.join(file)).unwrap());
    }
    let sidecar = Sidecar::builder().config(&config.to_string()).start();
    let strict = App::new(&repo, ".").param("strict", "true");
    let objects = sidecar.generate(&strict).unwrap();
    for (index, file) in files.iter().enumerate() {
        let expected = std::fs::read_to_string(corpus.join(format!("{file}.expected"))).unwrap();
        let opened = objects.secret(&format!("r{index}"), "password");
        assert_eq!(opened.trim_end(), expected.trim_end(), "{file}");
    }
}

#[test]
fn a_laptops_profile_and_a_files_role_work_wherever_helmfile_runs() {
    let (moto, role) = (Moto::shared(), role("of-the-file"));
    let key = moto.create_key();
    let file = key.encrypt("s.yaml", PLAIN);
    let entry = regex::Regex::new(r#"( +)aws_profile: """#).unwrap();
    let profile = entry.replace(
        &file,
        format!("${{1}}aws_profile: laptop\n${{1}}role: {role}"),
    );
    let profile = profile.into_owned();
    assert_ne!(file, profile);
    let repo = helmfile_repo(&one_release(REF_AND_CHECKSUM));
    repo.write("s.yaml", profile);
    let is_right = |objects: Objects| {
        assert_eq!(objects.secret("web", "password"), VALUE);
        assert_eq!(objects.config("web", "greeting"), checksum(&repo));
    };
    let port: u16 = moto.url().rsplit(':').next().unwrap().parse().unwrap();
    let plain = json!({"kmsKeys": [key.arn], "allowedRoles": [role]});
    let mut trusted =
        json!({"awsCredentials": true, "role": self::role("trusted"), "ports": [port]});
    trusted["kmsKeys"] = plain["kmsKeys"].clone();
    trusted["allowedRoles"] = plain["allowedRoles"].clone();
    let projects = json!({"plain": plain, "trusted": trusted, "roleless": {"kmsKeys": [key.arn]}, "other": {}});
    let config = json!({"projects": projects}).to_string();
    let sidecar = Sidecar::builder().envs(key.env()).config(&config).start();
    let render = |project| sidecar.generate(&App::new(&repo, ".").project(project));
    is_right(render("plain").unwrap());
    is_right(render("trusted").unwrap());
    assert_eq!(audited(&sidecar, "decrypted").len(), 2);
    is_right(tiphys(["render"]).dir(&repo).envs(key.env()).objects());

    let before = key.decrypts();
    fails(
        render("roleless"),
        &["s.yaml", &role, "projects.roleless.allowedRoles"],
    );
    fails(
        render("other"),
        &["s.yaml", &key.arn, "projects.other.kmsKeys"],
    );
    assert_eq!(key.decrypts(), before);
    assert_eq!(audited(&sidecar, "decryption refused").len(), 2);
}

#[test]
fn another_key_service_opens_through_a_copy_and_says_so() {
    opens_other_services("true");
}

fn opens_other_services(watch: &str) {
    let vault = Vault::start();
    let repo = helmfile_repo(&one_release(&format!("{REF}\nsecrets: [s.yaml]")));
    repo.encrypted("s.yaml", PLAIN, &vault);
    let config = json!({"projects": {"default": {"otherKeys": [vault.key()]}, "other": {}}});
    let sidecar = Sidecar::builder()
        .envs(vault.env())
        .env("TIPHYS_WATCH", watch)
        .config(&config.to_string())
        .with(|command| command.on_path("sops", tools::tool("sops")))
        .start();
    let app = || App::new(&repo, ".");
    assert_eq!(password(sidecar.generate(&app())), VALUE);
    fails(
        sidecar.generate(&app().param("strict", "true")),
        &["s.yaml", "on a copy"],
    );
    repo.write("helmfile.yaml.gotmpl", one_release(REF));
    fails(
        sidecar.generate(&app().project("other")),
        &["s.yaml", "projects.other.otherKeys"],
    );
}

#[test]
fn values_are_masked_also_in_a_copy_that_shares_its_data_key() {
    masks_copies("true");
}

fn masks_copies(watch: &str) {
    let key = AgeKey::new();
    let sidecar = Sidecar::builder()
        .envs(key.env())
        .env("TIPHYS_WATCH", watch)
        .start();
    let both = r#"releases: {{ fail (print "seen " (fetchSecretValue "ref+sops://s.yaml#/pw") " " (fetchSecretValue "ref+sops://copy.yaml#/pw")) }}"#;
    let repo = helmfile_repo(both);
    let file = key.encrypt("s.yaml", PLAIN);
    repo.write("s.yaml", &file).write("copy.yaml", &file);
    let set = ["set", "copy.yaml", r#"["pw"]"#, r#""edited-Kp72""#];
    Cmd::tool("sops").args(set).dir(&repo).envs(key.env()).ok();
    fails(sidecar.generate(&App::new(&repo, ".")), &["seen *** ***"]);
    // Here helmfile has the user's key, and need not ask.
    let local = tiphys(["render"])
        .dir(&repo)
        .envs(key.env())
        .env("TIPHYS_WATCH", watch)
        .err();
    assert_has(&local, &["seen *** ***"]);
}

#[test]
fn ref_awskms_needs_credentials_and_works_with_them() {
    let key = Moto::shared().create_key();
    let body = json!({"KeyId": key.arn, "Plaintext": BASE64_STANDARD.encode([b'x'; 32])});
    let blob = Moto::shared().kms("Encrypt", body)["CiphertextBlob"].clone();
    let blob = BASE64_URL_SAFE.encode(BASE64_STANDARD.decode(blob.as_str().unwrap()).unwrap());
    let repo = helmfile_repo(&one_release(&format!(
        "values: [{{password: 'ref+awskms://{blob}'}}]"
    )));
    let trusted = json!({"awsCredentials": true, "role": role("awskms")});
    let config = json!({"projects": {"default": {"kmsKeys": ["*"]}, "trusted": trusted}});
    let sidecar = Sidecar::builder()
        .envs(key.env())
        // Without the general endpoint, vals heeds the one for KMS.
        .env("AWS_ENDPOINT_URL_KMS", Moto::shared().url())
        .with(|command| command.env_remove("AWS_ENDPOINT_URL"))
        .config(&config.to_string())
        .start();
    fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["not the data key", "awsCredentials"],
    );
    let trusted = App::new(&repo, ".").project("trusted");
    assert_eq!(password(sidecar.generate(&trusted)), "x".repeat(32));
}

/// A helmfile whose hook tells the endpoint's URL, and waits.
pub const WAITING: &str = "hooks: [{events: [cleanup], command: sh, args: [-c, 'cd \"$TMPDIR\"; echo $AWS_ENDPOINT_URL >draft; mv draft url; until [ -e go ]; do sleep 0.05; done']}]\nreleases: [{name: web, chart: ./chart}]\n";

/// Calls `test` with the endpoint of a request for a [`WAITING`] helmfile, as its hook could use it.
pub fn during(sidecar: &Sidecar, app: &App, test: impl FnOnce(&str)) {
    struct Go(std::path::PathBuf);
    impl Drop for Go {
        fn drop(&mut self) {
            std::fs::write(&self.0, "").unwrap();
        }
    }
    let told = || {
        let mut all = walkdir::WalkDir::new(sidecar.work_dir())
            .into_iter()
            .flatten();
        all.find(|entry| entry.path().ends_with("tree/tmp/url"))
    };
    wait_until("the last request's end", || told().is_none());
    std::thread::scope(|threads| {
        let render = threads.spawn(|| sidecar.generate(app));
        wait_until("the hook", || told().is_some());
        let path = told().unwrap().into_path();
        let go = Go(path.with_file_name("go"));
        test(std::fs::read_to_string(path).unwrap().trim());
        drop(go);
        render.join().unwrap().unwrap();
    });
}

/// A call as an SDK with the gateway's key makes it. An empty `target` is STS.
pub fn ask(url: &str, target: &str, body: impl ToString) -> (u16, String) {
    let scope = format!("TIPHYS/20240101/{}/service/aws4_request", Moto::REGION);
    let request = net::http()
        .post(url)
        .header(
            "Authorization",
            format!("AWS4-HMAC-SHA256 Credential={scope}"),
        )
        .header("X-Amz-Target", target);
    net::send(request.body(body.to_string())).unwrap()
}

#[test]
fn the_endpoint_serves_only_what_is_listed() {
    let moto = Moto::shared();
    let (own, foreign) = (moto.create_key(), moto.create_key());
    let repo = helmfile_repo(WAITING);
    let decrypt = |name: &str, key: &crate::support::KmsKey| {
        let file = key.encrypt(name, PLAIN);
        repo.write(name, &file);
        let file: Value = serde_json::from_str(&file).unwrap();
        json!({"KeyId": key.arn, "CiphertextBlob": file["sops"]["kms"][0]["enc"]})
    };
    let (permitted, forbidden) = (decrypt("own.bin", &own), decrypt("foreign.bin", &foreign));
    let plaintext = BASE64_STANDARD.encode([7; 32]);
    let no_data_key = moto.kms("Encrypt", json!({"KeyId": own.arn, "Plaintext": plaintext}));
    let project = json!({"kmsKeys": [own.arn], "allowedRoles": [role("listed-for-gateway")]});
    let config = json!({"projects": {"default": project}}).to_string();
    let sidecar = Sidecar::builder().envs(moto.env()).config(&config).start();
    let refused = |(status, body): (u16, String), why: &str| {
        assert!(status >= 400, "{body}");
        assert_has(&body, &["AccessDenied", why]);
    };
    let mut stale = String::new();
    during(&sidecar, &App::new(&repo, "."), |url| {
        stale = url.rsplit('/').next().unwrap().to_owned();
        let (status, body) = ask(url, "TrentService.Decrypt", &permitted);
        assert!(status == 200 && body.contains("Plaintext"), "{body}");
        refused(ask(url, "TrentService.Decrypt", &forbidden), "no data key");
        refused(
            ask(url, "TrentService.Decrypt", &no_data_key),
            "no data key",
        );
        for other in [
            "TrentService.Encrypt",
            "TrentService.ListKeys",
            "secretsmanager.ListSecrets",
        ] {
            refused(ask(url, other, json!({"KeyId": own.arn})), "awsCredentials");
        }
        refused(ask(url, "", "Action=GetCallerIdentity"), "awsCredentials");
        let assume = |name| ask(url, "", format!("Action=AssumeRole&RoleArn={}", role(name)));
        refused(assume("unlisted"), "allowedRoles");
        assert_has(&assume("listed-for-gateway").1, &["<AccessKeyId>TIPHYS0<"]);
    });
    during(&sidecar, &App::new(&repo, "."), |url| {
        let with_stale = format!("{}/{stale}", url.rsplit_once('/').unwrap().0);
        refused(
            ask(&with_stale, "TrentService.Decrypt", &permitted),
            "does not belong",
        );
        assert_eq!(ask(url, "TrentService.Decrypt", &permitted).0, 200);
    });
    assert_eq!((own.decrypts(), foreign.decrypts()), (1, 0));
    assert_eq!(moto.count("AssumeRole", "listed-for-gateway"), 0);
    assert_eq!(audited(&sidecar, "decrypted").len(), 2);
    assert_eq!(
        audited(&sidecar, "decryption refused")[0]["file"],
        "foreign.bin"
    );
}

#[test]
fn a_run_that_the_gateway_repeats_finds_nothing_that_the_first_left() {
    let (key, sidecar) = with_age();
    let repo = helmfile_repo(&one_release(
        "values: [v.yaml.gotmpl, {password: 'ref+sops://s.json'}]\n\
         hooks: [{events: [prepare], command: sh, args: [-c, 'printf x >>log']}]",
    ));
    let file = key.encrypt("s.json", r#"{"pw": "hunter2"}"#);
    repo.write("s.json", format!("\u{feff}{file}"))
        .write("log", "l")
        .write("v.yaml.gotmpl", r#"greeting: {{ readFile "log" }}"#);
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(objects.config("web", "greeting"), "lx");
}

#[test]
fn a_file_as_an_editor_saved_it_opens_like_a_clean_one() {
    let (key, sidecar) = with_age();
    let bom = |text: &str| format!("\u{feff}{text}");
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let (json, env) = (r#"{"pw": "hunter2"}"#, "pw=hunter2\n");
    for (name, file) in [
        ("s.json", bom(&key.encrypt("s.json", json))),
        ("s.env", crlf(&key.encrypt("s.env", env))),
        (
            "s.yaml",
            bom(&crlf(&key.encrypt("s.yaml", "pw: hunter2\n"))),
        ),
    ] {
        let repo = helmfile_repo(&one_release(&format!(
            "values: [{{password: 'ref+sops://{name}'}}]"
        )));
        repo.write(name, file);
        let opened = password(sidecar.generate(&App::new(&repo, ".")));
        assert!(
            opened.contains("hunter2") && !opened.contains('\r'),
            "{name}: {opened:?}"
        );
    }
}

#[test]
fn a_kms_file_opens_without_the_endpoint() {
    let (moto, key) = (Moto::shared(), Moto::shared().create_key());
    let repo = helmfile_repo(&one_release(REF));
    repo.encrypted("s.yaml", PLAIN, &key);
    let port: u16 = moto.url().rsplit(':').next().unwrap().parse().unwrap();
    let offline = json!({"kmsKeys": [key.arn], "ports": []});
    let own = json!({"kmsKeys": [key.arn], "ports": [port], "env": ["AWS_*"]});
    let config = json!({"projects": {"offline": offline, "own-credentials": own}});
    let sidecar = Sidecar::builder()
        .envs(key.env())
        .config(&config.to_string())
        .start();
    for project in ["offline", "own-credentials"] {
        let app = App::new(&repo, ".").project(project);
        assert_eq!(password(sidecar.generate(&app)), VALUE);
    }
    assert_eq!(audited(&sidecar, "decrypted").len(), 2);
    assert_eq!(
        sidecar.metric("tiphys_warnings_total", &[("kind", "sops-copy")]),
        1.0
    );
}
