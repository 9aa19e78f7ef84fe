//! One pass over all workloads: it brings the records up to date, and gives each that is ready an answer.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap, HashSet, VecDeque},
};

use jiff::Timestamp;

use super::{
    Answer, ChangeLog, Halt, Member, Members, Pending, Stage, Tried,
    evidence::{Evidence, Scope},
    log::Orders,
    slots::Slots,
};
use crate::model::{
    change::{
        brake::{Brakes, Order},
        first_pod::Way,
        new_value::NewValue,
        status::WaitReason,
    },
    digest::Tag,
    workload::{WorkloadId, tracking::Limits},
};

pub struct Schedule<'a> {
    pub answers: Vec<(&'a WorkloadId, Answer)>,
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
}

struct Pass<'a> {
    canaries: usize,
    evidence: HashMap<Scope, Evidence>,
    orders: Orders,
    slots: Slots<'a>,
}

pub fn schedule<'a>(
    log: &mut ChangeLog,
    members: &'a Members,
    limits: &Limits,
    brakes: &Brakes,
    now: Timestamp,
) -> Schedule<'a> {
    log.take_reports(members, now);
    let (canaries, orders) = (limits.canaries, log.take_orders(brakes, now));
    let (evidence, slots) = (log.evidence(&orders), Slots::new(limits.max_rollouts));
    let mut pass = Pass { canaries, evidence, orders, slots };
    let mut readers = Vec::new();
    for (id, member) in members {
        pass.slots.count(&id.namespace, member);
        readers.extend(member.pending.as_ref().map(|pending| Reader { id, member, pending }));
    }
    for reader in &readers {
        for (value, scope) in reader.values() {
            let evidence = pass.evidence.entry(scope).or_default();
            evidence.add_pending(reader.member, reader.pending, value.id);
            evidence.is_halted |= reader.pending.halted.contains(&value.id)
                && log.is_new(&reader.id.namespace, value.id);
        }
    }
    let halted = pass.evidence.iter().filter(|(_, evidence)| evidence.is_halted);
    let was_halted: HashSet<Scope> = halted.map(|(scope, _)| scope.clone()).collect();
    readers.retain(|reader| !reader.member.is_starting);
    pass.settle_halts(&readers);
    let halts = log.conclude(&pass.evidence, canaries, |scope| was_halted.contains(scope), now);
    readers.retain(|reader| reader.pending.stage == Stage::Ready);
    Schedule { answers: pass.give_turns(readers), halts }
}

impl<'a> Pass<'a> {
    /// Settles which values are halted, and who could still try the others.
    fn settle_halts(&mut self, readers: &[Reader]) {
        self.evidence.values_mut().for_each(|evidence| evidence.settle_halt(self.canaries));
        for reader in readers {
            let is_gated = matches!(reader.pending.stage, Stage::Gated(..));
            if !is_gated && self.behind(*reader, WaitReason::Halted).is_none() {
                for (_, scope) in reader.values() {
                    self.evidence
                        .entry(scope)
                        .or_default()
                        .add_untried(reader.member, reader.pending);
                }
            }
        }
        self.evidence.values_mut().for_each(|evidence| evidence.halt_if_hopeless(self.canaries));
    }

    fn is_released(&self, reader: Reader, id: Tag) -> bool {
        !self.orders.is_empty()
            && self.orders.get(&(reader.id.namespace.clone(), id)) == Some(&Order::Release)
    }

    /// The namespace with the fewest in flight goes next, and of those the one that was served longest ago.
    fn give_turns(&mut self, mut readers: Vec<Reader<'a>>) -> Vec<(&'a WorkloadId, Answer)> {
        readers.sort_by_key(|Reader { member, pending, .. }| {
            (
                !pending.is_urgent(),
                !pending.values.is_empty(),
                !member.holds_slot(),
                !pending.proves(),
                pending.fitness,
                pending.since,
            )
        });
        let mut answers = Vec::with_capacity(readers.len());
        let mut queues: BTreeMap<&str, VecDeque<Reader>> = BTreeMap::new();
        for reader in readers {
            if reader.pending.is_urgent() {
                answers.push((reader.id, self.decide(reader)));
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
                let answer = self.decide(reader);
                let has_started = matches!(answer, Answer::Go { .. });
                answers.push((reader.id, answer));
                if has_started {
                    turns.push(Reverse((self.slots.share(namespace), namespace)));
                    break;
                }
            }
        }
        answers
    }

    fn decide(&mut self, reader: Reader<'a>) -> Answer {
        let Reader { id, member, pending } = reader;
        let reasons =
            [WaitReason::Halted, WaitReason::Wave, WaitReason::Canary, WaitReason::MaxRollouts];
        if let Some(wait) = reasons.into_iter().find_map(|reason| self.behind(reader, reason)) {
            return wait;
        }
        let (mut canary, mut is_unproven) = (false, false);
        for (value, scope) in reader.values() {
            if pending.tried != Tried::Passed && !self.is_released(reader, value.id) {
                let evidence = &self.evidence[&scope];
                canary |= evidence.all.succeeded < self.canaries;
                is_unproven |=
                    !evidence.is_proven_for(member) || pending.retries.contains(&value.id);
            }
        }
        let way = pending.first_pod.filter(|_| (canary || is_unproven) && !pending.is_released);
        if way == Some(Way::Extra) && !self.slots.has_room_for_extra_pod() {
            return Answer::Wait(WaitReason::MaxRollouts, Vec::new());
        }
        let needs_slot = pending.moves && !member.holds_slot();
        if needs_slot
            && !pending.is_urgent()
            && let Some(reason) = self.slots.refusal(&id.namespace, member)
        {
            return Answer::Wait(reason, Vec::new());
        }
        if needs_slot {
            self.slots.take(&id.namespace, member);
        }
        self.slots.extra_pods += usize::from(way == Some(Way::Extra));
        for (value, scope) in reader.values() {
            self.evidence.entry(scope).or_default().start(member, pending, value.id);
        }
        Answer::Go { canary, first_pod: way.is_some() }
    }

    /// The wait of a reader that some value keeps for this reason.
    fn behind(&self, reader: Reader, reason: WaitReason) -> Option<Answer> {
        if reader.pending.is_released {
            return None;
        }
        let keeping = reader.values().filter(|(value, scope)| {
            let (Reader { member, pending, .. }, evidence) = (reader, self.evidence.get(scope));
            evidence.and_then(|found| found.obstacle(member, pending, value.id, self.canaries))
                == Some(reason)
                && !self.is_released(reader, value.id)
        });
        let mut values: Vec<NewValue> = keeping.map(|(value, _)| value.clone()).collect();
        let source = values.first()?.source.clone();
        values.retain(|value| value.source == source);
        if reason == WaitReason::MaxRollouts {
            values.clear();
        }
        Some(Answer::Wait(reason, values))
    }
}
