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
    stored: Records,
    template: Digest,
}

impl Assumed {
    pub fn new(workload: &Workload, records: Records) -> Box<Self> {
        Box::new(Self { records, stored: workload.records.clone(), template: workload.template })
    }
}

/// The records to reason from. Assumed ones lapse when the template or the stored ones change.
pub fn records<'a>(workload: &'a Workload, assumed: Option<&'a Assumed>) -> &'a Records {
    assumed
        .filter(|assumed| {
            assumed.template == workload.template && assumed.stored == workload.records
        })
        .map_or(&workload.records, |assumed| &assumed.records)
}
