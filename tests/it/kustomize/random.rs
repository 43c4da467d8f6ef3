//! Seeded random kustomizations and globs, against Argo CD's own.

use fastrand::Rng;

use super::*;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Writes the kustomization `dir`, with files beside and outside it, and bases that may be linked.
fn grow(twins: &Twins, rng: &mut Rng, dir: &str, depth: u32) {
    let mut fields = std::collections::BTreeMap::<&str, Vec<String>>::new();
    for _ in 0..rng.usize(2..5) {
        let name = format!("n{}", rng.u32(..));
        let place = pick(rng, &["", "./", "sub/", "../shared/", "gone/../"]);
        let at = |ending: &str| {
            let spelled = format!("{place}{name}{ending}");
            (
                format!("{dir}/{}", spelled.replace("gone/../", "")),
                spelled,
            )
        };
        let (field, entry) = match rng.u8(..4 + u8::from(depth > 0) * 2) {
            0 => {
                let (path, spelled) = at(".yaml");
                twins.sealed(
                    &path,
                    &secret(&name, pick(rng, &["'0755'", "'yes'", "a b", "é"])),
                );
                ("resources", spelled)
            }
            1 => {
                let (path, spelled) = at(".yml");
                twins.write(&path, &config_map(&name));
                ("resources", spelled)
            }
            2 => {
                let (path, spelled) = at(".env");
                twins.encrypted(
                    &path,
                    pick(rng, &["A=b=c\n", "A='b'\n# c\nD=\n", "A=$B #c\n"]),
                );
                (
                    "secretGenerator",
                    format!("{{name: {name}, envs: [{spelled}]}}"),
                )
            }
            3 => {
                let (path, spelled) = at(".txt");
                twins.encrypted(
                    &path,
                    pick(rng, &["a", "a\r\nb\r\n", "{\"a\": 1}", "\u{feff}a"]),
                );
                let key = pick(rng, &["", "key="]);
                (
                    "configMapGenerator",
                    format!("{{name: {name}, files: [{key}{spelled}]}}"),
                )
            }
            linked => {
                grow(twins, rng, &format!("{name}/base"), depth - 1);
                let target = format!("../../{name}/base");
                if linked == 4 {
                    ("resources", target)
                } else {
                    twins.repo.symlink(&format!("{dir}/{name}"), &target);
                    twins.plain.symlink(&format!("{dir}/{name}"), &target);
                    ("resources", name)
                }
            }
        };
        fields.entry(field).or_default().push(entry);
    }
    let line =
        |(field, entries): (&&str, &Vec<String>)| format!("{field}: [{}]\n", entries.join(", "));
    let file = pick(
        rng,
        &["kustomization.yaml", "kustomization.yml", "Kustomization"],
    );
    twins.write(
        &format!("{dir}/{file}"),
        &String::from_iter(fields.iter().map(line)),
    );
}

#[test]
fn random_kustomizations_are_native_kustomizes() {
    let (twins, mut rng) = (Twins::new(), Rng::with_seed(1));
    let apps = Vec::from_iter((0..6).map(|number| format!("app{number}/overlay")));
    apps.iter().for_each(|app| grow(&twins, &mut rng, app, 2));
    let server = twins.serve();
    for app in &apps {
        let native = twins.native(&server, app, |_| {}).unwrap();
        assert_eq!(twins.render(app).unwrap(), native, "{app}");
    }
}

#[test]
fn random_globs_select_what_native_directory_selects() {
    let (twins, mut rng) = (Twins::new(), Rng::with_seed(2));
    let files = [
        "a.yaml",
        "ab.yaml",
        "b.yml",
        ".b.yaml",
        "a/a.yaml",
        "a/b/b.yaml",
        "b/a.yml",
        "a-b/b.yaml",
    ];
    for (number, file) in files.iter().enumerate() {
        twins.write(file, &config_map(&format!("c{number}")));
    }
    let server = twins.serve();
    let mut glob = || {
        let start = pick(
            &mut rng,
            &["", "a", "a/", "{a,b}", "?", "[!a]", "**/", "./", "*/"],
        );
        let middle = pick(&mut rng, &["*", "**", "*b", "a", "*/*"]);
        let end = pick(&mut rng, &["", ".yaml", ".{yml,yaml}", "ml"]);
        format!("{start}{middle}{end}")
    };
    for _ in 0..30 {
        let (include, exclude) = (glob(), glob());
        let app = twins
            .app(".")
            .param("kind", "directory")
            .param("recurse", "true");
        let app = app.param("include", &include).param("exclude", &exclude);
        let ours = twins.sidecar.generate(&app.param("allow-empty", "true"));
        let shown = format!("{include} but not {exclude}");
        let native = twins.native(&server, ".", |source| {
            let recurse = true;
            source.directory = Some(wire::DirectorySource {
                recurse,
                include,
                exclude,
            });
        });
        assert_eq!(ours.unwrap().names(), native.unwrap().names(), "{shown}");
    }
}
