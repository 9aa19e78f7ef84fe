//! What an audit keeps of each running pod.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    cli::target::Subject,
    model::{Name, references::Reference, source_id::SourceId, workload::pod::Pod},
};

/// What one pod has read, and who owns it.
pub struct PodReads {
    /// The pod itself, if nothing owns it.
    pub owner: Subject,
    /// Each with the time at which its container started.
    pub reads: Vec<(Reference, Timestamp)>,
    /// By source, the copies that it reads instead.
    pub copies: BTreeMap<SourceId, Name>,
}

impl PodReads {
    /// `None` for a pod on its way out.
    pub fn of(pod: &Pod) -> Option<Self> {
        if pod.is_leaving() {
            return None;
        }
        let mut owner = Subject::of("Pod", &pod.0);
        if let Some((kind, name)) = pod.owner() {
            owner = Subject { kind: kind.into(), name: name.into(), ..owner };
        }
        let with_start = |reference: Reference| {
            pod.started(&reference.container).map(|started| (reference, started))
        };
        Some(Self {
            owner,
            copies: pod.copies(),
            reads: pod.references().into_iter().filter_map(with_start).collect(),
        })
    }
}
