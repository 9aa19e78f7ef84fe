//! Reloading and evicting, as far as they can be shown with no kubelet. tests/e2e has the rest.

mod evict;
mod fallback;
mod helper;
mod http;
mod sidecar;
mod stage;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
