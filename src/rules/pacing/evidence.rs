//! What is known of one value, across all the readers that share canaries for it, and what follows:
//! whether it is halted, and what a reader has to wait for.

use std::collections::{HashMap, HashSet};

use super::{Fitness, Member, Pending, Standing, Tried};
use crate::model::{
    Name,
    change::{
        config_change::{Reader, ReaderOutcome},
        first_pod::Way,
        status::WaitReason,
    },
    digest::Tag,
    workload::WorkloadId,
};

/// A workload with changes to take.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub id: &'a WorkloadId,
    pub member: &'a Member,
    pub pending: &'a Pending,
}

/// A value within a namespace, or within a group. A namespace can say nothing about any other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Namespace(Name, Tag),
    Group(Name, Tag),
}

impl Scope {
    pub fn of(namespace: &Name, group: Option<&Name>, id: Tag, shared: Option<Tag>) -> Self {
        match group.zip(shared) {
            Some((group, shared)) => Self::Group(group.clone(), shared),
            None => Self::Namespace(namespace.clone(), id),
        }
    }
}

/// Trials by their result so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    trying: usize,
    pub succeeded: usize,
    failed: usize,
    /// Those that have succeeded after a failure.
    recovered: usize,
}

impl Count {
    /// Whether as many have failed as there are canaries, and over a quarter of those that tried.
    fn has_too_many_failures(&self, canaries: usize) -> bool {
        self.failed >= canaries && self.failed * 4 > self.failed + self.succeeded + self.trying
    }
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub all: Count,
    /// A proof holds for the images that ran it.
    by_images: HashMap<Option<Tag>, Count>,
    /// Of those that are trying it.
    soaking: usize,
    crashing: usize,
    cannot_start: usize,
    /// Of those that have succeeded.
    finishing: usize,
    /// The canaries that were given it, and have shown nothing about it, by namespace and name. They
    /// halt nothing, but keep their places, since their pods may hold it.
    places: HashSet<(Name, Name)>,
    /// Those that have lost their place by showing nothing for the timeout, and whose new pods still get it.
    pub lapsed: usize,
    /// Victims that have pods, and so could still recover.
    victims: usize,
    /// Those of them that have no pod left on it, and cannot try it on a first pod.
    stranded: usize,
    /// Former victims, which have been healthy on it or were cleared.
    recovered: usize,
    /// Victims of the key's earlier value that have yet to take this one, and those that have.
    repairs_waiting: usize,
    repairs_tried: usize,
    /// The canaries of the key's earlier value that have yet to take this one.
    canaries_waiting: usize,
    /// The readers of the lowest wave that could try it now: the sound, and the others.
    untried: [usize; 2],
    /// The readers that have pods and could try it some day.
    candidates: usize,
    /// The lowest wave in which a reader has pods, and has yet to succeed.
    wave: Option<i32>,
    /// The one thing that is stored and not worked out again: a halt lasts until something ends it.
    pub is_halted: bool,
    /// A person has rolled it back.
    pub is_stopped: bool,
    /// Its readers wait only for each other, so the next waits for none that has yet to start.
    pub is_deadlocked: bool,
}

