//! The physical limits: all that the oracle excuses, and all that the harness does for a person.
//!
//! Each is something that no controller could know or do.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    WholeSeconds,
    Unwatched,
    Latency,
    AfterSoak,
    CutShort,
    AllKeysAtOnce,
    ReadsLive,
    OnDelete,
    BrokenRelease,
    Undone,
    Unwarned,
    NoFirstPod,
    Untried,
}

impl Limit {
    pub fn why(self) -> &'static str {
        match self {
            Self::WholeSeconds => {
                "a pod started too near a write for Kubernetes' times to say which came first"
            }
            Self::Unwatched => "a pod started, and its source was written, while nobody watched",
            Self::Latency => "a status cannot change before restamp has heard of the cause",
            Self::AfterSoak => "nothing shows that a value is bad until it fails, after the soak",
            Self::CutShort => {
                "a person or a trouble ended a trial before its failure could be seen"
            }
            Self::AllKeysAtOnce => {
                "a pod takes all its keys at once, so the repair of one brings the others along"
            }
            Self::ReadsLive => {
                "a container that starts unpinned reads the value in force, good or bad"
            }
            Self::OnDelete => "under OnDelete only a person replaces pods; the harness does",
            Self::BrokenRelease => {
                "a StatefulSet waits for a person to delete the pod of a broken release; the harness does"
            }
            Self::Unwarned => {
                "alerts cannot tell a bad value from a good one while all pods err, or Prometheus stays away"
            }
            Self::NoFirstPod => {
                "with no room, image, budget or strategy for a first pod, only the rollout can try a value"
            }
            Self::Untried => {
                "with no first pod, only an outage could show that a value has started to work; the harness releases it"
            }
            Self::Undone => "a person's undo stands until they release again; the harness does",
        }
    }
}
