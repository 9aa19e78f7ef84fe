//! One pass over the fleet: a verdict for every candidate.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet, VecDeque},
};

use jiff::Timestamp;

use super::{Candidate, Member, Verdict, evidence::Evidence};
use crate::model::{
    digest::Tag,
    status::{Outcome, WaitReason},
    tracking::Limits,
};

/// Ties are broken by the order of `members`. `is_released` says which changes a person has let through.
pub fn schedule<'a, K>(
    members: impl Iterator<Item = (K, &'a Member)>,
    limits: &Limits,
    is_released: impl Fn(&str, Tag) -> bool,
) -> Vec<(K, Verdict)> {
    let mut fleet = Fleet { limits: *limits, ..Fleet::default() };
    let mut waiting = Vec::new();
    for (key, member) in members {
        fleet.count(member);
        waiting.extend(
            member
                .candidate
                .as_ref()
                .filter(|_| !member.is_starting)
                .map(|candidate| (key, member, candidate)),
        );
    }
    waiting.sort_by_key(|(_, member, candidate)| {
        (!candidate.is_urgent, !member.holds_slot(), !candidate.proves, candidate.since)
    });

    let mut verdicts = Vec::with_capacity(waiting.len());
    let others = waiting.split_off(waiting.partition_point(|(.., candidate)| candidate.is_urgent));
    for (key, member, candidate) in waiting {
        fleet.start(member, candidate);
        verdicts.push((key, Verdict::Go { canary: true }));
    }
    fleet.judge(others.iter().map(|(_, member, candidate)| (*member, *candidate)), is_released);

    let mut queues: HashMap<&str, VecDeque<_>> = HashMap::new();
    for entry in others {
        queues.entry(&entry.1.namespace).or_default().push_back(entry);
    }
    // The namespace with the fewest in flight goes next, and of those the one that was served longest ago.
    let mut turns: BinaryHeap<_> =
        queues.keys().map(|namespace| Reverse((fleet.share(namespace), *namespace))).collect();
    while let Some(Reverse((_, namespace))) = turns.pop() {
        while let Some((key, member, candidate)) =
            queues.get_mut(namespace).and_then(VecDeque::pop_front)
        {
            let verdict = fleet.verdict(member, candidate);
            verdicts.push((key, verdict));
            if matches!(verdict, Verdict::Go { .. }) {
                fleet.start(member, candidate);
                turns.push(Reverse((fleet.share(namespace), namespace)));
                break;
            }
        }
    }
    verdicts
}

/// How many a namespace has in flight, and when it last started one.
type Share = (usize, Timestamp);

/// With its namespace, so that a forged status can say nothing about another tenant's change.
type Change<'a> = (&'a str, Tag);

#[derive(Default)]
struct Fleet<'a> {
    limits: Limits,
    in_flight: usize,
    shares: HashMap<&'a str, Share>,
    busy_budgets: HashSet<(&'a str, &'a str)>,
    evidence: HashMap<Change<'a>, Evidence>,
    halted: HashSet<Change<'a>>,
    /// Changes that have, or will have, canaries to wait for.
    unproven: HashSet<Change<'a>>,
    /// Changes that nobody has proven or released.
    doubted: HashSet<Change<'a>>,
}

impl<'a> Fleet<'a> {
    fn count(&mut self, member: &'a Member) {
        if let Some(attempt) = &member.attempt {
            let (_, last_start) = self.shares.entry(&member.namespace).or_default();
            *last_start = attempt.at.max(*last_start);
            // Its repair may be a new key that cures the old one, and will tell.
            let is_in_repair = attempt.outcome == Outcome::Failed
                && member.candidate.as_ref().is_some_and(|next| next.is_urgent);
            self.add_evidence(
                scoped(member, &attempt.changes),
                attempt.proves && !is_in_repair,
                attempt.outcome,
            );
        }
        if let Some(candidate) = member.candidate.as_ref().filter(|_| member.is_starting) {
            self.add_evidence(
                scoped(member, &candidate.changes),
                candidate.proves,
                Outcome::Running,
            );
        }
        if member.holds_slot() {
            self.take_slot(member);
        }
    }

