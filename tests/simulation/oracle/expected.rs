//! The checks that restamp fails today, each with the rule that will fix it.
//!
//! A mark expects the findings of its check that have all its facts, and the first that fits counts.
//! One that no longer fires on the fixed seeds fails the run, so it goes with its fix. Add none for a
//! new failure: fix that.

use super::{Check, Check::*, Fact, Fact::*};
use crate::world::truth::Cause::*;

pub struct Mark {
    /// docs/testing.md says what each stands for.
    pub rule: &'static str,
    pub check: Check,
    pub facts: &'static [Fact],
    pub what: &'static str,
}

const fn mark(
    rule: &'static str,
    check: Check,
    facts: &'static [Fact],
    what: &'static str,
) -> Mark {
    Mark { rule, check, facts, what }
}

#[rustfmt::skip]
pub static MARKS: &[Mark] = &[
    mark("E1", Blame, &[Hit(NoImage)], "a failed pull is blamed on the value"),
    mark("E1", Blame, &[Hit(NoRoom)], "an unscheduled pod is blamed on the value"),
    mark("E1", Blame, &[Hit(DeadNode)], "a dead node is blamed on the value"),
    mark("E1", Missed, &[RolledBack, Hit(NoImage)], "a failed pull takes a value back for good"),
    mark("E1", Missed, &[RolledBack, Hit(NoRoom)], "an unscheduled pod takes a value back for good"),
    mark("E1", Missed, &[Dropped], "a broken release halts a value for good, once it stops reading it"),
    mark("E1", Spread, &[Hit(BadTemplate), Hit(Release)], "a value that a release failed to deliver rides along with another key"),
    mark("E2", Blame, &[Hit(ScaleDown)], "scaling keeps a soak from ending, until the timeout"),
    mark("E2", Missed, &[RolledBack, Misjudged, Hit(ScaleDown)], "scaling takes a value back for good"),
    mark("E3", FalseCurrent, &[Short], "a sick pod hides the failure of the others"),
    mark("E3", FalseCurrent, &[CrashedBefore], "an earlier crash hides a failure"),
    mark("E3", FalseWait, &[Short], "a sick pod lets wait pass on a bad value"),
    mark("E3", FalseWait, &[CrashedBefore], "an earlier crash lets wait pass on a bad value"),
    mark("E3", FalseWait, &[Unsettled], "wait passes a workload that was broken or busy, and has not soaked"),
    mark("E3", LeftBroken, &[Short], "a sick pod prevents a rollback"),
    mark("E3", Missed, &[RolledBack, Hit(Sickness)], "a sick pod takes a value back for good"),
    mark("E3", Missed, &[RolledBack, Short], "trouble that was there before takes a value back for good"),
    mark("E3", Spread, &[Short], "a reader with a sick pod is no canary, and takes the value anyway"),
    mark("E3", Spread, &[CrashedBefore], "a reader that crashed earlier is no canary, and takes the value anyway"),
    mark("E3", Wave, &[Short], "a reader with a sick pod holds up no higher wave"),
    mark("E4", Blame, &[Hit(Restart)], "two restarts far apart are a verdict"),
    mark("E4", Missed, &[RolledBack, Hit(FalseStart)], "two crashes at the start take a value back for good"),
    mark("E5", LeftBroken, &[Hit(Outage)], "an outage during a trial leaves a bad value in place"),
    mark("E5", Missed, &[RolledBack, Hit(Outage)], "an outage takes a value back for good"),
    mark("E5", Missed, &[RolledBack, Hit(BadValue)], "a good value that came with a bad one stays out after the fix"),
    mark("E6", FalseCurrent, &[Late], "a victim counts as cured between two late crashes"),
    mark("E6", Spread, &[SeveralBad], "a second bad key makes room for more victims of the first"),
    mark("E6", Spread, &[Hit(Undo)], "undoing a victim makes room for more"),
    mark("E8", FalseWait, &[SoakedElsewhere], "wait passes on a proof from another program"),
    mark("E8", FalseWait, &[Hit(ScaleDown)], "a rollout that was scaled away is no longer watched"),
    mark("E8", FalseWait, &[Overtaken], "wait passes a rollout that another key overtook"),
    mark("E8", FalseCurrent, &[Overtaken], "a rollout that another key overtook is no longer watched"),
    mark("E8", LeftBroken, &[OnDelete], "pods that replace deleted ones are not watched"),
    mark("E8", Spread, &[SoakedElsewhere], "a proof from one program counts for another"),
    mark("E9", Wave, &[SeveralBad], "a wave starts though the lower one failed on several keys"),
    mark("E9", Wave, &[Hit(Undo)], "a wave starts once the lower one is undone"),
    mark("F1", FewerReady, &[ReadyFirst, Hit(BadValue)], "pods that turn ready on a bad value replace healthy ones"),
    mark("F1", LeftBroken, &[Hit(Undo)], "a bad value is rolled out where an undo has left no way back"),
    mark("F1", Pods, &[], "a bad value is tried on a whole workload"),
    mark("F8", Missed, &[RolledBack, Hit(EarlyValue)], "a value that works late is not tried again"),
    mark("G1", TookBack, &[], "a failure after the soak takes a value back"),
    mark("G1", FewerReady, &[TakenBack, OldPin, Hit(RevokedValue)], "pods go back from a proven value to a revoked one"),
    mark("G5", Missed, &[Stuck], "a repair waits for a StatefulSet's pod that never turns ready"),
    mark("P1", LeftBroken, &[FirstPins], "the first change after adoption cannot be rolled back"),
    mark("P2", FewerReady, &[OldPin], "a pin keeps pods on a value that fails"),
    mark("P2", Missed, &[StuckOnPin], "a StatefulSet's pod is left stuck on a pin"),
    mark("P3", Spare, &[SlowRequests, Overtaken], "pods that a slow write started on the next value roll again"),
    mark("wait", FalseCurrent, &[BetweenCrashes], "a workload is current between two crashes"),
    mark("wait", FalseCurrent, &[Stale, Dropped], "an old pod holds an old value of a source that a release has dropped"),
    mark("wait", FalseWait, &[BetweenCrashes], "wait passes between two crashes"),
    mark("wait", FalseWait, &[Hit(NoImage)], "wait passes as soon as a pod that lacked its image is ready"),
    mark("wait", FalseWait, &[Hit(NoRoom)], "wait passes as soon as a pod that lacked room is ready"),
    mark("wait", FalseWait, &[Hit(Eviction)], "wait passes as soon as a pod that replaces an evicted one is ready"),
    mark("wait", FalseWait, &[Terminating], "wait passes while an old pod drains"),
    mark("wait", FalseWait, &[Undelivered], "wait passes on a bad value that came by no rollout of restamp's"),
    mark("none", Missed, &[StartedUnwatched], "a pod keeps a value that came and went while no leader ran"),
    mark("none", Loop, &[GoesDown], "a loop that catches its workload down turns into repairs, which are never slowed"),
    // These fit some of the findings above too, and so come last.
    mark("E1", Missed, &[FailedTwoWays], "a broken release is blamed on a value, and halts the keys that come with its fix"),
    mark("E2", LeftBroken, &[Hit(ScaleUp), Hit(ScaleDown)], "an autoscaler prevents a rollback"),
    mark("G5", FewerReady, &[Curable], "a pod stays down while its cure waits behind another reader"),
    mark("E5", Missed, &[Misjudged], "a rollback from a good value keeps later changes out"),
];
