//! Sees every change of a pod template through watches of its own, and finds the spare ones.
//!
//! Kubernetes' controllers can skip a template that is replaced at once, so their revisions alone
//! could hide a rollout too many. No annotation of restamp's is read: users change only the pod's
//! spec, so any other change of a template is restamp's doing.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use restamp_testkit::{Api, ControlPlane, Value, path, wait_until};

use crate::{
    account::{Account, Back, Cause, Change, Pods},
    allowances::{Limit, Rule},
    course::Course,
};

const TICK: Duration = Duration::from_millis(100);
/// A new leader doubts the 5 s before the last renewal of the Lease, which is up to 2 s before a fault.
const DOUBTED_BEFORE: Duration = Duration::from_secs(7);
/// How long after an unwatched span its doubt can still end in a rollout.
const EXCUSE_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
struct History {
    template: Value,
    /// 0 until the workload has been seen.
    version: u64,
    template_changes: u64,
    /// How many of those came while a node was away, and it had no available pod.
    changes_while_down: u64,
    crashes: usize,
    account: Account,
}

#[derive(Default)]
struct State {
    /// By the workload's name.
    histories: HashMap<String, History>,
    /// How often etcd has been restored.
    restores: usize,
    /// When no leader may have been watching. The last one may still be open.
    unwatched: Vec<Range<Instant>>,
    is_node_away: bool,
}

pub struct Witness {
    state: Mutex<State>,
    course: Arc<Course>,
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Witness {
    pub fn start(plane: &ControlPlane, course: &Arc<Course>) -> Arc<Self> {
        let witness = Arc::new(Self { state: Mutex::default(), course: course.clone() });
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            let (weak, api) = (Arc::downgrade(&witness), plane.api().clone());
            thread::spawn(move || follow(&weak, &api, &path("apps/v1", kind, "", "")));
        }
        witness
    }

    /// Follows a workload that is about to be created.
    pub fn add(&self, name: &str) {
        self.state.lock().histories.insert(name.to_owned(), History::default());
    }

    fn with<T>(&self, name: &str, action: impl FnOnce(&mut History) -> T) -> T {
        action(self.state.lock().histories.get_mut(name).expect("the workload was added"))
    }

