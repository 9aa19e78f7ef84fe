//! The workloads that pacing has to know of, and the turns that it gives them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{brake::Brakes, tracking::Limits, workload::WorkloadId},
    rules::{
        pacing::{Member, Verdict, schedule},
        reconcile::Turn,
    },
};

/// Those that are let go together start spread over this long.
const JITTER_MILLIS: i64 = 1000;

/// Collects what waits and what is in flight, and asks the pacing rules when any of it has changed.
pub struct Scheduler {
    members: BTreeMap<WorkloadId, Member>,
    needs_pass: bool,
    random: fastrand::Rng,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self { members: BTreeMap::new(), needs_pass: false, random: fastrand::Rng::with_seed(seed) }
    }

    pub fn set(&mut self, id: &WorkloadId, member: Member) {
        if member.attempt.is_none() && member.candidate.is_none() {
            return self.remove(id);
        }
        if self.members.get(id) != Some(&member) {
            self.members.insert(id.clone(), member);
            self.needs_pass = true;
        }
    }

    pub fn remove(&mut self, id: &WorkloadId) {
        self.needs_pass |= self.members.remove(id).is_some();
    }

    /// For what the members do not show, such as a release.
    pub fn reconsider(&mut self) {
        self.needs_pass = true;
    }

    pub fn needs_pass(&self) -> bool {
        self.needs_pass
    }

    pub fn in_flight(&self) -> usize {
        self.members.values().filter(|member| member.holds_slot()).count()
    }

    /// A turn for every candidate that has not been let go yet.
    pub fn pass(
        &mut self,
        limits: &Limits,
        brakes: &Brakes,
        now: Timestamp,
    ) -> Vec<(WorkloadId, Turn)> {
        self.needs_pass = false;
        let members = self.members.iter().map(|entry| (entry, entry.1));
        let mut turns = Vec::new();
        let mut is_first = true;
        for ((id, member), verdict) in
            schedule(members, limits, |namespace, id| brakes.releases_change(namespace, id, now))
        {
            let Some(candidate) = &member.candidate else { continue };
            let start = match verdict {
                Verdict::Wait(..) => Timestamp::MAX,
                Verdict::Go { .. } if candidate.is_urgent || std::mem::take(&mut is_first) => now,
                Verdict::Go { .. } => {
                    now + SignedDuration::from_millis(self.random.i64(0..JITTER_MILLIS))
                }
            };
            turns.push((id.clone(), Turn { verdict, changes: candidate.changes.clone(), start }));
        }
        for (id, _) in turns.iter().filter(|(_, turn)| matches!(turn.verdict, Verdict::Go { .. })) {
            self.members.entry(id.clone()).and_modify(|member| member.is_starting = true);
        }
        turns
    }
}
