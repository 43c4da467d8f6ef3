//! Seeded random documents.

use fastrand::Rng;

use super::*;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// An object in a random mix of the styles that charts use, and some that they should not.
fn document(rng: &mut Rng) -> String {
    let empty = [
        "", " ~", " null", " \"\"", " ''  # c", " # c", " !!null", " &e",
    ];
    let mut fields = vec![
        format!(
            "name:{}",
            pick(
                rng,
                &[
                    " a",
                    " 'é' # c",
                    " &n a",
                    " >-\n  a",
                    " a\n  b",
                    "\n  \"a\""
                ]
            )
        ),
        format!("namespace:{}", pick(rng, &empty)),
        format!("\"namespace\" :{}", pick(rng, &[" own", " |-", ""])),
        format!(
            "annotations:{}",
            pick(
                rng,
                &[
                    "",
                    " null",
                    " {}",
                    " { a: b, }",
                    "\n  a: |\n    b",
                    " &a\n  a: b"
                ]
            )
        ),
        format!(
            "annotations:\n   {}:{}",
            sync::WAVE,
            pick(rng, &[" '3'", " \"-2\"", ""])
        ),
        "? labels\n: {a: b}".to_owned(),
        "&k finalizers:\n- a".to_owned(),
        "<<: {uid: a}".to_owned(),
        "# c".to_owned(),
    ];
    rng.shuffle(&mut fields);
    fields.truncate(rng.usize(..5));
    let step = format!("\n{}", " ".repeat(rng.usize(1..5)));
    let block = format!("\n{}", fields.join("\n")).replace('\n', &step);
    let metadata = match rng.u8(..8) {
        0 => format!("metadata: &m{block}\ncopy: *m"),
        1 => format!(
            "metadata: {{name: a,\n namespace{}}}",
            pick(rng, &["", ": ", ": ''"])
        ),
        2 => format!("metadata: {{name: b}}\nmetadata:{block}"),
        3 => "# none".to_owned(),
        _ => format!("metadata:{block}"),
    };
    let mut top = [
        "apiVersion: old/v1",
        "kind: A",
        &metadata,
        "spec:\n  mode: 0755\n  text: |+\n    a\n",
    ];
    rng.shuffle(&mut top);
    let line_break = format!(
        "{}{}",
        pick(rng, &["\n", "\r\n"]),
        pick(rng, &["", "", "  "])
    );
    format!("# Source: a\n{}", top.join("\n")).replace('\n', &line_break) + "\n"
}

fn normalized(mut node: Node) -> String {
    node.normalize();
    node.to_yaml()
}

#[test]
fn edits_change_their_fields_and_nothing_else() {
    let options = Options {
        api_rewrites: [("old/v1".into(), "new/v1".into())].into(),
        ..Options::default()
    };
    let mut in_place = 0;
    for seed in 0..3000 {
        let text = document(&mut Rng::with_seed(seed));
        let mut expected = parse::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let mut patch = Patch::default();
        patch.set(&["apiVersion"], "new/v1");
        if expected.text_at(&["metadata", "namespace"]).is_none() {
            patch.set(&["metadata", "namespace"], "shop");
        }
        let wave = (sync::wave(&expected) + 100).to_string();
        patch.set(&["metadata", "annotations", sync::WAVE], &wave);
        patch.apply(&mut expected, "").unwrap();

        let objects = run(&text, origin("shop", Some(1)), &options).unwrap();
        let edited = objects[0].text();
        let actual = objects[0]
            .parse()
            .unwrap_or_else(|error| panic!("{error}\n{text}\n{edited}"));
        assert_eq!(
            normalized(actual),
            normalized(expected),
            "\n{text}\n{edited}"
        );
        in_place += usize::from(edited.contains('\r'));
    }
    assert!(in_place > 750, "{in_place} of about 1500 kept their CRLF");
}

fn value(rng: &mut Rng, depth: u32) -> Node<'static> {
    let string = |rng: &mut Rng| -> Node {
        let parts = [
            "a", " ", "\n", "\t", ":", "#", "-", "\"", "'", "\\", "é", "\r", "\u{85}", "\u{2028}",
            "0", "yes", "~", "---", "<<", "{", ",", "|", "\0",
        ];
        Scalar::string(
            (0..rng.u8(..5))
                .map(|_| pick(rng, &parts))
                .collect::<String>(),
        )
        .into()
    };
    let width = 0..rng.u8(..4);
    match if depth == 0 { 0 } else { rng.u8(..3) } {
        0 => string(rng),
        1 => Content::Sequence(width.map(|_| value(rng, depth - 1)).collect()).into(),
        _ => Content::Mapping(
            width
                .map(|_| (string(rng), value(rng, depth - 1)))
                .collect(),
        )
        .into(),
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    for seed in 0..5000 {
        let mut original = value(&mut Rng::with_seed(seed), 3);
        let text = original.to_yaml();
        let mut read = parse::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        read.normalize();
        original.normalize();
        assert!(read == original, "{text:?}\n{:?}", read.to_yaml());
    }
}

#[test]
fn damaged_output_is_refused_or_gives_objects_that_are_finished() {
    let noise = [
        "\n",
        "\t",
        " ",
        "---",
        "\n---\n",
        "\n...\n",
        ":",
        "- ",
        "#",
        "\"",
        "{",
        "}",
        "[",
        "é",
        "*m",
        "\r",
        "\u{feff}",
        "items:",
        "\nNOTES:\n",
        "\nremoved 'a'\n",
        "? ",
        "|",
    ];
    let mut accepted = 0;
    for seed in 0..10_000 {
        let rng = &mut Rng::with_seed(seed);
        let mut text = document(rng);
        for _ in 0..rng.u8(1..4) {
            text.insert_str(
                text.floor_char_boundary(rng.usize(..=text.len())),
                pick(rng, &noise),
            );
        }
        let Ok(objects) = run(&text, origin("shop", Some(1)), &Options::default()) else {
            continue;
        };
        accepted += 1;
        for object in objects {
            let edited = object.text();
            let root = object
                .parse()
                .unwrap_or_else(|error| panic!("{error}\n{text:?}\n{edited:?}"));
            let namespace = root.text_at(&["metadata", "namespace"]);
            assert_eq!(
                namespace,
                Some(&*object.identity().namespace),
                "\n{text:?}\n{edited:?}"
            );
            assert!(sync::wave(&root) > 50, "\n{text:?}\n{edited:?}");
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
