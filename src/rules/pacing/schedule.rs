//! One pass over all workloads: it brings the records up to date, and gives each that is ready a verdict.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashSet, VecDeque},
};

use jiff::Timestamp;

use super::{
    ChangeLog, Fitness, Halt, Member, Members, Pending, Stage, Verdict,
    evidence::{Evidence, Scope, Trials},
    slots::Slots,
};
use crate::model::{
    Name, digest::Tag, new_value::NewValue, status::WaitReason, tracking::Limits,
    workload::WorkloadId,
};

pub struct Schedule<'a> {
    pub verdicts: Vec<(&'a WorkloadId, Verdict)>,
    pub halts: Vec<Halt>,
}

/// A workload with changes to take.
#[derive(Clone, Copy)]
struct Reader<'a> {
    id: &'a WorkloadId,
    member: &'a Member,
    pending: &'a Pending,
}

impl<'a> Reader<'a> {
    fn values(self) -> impl Iterator<Item = (&'a NewValue, Scope)> {
        let (namespace, group) = (&self.id.namespace, self.member.group.as_ref());
        self.pending
            .values
            .iter()
            .map(move |value| (value, Scope::of(namespace, group, value.id, value.shared)))
    }

    /// Whether another reader has yet to report one of these changes. It may turn out to be a
    /// victim, a canary or in a lower wave, and so go first.
    fn may_come_after(self, id: &WorkloadId, other: &Member) -> bool {
        let shares_canaries = id.namespace == self.id.namespace
            || (other.group.is_some() && other.group == self.member.group);
        shares_canaries
            && !self.pending.is_urgent()
            && self.pending.values.iter().any(|value| other.unreported.contains(&value.source))
    }
}

struct Pass<'a, F> {
    canaries: usize,
    trials: Trials,
    slots: Slots<'a>,
    is_released: F,
}

/// `is_released` says which values a person has let through in a namespace.
pub fn schedule<'a>(
    log: &mut ChangeLog,
    members: &'a Members,
    limits: &Limits,
    is_released: impl Fn(&Name, Tag) -> bool,
    now: Timestamp,
) -> Schedule<'a> {
    log.take_reports(members, now);
    let (canaries, slots) = (limits.canaries, Slots::new(limits.max_rollouts));
    let mut pass = Pass { canaries, trials: log.trials(), slots, is_released: &is_released };
    let mut readers = Vec::new();
    for (id, member) in members {
        pass.slots.count(&id.namespace, member);
        readers.extend(member.pending.as_ref().map(|pending| Reader { id, member, pending }));
    }
    for reader in &readers {
        for (value, scope) in reader.values() {
            let evidence = pass.trials.entry(scope).or_default();
            evidence.add_pending(reader.member, reader.pending, value.id);
            evidence.is_halted |= reader.pending.halted.contains(&value.id)
                && log.is_new(&reader.id.namespace, value.id);
        }
    }
    let was_halted: HashSet<Scope> = pass
        .trials
        .iter()
        .filter(|(_, evidence)| evidence.is_halted)
        .map(|(scope, _)| scope.clone())
        .collect();
    readers.retain(|reader| !reader.member.is_starting);
    pass.judge(&readers);
    let halts =
        log.conclude(&pass.trials, canaries, |scope| was_halted.contains(scope), &is_released, now);
    let late: Vec<_> = members.iter().filter(|(_, member)| !member.unreported.is_empty()).collect();
    readers.retain(|reader| {
        reader.pending.stage == Stage::Ready
            && !late.iter().any(|(id, member)| reader.may_come_after(id, member))
    });
    Schedule { verdicts: pass.give_turns(readers), halts }
}

impl<'a, F: Fn(&Name, Tag) -> bool> Pass<'a, F> {
    /// Settles which values are halted, and who could still try the others.
    fn judge(&mut self, readers: &[Reader]) {
        for evidence in self.trials.values_mut() {
            let has_recovered = evidence.failed == 0 && evidence.recovered > 0;
            evidence.is_halted = self.canaries > 0
                && !has_recovered
                && (evidence.is_halted || evidence.has_broken_too_many(self.canaries));
        }
        for reader in
            readers.iter().filter(|reader| !matches!(reader.pending.stage, Stage::Gated(..)))
        {
            if self.behind(*reader, WaitReason::Halted).is_some() {
                continue;
            }
            for (_, scope) in reader.values() {
                if let Some(untried) = self
                    .trials
                    .entry(scope)
                    .or_default()
                    .untried_like(reader.member, reader.pending)
                {
                    *untried += 1;
                }
            }
        }
        for evidence in self.trials.values_mut() {
            evidence.is_halted |= self.canaries > 0 && evidence.has_broken_all();
        }
    }

