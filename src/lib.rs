//! restamp rolls a workload exactly once when the config that it reads changes.
//!
//! The modules are the boxes of docs/how-it-works.md, and imports point one way:
//! `cli` → `webhook`, `controller` → `reload` → `cluster` → `ops` → `rules`.
//!
//! The product is the binary. This library exists for its tests and is not a stable API.

pub mod agent;
pub mod cli;
pub mod cluster;
pub mod controller;
#[cfg(test)]
mod fuzz;
pub mod model;
pub mod ops;
pub mod reload;
pub mod rules;
mod serve;
pub mod webhook;
