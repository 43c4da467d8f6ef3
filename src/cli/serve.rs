//! `tiphys serve`: wires the sidecar together, and drains it.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::try_join_all;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::cmp::{Plugin, Socket};
use crate::config::{SandboxMode, Settings};
use crate::render::{Renderer, Rules};
use crate::{http, process, task, workspace};

/// One render is several calls, each on a new connection, and the repo-server drains at the same
/// time as we do. So the sockets stay open until no call has come for this long…
const QUIET: Duration = Duration::from_secs(1);
/// …or, at most, for this long.
const MAX_OPEN: Duration = Duration::from_secs(20);
/// For the last answers to be written, once all work is done.
const FLUSH: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "\
The sidecar is set up by environment variables and the file that TIPHYS_CONFIG names.

Example:
  ARGOCD_PLUGINSOCKFILEPATH=/tmp/plugins TIPHYS_LOG_FORMAT=text tiphys serve")]
pub struct Args {}

pub async fn run(_: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(cfg!(target_os = "linux"), "the sidecar runs only on Linux");
    // A panic's message may quote the text that was being handled, and that may be a secret.
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(location, "panic");
    }));
    process::heap::tune(settings.concurrency);
    let stops = Stops([
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    ]);
    Sidecar::bind(settings).await?.serve(stops).await?;
    Ok(ExitCode::SUCCESS)
}

struct Sidecar {
    renderer: Arc<Renderer>,
    sockets: Vec<Socket>,
    http: TcpListener,
}

impl Sidecar {
    /// Everything that can fail at start. The sockets come last, so that they mean "ready".
    async fn bind(settings: Settings) -> anyhow::Result<Self> {
        let work_dir = &settings.work_dir;
        let cleared = workspace::Workspace::create(work_dir)
            .and_then(|_| workspace::clear_leftovers(work_dir))
            .with_context(|| {
                let dir = work_dir.display();
                format!("ARGOCD_CMP_WORKDIR must be a writable directory, and {dir} is not")
            })?;
        if cleared > 0 {
            tracing::info!(cleared, "removed the workspaces of an earlier process");
        }
        if !workspace::is_in_memory(work_dir)? {
            tracing::warn!(
                work_dir = %work_dir.display(),
                "decrypted values will touch the disk; mount a memory volume at ARGOCD_CMP_WORKDIR"
            );
        }
        let renderer = Arc::new(Renderer::new(settings.clone(), Rules::SIDECAR)?);
        process::adopt_orphans().context("cannot adopt orphaned processes")?;
        report_sandbox(settings.sandbox, &renderer.spawner().enforcement());
        let address = settings.http_addr;
        let http = http::listen(address)
            .await
            .with_context(|| format!("cannot listen on TIPHYS_HTTP_ADDR, {address}"))?;
        let mut sockets = vec![Socket::bind(&settings, false)?];
        if settings.discovery {
            sockets.push(Socket::bind(&settings, true)?);
        } else {
            // A live one is somebody else's.
            let _ = Socket::clear(&settings, true);
        }
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            plugin = settings.plugin_name,
            http = %http.local_addr()?,
            socket_dir = %settings.socket_dir.display(),
            discovery = settings.discovery,
            work_dir = %work_dir.display(),
            cache_dir = %settings.cache_dir.display(),
            config = settings.config_file.as_ref().and_then(|path| path.to_str()),
            sandbox = ?settings.sandbox,
            concurrency = settings.concurrency,
            memory_limit = renderer.spawner().memory_limit(),
            "serving"
        );
        Ok(Self {
            renderer,
            sockets,
            http,
        })
    }

    /// Serves until a signal, then drains. A second signal fails the requests that remain.
    async fn serve(self, mut stops: Stops) -> anyhow::Result<()> {
        let (draining, close) = (CancellationToken::new(), CancellationToken::new());
        let plugin = Arc::new(Plugin::new(self.renderer.clone()));
        tokio::spawn(give_memory_back(plugin.clone()));
        let renderer = self.renderer.clone();
        tokio::spawn(async move { renderer.warm_up().await });

        let paths: Vec<PathBuf> = self
            .sockets
            .iter()
            .map(|socket| socket.path().into())
            .collect();
        let (renderer, is_draining) = (self.renderer, draining.clone());
        let routes = http::routes(move || {
            // The probe is the clock by which an idle sidecar notices a changed configuration.
            renderer.config();
            if is_draining.is_cancelled() {
                Err("shutting down")
            } else if !paths.iter().all(|path| path.exists()) {
                Err("the plugin's socket has been removed; restart the sidecar")
            } else {
                Ok(())
            }
        });
        tokio::spawn(axum::serve(self.http, routes).into_future());

        let servers = self.sockets.into_iter();
        let servers = servers.map(|socket| socket.serve(plugin.clone(), close.clone()));
        let mut servers = tokio::spawn(try_join_all(servers));
        tokio::select! {
            ended = &mut servers => return Ok(ended?.map(drop)?),
            () = stops.next() => {}
        }

        tracing::info!("draining");
        draining.cancel();
        let drain = async {
            tokio::select! {
                () = plugin.idle_for(QUIET) => {}
                () = sleep(MAX_OPEN) => {}
            }
            close.cancel();
            plugin.idle_for(Duration::ZERO).await;
        };
        tokio::select! {
            () = drain => {}
            () = stops.next() => plugin.abort(),
        }
        close.cancel();
        let _ = timeout(FLUSH, servers).await;
        plugin.abort();
        plugin.idle_for(Duration::ZERO).await;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn give_memory_back(plugin: Arc<Plugin>) {
    loop {
        sleep(Duration::from_secs(1)).await;
        // An answer is freed only once its reader has taken all of it.
        if plugin.has_answered_within(Duration::from_secs(60)) {
            task::blocking(process::heap::trim).await;
        }
    }
}

fn report_sandbox(mode: SandboxMode, parts: &[process::Confinement]) {
    if mode == SandboxMode::Off {
        return tracing::warn!("the sandbox is off: every helmfile can read every key");
    }
    for part in parts.iter().filter(|part| !part.enforced) {
        tracing::warn!(
            part = part.name,
            needs = part.needs,
            "the sandbox cannot keep programs from {}",
            part.keeps_from
        );
    }
}

/// SIGTERM and SIGINT.
struct Stops([Signal; 2]);

impl Stops {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