    /// The namespace with the fewest in flight goes next, and of those the one that was served longest ago.
    fn give_turns(&mut self, mut readers: Vec<Reader<'a>>) -> Vec<(&'a WorkloadId, Verdict)> {
        readers.sort_by_key(|Reader { member, pending, .. }| {
            (
                !pending.is_urgent(),
                !member.holds_slot(),
                !pending.proves(),
                pending.fitness,
                pending.since,
            )
        });
        let mut verdicts = Vec::with_capacity(readers.len());
        let mut queues: BTreeMap<&str, VecDeque<Reader>> = BTreeMap::new();
        for reader in readers {
            if reader.pending.is_urgent() {
                verdicts.push((reader.id, self.decide(reader)));
            } else {
                queues.entry(&reader.id.namespace).or_default().push_back(reader);
            }
        }
        let mut turns: BinaryHeap<_> = queues
            .keys()
            .map(|namespace| Reverse((self.slots.share(namespace), *namespace)))
            .collect();
        while let Some(Reverse((_, namespace))) = turns.pop() {
            while let Some(reader) = queues.get_mut(namespace).and_then(VecDeque::pop_front) {
                let verdict = self.decide(reader);
                let has_started = matches!(verdict, Verdict::Go { .. });
                verdicts.push((reader.id, verdict));
                if has_started {
                    turns.push(Reverse((self.slots.share(namespace), namespace)));
                    break;
                }
            }
        }
        verdicts
    }

    fn decide(&mut self, reader: Reader<'a>) -> Verdict {
        let Reader { id, member, pending } = reader;
        let reasons =
            [WaitReason::Halted, WaitReason::Wave, WaitReason::Canary, WaitReason::MaxRollouts];
        if let Some(wait) = reasons.into_iter().find_map(|reason| self.behind(reader, reason)) {
            return wait;
        }
        let needs_slot = pending.moves && !member.holds_slot();
        if needs_slot
            && !pending.is_urgent()
            && let Some(reason) = self.slots.refusal(&id.namespace, member)
        {
            return Verdict::Wait(reason, Vec::new());
        }
        if needs_slot {
            self.slots.take(&id.namespace, member);
        }
        let mut canary = false;
        for (value, scope) in reader.values() {
            let evidence = self.trials.entry(scope).or_default();
            canary |=
                evidence.succeeded < self.canaries && !(self.is_released)(&id.namespace, value.id);
            evidence.start(member, pending, value.id);
        }
        Verdict::Go { canary }
    }

    /// The wait of a reader that some value keeps for this reason.
    fn behind(&self, reader: Reader, reason: WaitReason) -> Option<Verdict> {
        if reader.pending.is_released {
            return None;
        }
        let keeping = reader.values().filter(|(value, scope)| {
            self.trials.get(scope).and_then(|evidence| self.obstacle(reader, value.id, evidence))
                == Some(reason)
                && !(self.is_released)(&reader.id.namespace, value.id)
        });
        let mut values: Vec<NewValue> = keeping.map(|(value, _)| value.clone()).collect();
        let source = values.first()?.source.clone();
        values.retain(|value| value.source == source);
        if reason == WaitReason::MaxRollouts {
            values.clear();
        }
        Some(Verdict::Wait(reason, values))
    }

    /// What one value asks a reader to wait for.
    fn obstacle(&self, reader: Reader, id: Tag, evidence: &Evidence) -> Option<WaitReason> {
        let Reader { member, pending, .. } = reader;
        if pending.repairs.contains(&id) {
            return None;
        }
        if evidence.is_halted {
            return Some(WaitReason::Halted);
        }
        // Others wait for a repair, so it waits for none of them. What else it takes with it can do
        // harm only if the workload is up.
        if !pending.repairs.is_empty() {
            let is_full = evidence.succeeded < self.canaries
                && evidence.trying + evidence.failed >= self.canaries;
            return (is_full && pending.fitness != Fitness::Broken).then_some(WaitReason::Canary);
        }
        if evidence.wave.is_some_and(|lowest| lowest < member.wave) {
            return Some(WaitReason::Wave);
        }
        if self.canaries == 0 {
            return None;
        }
        if evidence.succeeded >= self.canaries {
            return (pending.proves() && evidence.trying >= evidence.succeeded)
                .then_some(WaitReason::MaxRollouts);
        }
        let is_for_victims =
            evidence.succeeded == 0 && evidence.victims_waiting + evidence.victims_tried > 0;
        let must_wait = if pending.proves() {
            let others = evidence.canaries_waiting - usize::from(pending.continues.contains(&id));
            let at_stake = evidence.trying + evidence.victims_waiting + others;
            let has_better = pending.fitness != Fitness::Sound
                && evidence.untried[0] > 0
                && !pending.continues.contains(&id);
            has_better || at_stake + evidence.failed.max(evidence.succeeded) >= self.canaries
        } else {
            evidence.trying > 0 || evidence.untried != [0, 0]
        };
        (is_for_victims || must_wait).then_some(WaitReason::Canary)
    }
}
