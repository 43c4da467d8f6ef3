//! Loopback ports, and blocking HTTP and gRPC calls.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use tokio::runtime::Runtime;
use tonic::client::Grpc;
use tonic::transport::Channel;

/// A loopback port that nobody else is given while this value lives.
///
/// It is held by a socket that is bound but never listens. The kernel then leaves it out when it
/// picks ports, yet a server that sets `SO_REUSEADDR`, as all of ours do, can listen on it.
pub struct Port {
    addr: SocketAddr,
    _held: OwnedFd,
}

impl Port {
    pub fn reserve() -> Self {
        let held = net::socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )
        .unwrap();
        net::sockopt::set_socket_reuseaddr(&held, true).unwrap();
        net::bind(&held, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let addr = net::getsockname(&held).unwrap().try_into().unwrap();
        Self { addr, _held: held }
    }

    pub fn number(&self) -> u16 {
        self.addr.port()
    }

    /// `127.0.0.1:PORT`.
    pub fn addr(&self) -> String {
        self.addr.to_string()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }

    /// Whether something listens on it.
    pub fn is_open(&self) -> bool {
        TcpStream::connect(self.addr).is_ok()
    }
}

/// The number alone.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}

/// The runtime behind the blocking calls. Stand-in servers may be spawned on it.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}

/// Waits for a future, also from within an async test.
pub fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| runtime().block_on(future)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// An HTTP client for loopback: it uses no proxy and takes any certificate.
pub fn http() -> reqwest::Client {
    tiphys::net::install_tls();
    let builder = reqwest::Client::builder().no_proxy();
    builder.danger_accept_invalid_certs(true).build().unwrap()
}

/// The status and body of the answer, or `None` if there is none.
pub fn send(request: reqwest::RequestBuilder) -> Option<(u16, String)> {
    block_on(async {
        let response = request.send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    })
}

/// [`send`] for a plain GET.
pub fn get(url: &str) -> Option<(u16, String)> {
    send(http().get(url))
}

/// Calls `method` (`/package.Service/Method`) at `address` (`http://…` or `unix://…`). A unary
/// call is a stream of one message.
pub async fn grpc<Q, A>(
    address: String,
    method: &str,
    request: tonic::Request<impl futures::Stream<Item = Q> + Send + 'static>,
) -> Result<A, tonic::Status>
where
    Q: prost::Message + 'static,
    A: prost::Message + Default + 'static,
{
    let unavailable = |error| tonic::Status::unavailable(format!("{error:?}"));
    let endpoint = tonic::transport::Endpoint::from_shared(address).unwrap();
    let channel: Channel = endpoint.connect().await.map_err(unavailable)?;
    let mut client = Grpc::new(channel).max_decoding_message_size(usize::MAX);
    client.ready().await.map_err(unavailable)?;
    let codec = tonic_prost::ProstCodec::default();
    let answer = client.client_streaming(request, method.parse().unwrap(), codec);
    Ok(answer.await?.into_inner())
}
