//! The broker's end of one connection from the shim.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::UnixStream;

use super::Error;
use super::made::Blob;
use crate::config::Env;
use crate::helm::call::{Call, Reply};
use crate::release::Rehearsal;

/// More than the kernel allows a program's arguments and environment together.
const MAX_CALL: u64 = 8 << 20;

pub struct Caller {
    /// `None` in a replay.
    stream: Option<BufStream<UnixStream>>,
    pub cwd: PathBuf,
    pub env: Env,
    /// What has been read from its streams; in a replay, what is still to be.
    pub streams: Vec<Blob>,
    pub rehearsal: Option<Arc<Rehearsal>>,
}

impl Caller {
    /// Also gives the call's token and arguments.
    pub async fn receive(stream: UnixStream) -> io::Result<(Self, String, Vec<String>)> {
        let mut stream = BufStream::new(stream);
        let call: Call = serde_json::from_slice(&frame(&mut stream, MAX_CALL).await?)?;
        Ok((
            Self {
                stream: Some(stream),
                streams: Vec::new(),
                rehearsal: None,
                cwd: call.cwd,
                env: call.env.into_iter().collect(),
            },
            call.token,
            call.args,
        ))
    }

    /// One that called in an earlier request.
    pub fn replayed(cwd: PathBuf, env: Env, streams: &[Blob]) -> Self {
        let rehearsal = Rehearsal {
            is_enough: true,
            ..Rehearsal::default()
        };
        Self {
            stream: None,
            cwd,
            env,
            streams: streams.into(),
            rehearsal: Some(Arc::new(rehearsal)),
        }
    }

    fn line(&mut self) -> io::Result<&mut BufStream<UnixStream>> {
        self.stream
            .as_mut()
            .ok_or(io::ErrorKind::NotConnected.into())
    }

    /// The stream that `name` means in the caller's process, if it is not a file's name.
    pub fn stream_of(name: &str) -> Option<&str> {
        match name.trim() {
            "-" | "/dev/stdin" => Some("/dev/stdin"),
            name => name
                .strip_prefix("/dev/fd/")
                .and_then(|number| number.parse::<u32>().ok())
                .map(|_| name),
        }
    }

    /// Has the shim read one of its streams, with no more rights than the program that started it.
    pub async fn read(&mut self, stream: &str, limit: u64) -> Result<Vec<u8>, Error> {
        if self.stream.is_none() && !self.streams.is_empty() {
            return Ok(self.streams.remove(0).to_vec());
        }
        let ask = async {
            self.reply(&Reply::Read(stream.into())).await?;
            let bytes = frame(self.line()?, limit).await?;
            self.streams.push(Arc::new(bytes.clone().into()));
            Ok(bytes)
        };
        ask.await
            .map_err(|cause| Error::Io("read a helm call's input", cause))
    }

    pub async fn reply(&mut self, reply: &Reply) -> io::Result<()> {
        self.send(&[&serde_json::to_vec(reply)?]).await
    }

    pub async fn exit(&mut self, status: u8, stdout: &[u8], stderr: &[u8]) -> io::Result<()> {
        self.send(&[&serde_json::to_vec(&Reply::Exit(status))?, stdout, stderr])
            .await
    }

    async fn send(&mut self, frames: &[&[u8]]) -> io::Result<()> {
        let line = self.line()?;
        for frame in frames {
            line.write_u32(u32::try_from(frame.len()).map_err(io::Error::other)?)
                .await?;
            line.write_all(frame).await?;
        }
        line.flush().await
    }
}

async fn frame(stream: &mut BufStream<UnixStream>, limit: u64) -> io::Result<Vec<u8>> {
    let length = u64::from(stream.read_u32().await?);
    if length > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    let mut bytes = Vec::new();
    if (stream.take(length).read_to_end(&mut bytes).await? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}
