//! A deterministic simulation: the real rules, index, queue and scheduler, on a virtual clock,
//! against a small world of sources, workloads and pods. docs/testing.md says how to run it.
//!
//! The oracle is the world. Each container records the values that it was given, and restamp's
//! annotations are only asked whether they own up to what the containers hold.

mod history;
mod objects;
mod oracle;
mod pods;
mod process;
mod run;
mod spread;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

use self::history::{History, Mix};

/// An unoptimised build runs this many of each mix. `make simulate` runs thousands.
const QUICK_HISTORIES: u64 = 10;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.trim().parse().expect(variable))
}

/// The first failing history of this mix, shrunk, with its seed.
fn search(mix: Mix) -> Option<String> {
    let seeds = match number("SIMULATION_SEED") {
        Some(seed) => seed..seed + 1,
        None => {
            let first = number("SIMULATION_FIRST").unwrap_or(0);
            first..first + number("SIMULATION_HISTORIES").unwrap_or(QUICK_HISTORIES)
        }
    };
    let next = AtomicU64::new(seeds.start);
    let draw_until_failure = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return None;
            }
            if let Err(violation) = run::run(&History::draw(seed, mix), false) {
                next.store(seeds.end, Ordering::Relaxed);
                return Some((seed, violation));
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let (seed, violation) = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(draw_until_failure)).collect();
        let failures = workers.into_iter().filter_map(|worker| worker.join().unwrap());
        failures.min_by_key(|(seed, _)| *seed)
    })?;
    let fails_alike = |history: &History| {
        run::run(history, false).is_err_and(|found| found.rule == violation.rule)
    };
    let history = History::draw(seed, mix).shrink(fails_alike);
    let violation = run::run(&history, true).unwrap_err();
    let report = format!("{violation}\nSIMULATION_SEED={seed} shrinks to:\n{history}");
    Some(report)
}

fn holds(mix: Mix) {
    if let Some(report) = search(mix) {
        panic!("{report}");
    }
}

#[test]
fn on_ordinary_days_each_change_costs_one_rollout() {
    holds(Mix::Ordinary);
}

#[test]
fn pods_end_with_the_present_config_through_scaling_restarts_and_rollbacks() {
    holds(Mix::Pods);
}

#[test]
fn a_bad_value_stops_at_its_canaries_during_an_incident() {
    holds(Mix::Incident);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let runs = [(); 2].map(|()| run::run(&History::draw(7, Mix::Ordinary), false).unwrap());
    assert!(runs[0] == runs[1] && runs[0].len() > 10);
}
