//! An HTTPS server on loopback, with a certificate from a control plane's authority.

use std::{error::Error, sync::Arc};

use axum::body::Body;
use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use crate::{Authority, block_on, pki, runtime};

/// Closes the connection without an answer.
pub(crate) type HangUp = Box<dyn Error + Send + Sync>;

/// Stops on drop, closing its connections.
pub(crate) struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start<Answer>(
        authority: &Authority,
        handler: impl Fn(Request<Incoming>) -> Answer + Clone + Send + 'static,
    ) -> Self
    where
        Answer: Future<Output = Result<Response<Body>, HangUp>> + Send + 'static,
    {
        let acceptor = acceptor(authority);
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let url = format!("https://{}", listener.local_addr().expect("it is bound"));
        let task = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let Ok((tcp, _)) = listener.accept().await else { continue };
                let _ = tcp.set_nodelay(true);
                let (handshake, service) = (acceptor.accept(tcp), service_fn(handler.clone()));
                connections.spawn(async move {
                    let tls = TokioIo::new(handshake.await.ok()?);
                    http1::Builder::new().serve_connection(tls, service).await.ok()
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn acceptor(authority: &Authority) -> TlsAcceptor {
    let identity = authority.issue("test server", &["127.0.0.1"]);
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).expect("PEM");
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("PEM");
    let config = rustls::ServerConfig::builder_with_provider(pki::provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(vec![certificate], key));
    TlsAcceptor::from(Arc::new(config.expect("a TLS configuration")))
}
