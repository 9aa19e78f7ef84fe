//! A workload's state, as people are told it.
//!
//! `current` means that every running pod holds the present config, and that restamp is there to
//! say otherwise. Anything else has another state, and a reason.

use serde::Serialize;

use crate::model::{
    change::{
        fit::Shortfall,
        ledger::{Ledger, Stored},
        status::{Action, Last, Mixed, Outcome, Status, WaitReason},
    },
    notice::Notice,
    text::listed,
    workload::{Annotations, Workload, kinds::Counts},
};

/// The sizes of the annotations that a workload must have room for, where it has none to measure.
const STAMP_BYTES: usize = 32;
const LEDGER_BYTES: usize = 1024;
const STATUS_BYTES: usize = 4096;

const NOT_ADOPTED: &str = "restamp has not adopted it yet; if this lasts, restamp is down, \
                           does not cover this namespace, or says why in the workload's Events";
const NOT_RUNNING: &str =
    "restamp is not running, or does not cover this namespace, so a change would go unnoticed";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Current,
    /// The template has the present config, and the pods are not all known to.
    Updating,
    Waiting,
    /// Some pods hold other config, and nothing is replacing them yet.
    Mixed,
    /// An undo kept pods that hold older config.
    RolledBack,
    /// The last action did not end with healthy pods.
    Failed,
    /// restamp's writes to it do not get through.
    Refused,
    Unadopted,
    Unknown,
    Untracked,
}

/// All that the state of a tracked workload is worked out from.
pub struct Facts<'a> {
    pub workload: &'a Workload,
    pub ledger: &'a Stored,
    pub status: &'a Status,
    /// Why it may not be tracked after all.
    pub doubt: Option<&'a str>,
    /// Why restamp's writes to it are refused.
    pub refusal: Option<&'a str>,
    /// Why restamp keeps its annotations in memory, where nobody else can read them.
    pub unrecorded: Option<&'a str>,
    /// Why the leader is not known to have accounted for the latest changes in its annotations.
    pub unseen: Option<&'a str>,
    /// No live leader speaks for its namespace.
    pub is_leaderless: bool,
}

/// A state, and for any but `current` its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assessment {
    pub state: State,
    /// One word, for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

impl State {
    pub fn because(self, reason: &'static str, why: impl Into<String>) -> Assessment {
        Assessment { state: self, reason: Some(reason), why: Some(why.into()) }
    }
}

impl Assessment {
    fn and(mut self, more: &str) -> Self {
        self.why = self.why.map(|why| format!("{why}; {more}"));
        self
    }
}

/// How many of its pods are ready, in words, if that is fewer than it should have.
pub fn shortage(workload: &Workload) -> Option<String> {
    let is_aside =
        workload.annotations.first_pod().is_some_and(|it| it.has_pod_aside(jiff::Timestamp::MAX));
    let ready = u64::from(workload.health.counts.ready) + u64::from(is_aside);
    let desired = workload.health.desired.filter(|desired| ready < *desired)?;
    Some(format!("{} has {ready} of {desired} pods ready", workload.id.local_name()))
}

/// Where several things are wrong, the state is that of the one to deal with first.
pub fn assess(facts: &Facts) -> Assessment {
    if let Some(refusal) = facts.refusal {
        return State::Refused.because("write-refused", refusal);
    }
    let ledger = match facts.ledger {
        Stored::Newer(version) => {
            return State::Unknown.because("newer-ledger", Notice::newer_ledger(*version).message);
        }
        Stored::Nothing => return without_ledger(facts),
        Stored::Ledger(ledger) => ledger,
    };
    if let Some(doubt) = facts.doubt
        && facts.status.waiting.is_none()
    {
        return State::Unknown.because("maybe-untracked", doubt);
    }
    let found = failed(facts).or_else(|| waiting(facts)).or_else(|| behind(facts, ledger));
    match found {
        Some(found) if facts.is_leaderless => found.and("restamp is not running"),
        Some(found) => found,
        None => at_rest(facts, ledger),
    }
}

fn without_ledger(facts: &Facts) -> Assessment {
    if let Some(doubt) = facts.doubt {
        return State::Unknown.because("maybe-untracked", doubt);
    }
    let wanted = Annotations {
        stamp: filler(STAMP_BYTES),
        ledger: filler(LEDGER_BYTES),
        ..Annotations::default()
    };
    if let (_, Some(shortfall)) = facts.workload.room.fit(wanted) {
        return State::Unadopted.because("no-room", shortfall.to_string());
    }
    if let Some(why) = facts.unrecorded {
        return State::Unadopted.because("unrecorded", why);
    }
    if facts.is_leaderless {
        return State::Unadopted.because("not-running", NOT_RUNNING);
    }
    State::Unadopted.because("no-ledger", NOT_ADOPTED)
}

