//! Whether a rollout had a cause, judged by what the workload's pods were given.

use std::time::{Duration, Instant};

/// Kubernetes keeps whole seconds, so restamp cannot order a start and a change that are closer.
const DOUBT: Duration = Duration::from_secs(2);

/// A change to a value that the workload reads.
pub struct Change {
    pub at: Instant,
    pub pods: Pods,
}

/// What a workload's pods held when a value changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    None,
    TheNewValue,
    AnotherValue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    PodHeldOtherValues,
    ContainerStartedNearTheChange,
    /// It had no pod to restart.
    ChangeWithNoPods,
}

/// One workload's changes and container starts.
///
/// Each change excuses one rollout at most. Otherwise the pods of a rollout, which start near its
/// change, would excuse a second one.
#[derive(Default)]
pub struct Account {
    /// The changes that no rollout has followed, oldest first.
    pub undelivered: Vec<Change>,
    pub starts: Vec<Instant>,
}

impl Account {
    /// Books a rollout that no user asked for. An error says why it is spare.
    pub fn roll(&mut self, now: Instant) -> Result<Cause, &'static str> {
        if self.undelivered.is_empty() {
            return Err("nothing has changed since its last rollout");
        }
        let cause = self.cause();
        self.undelivered.remove(0);
        // The rollout may have been decided before the latest changes were made.
        self.undelivered.retain(|change| now < change.at + DOUBT);
        cause.ok_or("its pods were all given the present values")
    }

    fn cause(&self) -> Option<Cause> {
        let changes = &self.undelivered;
        let is_near = |change: &Change| {
            self.starts.iter().any(|&start| start < change.at + DOUBT && change.at < start + DOUBT)
        };
        let has_had_no_pods = |change: &Change| {
            change.pods == Pods::None && self.starts.iter().all(|&start| start < change.at)
        };
        if changes.iter().any(|change| change.pods == Pods::AnotherValue) {
            Some(Cause::PodHeldOtherValues)
        } else if changes.iter().any(is_near) {
            Some(Cause::ContainerStartedNearTheChange)
        } else if changes.iter().any(has_had_no_pods) {
            Some(Cause::ChangeWithNoPods)
        } else {
            None
        }
    }
}

#[test]
fn a_change_excuses_one_rollout_unless_every_pod_clearly_started_after_it() {
    let changed = Instant::now();
    let after = |seconds| changed + Duration::from_secs(seconds);
    for (pods, start, expected) in [
        (Pods::AnotherValue, None, Some(Cause::PodHeldOtherValues)),
        (Pods::None, Some(1), Some(Cause::ContainerStartedNearTheChange)),
        (Pods::None, None, Some(Cause::ChangeWithNoPods)),
        (Pods::None, Some(3), None),
        (Pods::TheNewValue, None, None),
    ] {
        let undelivered = vec![Change { at: changed, pods }];
        let mut account = Account { undelivered, starts: Vec::from_iter(start.map(after)) };
        assert_eq!(account.roll(after(4)).ok(), expected);
        assert!(account.roll(after(5)).is_err());
    }
}
