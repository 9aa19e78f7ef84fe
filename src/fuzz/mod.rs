//! Untrusted text: settings, ledgers, statuses and reviews. docs/testing.md says how to fuzz it.

mod findings;
mod mutations;
mod seeds;
mod targets;
mod world;