/// The last action, unless the workload has had another stamp since. Without pins, the pods of an
/// undo get its values too, and may crash on them.
fn action_in_force<'a>(facts: &Facts<'a>) -> Option<&'a Last> {
    facts.status.last.as_ref().filter(|last| {
        last.stamp == facts.workload.annotations.stamp
            || (last.outcome == Some(Outcome::Crashing) && !last.rolled_back)
    })
}

/// How the last action stands. A failure is open until restamp has seen a pod outlast it.
fn open_outcome(facts: &Facts) -> Option<Outcome> {
    action_in_force(facts)?.outcome
}

fn failed(facts: &Facts) -> Option<Assessment> {
    let (last, waiting) = (action_in_force(facts)?, facts.status.waiting.as_ref());
    let is_in_place = last.action != Action::Rollout;
    let cause = last.failure.as_ref().map(|failure| format!(" ({failure})")).unwrap_or_default();
    let (reason, why) = match open_outcome(facts)? {
        Outcome::Failed if is_in_place => {
            ("reload-failed", format!("its {} failed", last.action.as_str()))
        }
        Outcome::Failed => (
            "rollout-failed",
            format!("its new pods did not become healthy{cause}; fix or revert the change"),
        ),
        Outcome::TimedOut => (
            "timed-out",
            format!("its {} did not finish in time{cause}, and may yet", last.action.as_str()),
        ),
        Outcome::Stuck => {
            ("stuck", "a broken pod keeps its rollout from starting; delete that pod".into())
        }
        _ => return None,
    };
    let failure = State::Failed.because(reason, why);
    match waiting {
        Some(waiting) if waiting.reason != WaitReason::CannotMove => {
            Some(failure.and(&waiting.message))
        }
        _ => Some(failure),
    }
}

fn waiting(facts: &Facts) -> Option<Assessment> {
    let waiting = facts.status.waiting.as_ref()?;
    let state = match waiting.reason {
        WaitReason::RolledBack => State::RolledBack,
        WaitReason::FirstPod => State::Updating,
        WaitReason::FirstPodFailed => State::Failed,
        _ => State::Waiting,
    };
    let found = state.because(waiting.reason.as_str(), &waiting.message);
    match facts.status.mixed {
        Some(mixed) => Some(found.and(&stale_pods(mixed))),
        None => Some(found),
    }
}

/// Nothing waits, and yet some pods are known or likely to hold other config.
fn behind(facts: &Facts, ledger: &Ledger) -> Option<Assessment> {
    let health = facts.workload.health;
    let rollout = action_in_force(facts).filter(|last| last.action == Action::Rollout);
    if let Some(stall) = health.stall
        && stall.is_silent()
        && rollout.is_some()
    {
        let why = format!("its pods may hold old config: {stall}");
        return Some(State::Unknown.because("cannot-move", why));
    }
    match (open_outcome(facts), action_in_force(facts).and_then(|last| last.failure.as_ref())) {
        (Some(Outcome::Crashing), Some(failure)) => {
            let why = format!("{failure}; restamp is waiting to see whether it recovers");
            return Some(State::Updating.because("crashing", why));
        }
        (Some(Outcome::Running), _) if rollout.is_some_and(|it| it.no_signal && !it.soaked) => {
            let why = "a pod has soaked, but Prometheus does not answer; see restamp doctor";
            return Some(State::Waiting.because(WaitReason::NoSignal.as_str(), why));
        }
        (Some(Outcome::Running), _) if health.is_observed && health.is_complete => {
            return Some(
                State::Updating.because("soaking", "its new pods are up, and are being watched"),
            );
        }
        (
            Some(Outcome::Running | Outcome::Blocked | Outcome::CannotStart | Outcome::Crashing),
            _,
        ) => {
            return Some(State::Updating.because("rolling-out", "its pods are being replaced"));
        }
        _ => {}
    }
    if let Some(mixed) = facts.status.mixed {
        return Some(State::Mixed.because("mixed", stale_pods(mixed)));
    }

    // A glob or a class leaves the ledger confirmed, so an unfollowed rollout is all that tells of it.
    let is_unfollowed = rollout.is_some_and(|last| last.outcome != Some(Outcome::Healthy));
    let Counts { total, updated, ready } = health.counts;
    if health.is_replaced
        || ready == 0
        || (ledger.is_confirmed() && !is_unfollowed && ledger.unverified().next().is_none())
    {
        return None;
    }
    let earlier = total.saturating_sub(updated);
    let why =
        format!("{earlier} of {total} pods are from an earlier template, and may hold old config");
    Some(match health.stall {
        Some(stall) => State::Mixed.because("cannot-move", format!("{why}: {stall}")),
        None if health.failed_at.is_some() => {
            State::Mixed.because("mixed", format!("{why}; its controller gave up on the rollout"))
        }
        None => State::Updating.because("rolling-out", why),
    })
}

