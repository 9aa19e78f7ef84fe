//! Plays many histories, counts what they found, and shrinks one that fails.

use std::{
    collections::BTreeMap,
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
};

use crate::{
    draw::{Mix, draw},
    history::History,
    oracle::{Finding, limits::Limit},
    run::{Outcome, run},
};

/// How much of a trace is printed, up to its finding.
const TRACE_LINES: usize = 1000;

/// Where histories come from.
#[derive(Clone, Copy)]
pub enum Origin {
    Drawn(Mix),
    /// The same, with `--first-pod=false`.
    RollsAtOnce(Mix),
    /// Its seed decides only how long requests take.
    Written(fn() -> History),
}

impl Origin {
    fn history(self, seed: u64) -> History {
        match self {
            Self::Drawn(mix) => draw(mix, seed),
            Self::RollsAtOnce(mix) => History { has_first_pods: false, ..draw(mix, seed) },
            Self::Written(history) => History { seed, ..history() },
        }
    }
}

/// A history, and what it found.
pub struct Played {
    origin: Origin,
    seed: u64,
    pub outcome: Outcome,
}

impl Played {
    pub fn history(&self) -> History {
        self.origin.history(self.seed)
    }
}

impl fmt::Display for Played {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Origin::Drawn(mix) | Origin::RollsAtOnce(mix) => write!(f, "{mix:?} {}", self.seed),
            Origin::Written(_) => write!(f, "Written {}", self.seed),
        }
    }
}

/// Returns them in the same order.
pub fn play(histories: &[(Origin, u64)]) -> Vec<Played> {
    let next = AtomicUsize::new(0);
    let work = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let play = |at: usize| {
            let (origin, seed) = *histories.get(at)?;
            let outcome = std::panic::catch_unwind(|| run(&origin.history(seed), false));
            let outcome = outcome.unwrap_or_else(|_| panic!("at seed {seed}"));
            Some((at, Played { origin, seed, outcome }))
        };
        positions.map_while(play).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut all: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    all.sort_by_key(|(at, _)| *at);
    all.into_iter().map(|(_, played)| played).collect()
}

/// The smallest history it can find that still makes a finding which `is_wanted`.
pub fn shrink(history: History, is_wanted: impl Fn(&Finding) -> bool) -> History {
    history.shrink(|smaller| run(smaller, false).findings.iter().any(&is_wanted))
}

/// The first finding that `is_wanted`, after the trace that leads to it.
fn explain(history: &History, is_wanted: impl Fn(&Finding) -> bool) -> String {
    let Outcome { findings, log, .. } = run(history, true);
    let finding = findings.into_iter().find(is_wanted).unwrap();
    let time = |line: &String| line.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    let end = log.partition_point(|line| time(line) <= finding.at as f64 / 1000.0);
    let trace = &log[..end.min(TRACE_LINES)];
    format!("{}\n{finding}\n{history}", trace.join("\n"))
}

/// Lists the findings that fail the run, and explains the first if there is but one history.
pub fn verdict(all: &[Played]) -> Result<(), String> {
    let found = all.iter().flat_map(|played| {
        let findings = played.outcome.findings.iter();
        findings.map(move |finding| (played, finding))
    });
    let Some((played, first)) = found.clone().next() else { return Ok(()) };
    let list: String = found.map(|(played, one)| format!("{played}: {one}\n")).collect();
    if all.len() > 1 {
        return Err(format!("{list}\nRun this test with SIMULATION_SEED set to shrink one."));
    }
    let is_alike = |one: &Finding| one.check == first.check;
    let story = explain(&shrink(played.history(), is_alike), is_alike);
    Err(format!("{list}\n{played} shrinks to:\n{story}"))
}

/// In how many histories each limit excused something.
#[derive(Default)]
pub struct Tally {
    histories: usize,
    limits: BTreeMap<Limit, usize>,
}

impl Tally {
    pub fn of<'a>(all: impl Iterator<Item = &'a Played>) -> Self {
        let mut tally = Self::default();
        for played in all {
            tally.histories += 1;
            for limit in &played.outcome.limits {
                *tally.limits.entry(*limit).or_default() += 1;
            }
        }
        tally
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Of {} histories, those in which a physical limit excused something:",
            self.histories
        )?;
        for (limit, count) in &self.limits {
            writeln!(f, "{count:>7} {limit:?}: {}", limit.why())?;
        }
        Ok(())
    }
}
