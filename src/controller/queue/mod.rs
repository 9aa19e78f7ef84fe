//! The work queue: it takes in suspects, timers and finished jobs, and hands out jobs.
//!
//! It does no I/O and reads no clock, so the simulation runs it as it is.

mod bulletins;
mod finish;
mod memory;
mod observe;
mod outbox;
mod recent;
mod reconcile;
mod scheduler;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use tokio::sync::watch;

pub use self::{bulletins::Edition, memory::Memory, outbox::RecordWrite};
use self::{memory::Phase, observe::WATCH_LAG, scheduler::Scheduler};
use super::job::{Job, Lane, Trigger};
use crate::{
    cluster::index::{Index, News, Origin, Readers, Suspects},
    model::{
        Name,
        change::config_change::{ConfigChange, Metadata},
        digest::Key,
        lease::{
            backlog::{Backlog, MAX_WORKLOADS},
            predecessor::Predecessor,
        },
        notice::Notice,
        source_id::SourceKind,
        workload::{Workload, WorkloadId, tracking::Policy},
    },
    rules::pacing::{Answer, Halt},
};

const JOBS_IN_FLIGHT: usize = 16;
const SLOW_JOBS_IN_FLIGHT: usize = 32;

/// One moment on both clocks. Decisions use the wall clock, and the order of reads the other.
#[derive(Clone, Copy)]
pub struct Now {
    pub time: Timestamp,
    pub instant: Instant,
}

/// What the queue decides from.
pub struct Inputs {
    pub index: Arc<Index>,
    pub key: watch::Receiver<Key>,
    pub policy: Policy,
    pub observe: bool,
    /// When this term began.
    pub began: Timestamp,
    pub predecessor: Option<Predecessor>,
    /// For jitter.
    pub seed: u64,
}

/// All that one term of leadership remembers.
pub struct Queue {
    inputs: Inputs,
    suspects: Suspects,
    /// Boxed, since a table has up to twice the places that it uses, and more while it grows.
    memory: HashMap<WorkloadId, Box<Memory>>,
    scheduler: Scheduler,
    wakes: BTreeSet<(Timestamp, WorkloadId)>,
    /// By `Lane`. An entry whose workload has since moved to another lane is skipped.
    lanes: [VecDeque<WorkloadId>; 3],
    /// A few of the queued jobs, until a watch brings news or a timer is due. They start without
    /// another decision.
    fresh: Vec<Job>,
    /// The jobs in flight, by `Lane`.
    running: [usize; 3],
    notices: Vec<(Arc<Workload>, Notice)>,
    announcements: Vec<Halt>,
    disagreements: usize,
}

impl Queue {
    /// It begins by suspecting every workload.
    pub fn new(inputs: Inputs, records: Vec<ConfigChange>) -> Self {
        Self {
            suspects: inputs.index.follow(),
            scheduler: Scheduler::new(&inputs, records),
            inputs,
            memory: HashMap::new(),
            wakes: BTreeSet::new(),
            lanes: Default::default(),
            fresh: Vec::new(),
            running: [0; 3],
            notices: Vec::new(),
            announcements: Vec::new(),
            disagreements: 0,
        }
    }

    /// Reconciles the workloads that the index suspects, and those whose timers are due.
    pub fn advance(&mut self, now: Now) {
        let News { mut suspects, updates, brakes_changed } = self.suspects.take();
        if !suspects.is_empty() || self.wakes.first().is_some_and(|(wake, _)| *wake <= now.time) {
            self.fresh.clear();
        }
        for (update, Readers { mut affected, bystanders }) in updates {
            if update.origin != Origin::Late {
                self.scheduler.note_update(&self.inputs, &update);
            }
            for id in bystanders {
                if !self.memory.get(&id).is_some_and(|memory| memory.is_at_rest()) {
                    suspects.insert(id.clone());
                    affected.push(id);
                }
            }
            // A timeline needs every version in order, which only the watch brings.
            for id in affected.into_iter().filter(|_| update.origin != Origin::Read) {
                if let Some(memory) = self.memory.get_mut(&id) {
                    memory.updates.push((update.clone(), now.time));
                }
            }
        }
        self.enqueue(suspects, Trigger::Watch, now);
        if brakes_changed {
            self.scheduler.reconsider();
        }
        let due = self.wakes.iter().take_while(|(wake, _)| *wake <= now.time);
        let due: Vec<WorkloadId> = due.map(|(_, id)| id.clone()).collect();
        for id in &due {
            self.set_wake(id, None);
        }
        self.enqueue(due, Trigger::Timer, now);
    }

