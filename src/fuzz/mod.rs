//! Fuzz targets for the parsers that restamp has of its own.
//!
//! The library exports none of them. To fuzz one, make this module public in a scratch copy of the
//! crate, and remove `cfg(test)` from it and from what it imports. Call the target from
//! libfuzzer-sys's `fuzz_target!`, starting from the inputs in `seeds`. Keep any input that breaks
//! one as a test in `findings`.

mod findings;
mod mutations;
mod seeds;
mod streams;
mod targets;
mod world;
