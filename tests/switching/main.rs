//! The annotations of Reloader and Wave, understood as they stand.

mod alongside;
mod selection;
mod warnings;

use std::sync::LazyLock;

use restamp_testkit::{ControlPlane, Namespace, Restamp};

const AUTO: &str = "reloader.stakater.com/auto";
const RELOAD_CONFIG_MAPS: &str = "configmap.reloader.stakater.com/reload";
const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
const WAVE: &str = "wave.pusher.com/update-on-config-change";

/// Installed as docs/migrating.md says.
static RESTAMP: LazyLock<Restamp> = LazyLock::new(|| {
    let restamp = Restamp::builder(env!("CARGO_BIN_EXE_restamp"), &ControlPlane::start());
    restamp.flag("--unlabelled", "opt-in").flag("--lease-duration", "60s").start()
});

fn namespace(label: Option<&str>) -> Namespace {
    RESTAMP.plane().namespace_labelled(label)
}
