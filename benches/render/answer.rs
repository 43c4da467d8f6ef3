//! Asks the repo-server for an app. Parsing its answer is slow in this unoptimised program, so it
//! stays out of the times.

use crate::support::repo_server::{request, wire};
use crate::support::{App, Objects, RepoServer, net};
use crate::usage::{self, Usage};

/// The objects as the repo-server sent them.
pub struct Answer(wire::ManifestResponse);

impl Answer {
    pub fn ask(repo_server: &RepoServer, app: &App) -> Self {
        let method = "/repository.RepoServerService/GenerateManifest";
        let request = tonic::Request::new(futures::stream::iter([request(app)]));
        match net::block_on(net::grpc(repo_server.port.url(), method, request)) {
            Ok(answer) => Self(answer),
            Err(status) => panic!("{:?}: {}", app.plugin, status.message()),
        }
    }

    pub fn objects(&self) -> Objects {
        let parse = |json: &String| serde_json::from_str(json).unwrap();
        Objects(self.0.manifests.iter().map(parse).collect())
    }
}

/// The app's objects, and what they cost the plugin whose process is `pid`.
pub fn measure(repo_server: &RepoServer, app: &App, pid: u32, sample: bool) -> (Objects, Usage) {
    let (answer, usage) = usage::measure(pid, sample, || Answer::ask(repo_server, app));
    (answer.objects(), usage)
}
