//! A real, throwaway Kubernetes control plane with restamp on it, behind a synchronous API.
//!
//! ```no_run
//! use restamp_testkit::{Restamp, deployment};
//!
//! # let binary = "restamp"; // env!("CARGO_BIN_EXE_restamp") in an integration test
//! let ns = Restamp::shared(binary).plane().namespace();
//! let config = ns.config_map("app", &[("level", "info")]);
//! let web = ns.create(deployment("web").env_from("configmap/app"));
//!
//! config.set("level", "debug");
//! ns.expect_rollouts(&[(&web, 1)]); // one, and no more once restamp has dealt with everything
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | share one restamp among a binary's tests, a namespace each | [`Restamp::shared`] |
//! | kill, restart or configure a restamp | [`Restamp::private`] |
//! | run two replicas behind a balancer | [`Pair`] |
//! | restart the API server, or run a restamp over a whole cluster | [`ControlPlane::builder`] |
//! | send any request | [`Api`], [`ControlPlane::kubectl`] |
//! | change a namespace's setting, or rights, and wait for caches | [`Namespace::configure`], [`ControlPlane::wait_until_rights_apply`] |
//! | restore etcd from a backup | [`ControlPlane::snapshot`], [`ControlPlane::restore`] |
//! | let rollouts finish or fail, or restart a container | [`FakeKubelet`] |
//! | crash pods, lose or drain a node, or scale as an autoscaler | [`Trouble`], [`Node`], [`Autoscaler`] |
//! | see what running pods were given | [`Workload::held`], [`Workload::wait_until_holding`] |
//! | delay, fail or count restamp's requests | [`Proxy`] |
//! | add a second mutating webhook | [`Mutator`] |
//! | run helm, kustomize and others | [`tool`], [`Process`] |
//!
//! Whatever goes wrong panics, and a failing test prints restamp's logs. Child processes and their
//! files go away when the test process does, even if it is killed.

mod access;
mod api;
mod audit;
mod autoscaler;
mod kubelet;
mod manifest;
mod mutator;
mod namespace;
mod network;
mod object;
mod pki;
mod plane;
mod process;
mod prometheus;
pub mod protobuf;
mod proxy;
mod restamp;
mod runtime;
mod server;
mod tools;
mod volume;
mod wait;

pub use api::{Api, Response, Watch, collection_of, path, path_of};
pub use audit::AuditEntry;
pub use autoscaler::Autoscaler;
pub use kubelet::{FakeKubelet, Inflicted, Node, PodState, Pods, Trouble, Values};
pub use manifest::{Manifest, config_map, daemon_set, deployment, documents, secret, stateful_set};
pub use mutator::{Mutator, Order};
pub use namespace::Namespace;
pub use network::isolate;
pub use object::{Event, Object, Source, Workload, is_healthy, is_ready, rollouts_of};
pub use pki::{Authority, Identity};
pub use plane::{ControlPlane, ControlPlaneBuilder, Snapshot};
pub use process::{Output, Process, Scratch, free_port, run};
pub use prometheus::Prometheus;
pub use proxy::{ApiRequest, Fault, Injected, Proxy};
pub use restamp::{Balancer, Metrics, Pair, Replica, Restamp, RestampBuilder};
pub use runtime::{block_on, runtime};
pub use serde_json::{Value, json};
pub use tools::{FRUGAL_GO, repository, tool};
pub use volume::publish;
pub use wait::{
    PATIENCE, try_wait_within, until_not_overtaken, wait_for, wait_for_eq, wait_for_the_clock,
    wait_until, wait_until_clearly_later, wait_within,
};

/// On the pod template. Spelt out again here, so that renaming it in the product fails tests.
pub const STAMP: &str = "restamp.dev/checksum";
/// On the pod template: the copy that its pods read in place of each source.
pub const PINS: &str = "restamp.dev/pins";
/// The label of a pinned copy.
pub const COPY: &str = "restamp.dev/copy";
/// On the workload: the config that its pods were given.
pub const LEDGER: &str = "restamp.dev/state";
/// On the workload: the controller's last action, and what waits.
pub const STATUS: &str = "restamp.dev/status";
/// A label on a namespace, an annotation on a workload.
pub const ENABLED: &str = "restamp.dev/enabled";
