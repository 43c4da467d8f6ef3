//! The four calls.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::{sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tonic::{Response, Status, Streaming};

use super::admission::Lane;
use super::call::{Call, Method};
use super::deadline::Deadline;
use super::error::Error;
use super::proto::{self, config_management_plugin_service_server::ConfigManagementPluginService};
use super::upload::Upload;
use crate::process::descriptors;
use crate::render::Renderer;
use crate::request::Request;
use crate::request::parameters::Announcement;
use crate::task;
use crate::telemetry::Phase;
use crate::workspace::{Quota, UnpackError, Workspace};

/// How long the rest of a refused upload is read, so that its sender hears the reason.
const DISCARD_TIME: Duration = Duration::from_secs(5);

type Incoming = tonic::Request<Streaming<proto::Upload>>;
type Answer<T> = Result<Response<T>, Status>;

/// What the sockets share: the pipeline, the queues and the work in hand.
pub struct Plugin {
    renderer: Arc<Renderer>,
    renders: Lane,
    /// Discovery and announcements. They never wait behind renders and are never refused for load,
    /// because Argo CD takes a failed discovery for "no match" and then finds no manifests.
    lookups: Lane,
    /// Calls, and workspaces that are not yet removed.
    work: TaskTracker,
    last_call: Mutex<Option<Instant>>,
    stop: CancellationToken,
}

impl Plugin {
    /// Sizes the queues from the configuration as it is now, and makes room for their open files.
    pub fn new(renderer: Arc<Renderer>) -> Self {
        descriptors::raise_limit();
        let configured = renderer.config().limits.active_requests;
        let width = configured.unwrap_or((4 * renderer.settings().concurrency).max(8));
        let work = TaskTracker::new();
        // Closing stops nothing; it lets `wait` return whenever the tracker is empty.
        work.close();
        Self {
            renderer,
            renders: Lane::new(width),
            lookups: Lane::new(width.max(8)),
            work,
            last_call: Mutex::default(),
            stop: CancellationToken::new(),
        }
    }

    /// Returns once no work is left and no call has ended for `quiet`.
    pub async fn idle_for(&self, quiet: Duration) {
        loop {
            self.work.wait().await;
            let last = *task::lock(&self.last_call);
            match last {
                Some(last) if last.elapsed() < quiet => sleep_until((last + quiet).into()).await,
                _ => return,
            }
        }
    }

    /// Fails every call, running or to come.
    pub fn abort(&self) {
        self.stop.cancel();
    }

    /// Whether a call has ended within `time`.
    pub fn has_answered_within(&self, time: Duration) -> bool {
        task::lock(&self.last_call).is_some_and(|last| last.elapsed() < time)
    }

    /// Whether the work volume has `bytes` free, or half of its size.
    fn has_room_for(&self, bytes: u64) -> bool {
        rustix::fs::statvfs(&self.renderer.settings().work_dir)
            .is_ok_and(|it| it.f_bavail * it.f_frsize >= bytes || it.f_bavail >= it.f_blocks / 2)
    }

    fn note_call(&self) {
        *task::lock(&self.last_call) = Some(Instant::now());
    }

