//! Inputs that once broke a target.

use jiff::Timestamp;

use super::{seeds, streams, targets, world};

#[test]
fn a_status_with_times_at_either_end_of_time_overflows_nothing() {
    for seed in seeds::status() {
        for edge in [Timestamp::MIN, Timestamp::MAX] {
            targets::status(seed.replace("2026-03-28T12:00:10Z", &edge.to_string()).as_bytes());
            targets::status(seed.replace(&world::now().to_string(), &edge.to_string()).as_bytes());
        }
    }
}

#[test]
fn an_array_among_the_items_of_a_list_does_not_spoil_the_next_item() {
    streams::frames(b"\x02{\"items\":[[1,2,3,4],{\"a\":1}]}");
}

#[test]
fn a_status_with_a_field_given_twice_costs_no_second_rollout() {
    let seeds = seeds::status().into_iter().filter(|seed| seed.contains(r#""run":{"#));
    let seeds = Vec::from_iter(seeds);
    assert!(!seeds.is_empty());
    for seed in seeds {
        targets::status(seed.replace(r#""run":{"#, r#""run":{"since":"twice","#).as_bytes());
    }
}
