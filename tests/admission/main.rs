//! The webhook: which stamp and ledger each kind of write ends up with, and what it is warned of.

mod conditions;
mod other_webhooks;
mod reapplies;
mod releases;
mod reviews;
mod room;
mod stale_namespace;
mod undo;
mod warnings;
mod writers;

use restamp_testkit::{Manifest, Namespace, Proxy, Restamp, Source, Value, Workload, deployment};

const RESTAMP: &str = env!("CARGO_BIN_EXE_restamp");

/// A namespace served by the restamp that most tests share.
fn namespace() -> Namespace {
    Restamp::shared(RESTAMP).plane().namespace()
}

/// A namespace whose own restamp reaches the API server through a proxy.
fn proxied_namespace() -> (Namespace, Proxy, Restamp) {
    let (ns, options) = Restamp::private(RESTAMP);
    let proxy = Proxy::start(ns.plane());
    let restamp = options.via(proxy.url()).start();
    (ns, proxy, restamp)
}

/// The workload of most tests, as it stands in its author's repository.
fn web() -> Manifest {
    deployment("web").env_from("configmap/app")
}

/// The source that [`web`] reads.
fn app_config(ns: &Namespace) -> Source {
    ns.config_map("app", &[("key", "1")])
}

/// Keeps the controller from acting, so that whatever happens is the webhook's doing.
fn with_long_quiet_period(manifest: Manifest) -> Manifest {
    manifest.annotation(QUIET_PERIOD, "1h")
}

const QUIET_PERIOD: &str = "restamp.dev/quiet-period";

/// Stamp, ledger and status.
fn records(workload: &Workload) -> (Option<String>, Option<String>, Value) {
    (workload.stamp(), workload.ledger(), workload.status())
}