impl Evidence {
    /// `standing` is that of the reader's present trial, if that is of this value and has pods.
    /// Returns whether the reader has shown nothing, and is not about to.
    pub fn add_reader(
        &mut self,
        namespace: &Name,
        reader: &Reader,
        standing: Option<Standing>,
    ) -> bool {
        use Standing::{Cleared, Unclear};
        if standing == Some(Standing::Passed) {
            self.add_wave(reader.wave);
        }
        let count = self.by_images.entry(reader.images).or_default();
        self.finishing += usize::from(standing == Some(Standing::Finishing));
        match (reader.outcome, standing) {
            (ReaderOutcome::Succeeded, _) => {
                count.succeeded += 1;
                return false;
            }
            (ReaderOutcome::Recovered, _) => {
                count.succeeded += 1;
                count.recovered += 1;
                self.recovered += 1;
                return false;
            }
            // The next reader would fare no better.
            (outcome, Some(Cleared | Unclear)) if outcome != ReaderOutcome::Failed => {
                self.recovered += usize::from(outcome == ReaderOutcome::Cleared);
                self.keep_place(namespace, reader, true);
                self.candidates += 1;
            }
            (ReaderOutcome::Cleared, _) => {
                self.recovered += 1;
                return false;
            }
            (ReaderOutcome::Failed, _) => {
                count.failed += 1;
                self.all.failed += 1;
                self.victims += usize::from(standing.is_some());
                self.repairs_tried += usize::from(reader.repair);
                // One that has gone on to other things will never succeed with it.
                if standing.is_none() && self.all.succeeded > 0 {
                    return false;
                }
            }
            (_, Some(standing)) if standing.is_under_way() => {
                count.trying += 1;
                self.all.trying += 1;
                self.soaking += usize::from(standing == Standing::Soaking);
                self.crashing += usize::from(standing == Standing::Crashing);
                self.repairs_tried += usize::from(reader.repair);
            }
            (_, Some(standing @ (Standing::CannotStart | Standing::Absent))) => {
                self.cannot_start += usize::from(standing == Standing::CannotStart);
                self.candidates += 1;
            }
            _ => return true,
        }
        self.add_wave(reader.wave);
        reader.outcome != ReaderOutcome::Failed && standing == Some(Standing::Absent)
    }

    /// While it `has_pods` on the value, a higher wave waits for it too.
    pub fn keep_place(&mut self, namespace: &Name, reader: &Reader, has_pods: bool) {
        if has_pods {
            self.add_wave(reader.wave);
        }
        self.places.insert((namespace.clone(), reader.workload.clone()));
    }

    fn has_place(&self, id: &WorkloadId) -> bool {
        !self.places.is_empty() && self.places.contains(&(id.namespace.clone(), id.local_name()))
    }

    /// How many places are kept for others, unless this reader has one.
    fn kept_from(&self, reader: Candidate) -> usize {
        if self.has_place(reader.id) { 0 } else { self.places.len() }
    }

    /// Whether a place is set aside for this reader, which has yet to be given the value.
    fn awaits(&self, reader: Candidate, id: Tag) -> bool {
        reader.pending.continues.contains(&id) && !self.has_place(reader.id)
    }

    pub fn add_pending(&mut self, reader: Candidate, id: Tag) {
        let Candidate { member, pending, .. } = reader;
        if !member.is_idle {
            self.add_wave(member.wave);
        }
        let has_failed =
            matches!(pending.tried, Tried::Failed { .. }) && pending.retries.contains(&id);
        self.stranded += usize::from(has_failed && pending.first_pod.is_none() && !member.is_idle);
        if !pending.proves() {
            return;
        }
        self.candidates += 1;
        self.repairs_waiting += usize::from(pending.repairs.contains(&id));
        self.canaries_waiting += usize::from(self.awaits(reader, id));
        if member.is_starting {
            self.start(reader, id);
        }
    }

    /// Counts a pending reader that nothing but this value keeps waiting, if it can be the next canary.
    pub fn add_untried(&mut self, reader: Candidate) {
        if let Some(untried) = self.untried_like(reader) {
            *untried += 1;
        }
    }

    /// A reader that has been counted as pending starts.
    pub fn start(&mut self, reader: Candidate, id: Tag) {
        let Candidate { member, pending, .. } = reader;
        self.is_deadlocked = false;
        if !pending.proves() {
            return;
        }
        let is_repair = usize::from(pending.repairs.contains(&id));
        self.all.trying += 1;
        self.by_images.entry(Some(member.images)).or_default().trying += 1;
        self.repairs_waiting -= is_repair;
        self.repairs_tried += is_repair;
        self.canaries_waiting -= usize::from(self.awaits(reader, id));
        if self.has_place(reader.id) {
            self.places.remove(&(reader.id.namespace.clone(), reader.id.local_name()));
        }
        if let Some(untried) = self.untried_like(reader) {
            *untried = untried.saturating_sub(1);
        }
    }

