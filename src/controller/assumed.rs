//! Records that the controller keeps in memory in place of writing them.

use crate::model::{
    digest::Digest,
    workload::{Records, Workload},
};

/// Records that were not written, under `--observe`, for lack of room, or because writing them
/// would have rolled pods.
///
/// Going on as if they had been means that a later change is still noticed.
#[derive(Clone)]
pub struct Assumed {
    pub records: Records,
    /// Nothing of them was written. Otherwise as much was as had room.
    pub is_unrecorded: bool,
    stored: Records,
    template: Digest,
}

impl Assumed {
    pub fn new(workload: &Workload, records: Records) -> Box<Self> {
        let (stored, template) = (workload.records.clone(), workload.template);
        Box::new(Self { records, is_unrecorded: true, stored, template })
    }

    /// For a workload that has been written with as much of the records as it has room for.
    pub fn beyond(written: &Workload, records: Records) -> Box<Self> {
        Box::new(Self { is_unrecorded: false, ..*Self::new(written, records) })
    }

    /// Assumed records lapse when the template or the stored ones change.
    pub fn holds_for(&self, workload: &Workload) -> bool {
        self.template == workload.template && self.stored == workload.records
    }
}

/// The records to reason from.
pub fn records<'a>(workload: &'a Workload, assumed: Option<&'a Assumed>) -> &'a Records {
    let assumed = assumed.filter(|assumed| assumed.holds_for(workload));
    assumed.map_or(&workload.records, |assumed| &assumed.records)
}
