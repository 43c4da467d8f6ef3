//! Uploads, good and bad.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use tar::{EntryType, Header};
use tonic::Code;

use super::fixture::*;
use crate::support::plugin::{self, wire, wire::upload::Part};
use crate::support::{App, RepoServer, Sidecar, assert_has};

/// A name, a kind, and the contents or a link's target.
type Entry<'a> = (&'a str, EntryType, &'a [u8]);

const FILE: EntryType = EntryType::Regular;
const LINK: EntryType = EntryType::Symlink;

/// A tar of a chart and `extra`, which need not be sound.
fn tar_with(extra: &[Entry]) -> Vec<u8> {
    let chart: [Entry; 2] = [
        (
            "app/Chart.yaml",
            FILE,
            b"apiVersion: v2\nname: c\nversion: 1.0.0\n",
        ),
        (
            "app/templates/a.yaml",
            FILE,
            b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
        ),
    ];
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, kind, mut data) in chart.iter().chain(extra) {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if kind.is_symlink() || kind.is_hard_link() {
            header
                .set_link_name_literal(std::mem::take(&mut data))
                .unwrap();
        }
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, data).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn messages(archive: &[u8]) -> Vec<wire::Upload> {
    plugin::upload(&App::new("/unused", "app"), archive)
}

fn with_header(archive: &[u8], edit: impl FnOnce(&mut wire::Header)) -> Vec<wire::Upload> {
    let mut messages = messages(archive);
    let Some(Part::Header(header)) = &mut messages[0].part else {
        unreachable!()
    };
    edit(header);
    messages
}

fn send(sidecar: &Sidecar, messages: Vec<wire::Upload>) -> Result<wire::Manifests, tonic::Status> {
    Pending::of(sidecar.plugin(), stream::iter(messages)).answer()
}

fn peak_kib(sidecar: &Sidecar) -> u64 {
    super::soak::status_kib(sidecar, "VmHWM")
}

#[test]
fn a_damaged_upload_is_refused() {
    as_each_user(|user| {
        let sidecar = user.sidecar().start();
        let tar = tar_with(&[(
            "noise",
            FILE,
            &std::array::from_fn::<_, 5000, _>(|_| fastrand::u8(..)),
        )]);
        let good = gzip(&tar);
        let mut flipped = good.clone();
        flipped[3000] ^= 1;
        let cases = [
            (
                with_header(&good, |header| header.checksum = "0".repeat(64)),
                "checksum does not match",
            ),
            (
                with_header(&good, |header| header.checksum.clear()),
                "checksum does not match",
            ),
            (
                with_header(&good, |header| header.size = 10),
                "longer than its declared size",
            ),
            (
                with_header(&good, |header| header.app_rel_path = "../home".into()),
                "outside",
            ),
            (
                with_header(&good, |header| header.app_rel_path = "/app".into()),
                "outside",
            ),
            (messages(&good)[..3].to_vec(), "cut short"),
            (
                messages(&good)[1..].to_vec(),
                "does not start with its metadata",
            ),
            (
                [messages(&good), messages(&good)].concat(),
                "metadata twice",
            ),
            (Vec::new(), "does not start with its metadata"),
            (messages(b""), "damaged or cut short"),
            (messages(b"not an archive at all"), "damaged or cut short"),
            (messages(&good[..good.len() - 4]), "damaged or cut short"),
            (messages(&flipped), "damaged or cut short"),
            (messages(&gzip(&tar[..3000])), "ends inside a file"),
            (messages(&gzip(&tar[..2048])), "end marker is missing"),
        ];
        let count = cases.len() as f64;
        for (messages, cause) in cases {
            let status = send(&sidecar, messages).unwrap_err();
            assert_has(status.message(), &[cause]);
            assert_eq!(status.code(), Code::InvalidArgument, "{cause}");
        }
        assert_eq!(
            sidecar.metric("tiphys_refusals_total", &[("reason", "upload")]),
            count
        );
        assert_eq!(send(&sidecar, messages(&good)).unwrap().manifests.len(), 1);
        wait_until_clean(&sidecar);
    });
}

#[test]
fn paths_and_links_that_leave_the_tree_are_refused() {
    as_each_user(|user| {
        let sidecar = user.sidecar().start();
        let outside = sidecar.home().join("tmp");
        let (dir, file) = (outside.to_str().unwrap(), outside.join("escaped"));
        let cases: [(&[Entry], &str); 14] = [
            (
                &[("../../../../tmp/escaped", FILE, b"x")],
                "outside the repository",
            ),
            (
                &[("app/../../escaped", FILE, b"x")],
                "outside the repository",
            ),
            (
                &[(file.to_str().unwrap(), FILE, b"x")],
                "outside the repository",
            ),
            (
                &[("out", LINK, dir.as_bytes()), ("out/escaped", FILE, b"x")],
                "\"out\" points outside",
            ),
            (
                &[("app/out", LINK, b"../../home")],
                "\"app/out\" points outside",
            ),
            (
                &[("here", LINK, b"."), ("up", LINK, b"here/..")],
                "\"up\" points outside",
            ),
            (
                &[("up", LINK, b"here/../home"), ("here", LINK, b".")],
                "\"up\" points outside",
            ),
            (
                &[("alias", LINK, b"app"), ("alias/x", FILE, b"x")],
                "lies below a file or a symlink",
            ),
            (
                &[("alias", LINK, b"app/Chart.yaml"), ("alias", FILE, b"x")],
                "is there twice",
            ),
            (&[("app/Chart.yaml", FILE, b"x")], "is there twice"),
            (&[("app/Chart.yaml", LINK, b"x")], "is there twice"),
            (&[("app/Chart.yaml/a/b", FILE, b"x")], "lies below a file"),
            (
                &[("hard", EntryType::Link, b"app/Chart.yaml")],
                "is not a file, directory or symlink",
            ),
            (
                &[("pipe", EntryType::Fifo, b"")],
                "is not a file, directory or symlink",
            ),
        ];
        for (entries, cause) in cases {
            let status = send(&sidecar, messages(&gzip(&tar_with(entries)))).unwrap_err();
            assert_has(status.message(), &[cause]);
        }
        assert!(!file.exists());

        let inside: [Entry; 4] = [
            ("docs/chart", LINK, b"../app"),
            ("winding", LINK, b"docs/chart/../docs"),
            ("dangling", LINK, b"nothing/../here"),
            ("loop", LINK, b"loop/../loop"),
        ];
        send(&sidecar, messages(&gzip(&tar_with(&inside)))).unwrap();
        wait_until_clean(&sidecar);
    });
}

