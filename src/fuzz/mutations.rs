//! A quick, seeded stand-in for the fuzzer.

use std::panic::catch_unwind;

use fastrand::Rng;

use super::{
    seeds, streams,
    targets::{self, Target},
};

const ROUNDS: usize = 400;

/// Values at the edges of what the parsers take.
const EDGES: &[&str] = &[
    "",
    "0",
    "-1",
    "1e999",
    "18446744073709551615",
    "null",
    "true",
    "[]",
    "{}",
    "\"\"",
    "*",
    "é",
    "\u{feff}",
    "\u{1f600}",
    "\\u0000",
    "\r\n",
    "366d",
    "24:00",
    "(a*){999}",
    "9999-12-30T22:00:00Z",
    "-009999-01-02T01:59:59Z",
];

/// Replaces a word, a JSON string's contents, or any few bytes.
fn mutate(input: &mut Vec<u8>, seeds: &[impl AsRef<[u8]>], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let borders: &[u8] = random.choice([&b"\"=\0"[..], b"\"=\0 ,:;/{}[]"]).unwrap();
    let span = match random.usize(..4) {
        0 => at..input.len().min(at + random.usize(..4)),
        _ => {
            let start = input[..at].iter().rposition(|byte| borders.contains(byte));
            let length = input[at..].iter().position(|byte| borders.contains(byte));
            start.map_or(0, |start| start + 1)..length.map_or(input.len(), |length| at + length)
        }
    };
    let replacement = match random.usize(..6) {
        0 => vec![random.u8(..)],
        1 => input[span.clone()].repeat(random.usize(..100)),
        2 => {
            let words: Vec<_> =
                random.choice(seeds).unwrap().as_ref().split(|b| borders.contains(b)).collect();
            random.choice(words).unwrap().to_vec()
        }
        _ => random.choice(EDGES).unwrap().as_bytes().to_vec(),
    };
    input.splice(span, replacement);
}

fn survives(target: Target, seeds: &[impl AsRef<[u8]>]) {
    let mut random = Rng::with_seed(1);
    for round in 0..ROUNDS {
        let mut input = seeds[round % seeds.len()].as_ref().to_vec();
        if round >= seeds.len() {
            (0..random.usize(1..4)).for_each(|_| mutate(&mut input, seeds, &mut random));
        }
        assert!(
            catch_unwind(|| target(&input)).is_ok(),
            "on {:?}",
            String::from_utf8_lossy(&input)
        );
    }
}

#[test]
fn mutated_settings_break_no_rule() {
    survives(targets::settings, &seeds::settings());
}

#[test]
fn mutated_ledgers_break_no_rule() {
    survives(targets::ledger, &seeds::ledger());
}

#[test]
fn mutated_statuses_break_no_rule() {
    survives(targets::status, &seeds::status());
}

#[test]
fn mutated_alerts_break_no_rule() {
    survives(targets::alerts, &seeds::alerts());
}

#[test]
fn mutated_reviews_are_refused_or_get_a_patch_that_applies() {
    survives(targets::review, &seeds::review());
}

#[test]
fn mutated_windows_patterns_and_pins_break_no_rule() {
    survives(targets::window, seeds::WINDOWS);
    survives(targets::pattern, seeds::PATTERNS);
    survives(targets::pins, seeds::PINS);
}

#[test]
fn mutated_streams_split_the_same_wherever_they_are_cut() {
    survives(streams::protobuf, &seeds::protobuf());
    survives(streams::frames, &seeds::frames());
}
