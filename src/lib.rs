//! restamp rolls a workload exactly once when the config that it reads changes.
//!
//! The product is the binary, and [`cli::main`] is all that this library offers.
//! Imports point one way, down this table.
//!
//! | module | job |
//! | --- | --- |
//! | `cli` | the commands, and what they share |
//! | `serve` | start-up, listeners and shutdown |
//! | `agent` | what runs in users' pods: the sidecar and the helper |
//! | `webhook` | reviews, patches, certificates |
//! | `controller` | a queue with no I/O and no clock, and the loop that performs its jobs |
//! | `reload` | acting on running pods |
//! | `cluster` | requests, watches, encodings, the index, Events, the Lease |
//! | `ops` | probes, metrics, logs, notifications |
//! | `rules` | the decisions. Values and `now` go in, and a decision comes out with its reason |
//! | `model` | the nouns: sources, workloads, pods, settings, the ledger, the status, records |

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
