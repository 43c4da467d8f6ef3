//! Receives a repository, and unpacks it while it arrives.

use std::io;
use std::path::{Component, Path};
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tonic::Streaming;

use super::error::Error;
use super::proto::{self, Header, upload::Part};
use crate::workspace::{Quota, Workspace, unpack};

/// Chunks are 1 KiB by default; waking the unpacker for each would cost more than inflating it.
const BATCH_BYTES: usize = 32 << 10;
const BATCHES_AHEAD: usize = 4;

/// One call's stream of messages.
pub(super) struct Upload(pub(super) Streaming<proto::Upload>);

impl Upload {
    /// The first message.
    pub(super) async fn header(&mut self) -> Result<Header, Error> {
        let Some(Part::Header(header)) = self.next().await? else {
            return Err(Error::Upload("it does not start with its metadata"));
        };
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&header.app_rel_path).components().all(inside) {
            return Err(Error::Upload("the app's path is outside the repository"));
        }
        Ok(header)
    }

    /// Unpacks the other messages into `workspace`, and verifies them against `header`.
    pub(super) async fn unpack_into(
        &mut self,
        header: &Header,
        workspace: Arc<Workspace>,
        quota: Quota,
        on_demand: bool,
    ) -> Result<(), Error> {
        let (sender, mut batches) = mpsc::channel(BATCHES_AHEAD);
        let batches = futures::stream::poll_fn(move |context| batches.poll_recv(context));
        let batches = batches.map(|batch: Vec<u8>| io::Result::Ok(Bytes::from(batch)));
        let archive = SyncIoBridge::new(StreamReader::new(batches));
        // If this future is dropped, so is the sender, and the unpacker meets the end of its input.
        let unpacker = spawn_blocking(move || match on_demand {
            true => workspace.receive(archive, quota),
            false => unpack(archive, &workspace.repo(), quota),
        });
        let (mut hash, mut size) = (Sha256::new(), 0_i64);
        let mut batch = Vec::new();
        loop {
            let chunk = tokio::select! {
                chunk = self.chunk() => chunk?,
                () = sender.closed() => break,
            };
            let Some(chunk) = chunk else {
                if size < header.size {
                    return Err(Error::Upload("it is cut short of its declared size"));
                }
                if !hex::encode(hash.finalize()).eq_ignore_ascii_case(&header.checksum) {
                    return Err(Error::Upload("its checksum does not match"));
                }
                // Only an unpacker that has failed is no longer listening, and it says why below.
                let _ = sender.send(batch).await;
                drop(sender);
                return Ok(unpacker.await??);
            };
            size += chunk.len() as i64;
            if header.size > 0 && size > header.size {
                return Err(Error::Upload("it is longer than its declared size"));
            }
            hash.update(&chunk);
            batch.extend_from_slice(&chunk);
            if batch.len() >= BATCH_BYTES {
                let full = std::mem::replace(&mut batch, Vec::with_capacity(BATCH_BYTES));
                let _ = sender.send(full).await;
            }
        }
        unpacker.await??;
        Err(Error::Upload("it goes on after the archive's end"))
    }

    /// Reads to the end. A repo-server that is refused while it still sends reports a bare "EOF".
    pub(super) async fn discard(&mut self) {
        while let Ok(Some(_)) = self.0.message().await {}
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        match self.next().await? {
            Some(Part::Chunk(chunk)) => Ok(Some(chunk.data)),
            Some(Part::Header(_)) => Err(Error::Upload("it holds its metadata twice")),
            None => Ok(None),
        }
    }

    async fn next(&mut self) -> Result<Option<Part>, Error> {
        let message = self.0.message().await.map_err(Error::Stream)?;
        message
            .map(|message| {
                message
                    .part
                    .ok_or(Error::Upload("it holds an empty message"))
            })
            .transpose()
    }
}
