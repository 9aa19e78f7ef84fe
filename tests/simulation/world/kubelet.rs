//! A pod's life: the scheduler, the kubelets and the node controller.

use super::{
    Revision, Values, World,
    truth::{Cause, Harm},
};
use crate::{
    history::{COUNTER, NODES, SourceName, Strategy, Trouble},
    model::{Name, workload::pins::Pins},
};

/// The kubelet's back-off, for crashes and for pulls, doubles from the first to the second.
const BACKOFF: (i64, i64) = (10_000, 300_000);
/// A container that has run this long has its back-off forgotten.
const BACKOFF_RESET: i64 = 600_000;
/// How long the kubelet takes to notice that a container has ended.
pub const RELIST: i64 = 1_000;
/// How long a node is silent before its pods are marked unready, and before they are deleted.
pub const NODE_LOSS: [i64; 2] = [40_000, 340_000];
/// How long an evicted pod of a Deployment stays before somebody clears it away.
const EVICTED_STAY: i64 = 600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Unscheduled,
    Creating,
    NoImage,
    /// A key that it needs is absent.
    Blocked,
    Running,
    Crashed,
    Evicted,
}

/// A pod with one container, which is ready as soon as it runs.
#[derive(Clone)]
pub struct Pod {
    pub id: u64,
    /// Its ordinal in a StatefulSet, its node in a DaemonSet, and otherwise its id.
    pub slot: u64,
    pub version: u64,
    pub revision: Revision,
    /// The references that the webhook renamed to copies.
    pub renames: Vec<(String, Name)>,
    pub pins: Pins,
    /// When it was set aside, and the second after which its stand-in is created.
    pub aside: Option<(i64, i64)>,
    /// It has the lowest deletion cost.
    pub is_cheapest: bool,
    pub created: i64,
    /// Its node, and when it was bound to it.
    pub node: Option<(usize, i64)>,
    pub deleted: Option<i64>,
    pub state: State,
    /// When it next changes by itself.
    pub due: Option<i64>,
    /// When its container last started.
    pub started: i64,
    /// When the container that last ended started and ended.
    pub last_run: Option<(i64, i64)>,
    pub restarts: u32,
    backoff: i64,
    /// When it last turned ready or unready.
    pub turned: i64,
    /// Its node is dead, so its status no longer changes.
    pub is_frozen: bool,
    /// The node controller has marked it unready.
    pub is_lost: bool,
    pub holds: Values,
    /// What it would have been given at its creation.
    pub created_with: Option<Values>,
    /// What is wrong with its container, or soon will be.
    pub fate: Option<(Harm, Cause)>,
    /// When it first failed on the values that it holds.
    pub failing_since: Option<i64>,
}

impl Pod {
    pub fn is_active(&self) -> bool {
        self.deleted.is_none() && self.state != State::Evicted
    }

    /// Whether its program is running, whatever its status says.
    pub fn is_running(&self) -> bool {
        self.state == State::Running && !self.is_frozen
    }

    /// As its status has it.
    pub fn is_ready(&self) -> bool {
        self.state == State::Running
            && !self.is_lost
            && !matches!(self.fate, Some((Harm::NeverReady, _)))
    }

    /// Whether it serves, and will go on serving.
    pub fn is_healthy(&self) -> bool {
        self.is_running() && self.fate.is_none()
    }

    pub fn fails_on_config(&self) -> bool {
        self.fate.is_some_and(|(_, cause)| cause.is_config())
    }

    /// Whether it reads some source live.
    pub fn is_unpinned(&self) -> bool {
        self.renames.len() < self.revision.template.reads.len()
    }

    pub fn is_on(&self, node: usize) -> bool {
        self.node.is_some_and(|(own, _)| own == node)
    }

    fn next_backoff(&mut self) -> i64 {
        let wait = self.backoff;
        self.backoff = (wait * 2).clamp(BACKOFF.0, BACKOFF.1);
        wait
    }

    fn shown(&self) -> impl PartialEq + use<> {
        (self.state, self.restarts, self.deleted, self.is_lost)
    }
}

impl World {
    pub(super) fn create_pod(&mut self, number: usize, revision: Revision, slot: Option<u64>) {
        let id = self.next_version();
        let mut pod = Pod {
            id,
            slot: slot.unwrap_or(id),
            version: id,
            revision,
            renames: Vec::new(),
            pins: Pins::default(),
            aside: None,
            is_cheapest: false,
            created: self.now,
            node: None,
            deleted: None,
            state: State::Unscheduled,
            due: None,
            started: 0,
            last_run: None,
            restarts: 0,
            backoff: 0,
            turned: self.now,
            is_frozen: false,
            is_lost: false,
            holds: Values::new(),
            created_with: None,
            fate: None,
            failing_since: None,
        };
        self.admit_pod(number, &mut pod);
        pod.created_with = self.values_for(self.workloads[number].stored.namespace, &pod);
        if self.has(Trouble::NoRoom) {
            self.note_incident(number, Cause::NoRoom, pod.created_with.clone().unwrap_or_default());
        }
        self.workloads[number].pods.push(pod);
    }

