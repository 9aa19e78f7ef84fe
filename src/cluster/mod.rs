//! Everything that talks to the API server, and the index that the watches keep.

pub mod api;
pub mod clients;
pub mod connection;
pub mod copier;
pub mod events;
pub mod feeds;
pub mod fetcher;
pub mod frames;
pub mod index;
pub mod installations;
pub mod key;
pub mod lease;
pub mod pods;
pub mod protobuf;
pub mod resource;
pub mod retry;
pub mod watch;