#[test]
fn limits_are_refused_by_name_in_bounded_memory() {
    as_each_user(|user| {
        let limits = "limits: {repositorySize: 1Mi, repositoryEntries: 6}";
        let sidecar = user.sidecar().config(limits).start();
        let refusal = |archive: &[u8]| send(&sidecar, messages(archive)).unwrap_err();
        let (large, many) = (vec![0; 1 << 20], [("a/b/c/d", FILE, &b""[..])]);
        let too_large = gzip(&tar_with(&[("large", FILE, &large)]));
        assert_has(refusal(&too_large).message(), &["limits.repositorySize"]);
        let too_many = gzip(&tar_with(&many));
        assert_has(refusal(&too_many).message(), &["limits.repositoryEntries"]);
        assert_eq!(refusal(&too_many).code(), Code::ResourceExhausted);

        // 256 MiB of zeros, as a file, as a name, as an extended header and as padding.
        let before = peak_kib(&sidecar);
        let zeros = gzip(&large).repeat(256);
        for (kind, cause) in [
            (FILE, "limits.repositorySize"),
            (EntryType::GNULongName, "too long"),
            (EntryType::XHeader, "too long"),
        ] {
            let mut header = Header::new_gnu();
            header.set_path("bomb").unwrap();
            header.set_entry_type(kind);
            header.set_size(256 << 20);
            header.set_cksum();
            let bomb = [&gzip(header.as_bytes()), &zeros[..]].concat();
            assert_has(refusal(&bomb).message(), &[cause]);
        }
        assert_has(refusal(&zeros).message(), &["too long"]);
        let grown = peak_kib(&sidecar) - before;
        assert!(grown < 20 << 10, "grew by {grown} KiB");

        let history = [(".git/a/b/c/pack", FILE, &large[..])];
        send(&sidecar, messages(&gzip(&tar_with(&history)))).unwrap();
        sidecar.set_config("limits: {repositorySize: 2Mi}");
        send(&sidecar, messages(&too_large)).unwrap();
        send(&sidecar, messages(&too_many)).unwrap();
    });
}

#[test]
fn modes_and_links_are_kept_and_git_is_not() {
    let sidecar = Sidecar::start();
    let (repo, app) =
        running("./tool.sh; readlink link; ls -A | grep -c git; stat -c %a ../.. link/Chart.yaml");
    let long = format!("{0}/{0}/file", "long".repeat(40));
    repo.executable("tool.sh", format!("#!/bin/sh\ncat {long}"))
        .write(&long, "ran\n")
        .symlink("link", "chart");
    let objects = sidecar.generate(&app).unwrap();
    assert_has(
        objects.config("web", "greeting"),
        &["ran\nchart\n0\n700\n6"],
    );
}

#[test]
fn files_are_unpacked_while_the_upload_arrives() {
    let sidecar = Sidecar::start();
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(200_000)
        .collect();
    let mut messages = messages(&gzip(&tar_with(&[("noise", FILE, &noise)])));
    messages.pop();
    let call = Pending::of(
        sidecar.plugin(),
        stream::iter(messages).chain(stream::pending()),
    );
    sidecar.wait_until(|| {
        let workspaces = entries(&sidecar.work_dir());
        workspaces
            .iter()
            .any(|dir| dir.join("tree/repo/app/templates").exists())
    });
    drop(call);
    wait_until_clean(&sidecar);
}

#[test]
fn the_repo_server_hears_why_an_upload_was_refused_early() {
    let sidecar = Sidecar::builder()
        .config("limits: {repositorySize: 1Ki}")
        .start();
    let (repo, app) = chart();
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(2 << 20)
        .collect();
    repo.write("noise", noise).commit();
    let error = RepoServer::start(sidecar.sockets())
        .generate(&app)
        .unwrap_err();
    assert_has(&error, &["limits.repositorySize"]);
}

#[test]
fn an_app_that_discovery_cannot_look_at_fails_instead_of_looking_empty() {
    let builder = Sidecar::builder().env("TIPHYS_DISCOVERY", "true");
    let sidecar = builder.config("limits: {repositoryEntries: 2}").start();
    let (repo, app) = running("echo hello");
    repo.commit();
    let (server, app) = (RepoServer::start(sidecar.sockets()), app.discovered());
    assert_has(
        &server.generate(&app).unwrap_err(),
        &["limits.repositoryEntries"],
    );
    sidecar.set_config("{}");
    assert_eq!(server.generate(&app).unwrap().len(), 2);
}
