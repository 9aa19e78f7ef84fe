//! The nodes of a fake kubelet, which can be drained and lost.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Inflicted, state::State, status};
use crate::{Api, path, wait_until};

/// The key of the label and the taint by which a kubelet's nodes stay its own on a shared plane.
pub(super) const POOL: &str = "example.com/pool";

/// A handle on one of [`FakeKubelet::nodes`](super::FakeKubelet::nodes).
pub struct Node {
    pub(super) state: Arc<Mutex<State>>,
    pub(super) name: String,
}

/// The default is a node that takes pods.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Condition {
    pub is_draining: bool,
    pub is_lost: bool,
    pub is_given_up: bool,
}

/// What the kubelet knows of a node.
pub(super) struct Machine {
    pub condition: Condition,
    pub pool: String,
    /// The last condition that the API server accepted.
    reported: Option<Condition>,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pods that are bound to it, whatever their state.
    pub fn pods(&self) -> Vec<Value> {
        let api = self.state.lock().host.api.clone();
        api.list(&format!(
            "{}?fieldSelector=spec.nodeName={}",
            path("v1", "Pod", "", ""),
            self.name
        ))
    }

    /// As `kubectl drain`: the node is cordoned, and each pod but a DaemonSet's is evicted as soon
    /// as its disruption budget allows. It does not wait for that. Lifting it uncordons the node.
    pub fn drain(&self) -> Inflicted {
        self.change(|node| node.is_draining = true);
        self.until_lifted(|node| node.is_draining = false)
    }

    /// The node stops answering. The node controller marks its pods unready, and their statuses
    /// otherwise stay as they were. None of them starts, restarts or finishes its deletion.
    pub fn lose(&self) -> Inflicted {
        self.change(|node| node.is_lost = true);
        self.until_lifted(|node| (node.is_lost, node.is_given_up) = (false, false))
    }

    /// As five minutes after [`Self::lose`]: each pod but a DaemonSet's is deleted, whatever its
    /// budget, and stays terminating until the node is back.
    #[track_caller]
    pub fn give_up(&self) {
        let is_lost = self.state.lock().nodes[&self.name].condition.is_lost;
        assert!(is_lost, "{} is not lost; keep what `lose` returns", self.name);
        self.change(|node| node.is_given_up = true);
    }

    fn change(&self, change: fn(&mut Condition)) {
        change_node(&self.state, &self.name, change);
        wait_until("the node's condition to be stored", || self.state.lock().sync_nodes());
        self.state.lock().sync_all();
    }

    fn until_lifted(&self, change: fn(&mut Condition)) -> Inflicted {
        let (state, name) = (self.state.clone(), self.name.clone());
        Inflicted::until(move || change_node(&state, &name, change))
    }
}

fn change_node(state: &Mutex<State>, name: &str, change: fn(&mut Condition)) {
    let mut state = state.lock();
    change(&mut state.nodes.get_mut(name).expect("nodes stay").condition);
    state.wake_all();
}

impl Machine {
    pub fn new(pool: &str) -> Self {
        Self { condition: Condition::default(), pool: pool.to_owned(), reported: None }
    }

    pub fn forget_report(&mut self) {
        self.reported = None;
    }

    /// Does the node controller's part. Returns whether the API server has the present condition.
    pub fn report(&mut self, api: &Api, name: &str) -> bool {
        let Condition { is_draining, is_lost, .. } = self.condition;
        if self.reported == Some(self.condition) {
            return true;
        }
        let taint = |key, effect| json!({"key": key, "effect": effect});
        let mut taints = vec![json!({"key": POOL, "value": self.pool, "effect": "NoSchedule"})];
        if is_draining {
            taints.push(taint("node.kubernetes.io/unschedulable", "NoSchedule"));
        }
        let (ready, reason, message) = if is_lost {
            let effects = ["NoSchedule", "NoExecute"];
            taints.extend(effects.map(|effect| taint("node.kubernetes.io/unreachable", effect)));
            ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
        } else {
            ("True", "KubeletReady", "kubelet is posting ready status")
        };
        let ready = status::condition("Ready", ready, Timestamp::now(), reason, message);
        let (url, spec) =
            (path("v1", "Node", "", name), json!({"unschedulable": is_draining, "taints": taints}));
        let is_sent = api.patch(&url, &json!({"spec": spec})).is_ok()
            && api.patch(&(url + "/status"), &json!({"status": {"conditions": [ready]}})).is_ok();
        if is_sent {
            self.reported = Some(self.condition);
        }
        is_sent
    }
}
