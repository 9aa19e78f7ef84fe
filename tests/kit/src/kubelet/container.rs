//! One container of a started pod: how it runs, crashes and backs off.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Trouble, Values, back_off::BackOff, text};

pub(super) struct Container {
    pub spec: Value,
    pub is_init: bool,
    pub values: Values,
    pub started_at: Timestamp,
    pub run: Run,
    /// Its earlier runs, oldest first. The one in [`Self::run`] is not among them.
    pub exits: Vec<Exit>,
    /// How many times in a row it has crashed.
    crashes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Run {
    Ready,
    Unready,
    /// It has started, and crashes at its next step.
    Doomed,
    /// It has just crashed.
    Exited(Exit),
    /// It is restarted this long after its exit.
    BackingOff(Exit, Duration),
    /// Its restart is due, but its variables cannot be read. The text says why.
    Unconfigured(Exit, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Exit {
    pub code: u8,
    pub started: Timestamp,
    pub finished: Timestamp,
}

impl Container {
    /// A container that has been given its values, and is about to [start](Self::start).
    pub fn new(spec: &Value, is_init: bool, values: Values) -> Self {
        let (started_at, run, exits) = (Timestamp::MIN, Run::Unready, Vec::new());
        Self { spec: spec.clone(), is_init, values, started_at, run, exits, crashes: 0 }
    }

    pub fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    /// Whether it is an init container, and not a sidecar.
    pub fn has_completed(&self) -> bool {
        self.is_init && self.spec["restartPolicy"] != "Always"
    }

    /// How its present run ended, unless it still runs.
    pub fn exit(&self) -> Option<Exit> {
        match self.run {
            Run::Exited(exit) | Run::BackingOff(exit, _) | Run::Unconfigured(exit, _) => Some(exit),
            Run::Ready | Run::Unready | Run::Doomed => None,
        }
    }

    pub fn start(&mut self, troubles: &[Trouble], now: Timestamp) {
        let dooms = |trouble: &Trouble| match *trouble {
            Trouble::Crash | Trouble::CrashAtStart => true,
            Trouble::CrashTimes(times) => self.exits.len() < times as usize,
            _ => false,
        };
        self.run = if self.has_completed() {
            Run::Ready
        } else if troubles.iter().any(dooms) {
            Run::Doomed
        } else {
            probe(troubles)
        };
        self.started_at = now;
    }

    /// Ends its present run, if that has not ended, and starts it with `values`.
    pub fn restart(&mut self, values: Values, troubles: &[Trouble], now: Timestamp) {
        let killed = Exit { code: 1, started: self.started_at, finished: now };
        self.exits.push(self.exit().unwrap_or(killed));
        self.values = values;
        self.start(troubles, now);
    }

    /// Takes one step, so that each state is reported. Returns whether its restart is due.
    pub fn step(&mut self, troubles: &[Trouble], back_off: BackOff, now: Timestamp) -> bool {
        let is_due = self.next_step(troubles).is_some_and(|at| at <= now);
        match self.run {
            _ if self.has_completed() => {}
            Run::Ready | Run::Unready | Run::Doomed if is_due => {
                let ran_for = now.duration_since(self.started_at).unsigned_abs();
                self.crashes = if back_off.forgives(ran_for) { 1 } else { self.crashes + 1 };
                self.run = Run::Exited(Exit { code: 1, started: self.started_at, finished: now });
            }
            Run::Ready | Run::Unready | Run::Doomed => self.run = probe(troubles),
            Run::Exited(exit) => match back_off.after_crashes(self.crashes) {
                Duration::ZERO => return true,
                delay => self.run = Run::BackingOff(exit, delay),
            },
            Run::BackingOff(..) | Run::Unconfigured(..) => return is_due,
        }
        false
    }

    /// When it next crashes or restarts, if its troubles stay as they are.
    pub fn next_step(&self, troubles: &[Trouble]) -> Option<Timestamp> {
        let crash = |trouble: &Trouble| match *trouble {
            Trouble::Crash => Some(self.started_at),
            Trouble::CrashAfter(delay) => Some(self.started_at + delay),
            _ => None,
        };
        match self.run {
            _ if self.has_completed() => None,
            Run::Ready | Run::Unready => troubles.iter().filter_map(crash).min(),
            Run::Doomed | Run::Exited(_) | Run::Unconfigured(..) => Some(self.started_at),
            Run::BackingOff(exit, delay) => Some(exit.finished + delay),
        }
    }
}

fn probe(troubles: &[Trouble]) -> Run {
    if troubles.contains(&Trouble::Unready) { Run::Unready } else { Run::Ready }
}
