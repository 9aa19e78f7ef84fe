//! Pacing, on a real API server whose pods a fake kubelet makes ready, crashing or slow.

#[path = "../running/balancer.rs"]
mod balancer;
mod brake;
mod canaries;
mod cannot_move;
mod expiry;
mod fleet;
mod nodes;
mod notifications;
#[path = "../running/pair.rs"]
#[expect(dead_code, reason = "no fault is injected here")]
mod pair;
mod scene;
mod schedules;
mod slots;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
