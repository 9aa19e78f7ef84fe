//! A deterministic simulation: the real rules, index, queue and scheduler, on a virtual clock,
//! against a small world of sources, workloads and pods. tests/README.md says how to run it.
//!
//! The world knows which values are bad, and what each container was given. The oracle judges by
//! that, and restamp's annotations are only asked whether they own up to it.
//!
//! It compiles those parts of restamp's source into itself. They need optimising to run thousands
//! of histories, and optimising all of restamp would take several minutes.

mod cases;
mod cli;
mod draw;
mod history;
mod oracle;
mod plain;
mod process;
mod run;
mod search;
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

use std::{
    process::ExitCode,
    sync::{LazyLock, OnceLock},
};

use libtest_mimic::{Arguments, Failed, Trial};

use self::{
    draw::{Mix, draw},
    search::{Origin, Played, Tally},
    source::{cluster, controller, model, rules},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Of all mixes together, unless `SIMULATION_HISTORIES` says otherwise.
const HISTORIES: u64 = 800;

/// Each with its percentage of the histories. The last two come on top.
const MIXES: [(&str, Mix, u64); 10] = [
    ("on_ordinary_days_each_change_costs_one_rollout", Mix::Ordinary, 20),
    ("pods_end_with_the_present_config_through_scaling_restarts_and_rollbacks", Mix::Pods, 26),
    ("a_bad_value_stops_at_its_canaries_during_an_incident", Mix::Incident, 8),
    ("a_bad_value_stops_at_its_canaries_while_the_api_server_is_slow", Mix::Slow, 3),
    ("with_pins_a_bad_value_is_rolled_back_and_no_copy_is_lost_or_leaked", Mix::Pinned, 6),
    ("a_program_that_rewrites_its_own_config_is_slowed", Mix::Loop, 1),
    ("a_good_value_arrives_through_the_troubles_of_a_cluster", Mix::Trouble, 30),
    ("an_incident_in_a_troubled_cluster_is_made_no_worse", Mix::Storm, 6),
    ("pins_hurt_no_pod_whatever_befalls_their_copies", Mix::Copies, 20),
    ("a_value_that_crashes_nothing_stops_at_an_alert", Mix::Alerts, 5),
];

/// Seeds past the first few hundred, each of which shows a failure that those do not, in a rollout
/// that is its own trial.
#[rustfmt::skip]
const RARE: [(Mix, &[u64]); 9] = [
    (Mix::Ordinary, &[575315413, 3846169028]),
    (Mix::Pods, &[
        10583, 700038, 77001367, 88001371, 575315388, 575315415, 938900898, 938900966, 948379163,
        948379407, 3727137002,
    ]),
    (Mix::Copies, &[3940657508, 3940657677, 3940657730, 3940658259, 3940658416]),
    (Mix::Loop, &[700017, 81000012, 3845168200]),
    (Mix::Storm, &[
        700227, 77000035, 77000277, 81000059, 81000062, 88000078, 558779438, 633720023, 633720052,
        938899845, 1320301542, 1608788265, 2121035396, 2489646768, 2489646784, 2496032956,
        2617077398, 3200000129, 3611272959, 3940657478,
    ]),
    (Mix::Incident, &[
        10048, 10253, 10453, 77000095, 81000010, 81000213, 88000408, 88000431, 575315403, 633720059,
        633720063, 938899276, 938899589, 938899890, 938900166, 1320301531, 1366253369, 1608787973,
        1944019567, 2121035350, 2617078074, 2855737712, 3100000756, 3200000106, 3300000065,
        3846168818,
    ]),
    (Mix::Slow, &[
        10130, 77000007, 81000062, 575315273, 938899565, 1436615439, 2496032945, 3846168686,
    ]),
    (Mix::Pinned, &[
        1014, 10042, 10147, 10210, 10300, 10314, 77000061, 77000074, 81000019, 81000120, 81000193,
        227599514, 575315306, 575315353, 633719971, 702995128, 938899389, 1136880224, 1436615408,
        1608787998, 2489646742, 2496032904, 2496032960, 2855737528, 2855737543, 3100000028,
        3200000295, 3940657352,
    ]),
    (Mix::Trouble, &[
        1003, 1045, 1154, 1331, 10022, 10285, 10449, 10588, 31000703, 31000753, 31001145, 31001243,
        77000210, 77000374, 77001096, 81000208, 81000318, 88000466, 88000935, 99002055, 558779943,
        575315802, 790135427, 938899818, 938900611, 938902806, 948379542, 948379569, 1320301703,
        1608789672, 1944019358, 2121035834, 2489647197, 2617079141, 2855738511, 3100000194,
        3100000267, 3100001027, 3100001199, 3200001409, 3200001469, 3940657313, 3940657450,
        4162578663,
    ]),
];

/// Likewise, with first pods.
#[rustfmt::skip]
const RARE_WITH_FIRST_PODS: [(Mix, &[u64]); 10] = [
    (Mix::Alerts, &[
        21001086, 22000640, 25001043, 297686006, 363523740, 363524507, 843933233, 1267127630,
        1267129094, 1329467997, 1329468353, 1329468692, 1329468850, 1329469120, 1879200487,
        1879200530, 2163231322, 2877000241, 2877000675, 3218234459, 3269332481, 3401487382,
        3595204312, 3595204319, 4266535020, 4266535272,
    ]),
    (Mix::Copies, &[
        1000923, 1002817, 1003740, 1004296, 3001672, 3002228, 3003066, 3004134, 4001992, 4003017,
        6000191, 6002404, 6002910, 7001435, 7003829, 8001217, 8001840, 8002850, 9004246, 11000947,
        20001103, 20001316, 21001140, 22002357, 22004144, 24000056, 24000735, 24001818, 195314519,
        666195951, 666196630, 666199702, 684278770, 684278958, 791179283, 791179511, 840473636,
        840473656, 840473988, 840474425, 843935024, 843936167, 980454671, 980459880, 980461656,
        1592968838, 1592972658, 1592972675, 2123367393, 2123367514, 2240374863, 3052509936,
        3218234454, 3218235343, 3515347392, 3515347402, 3595204382, 4054719103, 4054720500,
        4054720724,
    ]),
    (Mix::Incident, &[
        1001618, 3001814, 4001364, 10000389, 21000719, 24001001, 25000229, 26000060, 31000268,
        666196094, 666197178, 791179258, 791179690, 843933898, 1592967577, 1592968387, 1592969113,
        3052507965, 3052508199, 3218234592, 3218234869, 3218235054, 3668183421, 3668183725,
    ]),
    (Mix::Loop, &[3069593068, 3515347109]),
    (Mix::Ordinary, &[20001405, 21002417, 21004580]),
    (Mix::Pinned, &[
        1000586, 3000247, 20000507, 22000646, 666197164, 684279045, 684279354, 1020126003,
        1592968554, 3218234758, 3218234837, 3595204266, 3840274143, 4054718895,
    ]),
    (Mix::Pods, &[1002418, 8000548, 8003143, 10004169, 22004153, 791181212, 980471515]),
    (Mix::Slow, &[
        3000582, 5000409, 7000559, 21000701, 24000287, 843933135, 3052508238, 3052508262,
        4054718900, 4054718929, 4054719087,
    ]),
    (Mix::Storm, &[
        1000786, 1001071, 5000072, 5000566, 6000420, 8001439, 21000387, 23000453, 31002366,
        33001220, 666196148, 666196250, 666196552, 666196912, 791179439, 843932811, 843933476,
        980452750, 980454531, 1592967920, 2240369718, 4054718977, 4054719502,
    ]),
    (Mix::Trouble, &[
        1000687, 2003782, 2005472, 2005795, 3002117, 3002652, 3003597, 6004121, 7005504, 9005734,
        20005565, 22005253, 24003365, 24003616, 25002029, 25004427, 33001308, 195313885, 666199665,
        666200446, 666200708, 666202362, 684279786, 684282512, 840473502, 840473892, 843936470,
        843938094, 980454786, 980455418, 980462675, 980465768, 980472859, 1020126093, 1020126468,
        1020126555, 1592970332, 1592971655, 1592974854, 1592975548, 1592975650, 1592975834,
        2123367862, 2163231279, 2163231991, 2240387046, 2240388080, 3218235467, 3218235727,
        3218235772, 3218236469, 3595204286, 3595204399, 3595204683, 3668183422, 3668184967,
        4054719095,
    ]),
];

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.trim().parse().expect(variable))
}

