//! What is shipped around the binary: the chart, the kustomize base, and the monitoring files.

mod applying;
mod chart;
mod installation;
mod monitoring;
mod other_webhooks;
mod pinning;
mod pod;
mod policy;
mod records;
mod rendering;
mod replace_policy;
mod rights;
mod running;
