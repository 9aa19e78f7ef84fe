//! A seeded run of the scheduler over 10,000 workloads, with rollouts that finish, fail and hang.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::model::{digest::Hash, fixtures::at, tracking::Limits};

const WORKLOADS: usize = 10_000;
const CAP: usize = 400;
const CANARIES: usize = 2;
/// Each change has this many consumers, in one namespace.
const CONSUMERS: usize = 50;
/// In ticks.
const TIMEOUT: i64 = 6;
const FIX_ARRIVES: i64 = 25;
const LIMIT: i64 = 120;

struct Simulated {
    member: Member,
    group: usize,
    is_healthy: bool,
    /// When its rollout ends, and how.
    ending: Option<(i64, Outcome)>,
    is_repair: bool,
    is_current: bool,
}

impl Simulated {
    fn want(&mut self, version: u8, now: i64) {
        let is_urgent =
            self.member.attempt.as_ref().is_some_and(|attempt| attempt.outcome == Outcome::Failed);
        let changes = vec![Hash::of([&self.group.to_be_bytes()[..], &[version]])];
        self.member.candidate = Some(Candidate {
            since: at(now),
            changes,
            proves: self.is_healthy,
            moves: true,
            is_urgent,
            halted_by: None,
        });
    }
}

fn is_bad(group: usize, now: i64) -> bool {
    group.is_multiple_of(10) && now < FIX_ARRIVES
}

#[test]
fn the_cap_is_never_passed_bad_changes_stop_at_their_canaries_and_nobody_starves() {
    let mut random = fastrand::Rng::with_seed(1);
    let limits = Limits { max_rollouts: CAP, canaries: CANARIES, ..Limits::default() };
    let mut fleet: Vec<Simulated> = (0..WORKLOADS)
        .map(|index| {
            let group = index / CONSUMERS;
            // One namespace holds half of everything.
            let namespace =
                format!("team-{}", if group.is_multiple_of(2) { 0 } else { group % 41 }).into();
            let budgets =
                Vec::from_iter((index % CONSUMERS < 3).then(|| format!("db-{group}").into()));
            let member = Member { namespace, budgets, ..Member::default() };
            Simulated {
                member,
                group,
                is_healthy: random.u8(..20) > 0,
                ending: None,
                is_repair: false,
                is_current: false,
            }
        })
        .collect();
    fleet.iter_mut().for_each(|workload| workload.want(1, 0));

    let (mut reached, mut peak) = (BTreeMap::<usize, usize>::new(), 0);
    for now in 0..LIMIT {
        for workload in &mut fleet {
            if let Some((_, outcome)) = workload.ending.take_if(|(end, _)| *end <= now) {
                workload.member.attempt.as_mut().unwrap().outcome = outcome;
            }
            if now == FIX_ARRIVES && is_bad(workload.group, 0) {
                workload.want(2, now);
            }
        }
        for (index, verdict) in
            schedule(fleet.iter().map(|workload| &workload.member).enumerate(), &limits, |_, _| {
                false
            })
        {
            let (workload, Verdict::Go { canary }) = (&mut fleet[index], verdict) else { continue };
            let Candidate { changes, proves, is_urgent, .. } =
                workload.member.candidate.take().unwrap();
            let ending = match (is_bad(workload.group, now), proves) {
                (_, false) => (now + 1, Outcome::Unproven),
                (true, _) => (now + random.i64(1..3), Outcome::Failed),
                _ if !canary && random.u8(..50) == 0 => (now + TIMEOUT, Outcome::TimedOut),
                _ => (now + random.i64(1..3), Outcome::Healthy),
            };
            workload.member.attempt =
                Some(Attempt { at: at(now), changes, outcome: Outcome::Running, proves });
            (workload.ending, workload.is_repair, workload.is_current) =
                (Some(ending), is_urgent, !is_bad(workload.group, now));
            *reached.entry(workload.group).or_default() += usize::from(!workload.is_current);
        }

        let paced: Vec<_> = fleet
            .iter()
            .filter(|workload| workload.member.holds_slot() && !workload.is_repair)
            .collect();
        peak = peak.max(paced.len());
        let mut budgets = BTreeSet::new();
        assert!(
            paced
                .iter()
                .flat_map(|workload| &workload.member.budgets)
                .all(|budget| budgets.insert(budget)),
            "at tick {now}"
        );
        if now == 0 {
            assert_eq!(
                paced
                    .iter()
                    .map(|workload| &workload.member.namespace)
                    .collect::<BTreeSet<_>>()
                    .len(),
                41
            );
        }
        if now == FIX_ARRIVES {
            assert!(
                fleet
                    .iter()
                    .filter_map(|workload| workload.member.attempt.as_ref())
                    .all(|attempt| attempt.outcome != Outcome::Failed)
            );
        }
        if fleet.iter().all(|workload| workload.is_current) {
            break;
        }
    }
    assert_eq!(peak, CAP);
    assert_eq!(reached.values().max(), Some(&CANARIES));
    assert_eq!(fleet.iter().filter(|workload| !workload.is_current).count(), 0, "some starved");
}
