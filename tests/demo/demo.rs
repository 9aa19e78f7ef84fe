//! `make demo` and `make playground`: restamp on a throwaway control plane.
//!
//! Every figure printed is read back from the API server, and one that breaks restamp's promise
//! fails the run. The kit removes the servers and their files however this process ends.

mod example;
mod first_pod;
mod fleet;
mod narrator;
mod picture;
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
    /// Set up the example, print a kubeconfig, and keep the cluster until Ctrl-C
    #[arg(long)]
    playground: bool,
    /// Break the example, and draw what the commands print into this SVG file
    #[arg(long, conflicts_with = "playground")]
    picture: Option<PathBuf>,
}

fn main() {
    let arguments = Arguments::parse();
    let started = Instant::now();
    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
    let plane = ControlPlane::start();
    let is_tour = !arguments.playground && arguments.picture.is_none();
    let options = Restamp::builder(arguments.restamp, &plane).with_shipped_timeout();
    let mut options = options.with_defaults().allow_pin().without("--log-level");
    let mut settings = "default settings".to_owned();
    if is_tour {
        options = options.flag("--quiet-period", QUIET_PERIOD).flag("--canary-soak", CANARY_SOAK);
        settings = format!("quiet period {QUIET_PERIOD}, soak {CANARY_SOAK}");
    }
    let restamp = options.start();
    let version = plane.api().get("/version").ok()["gitVersion"].take();
    println!(
        "Kubernetes {} and restamp ({settings}) are up after {:.1?}.",
        version.as_str().unwrap_or_default(),
        started.elapsed()
    );
    println!("There is no node: a stand-in for the kubelet reports on the pods.");

    if let Some(file) = &arguments.picture {
        picture::draw(&restamp, file);
    } else if arguments.playground {
        playground::keep_open(&restamp);
    } else {
        let mut narrator = Narrator::default();
        let shop = Shop::open(&plane, &mut narrator);
        shop.tour(&restamp, &mut narrator);
        first_pod::contain_a_bad_change(&restamp, &mut narrator);
        fleet::survive_a_bad_change(&restamp, &mut narrator);
        println!("\nDone in {:.0?}. To try it by hand: make playground", started.elapsed());
    }
}