    /// Does nothing if the pod has gone, or is going.
    pub fn delete_pod(&mut self, number: usize, id: u64) {
        self.edit_pod(number, id, |world, pod| world.terminate(number, pod));
    }

    /// A program that is running takes its time to stop.
    fn terminate(&self, number: usize, pod: &mut Pod) {
        if pod.deleted.is_none() {
            let time = match pod.state {
                State::Running => self.workloads[number].setup.stop_time,
                State::Unscheduled | State::Evicted => 0,
                _ => RELIST,
            };
            (pod.deleted, pod.due) = (Some(self.now), Some(self.now + time));
        }
    }

    /// As a kubelet that is short of memory does.
    pub fn evict_pod(&mut self, number: usize, id: u64) {
        self.edit_pod(number, id, |world, pod| {
            world.note_incident(number, Cause::Eviction, pod.holds.clone());
            (pod.state, pod.due) = (State::Evicted, Some(world.now + EVICTED_STAY));
        });
    }

    pub fn restart_container(&mut self, number: usize, id: u64) {
        self.edit_pod(number, id, |world, pod| world.crash(number, pod, Cause::Restart));
    }

    fn edit_pod(&mut self, number: usize, id: u64, edit: impl FnOnce(&mut Self, &mut Pod)) {
        if let Some(at) = self.workloads[number].pods.iter().position(|pod| pod.id == id) {
            self.update(number, at, edit);
            self.wake_controllers();
        }
    }

    /// Edits a pod, and gives it a new version if anybody could tell.
    fn update(&mut self, number: usize, at: usize, edit: impl FnOnce(&mut Self, &mut Pod)) {
        let mut pod = self.workloads[number].pods.remove(at);
        let (before, was_ready) = (pod.shown(), pod.is_ready());
        edit(self, &mut pod);
        if pod.is_ready() != was_ready {
            pod.turned = self.now;
        }
        if pod.shown() != before {
            pod.version = self.next_version();
            let Pod { id, state, holds, .. } = &pod;
            match pod.deleted {
                Some(_) => self.note(format_args!("w{number} pod {id} is deleted")),
                None if pod.is_lost => self.note(format_args!("w{number} pod {id} is lost")),
                None => self.note(format_args!("w{number} pod {id} is {state:?} with {holds:?}")),
            }
        }
        self.workloads[number].pods.insert(at, pod);
    }

    pub(super) fn run_kubelets(&mut self, number: usize) {
        for at in 0..self.workloads[number].pods.len() {
            self.update(number, at, |world, pod| world.step(number, pod));
        }
        let is_gone = |pod: &Pod| {
            !pod.is_active() && !pod.is_frozen && pod.due.is_some_and(|due| due <= self.now)
        };
        self.workloads[number].pods.retain(|pod| !is_gone(pod));
    }

    fn step(&mut self, number: usize, pod: &mut Pod) {
        if pod.state == State::Unscheduled && pod.is_active() {
            self.schedule(number, pod);
        }
        let Some((node, _)) = pod.node else { return };
        if let Some(died) = self.began(Trouble::DeadNode(node)) {
            return self.lose(number, pod, self.now - died);
        }
        let is_rebooted = std::mem::take(&mut pod.is_frozen);
        pod.is_lost = false;
        if !pod.is_active() {
            if is_rebooted {
                pod.due = Some(self.now);
            }
            return;
        }
        let is_due = pod.due.is_some_and(|due| due <= self.now);
        match pod.state {
            State::Running if is_rebooted => self.crash(number, pod, Cause::Restart),
            State::Running => {
                let namespace = self.workloads[number].stored.namespace;
                let expiry = self.has_expired(namespace, &pod.holds).then_some(Cause::RevokedValue);
                let own = pod.fate.filter(|_| is_due).map(|(_, cause)| cause);
                if let Some(cause) = own.or(expiry).or(self.ailment(number, pod)) {
                    self.crash(number, pod, cause);
                }
            }
            State::Creating | State::NoImage if is_due && self.has(Trouble::NoImages) => {
                pod.backoff = pod.backoff.max(BACKOFF.0);
                (pod.state, pod.due) = (State::NoImage, Some(self.now + pod.next_backoff()));
                let values = pod.created_with.clone().unwrap_or_default();
                self.note_incident(number, Cause::NoImage, values);
            }
            State::Creating | State::NoImage if is_due => {
                pod.backoff = 0;
                self.start(number, pod);
                if self.has_loop && number == 0 {
                    self.rewrite_own_config();
                }
            }
            State::Crashed if is_due => self.start(number, pod),
            State::Blocked => self.start(number, pod),
            _ => {}
        }
    }

