//! The HTTP action: one request on one connection, so no proxy, name or redirect can steer it.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http::{
    Request,
    header::{CONNECTION, CONTENT_LENGTH, HOST, USER_AGENT},
};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::model::workload::reload_action::{Endpoint, Port};

/// Succeeds on 2xx. The body is never read. The caller sets the deadline.
pub async fn call(host: IpAddr, endpoint: &Endpoint) -> Result<(), String> {
    let Port::Number(port) = endpoint.port else { return Err("give the port's number".into()) };
    let address = SocketAddr::new(host, port);
    let request = Request::builder()
        .method(endpoint.method)
        .uri(&endpoint.path)
        .header(HOST, address.to_string())
        .header(USER_AGENT, concat!("restamp/", env!("CARGO_PKG_VERSION")))
        .header(CONNECTION, "close")
        .header(CONTENT_LENGTH, 0)
        .body(Empty::<Bytes>::new())
        .map_err(|_| "its path is not valid")?;
    let stream = TcpStream::connect(address).await.map_err(|error| error.kind().to_string())?;
    let broke = |_| "it did not answer in HTTP".to_owned();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(broke)?;
    // The connection has to be driven; if it ends first, the answer or the error is on its way.
    let driven = async {
        let _ = connection.await;
        std::future::pending().await
    };
    let response = tokio::select! {
        response = sender.send_request(request) => response.map_err(broke)?,
        () = driven => unreachable!(),
    };
    match response.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered HTTP {}", status.as_u16())),
    }
}
