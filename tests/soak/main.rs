//! Config changes and users' writes on two replicas under faults, judged from outside restamp.
//!
//! The replicas run behind a balancer, each with a fault proxy. The cap and the canaries are at their
//! defaults. `SOAK_CHANGES`, `SOAK_WORKLOADS`, `SOAK_FAULTS` and `SOAK_TROUBLES` set the size.
//! `SOAK_SEED` fixes the order of the faults and each user's choices, but not how they interleave.
//!
//! A change is missed if a reader's pods do not all hold it after 90 s, or a pinned one is left
//! broken. A rollout is spare if no change explains it, as [`account`] books them; one that merges
//! with an explained one goes unseen. [`allowances`] lists all that the soak lets pass.
//!
//! Pods have troubles that have nothing to do with their config, and nodes are drained and lost. Three
//! things are never drawn, since the outcome would not be certain:
//!
//! - a pinned pod on a node that is drained or lost, whose replacement may or may not be admitted;
//! - a trouble together with a bad value or an undo in one team, or a snapshot of etcd during either;
//! - a value that stops working, or starts to work late.

mod account;
mod allowances;
mod copies;
mod course;
mod faults;
mod leaks;
mod team;
mod witness;

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, Pair, PodState, Pods, Restamp, Trouble,
};

use crate::{
    course::{Course, Size, Verdict},
    faults::Saboteur,
    team::{BAD, MEMBERS, PIN, Shared, Team},
    witness::Witness,
};

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
/// Every second one is pinned.
const NAMESPACES: usize = 4;
/// The kubelets' first delay. The longest is 6 s.
const BACK_OFF: Duration = Duration::from_millis(200);

#[test]
fn every_change_costs_one_rollout_and_nothing_else_costs_any_whatever_fails() {
    let size = Size::from_environment();
    println!("{size:?}");
    let mut random = Rng::with_seed(size.seed);
    let plane = ControlPlane::start();
    let course = Arc::new(Course::new(size));
    let witness = Witness::start(&plane, &course);
    let namespaces: Vec<_> = (0..NAMESPACES).map(|_| plane.namespace()).collect();
    let [plain, pinned] =
        [0, 1].map(|first| Vec::from_iter(namespaces.iter().skip(first).step_by(2)));
    pinned.iter().for_each(|ns| ns.object().annotate(PIN, "all"));
    let kubelets = [(&plain, 2), (&pinned, 1)].map(|(namespaces, nodes)| {
        let witness = witness.clone();
        let kubelet = FakeKubelet::serving(namespaces, move |pod, values| {
            witness.container_starts(pod, values.contains(BAD));
            PodState::Ready
        });
        kubelet.with_nodes(nodes).with_back_off(BACK_OFF)
    });
    let _bad = kubelets.each_ref().map(|one| one.inflict(Trouble::Crash, Pods::all().holding(BAD)));
    let options = Restamp::builder(BINARY, &plane)
        .with_shipped_timeout()
        .with_first_pods()
        .allow_pin()
        .flag("--pin-retention", "2s")
        // On a busy machine a shorter one is lost again before a new leader has acted.
        .flag("--lease-duration", "10s")
        .flag("--watch-timeout", "3s")
        .flag("--log-level", "trace");
    let pair = Pair::start(&plane, |_| options.clone());
    copies::watch(&plane, &course);
    let restamp = &pair.replicas[0].restamp;
    let mut teams: Vec<_> = (0..size.workloads.div_ceil(MEMBERS))
        .map(|number| {
            let members = MEMBERS.min(size.workloads - number * MEMBERS);
            let ns = &namespaces[number % NAMESPACES];
            let kubelet = &kubelets[number % 2];
            let shared = Shared { course: &course, witness: &witness, kubelet, restamp };
            Team::create(ns, number, members, shared, random.fork())
        })
        .collect();

    let started = Instant::now();
    thread::scope(|scope| {
        for team in &mut teams {
            scope.spawn(|| course.take_part(|| team.work()));
        }
        let nodes = kubelets[0].nodes();
        let saboteur = Saboteur {
            plane: &plane,
            pair: &pair,
            nodes,
            course: &course,
            witness: &witness,
            random,
        };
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
    if verdict != Verdict::default() {
        keep_logs(&pair, size.seed);
    }
    assert_eq!(verdict, Verdict::default(), "SOAK_SEED={}", size.seed);
    leaks::assert_none(&plane, &pair.replicas.each_ref().map(|replica| &replica.restamp));
}

/// A seed does not repeat the timing, so the logs are all there is to trace a finding by.
fn keep_logs(pair: &Pair, seed: u64) {
    for (number, replica) in pair.replicas.iter().enumerate() {
        let path = format!("{}/soak-{seed}-{number}.log", env!("CARGO_TARGET_TMPDIR"));
        std::fs::copy(replica.restamp.log_file(), &path).expect("the log can be copied");
        println!("The whole log of replica {number} is in {path}");
    }
}