    /// Whether some trial of it will be written of again.
    pub fn is_on_trial(&self) -> bool {
        self.all.trying + self.cannot_start + self.finishing > 0
    }

    fn untried_like(&mut self, Candidate { member, pending, .. }: Candidate) -> Option<&mut usize> {
        let is_next = pending.proves() && self.wave == Some(member.wave);
        is_next.then(|| &mut self.untried[usize::from(pending.fitness != Fitness::Sound)])
    }

    fn add_wave(&mut self, wave: i32) {
        self.wave = Some(self.wave.map_or(wave, |lowest| lowest.min(wave)));
    }

    /// Halts it if it has broken too many, of all readers or of those with the same images. Ends
    /// its halt if its victims have recovered; one that has no pods is spoken for by the others.
    pub fn settle_halt(&mut self, canaries: usize) {
        let has_recovered = self.recovered > 0 && self.victims == 0;
        if has_recovered && self.has_mended_one() {
            self.by_images.values_mut().chain([&mut self.all]).for_each(|count| count.failed = 0);
        }
        let mut counts = self.by_images.values().chain([&self.all]);
        let has_too_many = counts.any(|count| count.has_too_many_failures(canaries));
        let is_bad = has_too_many || (self.is_halted && !has_recovered);
        self.is_halted = self.is_stopped || (canaries > 0 && is_bad);
    }

    /// Halts it if it has broken every workload that could try it. While an earlier value has
    /// victims, only they can. Beside a victim, no reader takes the place of a canary that has lapsed.
    pub fn halt_if_hopeless(&mut self, canaries: usize) {
        let Count { trying, succeeded, failed, .. } = self.all;
        let has_others =
            self.repairs_tried == 0 && self.untried != [0, 0] && failed + self.lapsed < canaries;
        let open = trying + self.cannot_start + self.repairs_waiting + self.canaries_waiting;
        self.is_halted |= canaries > 0 && failed > 0 && succeeded + open == 0 && !has_others;
    }

    /// What this value asks a reader to wait for.
    pub fn obstacle(&self, reader: Candidate, id: Tag, canaries: usize) -> Option<WaitReason> {
        let (Candidate { member, pending, .. }, Count { trying, succeeded, failed, .. }) =
            (reader, self.all);
        if pending.tried == Tried::Passed {
            // A retry has mended one of its pods, and others are down on the old config.
            let is_cure = member.first_pod.as_ref().is_some_and(|trial| trial.is_retry)
                && pending.fitness != Fitness::Sound;
            return (self.is_halted && (self.is_stopped || !is_cure)).then_some(WaitReason::Halted);
        }
        if pending.retries.contains(&id) && (self.is_halted || pending.tried != Tried::Never) {
            return (!self.may_retry(member, pending)).then_some(WaitReason::Halted);
        }
        // Nothing holds back a repair, the rest of the trial that a cure follows, or the retry of a
        // workload that is down on the old config.
        let is_last_hope = pending.continues.contains(&id) && pending.fitness == Fitness::Down;
        // Once one victim has recovered, another that takes the value anew is as good as a cure.
        let is_own = (pending.is_cure || self.has_mended_one())
            && member.trial.iter().any(|it| it.values.contains(&id));
        if (pending.repairs.contains(&id) || is_own || is_last_hope) && !self.is_stopped {
            return None;
        }
        if self.is_halted {
            return Some(WaitReason::Halted);
        }
        if pending.fitness == Fitness::Down && pending.moves {
            return None;
        }
        // Others wait for a repair, so it waits for none of them. What else it takes with it can do
        // harm only if the workload is up.
        if pending.is_repair() {
            let victims = if self.is_deadlocked { 0 } else { self.repairs_waiting };
            let taken = trying + failed + self.kept_from(reader) + victims;
            let is_full = succeeded < canaries && taken >= canaries;
            return (is_full && pending.fitness.can_prove()).then_some(WaitReason::Canary);
        }
        // A lower wave may be waiting behind the halt that its failure holds.
        let is_victim = pending.fitness == Fitness::Broken
            && member.trial.as_ref().is_some_and(|it| it.proves && it.standing == Standing::Failed);
        if self.wave.is_some_and(|lowest| lowest < member.wave) && !is_victim {
            return Some(WaitReason::Wave);
        }
        if canaries == 0 {
            return None;
        }
        // The first crash stops the spread.
        if self.crashing > 0 {
            return Some(WaitReason::Canary);
        }
        if succeeded < canaries {
            return (!self.may_be_canary(reader, id, canaries)).then_some(WaitReason::Canary);
        }
        let alike = self.alike(member);
        match pending.proves() {
            true if alike.succeeded == 0 && alike.trying + alike.failed >= canaries => {
                Some(WaitReason::Canary)
            }
            // No more are being replaced than have a pod that soaked, or all their pods up.
            true if trying + self.finishing >= succeeded + 2 * self.soaking => {
                Some(WaitReason::MaxRollouts)
            }
            _ => None,
        }
    }

