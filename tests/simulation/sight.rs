//! Shows that the oracle can see: from random histories, it finds wrong verdicts that were first
//! seen on a real API server. A row goes with its mark in `oracle/expected.rs`.

use crate::{
    oracle::{
        Check,
        Fact::{self, Hit, Pins, RolledBack, Short, TakenBack},
        Finding,
    },
    search::{Played, shrink},
    world::truth::Cause::{FalseStart, NoImage, Outage, RevokedValue, ScaleDown},
};

const WRONG_VERDICTS: [(&str, Check, &[Fact]); 5] = [
    (
        "an outage sends pods back to a revoked password",
        Check::FewerReady,
        &[Pins, TakenBack, Hit(Outage), Hit(RevokedValue)],
    ),
    (
        "a pull that fails for a while halts a change for good",
        Check::Missed,
        &[RolledBack, Hit(NoImage)],
    ),
    (
        "a program that crashes twice never gets a change",
        Check::Missed,
        &[RolledBack, Hit(FalseStart)],
    ),
    ("one sick pod lets a bad value take the others unseen", Check::FalseCurrent, &[Short]),
    ("a healthy canary that is scaled is rolled back", Check::Blame, &[Pins, Hit(ScaleDown)]),
];

/// A line for each: the seed that shows it most plainly, and that history shrunk.
pub fn find_all(all: &[&Played]) -> Result<String, String> {
    let line = |(what, check, facts): &(&str, Check, &[Fact])| {
        let is_it = |finding: &Finding| finding.check == *check && finding.has(facts);
        let found = all.iter().flat_map(|played| {
            let findings = played.outcome.findings.iter().filter(|finding| is_it(finding));
            findings.map(move |finding| (finding.facts.len(), played))
        });
        let (_, played) =
            found.min_by_key(|(facts, _)| *facts).ok_or(format!("not found: {what}"))?;
        Ok(format!("{what}: {played}: {}\n", shrink(played.history(), is_it)))
    };
    WRONG_VERDICTS.iter().map(line).collect()
}
