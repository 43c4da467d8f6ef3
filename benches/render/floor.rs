//! A plugin that throws the upload away and answers at once: the repo-server's own share.
//!
//! It reads HTTP/2 frames by hand, because a gRPC library in this unoptimised program would take
//! longer over a large upload's thousands of messages than the repo-server does.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use prost::Message;

use crate::support::Objects;
use crate::support::plugin::wire::Manifests;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const WINDOW_UPDATE: u8 = 8;
/// The same bit ends a stream and marks an acknowledgement.
const END_OR_ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const FIRST_WINDOW: usize = 65_535;
const MAX_FRAME: usize = 16_384;
/// An empty gRPC message: the question about the plugin's configuration, and our answer to it.
const EMPTY: [u8; 5] = [0; 5];

#[derive(Clone, Default)]
pub struct Floor {
    answer: Arc<Mutex<Vec<u8>>>,
}

impl Floor {
    pub fn start(socket: &Path) -> Self {
        let floor = Self::default();
        let (listener, shared) = (UnixListener::bind(socket).unwrap(), floor.clone());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let floor = shared.clone();
                thread::spawn(move || floor.serve(&connection));
            }
        });
        floor
    }

    /// The repo-server's work grows with the answer, so the floor gives the real one.
    pub fn answer_with(&self, objects: &Objects) {
        let mut answer = Manifests::default();
        answer
            .manifests
            .extend(objects.iter().map(ToString::to_string));
        let length = u32::try_from(answer.encoded_len()).unwrap();
        *self.answer.lock().unwrap() =
            [&[0][..], &length.to_be_bytes(), &answer.encode_to_vec()].concat();
    }

    /// The repo-server makes one call at a time on a connection.
    fn serve(&self, connection: &UnixStream) -> io::Result<()> {
        let mut input = BufReader::with_capacity(1 << 18, connection);
        let send = |kind: u8, flags: u8, stream: [u8; 4], payload: &[u8]| {
            let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
            { connection }.write_all(&[&length[1..], &[kind, flags], &stream, payload].concat())
        };
        input.read_exact(&mut [0; 24])?;
        let wide = (1_u32 << 30).to_be_bytes();
        send(
            SETTINGS,
            0,
            [0; 4],
            &[&INITIAL_WINDOW_SIZE[..], &wide].concat(),
        )?;
        send(WINDOW_UPDATE, 0, [0; 4], &wide)?;

        let number = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap()) as usize;
        let (mut connection_window, mut initial_window) = (FIRST_WINDOW, FIRST_WINDOW);
        let (mut call, mut received, mut granted, mut sent) = ([0; 4], 0, 0, 0);
        let mut answer: Option<Vec<u8>> = None;
        let mut buffer = [0; MAX_FRAME];
        loop {
            let mut header = [0; 9];
            input.read_exact(&mut header)?;
            let [a, b, c, kind, flags, stream @ ..] = header;
            let payload = &mut buffer[..number(&[0, a, b, c])];
            input.read_exact(payload)?;
            match (kind, flags & END_OR_ACK != 0) {
                (HEADERS, _) => (call, received, granted, sent) = (stream, 0, 0, 0),
                (DATA, false) => received += payload.len(),
                (DATA, true) => {
                    send(
                        HEADERS,
                        END_HEADERS,
                        call,
                        b"\x88\x00\x0ccontent-type\x10application/grpc",
                    )?;
                    let is_upload = received + payload.len() > EMPTY.len();
                    answer = Some(if is_upload {
                        self.answer.lock().unwrap().clone()
                    } else {
                        EMPTY.into()
                    });
                }
                (SETTINGS, false) => {
                    let size = payload
                        .chunks(6)
                        .find_map(|it| it.strip_prefix(&INITIAL_WINDOW_SIZE));
                    initial_window = size.map_or(initial_window, number);
                    send(SETTINGS, END_OR_ACK, stream, &[])?;
                }
                (PING, false) => send(PING, END_OR_ACK, stream, payload)?,
                (WINDOW_UPDATE, _) if stream == call => granted += number(payload),
                (WINDOW_UPDATE, _) if stream == [0; 4] => connection_window += number(payload),
                _ => {}
            }

            let Some(bytes) = &answer else { continue };
            let allowed = connection_window
                .min(initial_window + granted - sent)
                .min(bytes.len() - sent);
            for frame in bytes[sent..sent + allowed].chunks(MAX_FRAME) {
                send(DATA, 0, call, frame)?;
            }
            (sent, connection_window) = (sent + allowed, connection_window - allowed);
            if sent == bytes.len() {
                send(
                    HEADERS,
                    END_HEADERS | END_OR_ACK,
                    call,
                    b"\x00\x0bgrpc-status\x010",
                )?;
                answer = None;
            }
        }
    }
}