    /// Whether a victim has since been healthy on it.
    fn has_mended_one(&self) -> bool {
        self.by_images.values().any(|count| count.recovered > 0)
    }

    fn alike(&self, member: &Member) -> Count {
        self.by_images.get(&Some(member.images)).copied().unwrap_or_default()
    }

    /// Whether a pod with this reader's images has soaked on it, and none has failed.
    pub fn is_proven_for(&self, member: &Member) -> bool {
        let Count { succeeded, failed, .. } = self.alike(member);
        succeeded > 0 && failed == 0
    }

    /// Whether a reader may try again a value that has failed, in case it has started to work.
    fn may_retry(&self, member: &Member, pending: &Pending) -> bool {
        let is_free = !self.is_stopped && !member.is_idle;
        // It is down on the old config, or the pod that it replaces is, and so has nothing to lose.
        let is_down = |way: Way| {
            !pending.fitness.can_prove() || (way, pending.fitness) == (Way::Replace, Fitness::Short)
        };
        is_free
            && match (pending.tried, pending.first_pod) {
                (Tried::Failed { .. }, Some(_)) => true,
                // A rollout is too dear for a guess, unless no pod is up.
                (Tried::Failed { again }, None) => {
                    pending.fitness == Fitness::Down || (!again && self.alike(member).recovered > 0)
                }
                (_, Some(way)) if is_down(way) => self.all.trying == 0,
                // Where no victim can find out, one other reader does.
                (_, way) => {
                    way.is_some()
                        && self.victims <= self.stranded
                        && self.all.trying + self.recovered == 0
                }
            }
    }

    /// Whether a reader may take a value that is not proven.
    fn may_be_canary(&self, reader: Candidate, id: Tag, canaries: usize) -> bool {
        let (Candidate { member, pending, .. }, Count { trying, succeeded, failed, .. }) =
            (reader, self.all);
        // As many again may try while the canaries cannot start, unless it has a victim. More would
        // all start together.
        let stand_ins = if failed == 0 { canaries } else { 0 };
        let trying_now = trying + self.cannot_start.saturating_sub(stand_ins);
        let has_room = |kept: usize, awaited: usize| {
            trying_now + (failed + kept).max(succeeded) + awaited < canaries
        };
        let is_canary = self.has_place(reader.id) || pending.continues.contains(&id);
        let is_suspect = failed > 0 && succeeded == 0 && !is_canary;
        let kept = self.kept_from(reader) + if is_suspect { self.lapsed } else { 0 };
        if self.is_deadlocked && (is_canary || pending.proves()) {
            return has_room(kept, 0);
        }
        if succeeded == 0 && self.repairs_waiting + self.repairs_tried > 0 {
            return false;
        }
        if is_canary {
            return has_room(kept, 0);
        }
        if !pending.proves() {
            let awaits_proof = member.is_idle && succeeded == 0 && self.candidates > 0;
            return trying == 0 && self.untried == [0, 0] && !awaits_proof;
        }
        let has_better = pending.fitness != Fitness::Sound && self.untried[0] > 0;
        !has_better && has_room(kept, self.repairs_waiting + self.canaries_waiting)
    }
}
