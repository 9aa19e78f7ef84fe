//! The checks that restamp fails today, each with the rule that will fix it.
//!
//! A mark expects the findings of its check that have all its facts, and the first that fits counts.
//! One that no longer fires on the fixed seeds fails the run, so it goes with its fix. Add none for a
//! new failure: fix that.

use super::{Check, Check::*, Fact, Fact::*};
use crate::world::truth::Cause::*;

pub struct Mark {
    /// tests/README.md says what each stands for.
    pub rule: &'static str,
    pub check: Check,
    pub facts: &'static [Fact],
    pub what: &'static str,
}

const fn mark(
    rule: &'static str,
    check: Check,
    facts: &'static [Fact],
    what: &'static str,
) -> Mark {
    Mark { rule, check, facts, what }
}

#[rustfmt::skip]
pub static MARKS: &[Mark] = &[
    mark("F1", FewerReady, &[NoFirstPod, ReadyFirst, Hit(BadValue)], "pods that turn ready on a bad value replace healthy ones"),
    mark("F8", Missed, &[NoFirstPod, RolledBack, Hit(EarlyValue)], "a value that works late is not tried again"),
    mark("F8", Missed, &[NoFirstPod, Unchallenged], "a value is not tried again after a trouble that only its own pods met"),
    mark("F8", Missed, &[NoFirstPod, NoPodLeft], "a halt whose victims have no pod left on the value never ends"),
];
