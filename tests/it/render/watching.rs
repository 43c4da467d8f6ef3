//! What an app read is known, and watching changes no answer.

use std::path::Path;

use tiphys::workspace::Workspace;

use super::{helmfile_repo, one_release};
use crate::support::{App, Sidecar, scratch};

#[test]
fn a_watched_hook_does_as_an_unwatched_one() {
    // A child that ends while the shell looks for a file must not hide the file.
    let script = "for i in $(seq 200); do true & for j in 1 2 3 4 5 6; do [ -e chart ] || exit 7; \
                  done; done; mkdir -p a/b && cd a && echo 'greeting: hi' >b/v && mv b c && ln -s c/v l \
                  && cat /proc/self/cwd/l >../made.yaml; ls /nowhere; cd .. && rm -r a";
    let repo = helmfile_repo(&one_release(&format!(
        "values: [made.yaml]\nhooks: [{{events: [prepare], command: sh, args: [-c, {script:?}]}}]"
    )));
    for (sandbox, watch) in [("auto", "true"), ("off", "true"), ("auto", "false")] {
        let sidecar = Sidecar::builder()
            .env("TIPHYS_SANDBOX", sandbox)
            .env("TIPHYS_WATCH", watch)
            .start();
        let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
        assert_eq!(objects.config("web", "greeting"), "hi");
    }
}

#[test]
fn reads_cover_files_absences_links_and_listings() {
    let dir = scratch();
    let workspace = Workspace::create(dir.path()).unwrap();
    let (tree, repo) = (workspace.tree(), workspace.repo());
    for file in "real/v real/other listed/a listed/sub/1 listed/sub/2 far/x".split(' ') {
        tree.write(Path::new(file), b"").unwrap();
    }
    std::os::unix::fs::symlink("real", repo.join("link")).unwrap();
    workspace.watch().keep_reads();
    tree.read(Path::new("link/v"), 9, "").unwrap();
    tree.kind(Path::new("absent/below")).unwrap();
    tree.list(Path::new("listed")).unwrap();

    let reads = workspace.watch().reads().unwrap();
    let paths = ["absent", "link", "listed", "real/v"];
    assert_eq!(reads.paths(), paths.map(Path::new));
    let touches = |path: &str| reads.is_touched_by(Path::new(path));
    for path in "real/v link absent/below listed/new listed/new/deep listed/sub/1".split(' ') {
        assert!(touches(path), "{path}");
    }
    for path in "README.md real/other far/x listed/sub/2".split(' ') {
        assert!(!touches(path), "{path}");
    }
}
