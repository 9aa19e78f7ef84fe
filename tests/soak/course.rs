//! What the teams and the saboteur share: the size of the run, its progress and its findings.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::allowances::{Limit, Rule};

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub changes: usize,
    pub workloads: usize,
    pub faults: usize,
    /// Of a hundred changes, how many meet a trouble. As many more are followed by one.
    pub troubles: usize,
    pub seed: u64,
}

/// Each list should be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub missed_changes: Vec<String>,
    pub spare_rollouts: Vec<String>,
    pub failed_writes: Vec<String>,
    pub broken_rules: Vec<String>,
    /// Copies that went while they were named, or stayed when they were not.
    pub wrong_copies: Vec<String>,
}

#[derive(Default)]
struct Progress {
    changes: usize,
    changes_ended: usize,
    faults_begun: usize,
    impairments_begun: usize,
    impairments_ended: usize,
    is_abandoned: bool,
}

pub struct Course {
    pub size: Size,
    progress: Mutex<Progress>,
    moved: Condvar,
    counts: Mutex<BTreeMap<String, usize>>,
    verdict: Mutex<Verdict>,
    /// Shared by each user's requests, and taken whole while the API server is down.
    pub api_server: RwLock<()>,
    /// Shared by each full replace, and taken whole while a kill could lose its admission.
    pub webhook: RwLock<()>,
    /// Shared by each team that has a bad value, an undo or a trouble, and taken whole for a snapshot.
    /// A restore would bring back a state that no team is about to mend.
    pub snapshot: RwLock<()>,
}

impl Size {
    pub fn from_environment() -> Self {
        let number = |name: &str, default: usize| match std::env::var(name) {
            Ok(text) if !text.trim().is_empty() => text.trim().parse().unwrap_or_else(|_| {
                panic!("{name} must be a whole number, not {text:?}");
            }),
            _ => default,
        };
        let size = Self {
            changes: number("SOAK_CHANGES", 32),
            workloads: number("SOAK_WORKLOADS", 10),
            faults: number("SOAK_FAULTS", crate::faults::PER_ROUND),
            troubles: number("SOAK_TROUBLES", 16),
            seed: number("SOAK_SEED", 1) as u64,
        };
        assert!(size.workloads > 0, "SOAK_WORKLOADS must be at least 1");
        size
    }
}

impl Course {
    pub fn new(size: Size) -> Self {
        let (progress, moved, counts, verdict, api_server, webhook, snapshot) = Default::default();
        Self { size, progress, moved, counts, verdict, api_server, webhook, snapshot }
    }

    /// Runs one party. If it panics, the others stop instead of waiting for it.
    pub fn take_part(&self, party: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(party)) {
            self.abandon();
            resume_unwind(panic);
        }
    }

    fn abandon(&self) {
        self.progress.lock().is_abandoned = true;
        self.moved.notify_all();
    }

    pub fn is_abandoned(&self) -> bool {
        self.progress.lock().is_abandoned
    }

    /// Each fault that begins releases its share of the changes. False when none is left.
    pub fn begin_change(&self) -> bool {
        let mut progress = self.progress.lock();
        while !progress.is_abandoned && progress.changes < self.size.changes {
            if progress.changes < self.released(&progress) {
                progress.changes += 1;
                self.moved.notify_all();
                return true;
            }
            self.moved.wait(&mut progress);
        }
        false
    }

    pub fn end_change(&self) {
        self.progress.lock().changes_ended += 1;
        self.moved.notify_all();
    }

    /// Waits until the changes released so far have reached their pods.
    pub fn wait_until_idle(&self) {
        let mut progress = self.progress.lock();
        self.moved
            .wait_while(&mut progress, |p| !p.is_abandoned && p.changes_ended < self.released(p));
    }

    pub fn has_faults_left(&self) -> bool {
        let progress = self.progress.lock();
        !progress.is_abandoned && progress.faults_begun < self.size.faults
    }

    /// Waits until the changes released so far have begun. False when no fault is left.
    pub fn begin_fault(&self) -> bool {
        let mut progress = self.progress.lock();
        self.moved.wait_while(&mut progress, |p| !p.is_abandoned && p.changes < self.released(p));
        let is_left = !progress.is_abandoned && progress.faults_begun < self.size.faults;
        progress.faults_begun += usize::from(is_left);
        self.moved.notify_all();
        is_left
    }

    /// Runs a fault during which an admission may be lost, or be unable to read the config.
    pub fn impairing(&self, fault: impl FnOnce()) {
        self.progress.lock().impairments_begun += 1;
        fault();
        self.progress.lock().impairments_ended += 1;
    }

    fn released(&self, progress: &Progress) -> usize {
        let Size { changes, faults, .. } = self.size;
        (changes * progress.faults_begun).checked_div(faults).unwrap_or(changes)
    }

    /// Stands for the present moment in [`Self::was_impaired_since`].
    pub fn impairment_mark(&self) -> usize {
        self.progress.lock().impairments_ended
    }

    /// Whether the webhook was impaired at that moment, or has been at any time since.
    pub fn was_impaired_since(&self, mark: usize) -> bool {
        self.progress.lock().impairments_begun > mark
    }

    pub fn excuse(&self, limit: Limit) {
        self.count(format!("limit: {limit:?}"), 1);
    }

    /// Books that restamp broke a rule for a workload.
    pub fn breach(&self, rule: Rule, what: &str, workload: &str) {
        self.find(|verdict| &mut verdict.broken_rules, format!("{workload}: {rule:?}, {what}"));
    }

    pub fn count(&self, what: impl Into<String>, times: usize) {
        *self.counts.lock().entry(what.into()).or_default() += times;
    }

    pub fn counts(&self) -> BTreeMap<String, usize> {
        self.counts.lock().clone()
    }

    /// Ends the run, since each further miss would take as long to be sure of.
    pub fn missed_change(&self, finding: String) {
        self.find(|verdict| &mut verdict.missed_changes, finding);
        self.abandon();
    }

    pub fn spare_rollout(&self, finding: String) {
        self.find(|verdict| &mut verdict.spare_rollouts, finding);
    }

    pub fn failed_write(&self, finding: String) {
        self.find(|verdict| &mut verdict.failed_writes, finding);
    }

    pub fn wrong_copy(&self, finding: String) {
        self.find(|verdict| &mut verdict.wrong_copies, finding);
    }

    fn find(&self, list: fn(&mut Verdict) -> &mut Vec<String>, finding: String) {
        let finding = format!("{}: {finding}", jiff::Timestamp::now());
        eprintln!("found at {finding}");
        list(&mut self.verdict.lock()).push(finding);
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict.lock().clone()
    }
}
