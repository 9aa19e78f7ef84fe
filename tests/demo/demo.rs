//! `make demo` and `make playground`: restamp on a throwaway control plane.
//!
//! Every figure printed is read back from the API server, and one that breaks restamp's promise
//! fails the run. The kit removes the servers and their files however this process ends.

mod first_pod;
mod fleet;
mod narrator;
mod playground;
mod shop;

use std::{path::PathBuf, time::Instant};

use clap::Parser;
use restamp_testkit::{ControlPlane, Restamp};

use crate::{narrator::Narrator, shop::Shop};

/// Both are shorter than the defaults of 10s and 30s, to keep the demo moving.
const QUIET_PERIOD: &str = "2s";
const CANARY_SOAK: &str = "2s";

#[derive(Parser)]
struct Arguments {
    /// The restamp binary
    #[arg(long, env = "RESTAMP_BIN")]
    restamp: PathBuf,
    /// Set up the sample app, print a kubeconfig, and keep the cluster until Ctrl-C
    #[arg(long)]
    playground: bool,
}

fn main() {
    let arguments = Arguments::parse();
    let started = Instant::now();
    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
    let plane = ControlPlane::start();
    let restamp = Restamp::builder(arguments.restamp, &plane)
        .with_shipped_timeout()
        .flag("--quiet-period", QUIET_PERIOD)
        .with_first_pods()
        .allow_pin()
        .flag("--canary-soak", CANARY_SOAK)
        .without("--log-level")
        .start();
    let version = plane.api().get("/version").ok()["gitVersion"].take();
    println!(
        "Kubernetes {} and restamp (quiet period {QUIET_PERIOD}, soak {CANARY_SOAK}) are up after {:.1?}.",
        version.as_str().unwrap_or_default(),
        started.elapsed()
    );
    println!("There is no node: a stand-in for the kubelet reports on the pods.");

    let mut narrator = Narrator::default();
    let shop = Shop::open(&plane, &mut narrator);
    if arguments.playground {
        playground::keep_open(&restamp, &shop);
    } else {
        shop.tour(&restamp, &mut narrator);
        first_pod::contain_a_bad_change(&restamp, &mut narrator);
        fleet::survive_a_bad_change(&restamp, &mut narrator);
        println!("\nDone in {:.0?}. To try it by hand: make playground", started.elapsed());
    }
}
