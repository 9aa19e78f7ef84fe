//! `with-apply`: whether a deployment tool's apply of an unchanged template takes a change with it.

use jiff::Timestamp;

use crate::{
    model::{
        brake::Brakes,
        config::Config,
        config_change::ConfigChange,
        digest::Tag,
        ledger::{Change, Ledger, Stored},
        settings::Settings,
        status::{Outcome, Status, WaitReason},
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
        let ledger = Stored::parse(live.records.ledger.as_deref())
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
        let (id, status) =
            (&self.live.id, Status::parse(self.live.records.status.as_deref()).believable_at(now));
        let gates = Gates {
            workload: self.live,
            status: &status,
            settings,
            pause: brakes.pause(id, now).map(|pause| pause.description),
            paused_until: None,
            streak: 0,
            changes: &self.changes,
            is_released: false,
            is_repair: matches!(status.outcome(), Some(Outcome::Failed | Outcome::TimedOut))
                && !self.live.health.is_complete,
            now,
        };
        let is_in_force = |change: &Tag| !brakes.releases_change(&id.namespace, *change, now);
        let why = match gates.check() {
            _ if !self.config.missing.is_empty() => {
                format!("new pods could not start without {}", listed(&self.config.missing))
            }
            Passage::Closed(obstacle) => obstacle.why,
            _ if self.ledger.declines(self.config) => "it was rolled back from that".into(),
            _ if self.halted(&status, records).iter().any(is_in_force) => {
                "that is halted, because it broke other workloads".into()
            }
            Passage::Open { .. } => return None,
        };
        Some(format!("this apply starts no rollout: {} changed, but {why}", listed(&self.changes)))
    }

    /// Its status knows of a halt that has no record, and a record of one that is not in its status yet.
    fn halted(&self, status: &Status, records: &[ConfigChange]) -> Vec<Tag> {
        let has = |id: &Tag| self.changes.iter().any(|change| change.ids.contains(id));
        let waiting = status.waiting.iter().filter(|waiting| waiting.reason == WaitReason::Halted);
        let mut halted: Vec<Tag> = waiting
            .flat_map(|waiting| waiting.changes.iter().chain(&waiting.change))
            .copied()
            .filter(has)
            .collect();
        for record in records {
            // A ledger that names no keys cannot tell which value it would take.
            let may_have_any = self
                .changes
                .iter()
                .any(|change| !change.is_per_key && change.source == record.spec.source);
            let values =
                record.status.values.iter().filter(|value| value.halted && !value.superseded);
            halted.extend(values.map(|value| value.id).filter(|id| may_have_any || has(id)));
        }
        halted
    }
}
