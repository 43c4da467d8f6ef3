//! A chart repository with a large index, on loopback.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use axum::http::{StatusCode, Uri};
use bytes::Bytes;

use crate::support::{Cmd, net, scratch};

const VERSIONS_PER_CHART: usize = 100;

/// Serves `charts` among enough others to fill an index of `megabytes`, and returns its URL.
pub fn serve(charts: &[impl AsRef<Path>], megabytes: usize) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let dir = scratch();
    let helm = || Cmd::tool("helm").dir(dir.path());
    helm()
        .arg("package")
        .args(charts.iter().map(AsRef::as_ref))
        .ok();
    helm().args(["repo", "index", ".", "--url", &url]).ok();
    let index = dir.path().join("index.yaml");
    let others = format!("entries:\n{}", other_charts(&url, megabytes * 1_000_000));
    fs::write(
        &index,
        fs::read_to_string(&index)
            .unwrap()
            .replacen("entries:\n", &others, 1),
    )
    .unwrap();

    let entries = fs::read_dir(dir.path()).unwrap().flatten();
    let files: HashMap<String, Bytes> = entries
        .map(|file| {
            (
                format!("/{}", file.file_name().display()),
                fs::read(file.path()).unwrap().into(),
            )
        })
        .collect();
    let answer = move |uri: Uri| {
        std::future::ready(files.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND))
    };
    listener.set_nonblocking(true).unwrap();
    net::runtime().spawn(async {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener, axum::Router::new().fallback(answer)).await
    });
    url
}

/// Entries shaped like those of a large public repository.
fn other_charts(url: &str, size: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = String::new();
    for chart in 0.. {
        if text.len() >= size {
            break;
        }
        let name = format!("another-{chart:04}");
        writeln!(text, "  {name}:").unwrap();
        for minor in (0..VERSIONS_PER_CHART).rev() {
            let digest = format!("{:032x}{:032x}", rng.u128(..), rng.u128(..));
            write!(
                text,
                "  - annotations:
      category: Infrastructure
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: 2.{minor}.1
    created: \"2024-05-06T07:08:09.123456789Z\"
    dependencies:
    - name: library
      repository: {url}
      version: 2.x.x
    description: A chart that is here to make the index as large as a public repository's.
    digest: {digest}
    home: https://example.com/{name}
    icon: https://example.com/{name}/icon.png
    keywords:
    - database
    - cluster
    maintainers:
    - name: The maintainers
      url: https://example.com/charts
    name: {name}
    sources:
    - https://example.com/charts/{name}
    urls:
    - {url}/{name}-1.{minor}.0.tgz
    version: 1.{minor}.0
"
            )
            .unwrap();
        }
    }
    text
}
