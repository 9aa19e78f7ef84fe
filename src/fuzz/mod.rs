//! Fuzz targets for the parsers that restamp has of its own. docs/testing.md says how to fuzz it.

mod findings;
mod mutations;
mod seeds;
mod streams;
mod targets;
mod world;
