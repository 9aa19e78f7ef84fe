//! Config changes and users' writes on two replicas under faults, judged from outside restamp.
//! docs/testing.md gives the method.

mod course;
mod faults;
mod leaks;
mod team;
mod witness;

use std::{thread, time::Instant};

use fastrand::Rng;
use restamp_testkit::{ControlPlane, FakeKubelet, Pair, PodState, Restamp};

use crate::{
    course::{Course, Size, Verdict},
    faults::Saboteur,
    team::{MEMBERS, Team},
    witness::Witness,
};

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
const NAMESPACES: usize = 4;

#[test]
fn every_change_costs_one_rollout_and_nothing_else_costs_any_whatever_fails() {
    let size = Size::from_environment();
    println!("{size:?}");
    let mut random = Rng::with_seed(size.seed);
    let plane = ControlPlane::start();
    let _kubelet = FakeKubelet::start(&plane, "", |_| PodState::Ready);
    let options = Restamp::builder(BINARY, &plane)
        .without("--max-rollouts")
        .without("--canaries")
        .flag("--canary-soak", "500ms")
        .flag("--lease-duration", "5s")
        .flag("--watch-timeout", "3s")
        .flag("--log-level", "trace");
    let pair = Pair::start(&plane, |_| options.clone());
    let namespaces: Vec<_> = (0..NAMESPACES).map(|_| plane.namespace()).collect();
    let (course, witness) = (Course::new(size), Witness::start(&plane));
    let mut teams: Vec<_> = (0..size.workloads.div_ceil(MEMBERS))
        .map(|number| {
            let members = MEMBERS.min(size.workloads - number * MEMBERS);
            let ns = &namespaces[number % NAMESPACES];
            Team::create(ns, number, members, &course, &witness, random.fork())
        })
        .collect();

    let started = Instant::now();
    thread::scope(|scope| {
        for team in &mut teams {
            scope.spawn(|| course.take_part(|| team.work()));
        }
        course.take_part(|| Saboteur::new(&plane, &pair, &course, random).work());
    });
    namespaces.iter().for_each(|ns| ns.settle());
    teams.iter_mut().for_each(Team::close_the_books);

    let verdict = course.verdict();
    println!("took {:.0?}\n{:#?}\n{verdict:#?}", started.elapsed(), course.counts());
    assert_eq!(verdict, Verdict::default(), "SOAK_SEED={}", size.seed);
    leaks::assert_none(&plane, &pair.replicas.each_ref().map(|replica| &replica.restamp));
}
