//! The thread that answers admissions and probes.
//!
//! It shares no thread and no connection with the watches and the controller, so a large list or a
//! burst of work there delays nobody's write. One thread a side also spares every request the cost
//! of waking another.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use tokio::{
    net::TcpListener,
    runtime::{Builder, Handle, Runtime},
    task::JoinSet,
};

use super::server::Server;
use crate::{
    cluster::{api::Api, connection::Connection},
    ops::Result,
};

pub struct Front {
    handle: Handle,
    runtime: Option<Runtime>,
    servers: JoinSet<()>,
}

impl Front {
    pub fn start() -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("webhook")
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            servers: JoinSet::new(),
        })
    }

    /// A client or a socket belongs to the thread that made it.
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

    pub fn serve(&mut self, server: Server, listener: TcpListener) {
        self.servers.spawn_on(server.run(listener), &self.handle);
    }

    /// Returns when every server has stopped.
    pub async fn closed(&mut self) {
        while self.servers.join_next().await.is_some() {}
    }
}

impl Drop for Front {
    /// Dropping a runtime waits for it, which is not allowed inside another.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