    /// Everything around `act`: the queue, the upload, the deadline and the record.
    async fn handle<T, F>(
        &self,
        method: Method,
        incoming: Incoming,
        act: impl FnOnce(Arc<Renderer>, Request, Arc<Workspace>) -> F,
    ) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let _in_hand = self.work.token();
        let deadline = Deadline::of(incoming.metadata());
        let mut upload = Upload(incoming.into_inner());
        let mut call = Call::start(method);
        let progress = call.progress.clone();
        let work = async {
            let header = {
                let _step = progress.step(Phase::Upload, "waiting for the upload to start");
                upload.header().await?
            };
            call.env = header.env.iter().map(|v| (&v.name, &v.value)).collect();
            let limits = self.renderer.config().limits;
            let mut turn = match method {
                Method::Generate => self.renders.enter(limits.queued_requests, &progress),
                _ => self.lookups.enter(usize::MAX, &progress),
            }
            .await?;

            let step = progress.step(Phase::Upload, "receiving and unpacking the repository");
            let workspace = Workspace::create(&self.renderer.settings().work_dir)
                .map_err(UnpackError::Write)?;
            let workspace = Arc::new(workspace.removed_in_background(&self.work));
            let quota = Quota {
                bytes: limits.repository_size,
                entries: limits.repository_entries,
                keep_git: self.renderer.config().keep_git == Some(true),
            };
            // Unwatched, a helmfile's render looks at the whole repository.
            let on_demand = method == Method::Generate && self.renderer.spawner().watches();
            upload
                .unpack_into(&header, workspace.clone(), quota, on_demand)
                .await?;
            drop(step);

            let request = Request {
                path: header.app_rel_path.into(),
                env: call.env.clone(),
                deadline: deadline.map(|deadline| deadline.work),
                progress: progress.clone(),
                ask_pass: Some(super::ask_pass),
                ..Request::default()
            };
            let (watch, files) = (workspace.watch().clone(), Arc::downgrade(&workspace));
            // In a task of its own, neither a panic nor a blocked thread can hold up the answer.
            let task = tokio::spawn(act(self.renderer.clone(), request, workspace));
            let has_room = || {
                let has_room = self.has_room_for(limits.repository_size);
                // Without a turn, only the volume bounds its files. `Workspace::check` reports a fault.
                if let Some(workspace) = files.upgrade().filter(|_| has_room) {
                    tokio::task::spawn_blocking(move || workspace.complete());
                }
                has_room
            };
            tokio::select! {
                ended = AbortOnDropHandle::new(task) => ended?,
                never = turn.yield_if_stalled(limits.queued_requests, (&progress, &watch), has_room) => match never {},
            }
        };
        let expired = async {
            match deadline {
                Some(deadline) => sleep_until(deadline.work.into()).await,
                None => std::future::pending().await,
            }
            // Here the steps are still running; by the time `select!` returns they are dropped.
            Error::Deadline(progress.running())
        };
        let result = tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(Error::Stopped),
            error = expired => Err(error),
            result = work => result,
        };
        call.finish(result.as_ref().err());
        if result.is_err() {
            let until = Instant::now() + DISCARD_TIME;
            let until = deadline.map_or(until, |deadline| deadline.answer.min(until));
            let _ = timeout_at(until.into(), upload.discard()).await;
        }
        self.note_call();
        Ok(Response::new(result?))
    }
}

/// The plugin as one socket offers it.
pub(super) struct Service {
    pub(super) plugin: Arc<Plugin>,
    pub(super) discovery: bool,
}

#[tonic::async_trait]
impl ConfigManagementPluginService for Service {
    async fn check_plugin_configuration(
        &self,
        _: tonic::Request<()>,
    ) -> Answer<proto::Capabilities> {
        self.plugin.note_call();
        // The call names no project, so the pipeline withholds them from those that may not see them.
        let config = self.plugin.renderer.config();
        let projects = config.projects.iter().flat_map(|listed| listed.values());
        let mut choices = projects.map(|project| project.git_credentials);
        Ok(Response::new(proto::Capabilities {
            is_discovery_configured: self.discovery,
            provide_git_creds: config.git_credentials == Some(true)
                || choices.any(|choice| choice == Some(true)),
        }))
    }

    async fn match_repository(&self, incoming: Incoming) -> Answer<proto::Match> {
        if !self.discovery {
            Upload(incoming.into_inner()).discard().await;
            return Ok(Response::new(proto::Match::default()));
        }
        let discover = |renderer: Arc<Renderer>, request, workspace: Arc<Workspace>| async move {
            let claim = move || renderer.discover(&request, &workspace.repo());
            Ok(proto::Match {
                is_supported: tokio::task::spawn_blocking(claim).await??,
                is_discovery_enabled: true,
            })
        };
        // Argo CD would swallow an error, take a helmfile for a directory without manifests, and
        // prune. An app that could not be looked at is claimed, so that its render fails aloud.
        let in_doubt = proto::Match {
            is_supported: true,
            is_discovery_enabled: true,
        };
        let answer = self.plugin.handle(Method::Discover, incoming, discover);
        Ok(answer.await.unwrap_or_else(|_| Response::new(in_doubt)))
    }

