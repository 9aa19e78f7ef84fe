//! Whether a rollout had a cause, judged by what the workload's pods were given.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use crate::allowances::{Limit, Rule};

/// How close a start and a change must be for [`Limit::WholeSeconds`].
const DOUBT: Duration = Duration::from_secs(2);

/// A change to a value that the workload reads.
pub struct Change {
    pub at: Instant,
    pub pods: Pods,
}

/// What a workload's pods held when a value changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pods {
    None,
    TheNewValue,
    AnotherValue,
    /// restamp cannot know.
    Unknown(Limit),
}

/// Why a workload's template may go back to an earlier one.
#[derive(Clone, Copy)]
pub enum Back {
    /// It is pinned, and was given a bad value.
    Rollback,
    /// Its user undoes a rollout. The mark tells whether the webhook was impaired since.
    Undo(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    PodHeldOtherValues,
    /// It had no pod to restart.
    ChangeWithNoPods,
    /// Its pinned pod crashed, or its user undid a rollout.
    Rollback,
    Excused(Limit),
}

/// One workload's changes and container starts.
///
/// Each change excuses one rollout at most. Otherwise the pods of a rollout, which start near its
/// change, would excuse a second one.
#[derive(Default)]
pub struct Account {
    /// The changes that no rollout has followed, oldest first.
    pub undelivered: Vec<Change>,
    /// When its containers started, and when their pods were created: a volume is filled in between.
    pub starts: Vec<Instant>,
    /// Every write to one of its sources, whether or not it changed what is read.
    pub writes: Vec<Instant>,
    /// Whether it may go back once.
    pub may_go_back: bool,
    /// The mark of an undo that has not been rolled forward.
    pub undo: Option<usize>,
    /// The rule that a spare rollout breaks, while a trouble may be taken for a bad value.
    pub at_stake: Option<Rule>,
}

impl Account {
    /// Books a rollout that no user asked for. An error says why it is spare.
    pub fn roll(&mut self, now: Instant) -> Result<Cause, &'static str> {
        if self.undelivered.is_empty() {
            let may_go_back = std::mem::take(&mut self.may_go_back);
            return may_go_back
                .then_some(Cause::Rollback)
                .ok_or("nothing has changed since its last rollout");
        }
        let cause = self.cause();
        self.undelivered.remove(0);
        // The rollout may have been decided before the latest changes were made.
        self.undelivered.retain(|change| now < change.at + DOUBT);
        cause.ok_or("its pods were all given the present values")
    }

    /// How long ago its undelivered changes and its latest starts and writes were.
    pub fn describe(&self) -> String {
        let ages =
            |times: &[Instant]| Vec::from_iter(times.iter().rev().take(8).map(Instant::elapsed));
        let changes = Vec::from_iter(self.undelivered.iter().map(|it| (it.at.elapsed(), it.pods)));
        let (starts, writes) = (ages(&self.starts), ages(&self.writes));
        format!("changes {changes:.1?}, starts {starts:.1?}, writes {writes:.1?}")
    }

    /// Books a rollout that no change excuses. The writes of one unwatched span excuse one.
    pub fn roll_in_doubt(&mut self, unwatched: &[Range<Instant>]) -> Option<Cause> {
        let has_both = |span: &&Range<Instant>| {
            [&self.writes, &self.starts]
                .iter()
                .all(|times| times.iter().any(|at| span.contains(at)))
        };
        let span = unwatched.iter().find(has_both)?;
        self.writes.retain(|at| !span.contains(at));
        Some(Cause::Excused(Limit::Unwatched))
    }

    fn cause(&self) -> Option<Cause> {
        let changes = &self.undelivered;
        let is_near = |change: &Change| {
            self.starts.iter().any(|&start| start < change.at + DOUBT && change.at < start + DOUBT)
        };
        let has_had_no_pods = |change: &Change| {
            change.pods == Pods::None && self.starts.iter().all(|&start| start < change.at)
        };
        let unknown = changes.iter().find_map(|change| match change.pods {
            Pods::Unknown(limit) => Some(Cause::Excused(limit)),
            _ => None,
        });
        if changes.iter().any(|change| change.pods == Pods::AnotherValue) {
            Some(Cause::PodHeldOtherValues)
        } else if changes.iter().any(is_near) {
            Some(Cause::Excused(Limit::WholeSeconds))
        } else if changes.iter().any(has_had_no_pods) {
            Some(Cause::ChangeWithNoPods)
        } else {
            unknown
        }
    }
}

#[test]
fn a_change_excuses_one_rollout_unless_every_pod_clearly_started_after_it() {
    let changed = Instant::now();
    let after = |seconds| changed + Duration::from_secs(seconds);
    for (pods, start, expected) in [
        (Pods::AnotherValue, None, Some(Cause::PodHeldOtherValues)),
        (Pods::None, Some(1), Some(Cause::Excused(Limit::WholeSeconds))),
        (Pods::None, None, Some(Cause::ChangeWithNoPods)),
        (Pods::None, Some(3), None),
        (Pods::TheNewValue, None, None),
        (Pods::Unknown(Limit::EtcdRestored), None, Some(Cause::Excused(Limit::EtcdRestored))),
    ] {
        let undelivered = vec![Change { at: changed, pods }];
        let mut account =
            Account { undelivered, starts: Vec::from_iter(start.map(after)), ..Account::default() };
        assert_eq!(account.roll(after(4)).ok(), expected);
        assert!(account.roll(after(5)).is_err());
    }
}

#[test]
fn a_write_and_a_start_excuse_one_rollout_only_if_both_were_unwatched() {
    let began = Instant::now();
    let after = |seconds| began + Duration::from_secs(seconds);
    let unwatched = [after(10)..after(20)];
    for (write, start, is_excused) in [(12, 15, true), (5, 15, false), (12, 25, false)] {
        let (writes, starts) = (vec![after(write)], vec![after(start)]);
        let mut account = Account { writes, starts, ..Account::default() };
        assert_eq!(account.roll_in_doubt(&unwatched).is_some(), is_excused);
        assert_eq!(account.roll_in_doubt(&unwatched), None);
    }
}
