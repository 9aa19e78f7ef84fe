//! One pass over all workloads: it brings the records up to date, and gives each that is ready an answer.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap, HashSet, VecDeque},
};

use jiff::Timestamp;

use super::{
    Answer, ChangeLog, Halt, Members, Stage, Tried,
    evidence::{Candidate, Evidence, Scope},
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
    /// When time alone may change an answer.
    pub wake: Timestamp,
}

impl<'a> Candidate<'a> {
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
    let (evidence, wake) = log.evidence(&orders, limits.timeout, now);
    let slots = Slots::new(limits.max_rollouts);
    let mut pass = Pass { canaries, evidence, orders, slots };
    let mut readers = Vec::new();
    for (id, member) in members {
        pass.slots.count(&id.namespace, member);
        readers.extend(member.pending.as_ref().map(|pending| Candidate { id, member, pending }));
    }
    for reader in &readers {
        for (value, scope) in reader.values() {
            let evidence = pass.evidence.entry(scope).or_default();
            evidence.add_pending(*reader, value.id);
            evidence.is_halted |= reader.pending.halted.contains(&value.id)
                && log.is_new(&reader.id.namespace, value.id);
        }
    }
    let halted = pass.evidence.iter().filter(|(_, evidence)| evidence.is_halted);
    let was_halted: HashSet<Scope> = halted.map(|(scope, _)| scope.clone()).collect();
    readers.retain(|reader| !reader.member.is_starting);
    pass.settle_halts(&readers);
    let halts = log.conclude(&pass.evidence, canaries, |scope| was_halted.contains(scope), now);
    let (ready, others) = readers.into_iter().partition(|it| it.pending.stage == Stage::Ready);
    let mut answers = pass.give_turns(ready);
    pass.break_deadlocks(&mut answers, others);
    let answers = answers.into_iter().map(|(reader, answer)| (reader.id, answer)).collect();
    Schedule { answers, halts, wake }
}

impl<'a> Pass<'a> {
    /// Settles which values are halted, and who could still try the others.
    fn settle_halts(&mut self, readers: &[Candidate]) {
        self.evidence.values_mut().for_each(|evidence| evidence.settle_halt(self.canaries));
        for reader in readers {
            let is_gated = matches!(reader.pending.stage, Stage::Gated(..));
            if !is_gated && self.behind(*reader, WaitReason::Halted).is_none() {
                for (_, scope) in reader.values() {
                    self.evidence.entry(scope).or_default().add_untried(*reader);
                }
            }
        }
        self.evidence.values_mut().for_each(|evidence| evidence.halt_if_hopeless(self.canaries));
    }

    fn is_released(&self, reader: Candidate, id: Tag) -> bool {
        !self.orders.is_empty()
            && self.orders.get(&(reader.id.namespace.clone(), id)) == Some(&Order::Release)
    }

    /// The namespace with the fewest in flight goes next, and of those the one that was served longest ago.
    fn give_turns(&mut self, mut readers: Vec<Candidate<'a>>) -> Vec<(Candidate<'a>, Answer)> {
        readers.sort_by_key(|Candidate { member, pending, .. }| {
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
        let mut queues: BTreeMap<&str, VecDeque<Candidate>> = BTreeMap::new();
        for reader in readers {
            if reader.pending.is_urgent() {
                answers.push((reader, self.decide(reader)));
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
                answers.push((reader, answer));
                if has_started {
                    turns.push(Reverse((self.slots.share(namespace), namespace)));
                    break;
                }
            }
        }
        answers
    }

    /// Lets a reader go that waits only for readers which wait in turn, as when each of two is the
    /// next canary of a key that the other needs. The `others` are not ready for a turn.
    fn break_deadlocks(&mut self, answers: &mut [(Candidate<'a>, Answer)], others: Vec<Candidate>) {
        let is_behind_others = |answer: &Answer| {
            matches!(answer, Answer::Wait(WaitReason::Canary | WaitReason::Wave, _))
        };
        let (all, canaries) = (&self.evidence, self.canaries);
        let obstacles = |reader: Candidate<'a>| {
            let keeps = move |(value, scope): &(&NewValue, Scope)| {
                all[scope].obstacle(reader, value.id, canaries).is_some()
            };
            reader.values().filter(keeps).map(|(_, scope)| scope)
        };
        let waits_for_nobody = |reader| obstacles(reader).all(|scope| !all[&scope].is_on_trial());
        let (mut stuck, free): (Vec<_>, Vec<_>) = (0..answers.len())
            .partition(|at| is_behind_others(&answers[*at].1) && waits_for_nobody(answers[*at].0));
        if stuck.is_empty() {
            return;
        }
        // A value is on its way if one of its readers is, and so is a reader that waits for such a value.
        let mut moving = HashSet::new();
        let mut free: Vec<_> = free.into_iter().map(|at| answers[at].0).chain(others).collect();
        while !free.is_empty() {
            moving.extend(free.iter().flat_map(|reader| reader.values()).map(|(_, scope)| scope));
            let has_hope =
                |at: &mut usize| obstacles(answers[*at].0).any(|it| moving.contains(&it));
            free = stuck.extract_if(.., has_hope).map(|at| answers[at].0).collect();
        }
        let scopes: Vec<_> = stuck.iter().flat_map(|at| obstacles(answers[*at].0)).collect();
        for scope in scopes {
            self.evidence.entry(scope).or_default().is_deadlocked = true;
        }
        // One that has been a canary may have pods on the values already.
        stuck.sort_by_key(|at| answers[*at].0.pending.continues.is_empty());
        for at in stuck {
            answers[at].1 = self.decide(answers[at].0);
        }
    }

    fn decide(&mut self, reader: Candidate<'a>) -> Answer {
        let Candidate { id, member, pending } = reader;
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
            self.evidence.entry(scope).or_default().start(reader, value.id);
        }
        Answer::Go { canary, first_pod: way.is_some() }
    }

    /// The wait of a reader that some value keeps for this reason.
    fn behind(&self, reader: Candidate, reason: WaitReason) -> Option<Answer> {
        if reader.pending.is_released {
            return None;
        }
        let keeping = reader.values().filter(|(value, scope)| {
            let evidence = self.evidence.get(scope);
            evidence.and_then(|found| found.obstacle(reader, value.id, self.canaries))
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