    async fn generate_manifest(&self, incoming: Incoming) -> Answer<proto::Manifests> {
        let generate = |renderer: Arc<Renderer>, request, workspace: Arc<Workspace>| async move {
            let rendered = renderer.render(&request, &workspace).await;
            workspace.check()?;
            let objects = rendered?.objects;
            Ok(proto::Manifests {
                manifests: objects
                    .into_iter()
                    .map(|object| object.into_text())
                    .collect(),
                source_type: String::new(),
            })
        };
        self.plugin
            .handle(Method::Generate, incoming, generate)
            .await
    }

    async fn get_parameters_announcement(
        &self,
        incoming: Incoming,
    ) -> Answer<proto::Announcements> {
        let announce = |renderer: Arc<Renderer>, request, workspace: Arc<Workspace>| async move {
            let list = move || renderer.announce(&request, &workspace.repo());
            let parameters = tokio::task::spawn_blocking(list).await?;
            Ok(proto::Announcements {
                parameters: parameters.into_iter().map(announcement).collect(),
            })
        };
        self.plugin
            .handle(Method::Parameters, incoming, announce)
            .await
    }
}

fn announcement(parameter: Announcement) -> proto::Announcement {
    proto::Announcement {
        name: parameter.name.into(),
        title: parameter.title.into(),
        tooltip: parameter.tooltip.into(),
        required: false,
        item_type: parameter.item_type.into(),
        collection_type: parameter.collection_type.into(),
        string: parameter.string,
        array: parameter.array,
        map: parameter.map.into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};
    use prost::Message;
    use sha2::{Digest, Sha256};
    use tonic::codec::Codec;

    use super::proto::upload::Part;
    use super::*;
    use crate::config::Settings;
    use crate::render::Rules;

    fn empty_repository() -> Incoming {
        let archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        let data = archive.into_inner().unwrap().finish().unwrap();
        let header = proto::Header {
            checksum: hex::encode(Sha256::digest(&data)),
            ..Default::default()
        };
        let mut frames = Vec::new();
        for part in [
            Part::Header(header),
            Part::Chunk(proto::Chunk { data: data.into() }),
        ] {
            let message = proto::Upload { part: Some(part) }.encode_to_vec();
            frames.push(0);
            frames.extend((message.len() as u32).to_be_bytes());
            frames.extend(message);
        }
        let decoder = tonic_prost::ProstCodec::<(), proto::Upload>::default().decoder();
        let body = axum::body::Body::from(frames);
        tonic::Request::new(Streaming::new_request(decoder, body, None, None))
    }

    #[tokio::test]
    async fn a_panic_fails_its_request_only_and_is_not_quoted() {
        let dir = tempfile::tempdir().unwrap();
        let env = [("ARGOCD_CMP_WORKDIR", dir.path().to_str().unwrap())];
        let settings = Settings::from_env(env.into_iter().collect()).unwrap();
        crate::net::install_tls();
        let plugin = Plugin::new(Arc::new(
            Renderer::new(settings, Rules::local(false)).unwrap(),
        ));
        for panics in [true, false] {
            let act = |_, _, workspace| async move {
                let _held = workspace;
                assert!(!panics, "hunter2");
                Ok(())
            };
            match plugin
                .handle(Method::Generate, empty_repository(), act)
                .await
            {
                Ok(_) => assert!(!panics),
                Err(status) => {
                    assert!(panics && status.code() == tonic::Code::Internal);
                    assert!(!status.message().contains("hunter2"));
                }
            }
        }
        plugin.idle_for(Duration::ZERO).await;
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
