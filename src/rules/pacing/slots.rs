//! Who has a rollout in flight, against the cap, each namespace's share and disruption budgets.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Fitness, Member, Slot};
use crate::model::{
    Name,
    change::{first_pod::Way, status::WaitReason},
};

/// An extra pod soaks without a slot. This many for each slot may exist at once.
const EXTRA_PODS: usize = 10;

/// How many a namespace has in flight, and when it last started one.
pub type Share = (usize, Timestamp);

#[derive(Default)]
pub struct Slots<'a> {
    /// 0 for no limit.
    cap: usize,
    in_flight: usize,
    pub extra_pods: usize,
    shares: HashMap<&'a str, Share>,
    busy_budgets: HashSet<(&'a str, &'a str)>,
}

impl<'a> Slots<'a> {
    pub fn new(cap: usize) -> Self {
        Self { cap, ..Self::default() }
    }

    pub fn count(&mut self, namespace: &'a str, member: &'a Member) {
        let way = member.pending.as_ref().and_then(|pending| pending.first_pod);
        let may_add_pod = member.is_starting && way == Some(Way::Extra);
        self.extra_pods += usize::from(member.has_extra_pod || may_add_pod);
        for trial in member.trials() {
            let (_, last_start) = self.shares.entry(namespace).or_default();
            *last_start = trial.at.max(*last_start);
        }
        if member.holds_slot() {
            self.take(namespace, member);
            // One team's stuck rollouts must not keep another's waiting.
            self.in_flight -= usize::from(member.slot() == Slot::Stalled);
        }
    }

    pub fn take(&mut self, namespace: &'a str, member: &'a Member) {
        self.in_flight += 1;
        self.shares.entry(namespace).or_default().0 += 1;
        self.busy_budgets.extend(member.budgets.iter().map(|budget| (namespace, budget.as_str())));
    }

    pub fn share(&self, namespace: &str) -> Share {
        self.shares.get(namespace).copied().unwrap_or_default()
    }

    pub fn has_room_for_extra_pod(&self) -> bool {
        self.cap == 0 || self.extra_pods < self.cap * EXTRA_PODS
    }

    /// Why a workload cannot have a slot now.
    pub fn refusal(&self, namespace: &str, member: &Member) -> Option<WaitReason> {
        // One that is down has no pod to take from a budget.
        let is_down = member.pending.as_ref().is_some_and(|it| it.fitness == Fitness::Down);
        let is_busy = |budget: &Name| self.busy_budgets.contains(&(namespace, budget));
        if member.budgets.iter().any(is_busy) && !is_down {
            return Some(WaitReason::DisruptionBudget);
        }
        let is_full =
            self.in_flight >= self.cap || self.share(namespace).0 >= (self.cap * 4 / 5).max(1);
        (self.cap > 0 && is_full).then_some(WaitReason::MaxRollouts)
    }
}
