//! The two ports, and the thread that serves them.
//!
//! Admissions and probes share no thread and no connection with the watches and the controller, so
//! a large list or a burst of work there does not delay a user's write. There is only one thread,
//! so that a request never waits for another to wake.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use axum::Router;
use tokio::{
    net::TcpListener,
    runtime::{Builder, Handle, Runtime},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::{connections::Server, shutdown::Shutdown};
use crate::{
    cluster::{api::Api, connection::Connection},
    ops::{Result, metrics::Metrics},
};

/// The servers of the webhook and of the probes, on a runtime of their own.
pub struct Listeners {
    handle: Handle,
    runtime: Option<Runtime>,
    servers: JoinSet<()>,
    metrics: Arc<Metrics>,
    shutdown: Shutdown,
}

impl Listeners {
    pub fn new(metrics: Arc<Metrics>, shutdown: Shutdown) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("webhook")
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            servers: JoinSet::new(),
            metrics,
            shutdown,
        })
    }

    /// Makes the webhook's API client. A client's tasks run on the runtime that made it.
    pub async fn connect(&self, connection: Connection) -> Result<Api> {
        self.handle.spawn(async move { connection.connect().await }).await?
    }

    pub async fn bind(&self, flag: &str, address: SocketAddr) -> Result<TcpListener> {
        let bound = self.handle.spawn(async move {
            match TcpListener::bind(address).await {
                // A host without IPv6 has no wildcard for both families.
                Err(error)
                    if address.ip() == Ipv6Addr::UNSPECIFIED
                        && error.kind() != ErrorKind::AddrInUse =>
                {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
                }
                bound => bound,
            }
        });
        bound.await?.map_err(|error| {
            format!("cannot listen on {address}: {error}; choose another {flag}").into()
        })
    }

    pub fn serve(&mut self, listener: TcpListener, routes: Router, tls: Option<TlsAcceptor>) {
        let server =
            Server { routes, tls, metrics: self.metrics.clone(), shutdown: self.shutdown.clone() };
        self.servers.spawn_on(server.run(listener), &self.handle);
    }

    /// Closes the ports, and returns when the requests in flight have been answered.
    pub async fn close(&mut self) {
        self.shutdown.closing.cancel();
        while self.servers.join_next().await.is_some() {}
    }
}

impl Drop for Listeners {
    /// Dropping a runtime waits for it, which is not allowed inside another.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
