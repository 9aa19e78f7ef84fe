//! A deterministic simulation: the real rules, index, queue and scheduler, on a virtual clock,
//! against a small world of sources, workloads and pods. docs/testing.md says how to run it.
//!
//! The oracle is the world. Each container records the values that it was given, and restamp's
//! annotations are only asked whether they own up to what the containers hold.
//!
//! It compiles those parts of restamp's source into itself. They need optimising to run thousands
//! of histories, and optimising all of restamp would take several minutes.

mod copies;
mod history;
mod objects;
mod oracle;
mod pace;
mod pods;
mod process;
mod run;
mod search;
mod spread;
mod world;

#[allow(unused, reason = "only restamp itself uses all of it")]
#[path = "../../src"]
mod source {
    pub mod cluster {
        pub mod index;
    }
    pub mod controller {
        pub mod assumed;
        pub mod job;
        pub mod queue;
    }
    pub mod model;
    pub mod rules;
}

use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use self::{
    history::{History, Mix},
    source::{cluster, controller, model, rules},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each with its percentage of the histories. The last four cost several times as much to play.
const MIXES: [(&str, Mix, u64); 6] = [
    ("on_ordinary_days_each_change_costs_one_rollout", Mix::Ordinary, 34),
    ("pods_end_with_the_present_config_through_scaling_restarts_and_rollbacks", Mix::Pods, 46),
    ("a_bad_value_stops_at_its_canaries_during_an_incident", Mix::Incident, 10),
    ("a_bad_value_stops_at_its_canaries_while_the_api_server_is_slow", Mix::Slow, 4),
    ("with_pins_a_bad_value_is_rolled_back_and_no_copy_is_lost_or_leaked", Mix::Pinned, 5),
    ("a_program_that_rewrites_its_own_config_is_slowed", Mix::Loop, 1),
];

/// Rare histories, past the first few hundred, that each once broke a rule.
const RARE: [(Mix, &[u64]); 5] = [
    (Mix::Pods, &[3270, 4293, 9609, 23443, 25244, 25943]),
    (Mix::Ordinary, &[6751, 13138, 13831, 33934]),
    (Mix::Incident, &[4628, 4631, 5531, 5940, 7077]),
    (Mix::Slow, &[355, 543, 1453, 3135, 4677]),
    (Mix::Pinned, &[1809, 2030, 2422, 2423, 3577, 3587, 3674, 3682, 4411, 4864]),
];

fn rare_histories_hold() -> Result<(), Failed> {
    for (mix, seeds) in RARE {
        for seed in seeds {
            run::run(&History::draw(*seed, mix), false)
                .map_err(|found| format!("{mix:?} {seed}: {found}"))?;
        }
    }
    Ok(())
}

fn a_seed_always_gives_the_same_run() -> Result<(), Failed> {
    let runs = [(); 2].map(|()| run::run(&History::draw(7, Mix::Ordinary), false).unwrap());
    assert!(runs[0] == runs[1] && runs[0].len() > 10);
    Ok(())
}

fn main() -> ExitCode {
    let holds =
        |mix, percent| search::search(mix, percent).map_or(Ok(()), |report| Err(report.into()));
    let mut tests =
        Vec::from(MIXES.map(|(name, mix, percent)| Trial::test(name, move || holds(mix, percent))));
    tests.push(Trial::test("a_seed_always_gives_the_same_run", a_seed_always_gives_the_same_run));
    tests.push(Trial::test("rare_histories_hold", rare_histories_hold));
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}