    fn start(&mut self, member: &'a Member, candidate: &Candidate) {
        self.add_evidence(scoped(member, &candidate.changes), candidate.proves, Outcome::Running);
        if candidate.moves && !member.holds_slot() {
            self.take_slot(member);
        }
    }

    fn take_slot(&mut self, member: &'a Member) {
        self.in_flight += 1;
        self.shares.entry(&member.namespace).or_default().0 += 1;
        self.busy_budgets.extend(
            member.budgets.iter().map(|budget| (member.namespace.as_str(), budget.as_str())),
        );
    }

    fn add_evidence(
        &mut self,
        changes: impl Iterator<Item = Change<'a>>,
        proves: bool,
        outcome: Outcome,
    ) {
        changes
            .filter(|_| proves)
            .for_each(|change| self.evidence.entry(change).or_default().add(outcome));
    }

    fn share(&self, namespace: &str) -> Share {
        self.shares.get(namespace).copied().unwrap_or_default()
    }

    fn evidence(&self, change: Change<'a>) -> Evidence {
        self.evidence.get(&change).copied().unwrap_or_default()
    }

    /// Settles which changes are halted and which unproven, before this pass starts anything for them.
    fn judge(
        &mut self,
        waiting: impl Iterator<Item = (&'a Member, &'a Candidate)>,
        is_released: impl Fn(&str, Tag) -> bool,
    ) {
        let mut has_untried: HashMap<Change, bool> = HashMap::new();
        for (member, candidate) in waiting.filter(|_| self.limits.canaries > 0) {
            scoped(member, &candidate.changes)
                .for_each(|change| *has_untried.entry(change).or_default() |= candidate.proves);
        }
        for (change, has_untried) in
            has_untried.into_iter().filter(|((namespace, id), _)| !is_released(namespace, *id))
        {
            let evidence = self.evidence(change);
            if evidence.is_halted(self.limits.canaries, has_untried) {
                self.halted.insert(change);
            } else if !evidence.is_proven() && (has_untried || evidence.tried() > 0) {
                self.unproven.insert(change);
            }
            if !evidence.is_proven() {
                self.doubted.insert(change);
            }
        }
    }

    fn verdict(&self, member: &'a Member, candidate: &Candidate) -> Verdict {
        let changes = || scoped(member, &candidate.changes);
        // A halt outlasts its failed canaries, which may be deleted or roll for something else.
        let stays_halted = |change: &Change| {
            candidate.halted_by == Some(change.1) && self.doubted.contains(change)
        };
        if let Some(change) =
            changes().find(|change| self.halted.contains(change) || stays_halted(change))
        {
            return Verdict::Wait(WaitReason::Halted, Some(change.1));
        }
        let unproven = || changes().filter(|change| self.unproven.contains(change));
        if let Some(change) = unproven().find(|change| {
            !candidate.proves || self.evidence(*change).tried() >= self.limits.canaries
        }) {
            return Verdict::Wait(WaitReason::Canary, Some(change.1));
        }
        if candidate.moves && !member.holds_slot() {
            if member
                .budgets
                .iter()
                .any(|budget| self.busy_budgets.contains(&(&member.namespace, budget)))
            {
                return Verdict::Wait(WaitReason::DisruptionBudget, None);
            }
            if self.limits.max_rollouts > 0 && self.in_flight >= self.limits.max_rollouts {
                return Verdict::Wait(WaitReason::MaxRollouts, None);
            }
        }
        Verdict::Go { canary: unproven().next().is_some() }
    }
}

fn scoped<'a>(member: &'a Member, ids: &[Tag]) -> impl Iterator<Item = Change<'a>> {
    ids.iter().map(|id| (member.namespace.as_str(), *id))
}
