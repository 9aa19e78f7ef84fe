//! Histories that are written out, because a seed loses its meaning when the generator changes.

use crate::history::{
    Event::{self, *},
    History, NEVER_READY, Read,
    Release::{Adds, Drops},
    Setup,
    SourceName::{self, Own, SharedConfigMap as Map, SharedSecret as Secret},
    Strategy,
    Trouble::Sick,
    UNSUITED,
};

fn reader(sources: &[SourceName]) -> Setup {
    let reads = sources.iter().map(|source| Read { source: *source, key: None }).collect();
    Setup { reads, ..Setup::default() }
}

fn set(source: SourceName, key: &'static str, value: u8) -> Event {
    Set((0, source, key), value)
}

fn adds_late(source: SourceName) -> Event {
    Release(0, Adds(Read { source, key: Some("late") }))
}

fn history(workloads: &[Setup], events: &[(i64, Event)]) -> History {
    History { workloads: workloads.into(), events: events.into(), ..History::default() }
}

fn slow_and_eager(history: History) -> History {
    History { is_slow: true, is_eager: true, ..history }
}

/// A test's name, its history, and how many seeds that is played with. They decide only how long
/// requests take.
type Case = (&'static str, fn() -> History, u64);

pub const ALL: [Case; 9] = [
    ("a_rollout_for_another_key_takes_no_bad_value_past_its_canaries", another_key, 1),
    ("a_key_that_a_fix_brings_is_not_halted_for_the_bad_value_before_it", key_with_a_fix, 1),
    ("a_bad_value_that_is_reverted_before_a_pod_starts_has_no_victim", quick_revert, 10),
    ("undoing_the_only_victim_makes_no_room_for_two_more", undone_victim, 5),
    ("a_slow_write_that_lands_after_the_next_change_serves_for_both", overtaken_write, 40),
    ("a_key_that_comes_and_goes_just_before_a_kill_is_not_missed", fleeting_key, 5),
    ("a_value_that_suits_its_canaries_is_tried_again_on_another_program", another_program, 1),
    ("a_sick_pod_in_every_reader_lets_no_bad_value_past_the_canaries", all_short, 1),
    (
        "a_workload_that_is_down_after_its_first_pod_failed_takes_the_fix_untried",
        down_after_trial,
        3,
    ),
];

/// A failed release takes the bad value, and is undone before any pod has it.
fn another_key() -> History {
    history(
        &[reader(&[Map]), Setup { start_time: 70_000, ..reader(&[Map]) }, reader(&[Map])],
        &[
            (0, set(Map, "x", 11)),
            (250, adds_late(Map)),
            (39_000, Reapply(0)),
            (58_000, set(Map, "late", 0)),
        ],
    )
}

/// The first workload times out for want of a key, which its owner adds along with the fix.
fn key_with_a_fix() -> History {
    let mut workloads = vec![reader(&[Map]); 5];
    workloads[0] = reader(&[Map, Own(0)]);
    let events = [
        (0, set(Own(0), "x", 1)),
        (300, set(Map, "x", 10)),
        (54_000, set(Map, "x", NEVER_READY)),
        (60_000, adds_late(Own(0))),
    ];
    History { is_slow: true, ..history(&workloads, &events) }
}

fn quick_revert() -> History {
    slow_and_eager(history(
        &[reader(&[Map]), Setup { start_time: 4_000, ..reader(&[Map]) }, reader(&[Map])],
        &[
            (0, set(Map, "x", NEVER_READY)),
            (1_000, Revert),
            (2_900, set(Map, "x", 11)),
            (4_000, Hold(0, true)),
        ],
    ))
}

/// One victim stops reading the source. The other, unpinned, still fails after its undo.
fn undone_victim() -> History {
    let history = history(
        &[reader(&[Map, Own(0)]), reader(&[Map]), reader(&[Map]), reader(&[Map])],
        &[
            (0, set(Map, "x", 11)),
            (73_000, Release(0, Drops(Map))),
            (74_000, set(Map, "x", NEVER_READY)),
            (115_000, Undo(1)),
        ],
    );
    History { is_slow: true, ..history }
}

fn overtaken_write() -> History {
    slow_and_eager(history(
        &[reader(&[Map, Secret])],
        &[(0, set(Secret, "x", 1)), (500, Lag(2_800)), (1_000, set(Map, "x", 3))],
    ))
}

/// A pod starts in the 750 ms for which the key that it needs is there.
fn fleeting_key() -> History {
    slow_and_eager(history(
        &[reader(&[Map])],
        &[
            (0, adds_late(Secret)),
            (14_000, set(Secret, "late", 0)),
            (14_750, Revert),
            (16_000, Kill(30)),
        ],
    ))
}

fn another_program() -> History {
    let setup =
        |number| Setup { is_picky: number > 1, wave: i32::from(number > 1), ..reader(&[Map]) };
    history(&Vec::from_iter((0..8).map(setup)), &[(0, set(Map, "x", UNSUITED))])
}

fn all_short() -> History {
    let sick = (0..4).map(|number| (0, Trouble(Sick(number), 900)));
    let events = Vec::from_iter(sick.chain([(30_000, set(Map, "x", 11))]));
    history(&vec![Setup { replicas: 3, ..reader(&[Map]) }; 4], &events)
}

/// The old value expires after a first pod has failed, and the fix is in force for only 12 s.
fn down_after_trial() -> History {
    let rolling = Strategy::Rolling { surge: 1, unavailable: 1 };
    let workloads = [(rolling, 500), (Strategy::Ordered, 30_000)]
        .map(|(strategy, stop_time)| Setup { replicas: 2, strategy, stop_time, ..reader(&[Map]) });
    let events = [
        (1_900, set(Map, "x", 10)),
        (77_200, Expire((0, Map, "x"))),
        (128_300, set(Map, "x", 1)),
        (140_300, set(Map, "x", 13)),
    ];
    History { is_pinned: true, has_first_pods: true, ..history(&workloads, &events) }
}
