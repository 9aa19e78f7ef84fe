//! restamp in operation: a failing API server, two replicas, certificates, limits and least rights.

mod bounds;
mod certificate_files;
mod certificates;
mod faults;
mod footprint;
mod key;
mod metrics;
mod overlap;
mod replicas;
mod rights;
mod scene;
mod traffic;
mod watches;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