/// A test of some histories. They are played once, for all the tests that ask.
struct Batch {
    name: &'static str,
    histories: Vec<(Origin, u64)>,
    played: OnceLock<Vec<Played>>,
}

impl Batch {
    fn played(&self) -> &[Played] {
        self.played.get_or_init(|| search::play(&self.histories))
    }
}

/// The fixed seeds, or else `SIMULATION_SEED` alone, or `SIMULATION_HISTORIES` from `SIMULATION_FIRST` on.
static BATCHES: LazyLock<Vec<Batch>> = LazyLock::new(|| {
    let histories = number("SIMULATION_HISTORIES").unwrap_or(HISTORIES);
    let first = number("SIMULATION_FIRST").unwrap_or(0);
    let drawn = MIXES.map(|(name, mix, percent)| {
        (name, Origin::Drawn(mix), first..first + (histories * percent).div_ceil(100))
    });
    let written =
        cases::ALL.map(|(name, history, seeds)| (name, Origin::Written(history), 0..seeds));
    let seed = number("SIMULATION_SEED");
    let batches = drawn.into_iter().chain(written).map(|(name, origin, seeds)| {
        let seeds = seed.map_or(seeds, |seed| seed..seed + 1);
        (name, seeds.map(|seed| (origin, seed)).collect())
    });
    let rare = RARE
        .iter()
        .flat_map(|(mix, seeds)| seeds.iter().map(|seed| (Origin::RollsAtOnce(*mix), *seed)));
    let with_first_pods = RARE_WITH_FIRST_PODS
        .iter()
        .flat_map(|(mix, seeds)| seeds.iter().map(|seed| (Origin::Drawn(*mix), *seed)));
    let rare = rare.chain(with_first_pods);
    let rare = seed.is_none().then(|| ("rare_histories_hold", rare.collect()));
    let batch = |(name, histories)| Batch { name, histories, played: OnceLock::new() };
    batches.chain(rare).map(batch).collect()
});

fn a_seed_always_gives_the_same_run() -> Result<(), Failed> {
    let logs = [(); 2].map(|()| run::run(&draw(Mix::Storm, 7), true).log);
    assert!(logs[0] == logs[1] && logs[0].len() > 10);
    Ok(())
}

fn main() -> ExitCode {
    let holds =
        |batch: &'static Batch| Trial::test(batch.name, || Ok(search::verdict(batch.played())?));
    let mut tests: Vec<_> = BATCHES.iter().map(holds).collect();
    tests.push(Trial::test("a_seed_always_gives_the_same_run", a_seed_always_gives_the_same_run));
    let conclusion = libtest_mimic::run(&Arguments::from_args(), tests);
    if conclusion.num_passed + conclusion.num_failed > 0 {
        print!("{}", Tally::of(BATCHES.iter().filter_map(|batch| batch.played.get()).flatten()));
    }
    conclusion.exit_code()
}
