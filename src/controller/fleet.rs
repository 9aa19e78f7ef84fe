//! The workloads that pacing has to know of, and when to ask it again.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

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
/// After a pass, rest this many times as long as it took, so that a huge fleet cannot hog the loop.
const REST_FACTOR: u32 = 4;

pub struct Fleet {
    members: BTreeMap<WorkloadId, Member>,
    has_news: bool,
    rested: Instant,
}

impl Fleet {
    pub fn new() -> Self {
        Self { members: BTreeMap::new(), has_news: false, rested: Instant::now() }
    }

    pub fn set(&mut self, id: &WorkloadId, member: Member) {
        if member.attempt.is_none() && member.candidate.is_none() {
            return self.remove(id);
        }

        if self.members.get(id) != Some(&member) {
            self.members.insert(id.clone(), member);
            self.has_news = true;
        }
    }

    pub fn remove(&mut self, id: &WorkloadId) {
        self.has_news |= self.members.remove(id).is_some();
    }

    /// For what the members do not show, such as a release.
    pub fn reconsider(&mut self) {
        self.has_news = true;
    }

    pub fn in_flight(&self) -> usize {
        self.members.values().filter(|member| member.holds_slot()).count()
    }

    /// How long until the next pass, if one is needed.
    pub fn next_pass(&self) -> Option<Duration> {
        self.has_news.then(|| self.rested.saturating_duration_since(Instant::now()))
    }

    /// A turn for every candidate that has not been let go yet.
    pub fn pass(
        &mut self,
        limits: &Limits,
        brakes: &Brakes,
        now: Timestamp,
    ) -> Vec<(WorkloadId, Turn)> {
        let started = Instant::now();
        self.has_news = false;
        if self.members.values().all(|member| member.candidate.is_none()) {
            return Vec::new();
        }
        let verdicts =
            schedule(self.members.iter().map(|entry| (entry, entry.1)), limits, |change| {
                brakes.releases_change(change, now)
            });
        let mut is_first = true;
        let turns = verdicts.into_iter().filter_map(|((id, member), verdict)| {
            let candidate = member.candidate.as_ref()?;
            let start = match verdict {
                Verdict::Wait(..) => Timestamp::MAX,
                Verdict::Go { .. } if candidate.is_urgent || std::mem::take(&mut is_first) => now,
                Verdict::Go { .. } => {
                    now + SignedDuration::from_millis(fastrand::i64(0..JITTER_MILLIS))
                }
            };
            Some((id.clone(), Turn { verdict, changes: candidate.changes.clone(), start }))
        });
        let turns: Vec<_> = turns.collect();
        for (id, _) in turns.iter().filter(|(_, turn)| matches!(turn.verdict, Verdict::Go { .. })) {
            self.members.entry(id.clone()).and_modify(|member| member.is_starting = true);
        }
        self.rested = Instant::now() + started.elapsed() * REST_FACTOR;
        turns
    }
}
