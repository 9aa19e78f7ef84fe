//! Annotations that the controller keeps in memory in place of writing them.

use crate::model::{
    digest::Digest,
    workload::{Annotations, Workload},
};

/// Annotations that were not written, under `--observe`, for lack of room, or because writing them
/// would have rolled pods.
///
/// Going on as if they had been means that a later change is still noticed.
#[derive(Clone)]
pub struct Assumed {
    pub annotations: Annotations,
    /// Nothing of them was written. Otherwise as much was as had room.
    pub is_unrecorded: bool,
    stored: Annotations,
    template: Digest,
}

impl Assumed {
    pub fn new(workload: &Workload, annotations: Annotations) -> Box<Self> {
        let (stored, template) = (workload.annotations.clone(), workload.template);
        Box::new(Self { annotations, is_unrecorded: true, stored, template })
    }

    /// For a workload that has been written with as much of the annotations as it has room for.
    pub fn beyond(written: &Workload, annotations: Annotations) -> Box<Self> {
        Box::new(Self { is_unrecorded: false, ..*Self::new(written, annotations) })
    }

    /// Assumed annotations lapse when the template or the stored ones change.
    pub fn holds_for(&self, workload: &Workload) -> bool {
        self.template == workload.template && self.stored == workload.annotations
    }
}

/// The annotations to reason from.
pub fn annotations<'a>(workload: &'a Workload, assumed: Option<&'a Assumed>) -> &'a Annotations {
    let assumed = assumed.filter(|assumed| assumed.holds_for(workload));
    assumed.map_or(&workload.annotations, |assumed| &assumed.annotations)
}
