//! The accept loop of both ports. It bounds connections and closes those that are too slow.
//!
//! At the bound, the connection that has been quiet longest is closed. Refusing the new one would
//! let any pod lock out the API server and the kubelet's probes by holding connections open.

use std::{
    pin::pin,
    sync::{
        Arc, Weak,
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
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::shutdown::Shutdown;
use crate::ops::metrics::Metrics;

/// Each API server keeps up to 25 idle, and opens one more for each write in flight.
const MAX_CONNECTIONS: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Above the API server's 90 s, so that it never sends a review into a connection being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BUFFER: usize = 64 << 10;
/// Lets a client finish sending a refused body. Closing with unread data would reset the
/// connection, and the client would lose the answer.
const LINGER: Duration = Duration::from_secs(1);

/// An HTTP server for one port.
#[derive(Clone)]
pub struct Server {
    pub routes: Router,
    /// `None` for plain HTTP.
    pub tls: Option<TlsAcceptor>,
    pub metrics: Arc<Metrics>,
    pub shutdown: Shutdown,
}

/// What the accept loop knows of an open connection.
struct Caller {
    /// When it connected, or last finished the head of a request.
    last_active: Mutex<Instant>,
    has_sent_request: AtomicBool,
    evicted: CancellationToken,
}

impl Caller {
    fn new() -> Self {
        let last_active = Mutex::new(Instant::now());
        Self {
            last_active,
            has_sent_request: AtomicBool::new(false),
            evicted: CancellationToken::new(),
        }
    }

    fn note_request(&self) {
        *self.last_active.lock() = Instant::now();
        self.has_sent_request.store(true, Ordering::Relaxed);
    }

    /// Returns when the next request is overdue, whether the caller is slow to write or to read.
    async fn timed_out(&self) {
        loop {
            let has_sent_request = self.has_sent_request.load(Ordering::Relaxed);
            let limit = if has_sent_request { IDLE_TIMEOUT } else { FIRST_REQUEST_TIMEOUT };
            let deadline = *self.last_active.lock() + limit;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

impl Server {
    /// Returns once told to stop, when the requests in flight have been answered.
    pub async fn run(self, listener: TcpListener) {
        let (connections, mut callers) = (TaskTracker::new(), Vec::new());
        while let Some(accepted) =
            self.shutdown.closing.run_until_cancelled(listener.accept()).await
        {
            match accepted {
                Ok((stream, _)) => {
                    self.make_room(&mut callers);
                    let (server, caller) = (self.clone(), Arc::new(Caller::new()));
                    callers.push(Arc::downgrade(&caller));
                    connections.spawn(async move {
                        caller.evicted.run_until_cancelled(server.connection(stream, &caller)).await
                    });
                }
                Err(error) => {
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

    fn make_room(&self, callers: &mut Vec<Weak<Caller>>) {
        callers.retain(|caller| caller.upgrade().is_some_and(|open| !open.evicted.is_cancelled()));
        if callers.len() >= MAX_CONNECTIONS
            && let Some(quietest) =
                callers.iter().filter_map(Weak::upgrade).min_by_key(|open| *open.last_active.lock())
        {
            quietest.evicted.cancel();
            self.count_dropped("too-many");
        }
    }

    async fn connection(&self, stream: TcpStream, caller: &Caller) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve(stream, caller).await };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve(stream, caller).await,
            Ok(Err(error)) => {
                tracing::debug!(%error, "TLS handshake failed");
                self.count_dropped("handshake");
            }
            Err(_) => self.count_dropped("too-slow"),
        }
    }

    async fn serve(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin, caller: &Caller) {
        let routes = TowerToHyperService::new(self.routes.clone());
        let service = service_fn(|request| {
            caller.note_request();
            let (response, draining) = (routes.call(request), self.shutdown.requested.clone());
            async move {
                response.await.map(|mut response| {
                    // The client reconnects, which takes it to another replica.
                    if draining.is_cancelled() {
                        response
                            .headers_mut()
                            .insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    response
                })
            }
        });
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(READ_BUFFER);
        {
            let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                _ = connection.as_mut() => {}
                () = caller.timed_out() => {
                    if !caller.has_sent_request.load(Ordering::Relaxed) {
                        return self.count_dropped("too-slow");
                    }
                }
                () = self.shutdown.closing.cancelled() => {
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