/// The annotations tell of nothing amiss, which counts only if restamp would have written it there.
fn at_rest(facts: &Facts, ledger: &Ledger) -> Assessment {
    let annotations = &facts.workload.annotations;
    if facts.is_leaderless {
        return State::Unknown.because("not-running", NOT_RUNNING);
    }
    if let Some(why) = facts.unrecorded {
        return State::Unknown.because("unrecorded", why);
    }
    // A status that does not fit is dropped whole, so one that is there is up to date.
    if *facts.status == Status::default() {
        let wanted = Annotations { status: filler(STATUS_BYTES), ..annotations.clone() };
        if facts.workload.room.fit(wanted).1.is_some() {
            return State::Unknown.because("no-room", Shortfall::Status.to_string());
        }
    }
    if !ledger.is_confirmed() {
        let why = "restamp has yet to find that every pod holds the present config";
        return State::Updating.because("unconfirmed", why);
    }
    if let Some(why) = facts.unseen {
        return State::Unknown.because("unseen", why);
    }
    if ledger.unverified().next().is_some() {
        let why = format!(
            "some pods started before the last write to {}, which restamp did not follow then, and may hold old config; `kubectl rollout restart` settles that",
            listed(ledger.unverified())
        );
        return State::Unknown.because("older-pods", why);
    }
    Assessment { state: State::Current, reason: None, why: None }
}

fn stale_pods(Mixed { stale, pods }: Mixed) -> String {
    format!("{stale} of {pods} pods may hold other config")
}

