//! The broker's end of one connection from the shim.

use std::io;
use std::path::PathBuf;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::UnixStream;

use super::Error;
use crate::config::Env;
use crate::helm::call::{Call, Reply};

/// More than the kernel allows a program's arguments and environment together.
const MAX_CALL: u64 = 8 << 20;

pub struct Caller {
    stream: BufStream<UnixStream>,
    pub cwd: PathBuf,
    pub env: Env,
}

impl Caller {
    /// Also gives the call's token and arguments.
    pub async fn receive(stream: UnixStream) -> io::Result<(Self, String, Vec<String>)> {
        let mut stream = BufStream::new(stream);
        let call: Call = serde_json::from_slice(&frame(&mut stream, MAX_CALL).await?)?;
        Ok((
            Self {
                stream,
                cwd: call.cwd,
                env: call.env.into_iter().collect(),
            },
            call.token,
            call.args,
        ))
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
        let ask = async {
            self.reply(&Reply::Read(stream.into())).await?;
            frame(&mut self.stream, limit).await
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
        for frame in frames {
            self.stream
                .write_u32(u32::try_from(frame.len()).map_err(io::Error::other)?)
                .await?;
            self.stream.write_all(frame).await?;
        }
        self.stream.flush().await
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