    pub fn container_starts(&self, pod: &Value, crashes: bool) {
        let name = pod["metadata"]["labels"]["app"].as_str().unwrap_or_default();
        let created = pod["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
        let age = jiff::Timestamp::now().duration_since(created).unsigned_abs();
        self.with(name, |history| {
            history.account.starts.extend([Instant::now() - age, Instant::now()]);
            history.crashes += usize::from(crashes);
        });
    }

    /// How many of its containers have crashed.
    pub fn crashes(&self, name: &str) -> usize {
        self.with(name, |history| history.crashes)
    }

    /// Lets its template change once with no change of config, or with `None` no longer.
    pub fn expect_going_back(&self, name: &str, why: Option<Back>) {
        self.with(name, |History { account, .. }| {
            account.may_go_back = why.is_some();
            account.undo = if let Some(Back::Undo(mark)) = why { Some(mark) } else { None };
        });
    }

    /// Books its spare rollouts as breaches of this rule, or with `None` no longer.
    pub fn put_at_stake(&self, name: &str, rule: Option<Rule>) {
        self.with(name, |history| history.account.at_stake = rule);
    }

    /// A value that the workload reads is about to change.
    pub fn config_changes(&self, name: &str, pods: Pods) {
        let change = Change { at: Instant::now(), pods };
        self.with(name, |history| history.account.undelivered.push(change));
    }

    /// One of its sources is about to be written.
    pub fn source_is_written(&self, name: &str) {
        self.with(name, |history| history.account.writes.push(Instant::now()));
    }

    /// Runs a fault during which, and for its `aftermath`, changes go unwatched. It must last until a
    /// replica leads again.
    pub fn unwatched(&self, aftermath: Duration, fault: impl FnOnce()) {
        let from = Instant::now() - DOUBTED_BEFORE;
        self.state.lock().unwatched.push(from..from + Duration::from_secs(3600));
        fault();
        self.state.lock().unwatched.last_mut().expect("it was pushed").end =
            Instant::now() + aftermath;
    }

    /// A user's own rollout has given the workload the present config.
    pub fn delivered(&self, name: &str) {
        self.with(name, |history| history.account.undelivered.clear());
    }

    /// The same, but the webhook may not have known what that config was.
    pub fn delivered_unseen(&self, name: &str) {
        self.with(name, |history| {
            for change in &mut history.account.undelivered {
                change.pods = Pods::Unknown(Limit::ReleaseNotAdmitted);
            }
        });
    }

    /// Call it while the API server is down. Any workload's template and config may go back.
    pub fn etcd_is_restored(&self) {
        let mut state = self.state.lock();
        state.restores += 1;
        for history in state.histories.values_mut() {
            history.version = 0;
            history.template_changes += 1;
            let change = Change { at: Instant::now(), pods: Pods::Unknown(Limit::EtcdRestored) };
            history.account.undelivered.push(change);
        }
    }

    pub fn template_changes(&self, name: &str) -> u64 {
        self.with(name, |history| history.template_changes)
    }

    pub fn changes_while_down(&self, name: &str) -> u64 {
        self.with(name, |history| history.changes_while_down)
    }

    /// Runs a fault that takes a node's pods away.
    pub fn without_node(&self, fault: impl FnOnce()) {
        self.state.lock().is_node_away = true;
        fault();
        self.state.lock().is_node_away = false;
    }

    /// Returns once it has seen this version of a workload.
    pub fn catch_up(&self, object: &Value) {
        wait_until("the witness to catch up", || {
            self.with(name_of(object), |history| history.version >= version_of(object))
        });
    }

    /// `restores` is their count when the watch began.
    fn see(&self, object: &Value, restores: usize) {
        let mut state = self.state.lock();
        if restores != state.restores {
            return;
        }
        let State { histories, unwatched, is_node_away, .. } = &mut *state;
        unwatched.retain(|span| Instant::now() < span.end + EXCUSE_LIFETIME);
        let Some(history) = histories.get_mut(name_of(object)) else { return };
        if version_of(object) <= history.version {
            return;
        }
        let template = &object["spec"]["template"];
        if history.version > 0 && history.template != *template {
            history.template_changes += 1;
            let is_down = object["status"]["availableReplicas"].as_u64().unwrap_or(0) == 0;
            history.changes_while_down += u64::from(*is_node_away && is_down);
            if history.template["spec"] == template["spec"] {
                self.judge(name_of(object), &mut history.account, unwatched);
            }
        }
        history.template = template.clone();
        history.version = version_of(object);
    }

    fn judge(&self, name: &str, account: &mut Account, unwatched: &[Range<Instant>]) {
        let (course, past) = (&self.course, account.describe());
        let cause = account.roll(Instant::now()).or_else(|why| {
            let undo = account.undo.take_if(|mark| course.was_impaired_since(*mark));
            let undo = undo.map(|_| Cause::Excused(Limit::UndoNotAdmitted));
            undo.or_else(|| account.roll_in_doubt(unwatched)).ok_or(why)
        });
        match (cause, account.at_stake) {
            (Ok(Cause::Excused(limit)), _) => course.excuse(limit),
            (Ok(cause), _) => course.count(format!("rollout: {cause:?}"), 1),
            (Err(_), Some(rule)) => {
                course.breach(rule, "a trouble cost a rollout", &format!("{name} ({past})"))
            }
            (Err(why), None) => course.spare_rollout(format!("{name} rolled, but {why}: {past}")),
        }
    }
}

/// A watch ends only with the API server, and the next begins with every workload as it then is.
fn follow(witness: &Weak<Witness>, api: &Api, collection: &str) {
    while let Some(restores) = witness.upgrade().map(|witness| witness.state.lock().restores) {
        if let Ok(mut watch) = api.try_watch(&format!("{collection}?timeoutSeconds=86400")) {
            while !watch.has_ended()
                && let Some(witness) = witness.upgrade()
                && witness.state.lock().restores == restores
            {
                if let Some(event) = watch.next_within(TICK) {
                    witness.see(&event["object"], restores);
                }
            }
        }
        thread::sleep(TICK);
    }
}
