//! Random small helmfiles give the real helmfile's objects, or the error that the manual promises.
//!
//! `TIPHYS_TEST_HELMFILES=100..3000` chooses the seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fastrand::Rng;
use tiphys::digest::sha256;

use super::with_age;
use crate::support::{AgeKey, App, Helm, Key, Sidecar, assert_has, oracle, scratch};

const USUAL: Range<u64> = 0..12;

const CHART: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  \
                     namespace: {{ .Release.Namespace }}\n  values: {{ toJson .Values | quote }}\n  \
                     late: {{ tpl (.Values.late | default \"\") . | quote }}\n";

const CHILD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-child\ndata:\n  \
                     namespace: {{ tpl (.Files.Get \"own.gotmpl\") . }}\n";

const PASSING: &str = "{{ .Release.Namespace }}";

/// Text as it is committed, and as the manual says that helmfile's templates take it: with the
/// destination written out wherever a read would find nothing.
#[derive(Clone, Default)]
struct Text([String; 2]);

impl Text {
    fn plain(text: impl Into<String>) -> Self {
        let text = text.into();
        Self([text.clone(), text])
    }

    /// `frame`, with this in place of its `@`.
    fn inside(&self, frame: &str) -> Self {
        Self(self.0.each_ref().map(|text| frame.replace('@', text)))
    }

    fn push(&mut self, more: &Self) {
        self.0[0] += &more.0[0];
        self.0[1] += &more.0[1];
    }
}

/// Files that sops takes too long to encrypt for each seed.
struct Encrypted {
    password: String,
    /// A template that reads `.Release.Namespace`, and one that has the destination instead.
    template: [String; 2],
}

struct Case<'a> {
    rng: Rng,
    encrypted: &'a Encrypted,
    files: BTreeMap<String, Text>,
    /// The one release that the app selects, if not all.
    selected: Option<&'static str>,
    /// Whether a read finds no namespace.
    is_empty: bool,
    /// Whether one does whose result reaches no object, so that an error and objects are both right.
    is_empty_in_vain: bool,
    /// Whether a selected release is in another namespace than the destination.
    is_mixed: bool,
    /// What `helmfile --namespace` would fail with.
    refusal: Option<&'static str>,
}

/// Where a release is declared.
struct Spot {
    name: &'static str,
    /// Empty, or a directory with its slash.
    dir: &'static str,
    is_template: bool,
    has_namespace: bool,
    /// The `namespace:` of the whole state file.
    for_all: Option<&'static str>,
}

/// When helmfile renders a template.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    StateFile,
    /// A release's own fields.
    Fields,
    /// A release's values, secrets and patches.
    Files,
}

impl Case<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn write(&mut self, spot: &Spot, ending: &str, text: Text) -> String {
        let name = format!("f{}{ending}", self.files.len());
        self.files.insert(format!("{}{name}", spot.dir), text);
        name
    }

    fn selects(&self, spot: &Spot) -> bool {
        self.selected.is_none_or(|name| name == spot.name)
    }

    fn read(&mut self, spot: &Spot, field: &str, stage: Stage) -> Text {
        let is_filled = match field.contains("Release") {
            true => spot.has_namespace || spot.for_all.is_some() && stage == Stage::Files,
            false => spot.for_all.is_some() && stage != Stage::StateFile,
        };
        if is_filled {
            return Text::plain(field);
        }
        self.is_empty |= self.selects(spot);
        self.is_empty_in_vain |= stage != Stage::Files;
        Text([field.into(), format!("{:?}", App::NAMESPACE)])
    }

    fn any_read(&mut self, spot: &Spot) -> Text {
        self.any_read_at(spot, Stage::Files)
    }

    fn any_read_at(&mut self, spot: &Spot, stage: Stage) -> Text {
        let fields = [
            ".Release.Namespace",
            "$.Release.Namespace",
            ".Release.Namespace",
            ".Namespace",
        ];
        let field = self.pick(&fields);
        self.read(spot, field, stage)
    }

    /// An expression for a values template.
    fn expression(&mut self, spot: &Spot) -> Text {
        let ending = self.pick(&["", ".toml", ".gotmpl", ".yaml", ".tpl", ".txt"]);
        match self.rng.u8(..10) {
            0 => self.any_read(spot).inside("print \"db.\" @ \".svc\""),
            1 => self
                .any_read(spot)
                .inside("printf `{\"a\":{\"b\":\"%s\"}}` @"),
            2 => self.any_read(spot).inside("@ | b64enc"),
            3 | 4 => {
                let text = self.any_read(spot).inside("a\r\n{{- @ }}.svc");
                let hash = sha256(text.0[0].as_bytes());
                let file = self.write(spot, ending, text);
                let hash = Text([
                    format!("(readFile {file:?} | sha256sum)"),
                    format!("{hash:?}"),
                ]);
                hash.inside(&format!("print (tpl (readFile {file:?}) .) @"))
            }
            5 => {
                let file = self.write(spot, ending, Text::plain("{{ .Namespace }}"));
                let then = self.pick(&["", "| sha256sum", "| b64enc"]);
                Text::plain(format!("readFile (print {file:?}) {then}"))
            }
            6 => Text::plain(r#"tpl "[{{ .Namespace }}]" (dict "Namespace" "")"#),
            7 => {
                let file = self.write(spot, ".yaml", Text::plain(&self.encrypted.password));
                Text::plain(format!(
                    "print (readFile {file:?} | sha256sum) (print \"ref+sops://\" {file:?} \"#/pw\" | fetchSecretValue)"
                ))
            }
            _ => Text::plain(".Release.Name"),
        }
    }

    /// A field of a release, on a line of its own.
    fn field(&mut self, spot: &Spot, kind: u8) -> Text {
        // What is to pass through a state file that is a template.
        let late = |text: Text| match spot.is_template {
            true => text.inside("{{`@`}}"),
            false => text,
        };
        match kind {
            0 => {
                let mut text = self.expression(spot).inside("a: {{ @ | quote }}\n");
                if self.one_in(3) {
                    text.push(&self.expression(spot).inside("b: {{ @ | quote }}\n"));
                }
                let mut list = Text::plain(self.write(spot, ".yaml.gotmpl", text));
                let more = match self.rng.u8(..8) {
                    0 => Text::plain(self.write(
                        spot,
                        ".yaml",
                        Text::plain(format!("late: '{PASSING}'")),
                    )),
                    1 => late(Text::plain(PASSING)).inside("{late: '@'}"),
                    2 => {
                        let file = self.write(spot, ".yaml", Text::plain(&self.encrypted.password));
                        Text::plain(format!("{{pw: 'ref+sops://{file}#/pw'}}"))
                    }
                    3 if spot.is_template => self
                        .read(spot, ".Namespace", Stage::StateFile)
                        .inside("{state: 'x{{ @ }}'}"),
                    _ => Text::plain("{c: d}"),
                };
                list.push(&more.inside(", @"));
                list.inside("values: [@]")
            }
            1 => {
                let read = self.any_read_at(spot, Stage::Fields).inside("{{ @ }}");
                late(read).inside("valuesTemplate: [{own: 'db.@.svc'}]")
            }
            2 => late(Text::plain("{{.Name}}.{{.Namespace}}.x"))
                .inside("set: [{name: text, value: '@'}]"),
            3 => {
                let read = self.read(spot, ".Release.Namespace", Stage::Files);
                let is_empty = read.0[0] != read.0[1];
                let [committed, filled] = self.encrypted.template.clone();
                let taken = if is_empty { filled } else { committed.clone() };
                let file = self.write(spot, ".yaml.gotmpl", Text([committed, taken]));
                Text::plain(format!("secrets: [{file}]"))
            }
            _ => {
                let patch = format!(
                    "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {}}}, data: {{patched: 'x@'}} }}",
                    spot.name
                );
                if self.one_in(2) {
                    return Text::plain(format!(
                        "strategicMergePatches: [{}]",
                        patch.replace('@', "")
                    ));
                }
                let text = self.any_read(spot).inside("{{ @ }}").inside(&patch);
                let file = self.write(spot, ".yaml.gotmpl", text);
                Text::plain(format!("strategicMergePatches: [{file}]"))
            }
        }
    }

    /// Also gives how `needs` names it, unless that depends on a read.
    fn release(&mut self, mut spot: Spot) -> (Text, Option<String>) {
        let (name, up) = (spot.name, if spot.dir.is_empty() { "." } else { ".." });
        let chart = if self.one_in(6) { "parent" } else { "chart" };
        let mut text = Text::plain(format!("- name: {name}\n  chart: {up}/{chart}\n"));
        let id = match self.pick(&["", "", "", "", "dest", "data", "data", "default"]) {
            "" => Some(format!("/{name}")),
            "default" if spot.is_template => {
                let was_empty = self.is_empty;
                let read = self.read(&spot, ".Namespace", Stage::StateFile);
                if spot.for_all.is_some() {
                    self.is_empty = was_empty;
                }
                text.push(&read.inside("  namespace: {{ @ | default \"other\" }}\n"));
                spot.has_namespace = true;
                None
            }
            own => {
                text.push(&Text::plain(format!("  namespace: {own}\n")));
                spot.has_namespace = true;
                self.is_mixed |=
                    own != App::NAMESPACE && spot.for_all.is_none() && self.selects(&spot);
                Some(format!("{own}/{name}"))
            }
        };
        let id = spot.for_all.map(|all| format!("{all}/{name}")).or(id);
        self.is_mixed |= self.selects(&spot) && spot.for_all.is_some_and(|it| it != App::NAMESPACE);
        for (kind, rarity) in (0..).zip([1, 6, 8, 14, 20]) {
            if self.one_in(rarity) {
                text.push(&self.field(&spot, kind).inside("  @\n"));
            }
        }
        (text, id)
    }

    fn state(&mut self, dir: &'static str, names: &[&'static str], head: &str) -> String {
        let is_template = self.one_in(2);
        let for_all = self.one_in(4).then(|| self.pick(&["dest", "dest", "data"]));
        let mut text = Text::plain(head);
        if let Some(namespace) = for_all {
            self.refusal = Some("set attribute namespace");
            text.push(&Text::plain(format!("namespace: {namespace}\n")));
        }
        text.push(&Text::plain("releases:\n"));
        let mut earlier: Option<String> = None;
        for &name in names {
            let (release, id) = self.release(Spot {
                name,
                dir,
                is_template,
                has_namespace: false,
                for_all,
            });
            text.push(&release);
            if let Some(needed) = earlier.filter(|id| !id.starts_with('/') && self.one_in(2)) {
                if !needed.starts_with(App::NAMESPACE) {
                    self.refusal.get_or_insert("undefined release");
                }
                text.push(&Text::plain(format!("  needs: [{needed}]\n")));
            }
            earlier = id;
        }
        let path = format!(
            "{dir}helmfile.yaml{}",
            if is_template { ".gotmpl" } else { "" }
        );
        self.files.insert(path.clone(), text);
        path
    }

    fn generate(&mut self) {
        let metadata = |name: &str| format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        let dependency =
            "dependencies: [{name: child, version: 1.0.0, repository: 'file://../child'}]";
        let charts = [
            ("chart/Chart.yaml", metadata("chart")),
            ("chart/templates/map.yaml", CHART.into()),
            ("parent/Chart.yaml", metadata("parent") + dependency),
            ("parent/templates/map.yaml", CHART.into()),
            ("child/Chart.yaml", metadata("child")),
            ("child/templates/map.yaml", CHILD.into()),
            ("child/own.gotmpl", PASSING.into()),
        ];
        self.files
            .extend(charts.map(|(path, text)| (path.into(), Text::plain(text))));
        let shape = self.rng.u8(..5);
        if shape < 4 {
            self.selected = self.pick(&[None, None, Some("web"), Some("web"), Some("db")]);
        }
        match shape {
            0 => {
                let nested = self.state("nested/", &["db"], "");
                self.state("", &["web"], &format!("helmfiles: [{nested}]\n"))
            }
            1..=3 => self.state("", &["db", "web"], ""),
            _ => self.state("", &["web"], ""),
        };
    }

    fn save(&self, dir: &Path, version: usize) {
        for (path, text) in &self.files {
            let path = dir.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, &text.0[version]).unwrap();
        }
    }
}

/// Panics at a difference, and else says what kind of case it was.
fn compare(case: &mut Case, sidecar: &Sidecar, key: &AgeKey) -> &'static str {
    let force = case.pick(&["true", "false", "", "", "", "", "", "", "", ""]);
    let (ours, theirs) = (scratch(), scratch());
    case.save(ours.path(), 0);
    let mut app = App::new(ours.path(), ".");
    if !force.is_empty() {
        app = app.param("force-namespace", force);
    }
    let selector = case.selected.map(|name| format!("name={name}"));
    if let Some(selector) = &selector {
        app = app.array("selectors", &[selector.as_str()]);
    }
    let result = sidecar.generate(&app);
    let is_empty = case.is_empty || case.is_empty_in_vain && result.is_err();
    if force.is_empty() && is_empty && case.is_mixed {
        assert_has(&result.unwrap_err(), &["Namespace", "force-namespace"]);
        return "asked to choose";
    }
    case.save(theirs.path(), usize::from(force.is_empty()));
    let flag = (force == "true").then_some(["--namespace", App::NAMESPACE]);
    let real = oracle::helmfile(Helm::V4, theirs.path()).envs(key.env());
    let real = real.args(flag.into_iter().flatten());
    let real = real.args(selector.iter().flat_map(|it| ["--selector", it.as_str()]));
    if let Some(refusal) = case.refusal.filter(|_| force == "true") {
        for said in [real.err(), result.unwrap_err()] {
            assert_has(&said, &[refusal]);
        }
        return "failed in both";
    }
    let objects = result.unwrap();
    objects.assert_same_as(&real.objects());
    for object in objects.iter() {
        assert_eq!(object["metadata"]["namespace"], object["data"]["namespace"]);
    }
    "the same objects"
}

#[test]
fn random_helmfiles_render_as_the_manual_says() {
    let seeds = std::env::var("TIPHYS_TEST_HELMFILES").map_or(USUAL, |range| {
        let (first, end) = range.split_once("..").expect("a range is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (key, sidecar) = with_age();
    let template = |read: &str| key.encrypt("s.yaml.gotmpl", &format!("secret: db.{read}.svc\n"));
    let encrypted = Encrypted {
        password: key.encrypt("s.yaml", "pw: hunter2\n"),
        template: [template(PASSING), template(App::NAMESPACE)],
    };
    let mut differing = Vec::new();
    for seed in seeds {
        let mut case = Case {
            rng: Rng::with_seed(seed),
            encrypted: &encrypted,
            files: BTreeMap::new(),
            selected: None,
            is_empty: false,
            is_empty_in_vain: false,
            is_mixed: false,
            refusal: None,
        };
        case.generate();
        let outcome = catch_unwind(AssertUnwindSafe(|| compare(&mut case, &sidecar, &key)));
        println!("seed {seed}: {}", outcome.as_ref().unwrap_or(&"DIFFERS"));
        if outcome.is_err() {
            differing.push(seed);
            println!("selected: {:?}", case.selected);
            let is_own = |path: &str| {
                !["chart/", "parent/", "child/"]
                    .iter()
                    .any(|it| path.starts_with(it))
            };
            for (path, text) in case.files.iter().filter(|(path, _)| is_own(path)) {
                println!("--- {path}\n{:.600}", text.0[0]);
            }
        }
    }
    assert!(differing.is_empty(), "these seeds differ: {differing:?}");
}
