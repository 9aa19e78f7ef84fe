//! `with-apply`: whether a deployment tool's apply of an unchanged template takes a change with it.

use jiff::Timestamp;

use crate::{
    model::{
        change::{
            brake::{Brakes, Order},
            config::Config,
            config_change::ConfigChange,
            first_pod::FirstPod,
            ledger::{Change, Ledger, Stored, config_digest},
            new_value::key_id,
            status::{Last, Status, WaitReason},
        },
        digest::Tag,
        settings::Settings,
        text::listed,
        workload::Workload,
    },
    rules::gates::{Gates, Passage},
};

/// The changes that an apply finds.
pub struct Applied<'a> {
    live: &'a Workload,
    config: &'a Config,
    ledger: Ledger,
    changes: Vec<Change>,
}

impl<'a> Applied<'a> {
    /// `None` if its pods have been given the present config.
    pub fn find(live: &'a Workload, config: &'a Config) -> Option<Self> {
        let ledger = Stored::parse(live.annotations.ledger.as_deref())
            .under(config.key_id)?
            .with_pins_of(config);
        let changes = ledger.changes(config);
        (!changes.is_empty()).then_some(Self { live, config, ledger, changes })
    }

    /// A warning, if they have to wait. `records` are those of its namespace.
    pub fn obstacle(
        &self,
        settings: &Settings,
        brakes: &Brakes,
        records: &[ConfigChange],
        now: Timestamp,
    ) -> Option<String> {
        let (id, status) = (
            &self.live.id,
            Status::parse(self.live.annotations.status.as_deref()).believable_at(now),
        );
        let gates = Gates {
            workload: self.live,
            status: &status,
            settings,
            pause: brakes.pause(id, now).map(|pause| pause.description),
            paused_until: None,
            streak: 0,
            changes: &self.changes,
            is_released: false,
            is_repair: status.last.as_ref().is_some_and(|last| self.may_repair(last)),
            now,
        };
        let why = match gates.check() {
            _ if !self.config.missing.is_empty() => {
                format!("new pods could not start without {}", listed(&self.config.missing))
            }
            Passage::Closed(obstacle) => obstacle.why,
            _ if self.ledger.declines(self.config) => "it was rolled back from that".into(),
            _ if status.first_pod.as_ref().is_some_and(|first| self.is_kept_by(first)) => {
                "its first pod has not proven that".into()
            }
            _ if self.is_halted(&status, records, brakes, now) => {
                "that is halted, because it broke other workloads".into()
            }
            Passage::Open { .. } => return None,
        };
        Some(format!("this apply starts no rollout: {} changed, but {why}", listed(&self.changes)))
    }

    /// Whether a first pod is trying this very config, or has failed on values that are still in it.
    fn is_kept_by(&self, first: &FirstPod) -> bool {
        let has = |id: &Tag| self.changes.iter().any(|change| change.ids.contains(id));
        let is_same = first.config == Some(config_digest(self.config));
        (is_same && first.is_under_way())
            || (first.trial.has_failed() && (is_same || first.trial.changes.iter().all(has)))
    }

    /// Whether one of the keys is among those that the workload is failing on.
    fn may_repair(&self, last: &Last) -> bool {
        let was_tried = |change: &Change| {
            let mut keys = change.keys.iter().map(|key| key_id(&change.source, key));
            keys.any(|key| last.keys.contains(&key))
                || (!change.has_all_keys && last.cause.contains(change.source.as_str()))
        };
        last.is_failing() && !last.rolled_back && self.changes.iter().any(was_tried)
    }

    /// A record knows of a halt before the status does, and a status of one that has no record.
    fn is_halted(
        &self,
        status: &Status,
        records: &[ConfigChange],
        brakes: &Brakes,
        now: Timestamp,
    ) -> bool {
        let has = |id: &Tag| self.changes.iter().any(|change| change.ids.contains(id));
        let namespace = &self.live.id.namespace;
        let mut recorded = Vec::new();
        for ConfigChange { spec, status, .. } in records {
            // A ledger that names no keys cannot tell which value it would take.
            let may_have_any = self
                .changes
                .iter()
                .any(|change| !change.is_per_key && change.source == spec.source);
            for value in status.values.iter().filter(|value| !value.superseded) {
                let order =
                    brakes.order(namespace, &spec.source, spec.source_version, value.id, now);
                let is_halted =
                    order.map_or(value.halted && !value.released, |it| it == Order::Halt);
                if is_halted && (may_have_any || has(&value.id)) {
                    return true;
                }
                recorded.push(value.id);
            }
        }
        let waiting = status.waiting.iter().filter(|waiting| waiting.reason == WaitReason::Halted);
        let mut ids = waiting.flat_map(|waiting| waiting.changes.iter().chain(&waiting.change));
        ids.any(|id| has(id) && !recorded.contains(id))
    }
}
