//! Pacing, on a real API server whose pods a fake kubelet makes ready, crashing or slow.

mod blame;
mod brake;
mod canaries;
mod cannot_move;
mod expiry;
mod first_pod;
mod fleet;
mod halts;
mod key;
mod loops;
mod nodes;
mod notifications;
mod proof;
mod receivers;
mod records;
mod scene;
mod schedules;
mod slots;
mod waves;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
