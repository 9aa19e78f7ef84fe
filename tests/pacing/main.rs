//! Pacing, on a real API server whose pods a fake kubelet makes ready, crashing or slow.

mod brake;
mod canaries;
mod cannot_move;
mod expiry;
mod fleet;
mod nodes;
mod notifications;
mod scene;
mod schedules;
mod slots;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
