//! The accept loop of both ports. It bounds connections and cuts off clients that dawdle.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use http::{HeaderValue, header::CONNECTION};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::ops::metrics::Metrics;

/// Each API server keeps up to 25 idle, and opens one more for each write in flight.
const MAX_CONNECTIONS: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Above the API server's 90 s, so that it never sends a review into a connection being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BUFFER: usize = 64 << 10;
/// Lets a client finish sending a refused body. Closing on unread data would reset the answer away.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Server {
    pub routes: Router,
    /// `None` for plain HTTP.
    pub tls: Option<TlsAcceptor>,
    pub metrics: Arc<Metrics>,
    /// Keep answering, but ask each client to reconnect, which takes it to another replica.
    pub draining: CancellationToken,
    pub stop: CancellationToken,
}

impl Server {
    /// Returns once told to stop, when the requests in flight have been answered.
    pub async fn run(self, listener: TcpListener) {
        let (connections, room) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        while let Some(accepted) = self.stop.run_until_cancelled(listener.accept()).await {
            match (accepted, room.clone().try_acquire_owned()) {
                (Ok((stream, _)), Ok(permit)) => {
                    let server = self.clone();
                    connections.spawn(async move { (server.connection(stream).await, permit) });
                }
                (Ok(_), Err(_)) => self.count_dropped("too-many"),
                (Err(error), _) => {
                    // Most likely out of file descriptors, which retrying at once would not cure.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    async fn connection(&self, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve(stream).await };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve(stream).await,
            Ok(Err(error)) => {
                tracing::debug!(%error, "TLS handshake failed");
                self.count_dropped("handshake");
            }
            Err(_) => self.count_dropped("too-slow"),
        }
    }

    async fn serve(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        let (routes, has_asked) =
            (TowerToHyperService::new(self.routes.clone()), AtomicBool::new(false));
        let service = service_fn(|request| {
            has_asked.store(true, Ordering::Relaxed);
            let (response, draining) = (routes.call(request), self.draining.clone());
            async move {
                response.await.map(|mut response| {
                    if draining.is_cancelled() {
                        response
                            .headers_mut()
                            .insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    response
                })
            }
        });
        let silence = async {
            sleep(FIRST_REQUEST_TIMEOUT).await;
            !has_asked.load(Ordering::Relaxed)
        };
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(READ_BUFFER);
        {
            let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                _ = connection.as_mut() => {}
                true = silence => return self.count_dropped("too-slow"),
                () = self.stop.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    _ = timeout(HANDSHAKE_TIMEOUT, connection).await;
                    return;
                }
            }
        }
        let linger = async {
            _ = stream.shutdown().await;
            let mut discarded = vec![0; 16 << 10];
            while stream.read(&mut discarded).await.is_ok_and(|count| count > 0) {}
        };
        _ = timeout(LINGER, linger).await;
    }

    fn count_dropped(&self, reason: &'static str) {
        self.metrics.connections_dropped.get_or_create(&[("reason", reason)]).inc();
    }
}
