//! An HTTP server on loopback that records its requests and answers as a test says. It writes
//! replies as they are given, so that they can be wrong.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::*;

/// It stops listening when dropped.
pub struct HttpServer {
    address: SocketAddr,
    scheme: &'static str,
    state: Arc<State>,
}

type Handler = Box<dyn Fn(&Request, usize) -> Option<Reply> + Send + Sync>;

struct State {
    handler: Handler,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// `USER:PASSWORD`, if it was sent.
    pub fn basic(&self) -> Option<String> {
        let encoded = self.headers.get("authorization")?.strip_prefix("Basic ")?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// A 401 that asks for a password.
    pub fn challenge() -> Self {
        Self::new(401, "").header("WWW-Authenticate", "Basic realm=\"test\"")
    }
}

impl HttpServer {
    /// `handler` also gets the number of earlier requests. It may block, and its `None` leaves the
    /// client waiting.
    pub fn listen(
        tls: Option<Arc<rustls::ServerConfig>>,
        handler: impl Fn(&Request, usize) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            scheme: if tls.is_some() { "https" } else { "http" },
            state: Arc::new(State {
                handler: Box::new(handler),
                requests: Mutex::default(),
                stopped: AtomicBool::new(false),
            }),
        };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.stopped.load(Ordering::SeqCst) {
                    return;
                }
                let (state, tls) = (state.clone(), tls.clone());
                stream.set_nodelay(true).unwrap();
                thread::spawn(move || match tls {
                    Some(tls) => {
                        let connection = rustls::ServerConnection::new(tls).unwrap();
                        let mut secured = rustls::StreamOwned::new(connection, stream);
                        answer(&mut secured, &state);
                        // Closing with unread bytes would reset the connection, and lose an alert.
                        let _ = io::copy(&mut secured.sock, &mut io::sink());
                    }
                    None => drop(answer(stream, &state)),
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// How many requests had `text` in their path.
    pub fn count(&self, text: &str) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.path.contains(text))
            .count()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn answer(stream: impl Read + Write, state: &State) -> Option<()> {
    let mut stream = BufReader::new(stream);
    if !stream.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        return stream
            .get_mut()
            .write_all(b"HTTP/1.1 400 Not HTTP\r\n\r\n")
            .ok();
    }
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let headers = lines.map_while(|line| {
        let (name, value) = line.split_once(": ")?;
        Some((name.to_ascii_lowercase(), value.to_owned()))
    });
    let headers: BTreeMap<_, _> = headers.collect();
    let length = headers.get("content-length");
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    let request = Request {
        path: first.split(' ').nth(1)?.into(),
        headers,
        body: String::from_utf8_lossy(&body).into_owned(),
    };

    let earlier = {
        let mut requests = state.requests.lock().unwrap();
        requests.push(request.clone());
        requests.len() - 1
    };
    let Some(mut reply) = (state.handler)(&request, earlier) else {
        return io::copy(&mut stream, &mut io::sink()).ok().map(drop);
    };
    if !reply
        .headers
        .iter()
        .any(|(name, _)| *name == "Content-Length")
    {
        reply
            .headers
            .push(("Content-Length", reply.body.len().to_string()));
    }
    let mut head = format!("HTTP/1.1 {} Status\r\nConnection: close\r\n", reply.status);
    head.extend(
        reply
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n")),
    );
    let stream = stream.get_mut();
    stream.write_all((head + "\r\n").as_bytes()).ok()?;
    if !first.starts_with("HEAD") {
        stream.write_all(&reply.body).ok()?;
    }
    stream.flush().ok()
}
