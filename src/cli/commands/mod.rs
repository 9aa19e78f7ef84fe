//! One module for each command. What they share is in the folder above.

pub mod audit;
pub mod brake;
pub mod doctor;
pub mod explain;
pub mod graph;
pub mod history;
pub mod plan;
pub mod rollback;
pub mod status;
pub mod uninstall;
pub mod wait;
