//! The command line, run as a user would run it. `INSTA_UPDATE=always` rewrites the snapshots.

mod audit;
mod brake;
mod doctor;
mod explain;
mod findings;
mod graph;
mod habits;
mod halts;
mod history;
mod manifests;
mod plan_cluster;
mod plan_files;
mod plan_gaps;
mod scene;
mod states;
mod status;
mod support;
mod teams;
mod uninstall;
mod wait;
