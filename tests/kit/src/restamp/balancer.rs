//! A stand-in for the Service in front of the replicas: TCP, in turns, following `/readyz`.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::{Api, Restamp, block_on, runtime, wait_until};

const PROBE_PERIOD: Duration = Duration::from_millis(100);

struct Endpoint {
    address: String,
    is_ready: AtomicBool,
}

type Endpoints = Arc<Mutex<Vec<Arc<Endpoint>>>>;

/// As with kube-proxy, a connection stays with its replica, and one that is refused is not retried.
pub struct Balancer {
    pub url: String,
    endpoints: Endpoints,
    task: JoinHandle<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let endpoints = Endpoints::default();
        Self { url, task: runtime().spawn(relay(listener, endpoints.clone())), endpoints }
    }

    pub fn port(&self) -> u16 {
        self.url
            .rsplit(':')
            .next()
            .and_then(|port| port.parse().ok())
            .expect("its URL ends in a port")
    }

    pub fn add(&self, replica: &Restamp) {
        self.add_address(replica.address(), replica.ops().clone());
    }

    /// Adds a replica by its webhook's host and port, and a client of its `/readyz`.
    pub fn add_address(&self, address: String, ops: Api) {
        let endpoint = Arc::new(Endpoint { address, is_ready: false.into() });
        let weak = Arc::downgrade(&endpoint);
        self.endpoints.lock().push(endpoint);
        thread::spawn(move || probe(&weak, &ops));
    }

    /// Waits until `replica` is, or is no longer, given new connections.
    pub fn wait_for(&self, replica: &Restamp, is_ready: bool) {
        let address = replica.address();
        wait_until("the balancer to follow /readyz", || {
            let endpoints = self.endpoints.lock();
            let endpoint = endpoints.iter().find(|endpoint| endpoint.address == address).unwrap();
            endpoint.is_ready.load(Ordering::Relaxed) == is_ready
        });
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn probe(endpoint: &Weak<Endpoint>, ops: &Api) {
    while let Some(endpoint) = endpoint.upgrade() {
        endpoint.is_ready.store(ops.get("/readyz").is_ok(), Ordering::Relaxed);
        thread::sleep(PROBE_PERIOD);
    }
}

async fn relay(listener: TcpListener, endpoints: Endpoints) {
    for turn in 0.. {
        let Ok((mut caller, _)) = listener.accept().await else { continue };
        let Some(endpoint) = choose(&endpoints.lock(), turn) else { continue };
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(&endpoint.address).await?;
            caller.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            copy_bidirectional(&mut caller, &mut replica).await
        });
    }
}

/// With none ready, any will do: under `--url` a replica is ready only once it has been called.
fn choose(all: &[Arc<Endpoint>], turn: usize) -> Option<Arc<Endpoint>> {
    let ready: Vec<_> =
        all.iter().filter(|endpoint| endpoint.is_ready.load(Ordering::Relaxed)).cloned().collect();
    let candidates = if ready.is_empty() { all } else { &ready };
    candidates.get(turn.checked_rem(candidates.len())?).cloned()
}
