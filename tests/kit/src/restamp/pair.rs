//! Two replicas behind a balancer, each reaching the API server through a fault proxy of its own.

use crate::{Balancer, ControlPlane, Proxy, Restamp, RestampBuilder, wait_for};

pub struct Replica {
    pub restamp: Restamp,
    pub proxy: Proxy,
}

pub struct Pair {
    pub replicas: [Replica; 2],
    pub balancer: Balancer,
}

impl Replica {
    pub fn leads(&self) -> bool {
        self.restamp.is_running() && self.restamp.metrics().sum("restamp_leader", &[]) == 1.0
    }
}

impl Pair {
    /// Starts both at once, so that they race to create the key, the certificate and the Lease.
    pub fn start(plane: &ControlPlane, options: impl Fn(usize) -> RestampBuilder) -> Self {
        let balancer = Balancer::start();
        let replicas = [0, 1].map(|number| {
            let proxy = Proxy::start(plane);
            let restamp = options(number).flag("--url", &balancer.url).via(proxy.url()).spawn();
            balancer.add(&restamp);
            Replica { restamp, proxy }
        });
        for replica in &replicas {
            replica.restamp.wait_ready();
            balancer.wait_for(&replica.restamp, true);
        }
        Self { replicas, balancer }
    }

    /// The leader and the other one, once there is exactly one leader.
    pub fn roles(&self) -> (&Replica, &Replica) {
        let [a, b] = &self.replicas;
        wait_for("one leader", || match (a.leads(), b.leads()) {
            (true, false) => Some((a, b)),
            (false, true) => Some((b, a)),
            _ => None,
        })
    }
}
