//! Small crates that show what the check finds, and what it lets pass.

use std::collections::BTreeMap;

const TABLE: &str = "| Layer | Modules |
|---|---|
| top | `main`, `render` (the pipeline) |
| middle | `source` |
| base | `a`, `b`, `c` |

| Other | `table` |
";

/// The faults of these files, beside an empty one for each module of the table that they lack.
fn faults(files: &[(&str, &str)]) -> Vec<String> {
    let layers = super::layers(TABLE);
    let own = files
        .iter()
        .map(|(file, text)| (file.to_string(), text.to_string()));
    let mut all: BTreeMap<_, _> = own.collect();
    all.insert("lib.rs".into(), String::new());
    for name in layers.keys() {
        if !all.contains_key(&format!("{name}/mod.rs")) {
            all.entry(format!("{name}.rs")).or_default();
        }
    }
    super::faults(&layers, &all).into_iter().collect()
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for text in [
        "use crate::render::X;",
        "pub(crate) use crate::{b::{self, Y,}, render::{X as Z}};",
        "use super::render::*;",
        "use crate as top; fn f() { top::render::g() }",
        "fn f<'a>(x: &'a str) -> Vec<crate::render::X> { '\"'; }",
        "fn f() { g('\"', '\\'', \"\\\\\", r\"\\\", ..crate::render::X); \"\" }",
        "mod inner { use self::super::super::render; }",
        "#[cfg(test)] mod tests { fn f() {} } impl crate::render::X {}",
        "#[cfg(not(test))] use crate::render::X;",
    ] {
        assert_eq!(
            faults(&[("a.rs", text)]),
            ["upward: a.rs uses render"],
            "{text}"
        );
    }
    let passed_up = [
        ("render.rs", "pub use crate::b::X;"),
        ("a.rs", "use crate::render::X;"),
    ];
    assert_eq!(faults(&passed_up), ["upward: a.rs uses render"]);
}

#[test]
fn comments_strings_tests_and_other_crates_do_not_count() {
    for text in [
        "/// [`crate::render::X`]\n/* /* a */ crate::render::X */",
        r##"const A: [&str; 2] = ["\" crate::render::X", r#"" crate::render::X"#];"##,
        "#[cfg(test)] #[allow(x)] mod tests { fn f() { '}'; } use crate::render::X; }",
        "#[cfg(all(test, unix))] mod tests { use crate::render::X; }",
        "use other::render::X; use ::render::Y; use render::render;",
        "mod inner { use super::render; } fn render() {}",
    ] {
        assert_eq!(faults(&[("a.rs", text)]), [""; 0], "{text}");
    }
    let apart = [
        ("a/mod.rs", "#[cfg(test)] mod checks;"),
        ("a/checks/one.rs", "use crate::render::X;"),
    ];
    assert_eq!(faults(&apart), [""; 0]);
}

#[test]
fn a_cycle_between_the_modules_of_a_layer_is_found() {
    let files = [
        ("main.rs", "use tiphys::{a, render};"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "use crate::a::A;"),
    ];
    assert_eq!(faults(&files[..3]), [""; 0]);
    assert_eq!(
        faults(&files),
        ["cycle: a.rs uses crate::b::B, b.rs uses crate::c::C, c.rs uses crate::a::A"]
    );
}

#[test]
fn a_cycle_between_siblings_is_found_through_re_exports() {
    for parent in [
        "mod x; mod y; pub use x::X; pub use self::y::Y;",
        "mod x; mod y; pub use x::*; pub use y::{inner::Deep as Y};",
    ] {
        let files = [
            ("a/mod.rs", parent),
            ("a/x.rs", "use super::Y; pub struct X;"),
            ("a/y/mod.rs", "pub mod inner; pub use inner::Deep as Y;"),
            ("a/y/inner.rs", "pub struct Deep(crate::a::X);"),
        ];
        assert_eq!(faults(&files[..3]), [""; 0]);
        let found = faults(&files);
        assert_eq!(found.len(), 1, "{found:?}");
        crate::support::assert_has(
            &found[0],
            &["cycle: a/x.rs uses ", "a/y/inner.rs uses crate::a::X"],
        );
    }
}

#[test]
fn a_parent_and_its_children_are_no_cycle() {
    let files = [
        (
            "a/mod.rs",
            "mod x; mod y; pub struct A; fn f() { x::f(); y::f() }",
        ),
        ("a/x.rs", "use super::{A, y}; impl A {}"),
        ("a/y.rs", "use super::A;"),
    ];
    assert_eq!(faults(&files), [""; 0]);
}

#[test]
fn the_table_and_the_modules_agree() {
    assert_eq!(faults(&[("table/deep.rs", "")]), ["table is in no layer"]);
    let missing = super::faults(&super::layers(TABLE), &BTreeMap::new());
    assert!(missing.contains("source is in a layer, but is no module"));
}

#[test]
fn kinds_of_source_keep_apart() {
    let files = [
        ("source/mod.rs", "pub use helmfile::Run;"),
        ("source/shared.rs", ""),
        ("source/kustomize.rs", "use super::shared;"),
        (
            "source/helmfile/mod.rs",
            "use super::kustomize; pub struct Run;",
        ),
        ("source/chart.rs", "use super::Run;"),
    ];
    assert_eq!(
        faults(&files),
        ["between kinds of source: source/chart.rs uses helmfile"]
    );
}

#[test]
fn render_knows_nothing_of_helmfiles_insides() {
    let files = [
        ("render/mod.rs", "// Starts the Broker."),
        ("a.rs", "// legacy"),
    ];
    assert_eq!(faults(&files), ["render/mod.rs mentions broker"]);
}
