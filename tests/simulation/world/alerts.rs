//! What Prometheus answers: an alert for each pod that serves errors, or for its workload.

use jiff::SignedDuration;

use super::{
    World,
    kubelet::Pod,
    objects::{namespace_name, time},
};
use crate::{
    history::{ERRING, Trouble},
    model::change::alert::{Alert, Signal},
};

/// What restamp allows for. A rule's own lag is no longer.
const LAG: SignedDuration = SignedDuration::from_secs(60);
const FLAP: i64 = 20_000;

impl World {
    pub fn signal(&self) -> Option<Signal> {
        let rule = self.rule.filter(|_| !self.has(Trouble::NoSignal))?;
        let mut alerts = Vec::new();
        for workload in &self.workloads {
            let stored = &workload.stored;
            let active_since = |pod: &Pod| {
                let own = pod.holds.values().any(|value| *value == ERRING).then_some(pod.started);
                let shared = self.began(Trouble::Errors(stored.namespace));
                let since = own.into_iter().chain(shared).min()?.max(pod.started) + rule.lag;
                let flaps = (self.now - since) / FLAP * i64::from(rule.flaps);
                (pod.is_running() && since <= self.now && flaps % 2 == 0)
                    .then_some(since + flaps * FLAP)
            };
            let mut found: Vec<_> =
                workload.active().filter_map(|pod| Some((active_since(pod)?, pod.slot))).collect();
            found.sort();
            found.truncate(if rule.names_pods { usize::MAX } else { 1 });
            alerts.extend(found.into_iter().map(|(since, slot)| Alert {
                name: "Errors".into(),
                id: Default::default(),
                namespace: namespace_name(stored.namespace).into(),
                pod: rule.names_pods.then(|| format!("pod-{slot}").into()),
                workloads: vec![("deployment", stored.name().into())],
                since: time(since / 1000 * 1000),
                is_firing: self.now >= since + rule.pending,
            }));
        }
        Some(Signal { at: time(self.now), lag: LAG, alerts })
    }
}