    /// It spreads a workload's pods over the nodes.
    fn schedule(&mut self, number: usize, pod: &mut Pod) {
        if self.has(Trouble::NoRoom) {
            return;
        }
        let workload = &self.workloads[number];
        let is_open =
            |node: &usize| !self.has(Trouble::DeadNode(*node)) && !self.has(Trouble::Drain(*node));
        let load = |node: &usize| workload.active().filter(|pod| pod.is_on(*node)).count();
        let node = match workload.stored.strategy {
            Strategy::Daemon => Some(pod.slot as usize),
            _ => (0..NODES).filter(is_open).min_by_key(load),
        };
        if let Some(node) = node {
            pod.node = Some((node, self.now));
            (pod.state, pod.due) = (State::Creating, Some(self.now + workload.setup.start_time));
        }
    }

    /// A pod's node has been silent for this long. A DaemonSet's pods tolerate that for ever.
    fn lose(&mut self, number: usize, pod: &mut Pod, silence: i64) {
        if !pod.is_frozen {
            self.note_incident(number, Cause::DeadNode, pod.holds.clone());
        }
        (pod.is_frozen, pod.is_lost) = (true, silence >= NODE_LOSS[0]);
        if silence >= NODE_LOSS[1] && self.workloads[number].stored.strategy != Strategy::Daemon {
            self.terminate(number, pod);
        }
    }

    /// What crashes this pod now, whatever it holds.
    fn ailment(&self, number: usize, pod: &Pod) -> Option<Cause> {
        let workload = &self.workloads[number];
        let outage = self.has(Trouble::Outage(workload.stored.namespace)).then_some(Cause::Outage);
        outage.or((workload.sick_slot == Some(pod.slot)).then_some(Cause::Sickness))
    }

    /// Starts its container, if the config that it needs is there.
    fn start(&mut self, number: usize, pod: &mut Pod) {
        pod.due = None;
        let Some(values) = self.values_for(self.workloads[number].stored.namespace, pod) else {
            let namespace = self.workloads[number].stored.namespace;
            let mut sources = pod.revision.template.reads.iter().map(|read| read.source);
            let lacks_copy = sources.any(|it| self.copy_for(namespace, pod, it) == Some(None));
            let cause = if lacks_copy { Cause::PinTrouble } else { Cause::BadTemplate };
            if pod.state != State::Blocked {
                self.note_incident(number, cause, Values::new());
            }
            pod.fate = Some((Harm::CrashesAfter(0), cause));
            return pod.state = State::Blocked;
        };
        let (held, fate) = (std::mem::take(&mut pod.holds), pod.fate);
        pod.restarts += u32::from(pod.last_run.is_some());
        (pod.state, pod.started, pod.holds) = (State::Running, self.now, values);
        let is_false_start = self.workloads[number].setup.crashes_twice && pod.restarts < 2;
        let at_once = (pod.revision.template.image_crashes.then_some(Cause::BadTemplate))
            .or(self.ailment(number, pod))
            .or(is_false_start.then_some(Cause::FalseStart))
            .map(|cause| (Harm::CrashesAfter(0), cause));
        pod.fate = at_once.or(self.worst_harm(number, &pod.holds));
        let is_early = |fate: Option<(Harm, Cause)>| matches!(fate, Some((_, Cause::EarlyValue)));
        if held != pod.holds || (is_early(fate) && !is_early(pod.fate)) {
            pod.failing_since = None;
        }
        match pod.fate {
            Some((Harm::CrashesAfter(0), cause)) => self.crash(number, pod, cause),
            Some((Harm::CrashesAfter(time), _)) => pod.due = Some(self.now + time),
            Some((Harm::NeverReady, cause)) => self.fail(number, pod, cause),
            None => pod.failing_since = None,
        }
    }

    /// The first restart comes at once, and the later ones after the back-off.
    fn crash(&mut self, number: usize, pod: &mut Pod, cause: Cause) {
        if self.now - pod.started > BACKOFF_RESET {
            pod.backoff = 0;
        }
        (pod.state, pod.last_run) = (State::Crashed, Some((pod.started, self.now)));
        pod.due = Some(self.now + RELIST + pod.next_backoff());
        pod.fate = Some((Harm::CrashesAfter(self.now - pod.started), cause));
        self.fail(number, pod, cause);
    }

    fn fail(&mut self, number: usize, pod: &mut Pod, cause: Cause) {
        if cause.is_config() {
            pod.failing_since.get_or_insert(self.now);
        }
        self.note_incident(number, cause, pod.holds.clone());
    }

    pub fn rewrite_own_config(&mut self) {
        let place = (self.workloads[0].stored.namespace, SourceName::Own(0), "starts");
        let next = self.value(place).and_then(|count| count.checked_add(1)).unwrap_or(COUNTER);
        self.set(place, Some(next));
    }
}
