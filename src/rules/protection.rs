//! What would contain a bad value for a workload.

use super::pacing::first_pod;
use crate::model::{settings::Settings, workload::Workload};

/// The words for [`Protection`], in `status` and in a metric. The last stands for none of the others.
pub const WORDS: [&str; 4] = ["first-pod", "pins", "alerts", "nothing"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    pub first_pod: bool,
    pub pins: bool,
    pub alerts: bool,
}

/// Why a workload can have no first pod, if it cannot.
pub fn no_first_pod(
    workload: &Workload,
    settings: &Settings,
    has_canaries: bool,
) -> Option<&'static str> {
    match has_canaries {
        true => first_pod::way(workload, settings).err(),
        false => Some("restamp runs with --canaries=0"),
    }
}

impl Protection {
    pub fn of(workload: &Workload, no_first_pod: Option<&str>, alerts: bool) -> Self {
        let pins = !workload.annotations.present_pins().is_empty();
        Self { first_pod: no_first_pod.is_none(), pins, alerts }
    }

    /// Empty if nothing protects it.
    pub fn words(self) -> impl Iterator<Item = &'static str> {
        let all = WORDS.into_iter().zip([self.first_pod, self.pins, self.alerts]);
        all.filter(|(_, is_on)| *is_on).map(|(word, _)| word)
    }
}
