//! Plays many histories, and shrinks the first that fails.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{
    history::{History, Mix},
    run,
};

/// Of all mixes together, unless `SIMULATION_HISTORIES` says otherwise. `SIMULATION_FIRST` is the first seed.
const HISTORIES: u64 = 2_000;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.trim().parse().expect(variable))
}

/// The first failing history of this mix, shrunk, with its seed. The mix gets `percent` of the histories.
pub fn search(mix: Mix, percent: u64) -> Option<String> {
    let seeds = match number("SIMULATION_SEED") {
        Some(seed) => seed..seed + 1,
        None => {
            let first = number("SIMULATION_FIRST").unwrap_or(0);
            first
                ..first
                    + (number("SIMULATION_HISTORIES").unwrap_or(HISTORIES) * percent).div_ceil(100)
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
