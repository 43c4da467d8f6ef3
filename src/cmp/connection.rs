//! Takes `:authority` out of a connection's requests.
//!
//! The repo-server sends the socket's path there. That is no valid authority, so the HTTP/2 library
//! resets the stream before any of our code sees it. Header blocks share a compression table, so
//! each one is decoded and written again; all other frames pass as they are.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use loona_hpack::{Decoder, encoder::encode_integer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;

const PREFACE_BYTES: usize = 24;
const HEAD_BYTES: usize = 9;
/// HTTP/2's defaults, which the server does not change.
const MAX_FRAME_BYTES: usize = 16 << 10;
const TABLE_BYTES: usize = 4096;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x01;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

/// A client's connection, as the HTTP/2 server can take it.
pub(super) struct Connection {
    stream: UnixStream,
    frames: Frames,
}

impl Connection {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self {
            stream,
            frames: Frames::new(),
        }
    }
}

struct Frames {
    input: BytesMut,
    /// How much more of the input passes unread.
    passing: usize,
    /// A header block that awaits its continuation, and the head of its first frame.
    open: Option<([u8; HEAD_BYTES], Vec<u8>)>,
    table: Decoder<'static>,
}

impl Frames {
    fn new() -> Self {
        let mut table = Decoder::new();
        table.set_max_allowed_table_size(TABLE_BYTES);
        Self {
            input: BytesMut::new(),
            passing: PREFACE_BYTES,
            open: None,
            table,
        }
    }

    /// Moves all that is ready to `output`.
    fn drain_into(&mut self, output: &mut ReadBuf) -> io::Result<()> {
        while output.remaining() > 0 && !self.input.is_empty() {
            if self.passing == 0 && !self.start_frame()? {
                break;
            }
            let count = self.passing.min(self.input.len()).min(output.remaining());
            output.put_slice(&self.input[..count]);
            self.input.advance(count);
            self.passing -= count;
        }
        Ok(())
    }

    /// Deals with the frame at the start of the input; `false` if too little of it is here.
    fn start_frame(&mut self) -> io::Result<bool> {
        let Some(&head) = self.input.first_chunk::<HEAD_BYTES>() else {
            return Ok(false);
        };
        let [high, middle, low, kind, flags, ..] = head;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if length > MAX_FRAME_BYTES || self.open.is_some() != (kind == CONTINUATION) {
            return Err(invalid());
        }
        if kind != HEADERS && kind != CONTINUATION {
            self.passing = HEAD_BYTES + length;
            return Ok(true);
        }
        if self.input.len() < HEAD_BYTES + length {
            return Ok(false);
        }
        let frame = self.input.split_to(HEAD_BYTES + length);
        let payload = &frame[HEAD_BYTES..];
        let (first, block) = match self.open.take() {
            Some((first, block)) => (first, [&block, payload].concat()),
            None => (head, fragment(payload, flags).ok_or_else(invalid)?.to_vec()),
        };
        if block.len() > MAX_FRAME_BYTES {
            return Err(invalid());
        }
        if flags & END_HEADERS == 0 {
            self.open = Some((first, block));
            return Ok(true);
        }
        let mut rewritten = self.rewrite(first, &block)?;
        self.passing = rewritten.len();
        rewritten.extend_from_slice(&self.input);
        self.input = rewritten;
        Ok(true)
    }

    /// One frame with the block's other headers, spelled out.
    fn rewrite(&mut self, head: [u8; HEAD_BYTES], block: &[u8]) -> io::Result<BytesMut> {
        let mut frame = BytesMut::from(&head[..]);
        let fits = |frame: &BytesMut| frame.len() <= HEAD_BYTES + MAX_FRAME_BYTES;
        let decoded = self.table.decode_with_cb(block, |name, value| {
            if *name != *b":authority" && fits(&frame) {
                // A literal field that enters no table.
                frame.extend_from_slice(&[0]);
                for text in [name, value] {
                    frame.extend_from_slice(&encode_integer(text.len(), 7));
                    frame.extend_from_slice(&text);
                }
            }
        });
        if decoded.is_err() || !fits(&frame) {
            return Err(invalid());
        }
        let length = (frame.len() - HEAD_BYTES) as u32;
        frame[..3].copy_from_slice(&length.to_be_bytes()[1..]);
        frame[4] = frame[4] & END_STREAM | END_HEADERS;
        Ok(frame)
    }
}

/// A HEADERS frame's payload without padding and priority.
fn fragment(payload: &[u8], flags: u8) -> Option<&[u8]> {
    let (padding, rest) = match flags & PADDED {
        0 => (0, payload),
        _ => (usize::from(*payload.first()?), &payload[1..]),
    };
    let start = if flags & PRIORITY == 0 { 0 } else { 5 };
    rest.get(start..rest.len().checked_sub(padding)?)
}

fn invalid() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "not valid HTTP/2")
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        output: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Self { stream, frames } = self.get_mut();
        let room = output.remaining();
        loop {
            frames.drain_into(output)?;
            if output.remaining() < room || room == 0 {
                return Poll::Ready(Ok(()));
            }
            frames.input.reserve(MAX_FRAME_BYTES);
            let read =
                tokio_util::io::poll_read_buf(Pin::new(&mut *stream), context, &mut frames.input);
            if ready!(read)? == 0 {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    /// Feeds and drains `input` in pieces of any size.
    fn through(input: &[u8], random: &mut fastrand::Rng) -> io::Result<Vec<u8>> {
        let (mut frames, mut all) = (Frames::new(), Vec::new());
        for piece in input.chunks(random.usize(1..80)) {
            frames.input.extend_from_slice(piece);
            loop {
                let mut room = vec![0; random.usize(1..80)];
                let mut output = ReadBuf::new(&mut room);
                frames.drain_into(&mut output)?;
                if output.filled().is_empty() {
                    break;
                }
                all.extend(output.filled());
            }
        }
        Ok(all)
    }

    #[test]
    fn only_the_authority_goes_however_the_bytes_arrive() {
        // The first block puts both fields into the table, and the second refers to them.
        let (first, second) = (b"\x41\x07/a.sock\x40\x01k\x01v", [0xbf, 0xbe]);
        let data = frame(0, 0, &frame(HEADERS, END_HEADERS, first));
        let padded = [&[2, 0, 0, 0, 0, 0], &first[..4], &[0, 0]].concat();
        let input = [
            vec![b'P'; PREFACE_BYTES],
            frame(HEADERS, PADDED | PRIORITY, &padded),
            frame(CONTINUATION, END_HEADERS, &first[4..]),
            data.clone(),
            frame(HEADERS, END_HEADERS | END_STREAM, &second),
        ]
        .concat();
        let expected = [
            vec![b'P'; PREFACE_BYTES],
            frame(HEADERS, END_HEADERS, b"\0\x01k\x01v"),
            data,
            frame(HEADERS, END_HEADERS | END_STREAM, b"\0\x01k\x01v"),
        ]
        .concat();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            assert_eq!(through(&input, &mut random).unwrap(), expected);
            let mut damaged = input.clone();
            damaged[random.usize(PREFACE_BYTES..input.len())] = random.u8(..);
            // It may be refused, but must neither panic nor loop.
            let _ = through(&damaged, &mut random);
        }
    }
}
