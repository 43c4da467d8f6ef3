//! Does what Argo CD's askpass program does, so that helmfile needs neither it nor its socket.

use futures::future::BoxFuture;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Endpoint;

#[derive(Clone, prost::Message)]
struct Nonce {
    #[prost(string, tag = "1")]
    nonce: String,
}

#[derive(Clone, prost::Message)]
struct GitLogin {
    #[prost(string, tag = "1")]
    username: String,
    #[prost(string, tag = "2")]
    password: String,
}

/// The git username and password that the repo-server at `socket` holds for `nonce`.
pub fn ask_pass<'a>(
    socket: &'a str,
    nonce: &'a str,
) -> BoxFuture<'a, Result<(String, String), String>> {
    Box::pin(async move {
        let text = |error: tonic::transport::Error| error.to_string();
        let endpoint = Endpoint::from_shared(format!("unix://{socket}")).map_err(text)?;
        let mut client = tonic::client::Grpc::new(endpoint.connect().await.map_err(text)?);
        client.ready().await.map_err(text)?;
        let method = PathAndQuery::from_static("/askpass.AskPassService/GetCredentials");
        let question = tonic::Request::new(Nonce {
            nonce: nonce.into(),
        });
        let answer = client.unary(question, method, tonic_prost::ProstCodec::default());
        let login: GitLogin = answer
            .await
            .map_err(|status| status.code().description())?
            .into_inner();
        Ok((login.username, login.password))
    })
}
