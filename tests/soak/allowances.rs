//! The physical limits, which are all that the soak lets pass, and the rules that it checks.
//!
//! Each use of a limit is counted, and the run prints the counts.

/// What no controller could do better, given what Kubernetes tells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Kubernetes keeps whole seconds, so a start and a change that are closer have no order. Each
    /// such change excuses one rollout.
    WholeSeconds,
    /// Kubernetes keeps no earlier versions of a source. If one is written and a container starts
    /// while nobody watches, a change and its revert cannot be ruled out. Each such fault excuses one
    /// rollout.
    Unwatched,
    /// A restore of etcd forgets what running pods were given. It excuses one rollout.
    EtcdRestored,
    /// A webhook that is down or cannot read the config cannot fold it into a user's new image, so the
    /// two cost two rollouts.
    ReleaseNotAdmitted,
    /// An undo that no replica admits looks like a lost stamp, and is rolled forward.
    UndoNotAdmitted,
    /// A pinned pod that no replica admits reads its source, and so can get a bad value.
    PodNotAdmitted,
    /// A full replace that no replica admits loses the stamp, and Kubernetes rolls at once. So users
    /// hold those back during a kill.
    ReplaceNotAdmitted,
    /// Where there can be no first pod, only a rollout could show that an outage was to blame for a
    /// value's failure, and that would take down a workload which is well. So a person releases it.
    Untried,
    /// A Deployment whose last pod has gone with its node has none to set aside, and none to lose.
    /// So its rollout is the trial.
    NoPodToKeep,
}

/// What restamp should do about troubles and bad values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// A pod that is unscheduled, without its image or evicted says nothing about a value, and nor do
    /// a workload's counts.
    E1,
    /// Pods that come and go, or one that is sick, neither blame a value nor keep it from being proven.
    E3,
    /// Crashes that end by themselves are no verdict.
    E4,
    /// A value is not to blame if a pod on the old config fails too.
    E5,
    /// A bad value costs a Deployment no rollout and no rollback, since one extra pod tries it first.
    F1,
    /// restamp takes back only a value that the workload never proved.
    G1,
    /// In a pinned namespace every workload is protected, whether or not it has rolled since.
    P1,
}
