//! restamp judges by what running pods were given: it replaces those that hold a wrong value, and
//! leaves the others alone. So do these tests, by the fake kubelet's record.

mod downtime;
mod failed_releases;
mod late_sources;
mod new_pods;
mod odd_objects;
mod reverts;
mod scene;
mod survivors;
mod undo;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
