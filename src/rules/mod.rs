//! The decisions, as pure functions: values and `now` go in, a decision with its reason comes out.
//!
//! Nothing here has a client or a clock, and nothing here imports from anywhere but `model`.

pub mod admission;
pub mod advice;
pub mod gates;
pub mod holdings;
pub mod pacing;
pub mod pods;
pub mod protection;
pub mod quiet;
pub mod reconcile;
pub mod reload;
pub mod rename;
pub mod state;
pub mod sweep;