fn filler(bytes: usize) -> Option<Box<str>> {
    Some("x".repeat(bytes).into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{
        change::ledger::Vantage,
        fixtures::{config, deployment, reduce, with_annotations},
    };

    /// A Deployment of two pods under the stamp `s`, and what is known about it.
    #[derive(Default)]
    struct Case {
        status: Value,
        /// All its pods, the updated and the available.
        counts: Option<[u32; 3]>,
        is_paused: bool,
        is_unconfirmed: bool,
        lacks_ledger: bool,
        free_bytes: Option<usize>,
        refusal: Option<&'static str>,
        unrecorded: Option<&'static str>,
        unseen: Option<&'static str>,
        is_leaderless: bool,
    }

    impl Case {
        fn assess(&self) -> Assessment {
            let mut object = deployment(&["configmap/a"]);
            let mut ledger = Ledger::new(&config(&object, &[("configmap/a", "k=1")]), Some("s"));
            if self.is_unconfirmed {
                let changed = config(&object, &[("configmap/a", "k=2")]);
                ledger = ledger.with_present(&changed, Vantage::watching(100));
            }
            let [total, updated, ready] = self.counts.unwrap_or([2, 2, 2]);
            object["spec"]["replicas"] = json!(2);
            object["spec"]["paused"] = json!(self.is_paused);
            object["status"] =
                json!({"replicas": total, "updatedReplicas": updated, "availableReplicas": ready});
            if let Some(free) = self.free_bytes {
                object["metadata"]["annotations"]["a"] = json!("x".repeat((256 << 10) - free));
            }
            let annotations = Annotations {
                pins: None,
                stamp: Some("s".into()),
                ledger: (!self.lacks_ledger).then(|| ledger.encode()),
                status: Some(self.status.to_string().into()),
            };
            assess(&Facts {
                workload: &reduce(&with_annotations(object, &annotations)),
                ledger: &Stored::parse(annotations.ledger.as_deref()),
                status: &Status::parse(annotations.status.as_deref()),
                doubt: None,
                refusal: self.refusal,
                unrecorded: self.unrecorded,
                unseen: self.unseen,
                is_leaderless: self.is_leaderless,
            })
        }

        #[track_caller]
        fn is(&self, state: State, reason: &str) -> String {
            let found = self.assess();
            assert_eq!((found.state, found.reason.unwrap_or_default()), (state, reason));
            found.why.unwrap_or_default()
        }
    }

    const TIME: &str = "2026-01-05T00:00:00Z";
    const MID_ROLLOUT: Option<[u32; 3]> = Some([3, 1, 2]);

    fn with(status: Value) -> Case {
        Case { status, ..Case::default() }
    }

    fn last(action: &str, outcome: Option<&str>) -> Value {
        json!({"action": action, "at": TIME, "cause": "configmap/a", "stamp": "s", "outcome": outcome})
    }

    fn wait(reason: &str) -> Value {
        json!({"reason": reason, "message": "the message", "since": TIME})
    }

    #[test]
    fn each_doubt_alone_ends_current() {
        let case = Case::default;
        case().is(State::Current, "");
        Case { is_unconfirmed: true, ..case() }.is(State::Updating, "unconfirmed");
        Case { is_leaderless: true, ..case() }.is(State::Unknown, "not-running");
        Case { unseen: Some("no"), ..case() }.is(State::Unknown, "unseen");
        Case { refusal: Some("no"), ..case() }.is(State::Refused, "write-refused");
        Case { unrecorded: Some("no"), ..case() }.is(State::Unknown, "unrecorded");
        Case { free_bytes: Some(1500), ..case() }.is(State::Unknown, "no-room");
        Case { lacks_ledger: true, ..case() }.is(State::Unadopted, "no-ledger");
        Case { lacks_ledger: true, free_bytes: Some(150), ..case() }
            .is(State::Unadopted, "no-room");
        let why = with(json!({"mixed": {"stale": 1, "pods": 2}})).is(State::Mixed, "mixed");
        assert!(why.starts_with("1 of 2 pods"));
    }

    #[test]
    fn no_wait_is_current_even_one_that_this_release_does_not_know() {
        for reason in crate::model::change::status::known().map(WaitReason::as_str) {
            let state = match reason {
                "rolled-back" => State::RolledBack,
                "first-pod" => State::Updating,
                "first-pod-failed" => State::Failed,
                _ => State::Waiting,
            };
            with(json!({"waiting": wait(reason)})).is(state, reason);
        }
        with(json!({"waiting": wait("eclipse")})).is(State::Waiting, "unknown");
    }

    #[test]
    fn a_wait_also_tells_of_mixed_pods_and_of_a_missing_leader() {
        let status = json!({"waiting": wait("hold"), "mixed": {"stale": 1, "pods": 2}});
        assert_eq!(
            Case { is_leaderless: true, ..with(status) }.is(State::Waiting, "hold"),
            "the message; 1 of 2 pods may hold other config; restamp is not running"
        );
    }

    #[test]
    fn a_failure_is_not_hidden_by_the_wait_that_goes_with_it() {
        let run = json!({"began": TIME, "since": TIME, "config": crate::model::digest::Digest::of(["c"])});
        let reload = last("reload", Some("failed"));
        with(json!({"last": reload, "waiting": wait("reloading"), "run": run}))
            .is(State::Failed, "reload-failed");
        let stuck = json!({"last": last("rollout", Some("stuck")), "waiting": wait("cannot-move")});
        Case { counts: MID_ROLLOUT, ..with(stuck) }.is(State::Failed, "stuck");
        let held = json!({"last": last("rollout", Some("failed")), "waiting": wait("hold")});
        Case { counts: MID_ROLLOUT, ..with(held) }.is(State::Failed, "rollout-failed");
    }

    #[test]
    fn full_counts_between_two_crashes_or_during_the_soak_are_not_current() {
        with(json!({"last": last("rollout", Some("failed"))})).is(State::Failed, "rollout-failed");
        with(json!({"last": last("rollout", Some("running"))})).is(State::Updating, "soaking");
        let mut crashing = last("rollout", Some("crashing"));
        crashing["failure"] = json!("pod p has crashed");
        with(json!({"last": crashing})).is(State::Updating, "crashing");
    }

    #[test]
    fn pods_of_an_earlier_template_count_only_if_config_has_changed() {
        let rolling = |status| Case { counts: MID_ROLLOUT, ..with(status) };
        rolling(json!({"last": last("rollout", Some("healthy"))})).is(State::Current, "");
        rolling(json!({"last": last("rollout", None)})).is(State::Updating, "rolling-out");
        let by_user = || Case { is_unconfirmed: true, ..rolling(Value::Null) };
        assert!(by_user().is(State::Updating, "rolling-out").starts_with("2 of 3 pods"));
        Case { is_paused: true, ..by_user() }.is(State::Mixed, "cannot-move");
    }
}
