//! The controller: a change to what a pod reads costs exactly one rollout, and nothing else costs any.

mod adoption;
mod changes;
mod encodings;
mod missing;
mod neighbours;
mod process;
mod recovery;
mod references;
mod scope;
mod settings;

use restamp_testkit::{Namespace, Proxy, Restamp, RestampBuilder};

const RESTAMP: &str = env!("CARGO_BIN_EXE_restamp");

/// A namespace served by the restamp that most tests share.
fn namespace() -> Namespace {
    Restamp::shared(RESTAMP).plane().namespace()
}

/// A namespace that no restamp serves yet, and the options of one that serves it alone.
fn private_namespace() -> (Namespace, RestampBuilder) {
    Restamp::private(RESTAMP)
}

/// A namespace whose own restamp reaches the API server through a proxy.
fn proxied_namespace() -> (Namespace, Proxy, Restamp) {
    let (ns, options) = private_namespace();
    let proxy = Proxy::start(ns.plane());
    let restamp = options.via(proxy.url()).start();
    (ns, proxy, restamp)
}
