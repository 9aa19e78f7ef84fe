//! Config changes and users' writes on two replicas under faults, judged from outside restamp.
//!
//! The replicas run behind a balancer, each with a fault proxy. The cap and the canaries are at their
//! defaults. `SOAK_CHANGES`, `SOAK_WORKLOADS` and `SOAK_FAULTS` set the size. `SOAK_SEED` fixes the
//! order of the faults and each user's choices, but not how they interleave.
//!
//! A change is missed if a reader's pods do not all hold it after 90 s, or a pinned one is left
//! broken. A rollout is spare if no change excuses it, as [`account`] books them; one that merges
//! with an excused one goes unseen. It allows for four known limits, and for nothing else:
//!
//! - A source is written and a container starts while nobody watches, so restamp cannot rule out a
//!   change and its revert. That excuses one rollout for each such fault.
//! - A full replace that no replica admits loses the stamp, so users hold those back during a kill.
//!   They write nothing while the API server is down.
//! - A pinned pod that no replica admits reads its source, and so can get a bad value.
//! - New config and a new image cost two rollouts if the webhook could not read the config.

mod account;
mod copies;
mod course;
mod faults;
mod leaks;
mod team;
mod witness;

use std::{sync::Arc, thread, time::Instant};

use fastrand::Rng;
use restamp_testkit::{ControlPlane, FakeKubelet, Namespace, Pair, PodState, Restamp};

use crate::{
    course::{Course, Size, Verdict},
    faults::Saboteur,
    team::{BAD, MEMBERS, PIN, Shared, Team},
    witness::Witness,
};

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
/// Every second one is pinned.
const NAMESPACES: usize = 4;

#[test]
fn every_change_costs_one_rollout_and_nothing_else_costs_any_whatever_fails() {
    let size = Size::from_environment();
    println!("{size:?}");
    let mut random = Rng::with_seed(size.seed);
    let plane = ControlPlane::start();
    let course = Arc::new(Course::new(size));
    let witness = Witness::start(&plane, &course);
    let told = witness.clone();
    let kubelet = FakeKubelet::everywhere(&plane, move |pod, values| {
        let crashes = values.contains(BAD);
        told.container_starts(pod, crashes);
        if crashes { PodState::CrashLoop } else { PodState::Ready }
    });
    FakeKubelet::add_node(&plane, "node");
    let options = Restamp::builder(BINARY, &plane)
        .paced()
        .allow_pin()
        .flag("--pin-retention", "2s")
        .flag("--lease-duration", "5s")
        .flag("--watch-timeout", "3s")
        .flag("--log-level", "trace");
    let pair = Pair::start(&plane, |_| options.clone());
    let namespaces: Vec<_> = (0..NAMESPACES).map(|_| plane.namespace()).collect();
    let pinned: Vec<_> = namespaces.iter().skip(1).step_by(2).collect();
    pinned.iter().for_each(|ns| ns.object().annotate(PIN, "all"));
    copies::watch(&plane, &course);
    let shared = Shared { course: &course, witness: &witness, kubelet: &kubelet };
    let mut teams: Vec<_> = (0..size.workloads.div_ceil(MEMBERS))
        .map(|number| {
            let members = MEMBERS.min(size.workloads - number * MEMBERS);
            let ns = &namespaces[number % NAMESPACES];
            Team::create(ns, number, members, shared, random.fork())
        })
        .collect();

    let started = Instant::now();
    thread::scope(|scope| {
        for team in &mut teams {
            scope.spawn(|| course.take_part(|| team.work()));
        }
        let saboteur =
            Saboteur { plane: &plane, pair: &pair, course: &course, witness: &witness, random };
        course.take_part(|| saboteur.work());
    });
    if !course.is_abandoned() {
        teams.iter().for_each(Team::touch_every_source);
        namespaces.iter().for_each(Namespace::settle);
        teams.iter().for_each(Team::finish);
        pinned.iter().for_each(|ns| copies::check_swept(ns, &course));
    }

    let verdict = course.verdict();
    println!("took {:.0?}\n{:#?}\n{verdict:#?}", started.elapsed(), course.counts());
    assert_eq!(verdict, Verdict::default(), "SOAK_SEED={}", size.seed);
    leaks::assert_none(&plane, &pair.replicas.each_ref().map(|replica| &replica.restamp));
}