    /// When a timer or a write of a record is next due.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wakes
            .first()
            .map(|(wake, _)| *wake)
            .into_iter()
            .chain(self.scheduler.outbox.next_due())
            .min()
    }

    /// When [`Self::schedule`] is next due. Nothing is let go until every rollout that may be in
    /// flight has been seen.
    pub fn next_schedule(&self) -> Option<Timestamp> {
        self.inputs.index.lock().knows_fleet().then(|| self.scheduler.next_pass())
    }

    /// Gives every workload that is ready its turn, or the reason why it has none.
    pub fn schedule(&mut self, now: Now) {
        self.advance(now);
        let pass = self.scheduler.pass(&self.inputs, now.time);
        self.announcements.extend(pass.announcements);
        let mut changed = BTreeSet::new();
        for (id, turn) in pass.turns {
            if let Some(memory) = self.memory.get_mut(&id)
                && memory.notes.turn.as_ref().is_none_or(|known| {
                    (&known.answer, &known.values) != (&turn.answer, &turn.values)
                })
            {
                if let Answer::Go { canary, first_pod } = turn.answer {
                    tracing::debug!(workload = %id, canary, first_pod, values = turn.values.len(), "its turn has come");
                }
                memory.notes.turn = Some(turn.into());
                changed.insert(id);
            }
        }
        self.enqueue(changed, Trigger::Turn, now);
    }

    /// The next write of a record. Its end is told to [`Self::finish_record`].
    pub fn next_record(&mut self, now: Now) -> Option<RecordWrite> {
        self.scheduler.outbox.next(now.time)
    }

    pub fn finish_record(&mut self, write: RecordWrite, has_succeeded: bool, now: Now) {
        let is_gone = self.inputs.index.lock().space(&write.metadata.namespace).is_none();
        self.scheduler.outbox.finish(write, has_succeeded || is_gone, now.time);
    }

    /// Takes in that the records of a namespace, or with `None` of all, were refused as the term began.
    /// They may hold a halt, so nothing there gets a turn until [`Self::load_records`].
    pub fn await_records(&mut self, scope: Option<Name>, why: String) {
        self.scheduler.refusals.insert(scope, why);
    }

    /// Takes in a later list of the records of a namespace, or with `None` of all.
    pub fn load_records(&mut self, scope: &Option<Name>, records: Vec<ConfigChange>, now: Now) {
        self.scheduler.load(&self.inputs, records);
        if self.scheduler.refusals.remove(scope).is_some() {
            let is_in_scope = |id: &&WorkloadId| scope.iter().all(|only| *only == id.namespace);
            let left_out: Vec<_> = self.memory.keys().filter(is_in_scope).cloned().collect();
            self.enqueue(left_out, Trigger::Watch, now);
        }
    }

    /// Halts that have begun or ended, for the notifier alone. Each is told to [`Self::finish_announcement`].
    pub fn take_announcements(&mut self) -> Vec<Halt> {
        std::mem::take(&mut self.announcements)
    }

    pub fn finish_announcement(&mut self, record: &Metadata) {
        self.scheduler.note_announced(record);
    }

    /// The namespace of each change that is halted.
    pub fn halted(&self) -> impl Iterator<Item = &Name> {
        self.scheduler.halted()
    }

    /// The next job to start, if there is one and room for it. Its end is told to [`Self::finish`].
    pub fn next_job(&mut self, now: Now) -> Option<Job> {
        let [urgent, routine, slow] = self.running;
        let has_room = |lane: &Lane| match lane {
            Lane::Slow => slow < SLOW_JOBS_IN_FLIGHT,
            Lane::Urgent | Lane::Routine => urgent + routine < JOBS_IN_FLIGHT,
        };
        for lane in [Lane::Urgent, Lane::Routine, Lane::Slow].into_iter().filter(has_room) {
            while let Some(id) = self.lanes[lane as usize].pop_front() {
                let (trigger, suspected) = match self.memory.get(&id).map(|memory| memory.phase) {
                    Some(Phase::Queued(queued_in, trigger, since)) if queued_in == lane => {
                        (trigger, since)
                    }
                    _ => continue,
                };
                let job = (self.fresh.extract_if(.., |job| job.workload.id == id).last())
                    .or_else(|| self.reconcile(&id, trigger, Now { instant: suspected, ..now }));
                self.set_phase(&id, if job.is_some() { Phase::Running } else { Phase::Idle });
                if let Some(job) = job {
                    self.running[job.lane as usize] += 1;
                    return Some(job);
                }
            }
        }
        None
    }

    /// What people should be told that no write stands behind.
    pub fn take_notices(&mut self) -> Vec<(Arc<Workload>, Notice)> {
        std::mem::take(&mut self.notices)
    }

    /// How often a read has found a version that the watch should have brought.
    pub fn take_disagreements(&mut self) -> usize {
        std::mem::take(&mut self.disagreements)
    }

    pub fn workloads(&self) -> impl Iterator<Item = (&WorkloadId, &Memory)> {
        self.memory.iter().map(|(id, memory)| (id, &**memory))
    }

    /// The second of the oldest version of a source that is in no ledger yet, and would die with this process.
    pub fn unsaved_since(&self) -> Option<i64> {
        let of_workload = |memory: &Memory| {
            let inherited = memory
                .notes
                .unwatched
                .as_ref()
                .map(|unwatched| unwatched.since.min(unwatched.unsaved_since));
            let noted = memory.notes.versions.iter().map(|(_, seen)| seen.earliest);
            let arrived = memory.updates.iter().map(|(_, at)| at.as_second() - WATCH_LAG);
            noted.chain(arrived).chain(inherited).min()
        };
        self.memory
            .values()
            .filter(|memory| memory.protection.is_some())
            .filter_map(|memory| of_workload(memory))
            .min()
    }

    /// Takes in all that the watches have brought, and says whose annotations are still behind that.
    pub fn backlog(&mut self, now: Now) -> Backlog {
        let state = self.inputs.index.lock();
        let [config_maps, secrets] =
            [SourceKind::ConfigMap, SourceKind::Secret].map(|kind| state.version(kind));
        let is_complete = state.brakes().is_some() && state.is_following_sources();
        drop(state);
        self.advance(now);
        let behind = (self.memory.values()).filter(|memory| {
            memory.is_behind || memory.is_unrecorded || memory.phase != Phase::Idle
        });
        let tags: BTreeSet<_> = behind.map(|memory| memory.uid).take(MAX_WORKLOADS + 1).collect();
        let workloads = Some(tags).filter(|tags| is_complete && tags.len() <= MAX_WORKLOADS);
        Backlog { at: now.time, workloads, config_maps, secrets }
    }

    pub fn in_flight(&self) -> usize {
        self.scheduler.in_flight()
    }

    /// One `now` for all, so that the readers of one change fall due together and share its read.
    fn enqueue(&mut self, ids: impl IntoIterator<Item = WorkloadId>, trigger: Trigger, now: Now) {
        for id in ids {
            self.fresh.retain(|job| job.workload.id != id);
            let job = self.reconcile(&id, trigger, now);
            let phase = self.memory.get(&id).map_or(Phase::Idle, |memory| memory.phase);
            if phase == Phase::Running {
                continue;
            }
            let Some(job @ Job { lane, .. }) = job else {
                self.set_phase(&id, Phase::Idle);
                continue;
            };
            if self.running.iter().sum::<usize>() + self.fresh.len() < JOBS_IN_FLIGHT {
                self.fresh.push(job);
            }
            self.set_phase(&id, Phase::Queued(lane, trigger, now.instant));
            if !matches!(phase, Phase::Queued(before, ..) if before == lane) {
                self.lanes[lane as usize].push_back(id);
            }
        }
    }

    fn set_phase(&mut self, id: &WorkloadId, phase: Phase) {
        if let Some(memory) = self.memory.get_mut(id) {
            memory.phase = phase;
        }
    }

    fn set_wake(&mut self, id: &WorkloadId, wake: Option<Timestamp>) {
        let Some(memory) = self.memory.get_mut(id) else { return };
        if let Some(previous) = std::mem::replace(&mut memory.wake, wake) {
            self.wakes.remove(&(previous, id.clone()));
        }
        if let Some(wake) = wake {
            self.wakes.insert((wake, id.clone()));
        }
    }
}
