//! restamp rolls a workload exactly once when the config that it reads changes.
//!
//! The product is the binary, and [`cli::main`] is all that this library offers.
//! docs/how-it-works.md says what each module is for.

mod agent;
pub mod cli;
mod cluster;
mod controller;
#[cfg(test)]
mod fuzz;
mod model;
mod ops;
mod reload;
mod rules;
mod serve;
mod webhook;
