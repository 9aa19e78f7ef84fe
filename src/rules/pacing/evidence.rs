//! What is known of one new value, across all the readers that share canaries for it.

use std::collections::HashMap;

use super::{Fitness, Member, Pending};
use crate::model::{
    Name,
    config_change::{Reader, ReaderOutcome},
    digest::Tag,
};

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

pub type Trials = HashMap<Scope, Evidence>;

/// It counts only the workloads whose rollout says something about the value.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub trying: usize,
    pub succeeded: usize,
    pub failed: usize,
    /// Former victims, that have recovered or been put down to another change.
    pub recovered: usize,
    /// Victims of the key's earlier value that have yet to take this one, and those that have.
    pub victims_waiting: usize,
    pub victims_tried: usize,
    /// Canaries of the key's earlier value that have yet to take this one.
    pub canaries_waiting: usize,
    /// The readers of the lowest wave that could still try it: the sound, and those short of pods.
    pub untried: [usize; 2],
    /// The lowest wave in which a reader has not succeeded yet.
    pub wave: Option<i32>,
    pub is_halted: bool,
}

impl Evidence {
    pub fn add_reader(&mut self, reader: &Reader) {
        match reader.outcome {
            ReaderOutcome::Trying => self.trying += 1,
            ReaderOutcome::Failed => self.failed += 1,
            _ if reader.is_cleared() => return self.recovered += 1,
            ReaderOutcome::Recovered => return self.recovered += 1,
            ReaderOutcome::Succeeded | ReaderOutcome::Waiting | ReaderOutcome::Unproven => return,
        }
        self.victims_tried += usize::from(reader.repair);
        self.add_wave(reader.wave);
    }

    pub fn add_pending(&mut self, member: &Member, pending: &Pending, id: Tag) {
        self.add_wave(member.wave);
        if !pending.proves() {
            return;
        }
        let is_repair = pending.repairs.contains(&id);
        if member.is_starting {
            self.trying += 1;
            self.victims_tried += usize::from(is_repair);
        } else if is_repair {
            self.victims_waiting += 1;
        } else if pending.continues.contains(&id) {
            self.canaries_waiting += 1;
        }
    }

    /// A reader that has been counted as pending starts.
    pub fn start(&mut self, member: &Member, pending: &Pending, id: Tag) {
        if !pending.proves() {
            return;
        }
        self.trying += 1;
        if pending.repairs.contains(&id) {
            self.victims_waiting -= 1;
            self.victims_tried += 1;
        } else if pending.continues.contains(&id) {
            self.canaries_waiting -= 1;
        }
        if let Some(untried) = self.untried_like(member, pending) {
            *untried = untried.saturating_sub(1);
        }
    }

    /// The count that this reader belongs in, if it can be the next canary.
    pub fn untried_like(&mut self, member: &Member, pending: &Pending) -> Option<&mut usize> {
        let is_next = pending.proves() && self.wave == Some(member.wave);
        is_next.then(|| &mut self.untried[usize::from(pending.fitness != Fitness::Sound)])
    }

    fn add_wave(&mut self, wave: i32) {
        self.wave = Some(self.wave.map_or(wave, |lowest| lowest.min(wave)));
    }

    /// Whether it has broken as many as there are canaries, and over a quarter of those that tried it.
    pub fn has_broken_too_many(&self, canaries: usize) -> bool {
        self.failed >= canaries && self.failed * 4 > self.failed + self.succeeded + self.trying
    }

    /// Whether it has broken every workload that could try it. While an earlier value has victims,
    /// only they can.
    pub fn has_broken_all(&self) -> bool {
        let has_others = self.victims_tried == 0 && self.untried != [0, 0];
        self.failed > 0 && self.succeeded + self.trying + self.victims_waiting == 0 && !has_others
    }
}
