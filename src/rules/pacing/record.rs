//! One change's record in memory: every reader's outcome, of which the stored form lists a few.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::Timestamp;

use super::{Member, Stage, Standing, Trial};
use crate::model::{
    Name,
    change::{
        config_change::{
            Condition, ConfigChange, Intervention, MAX_INTERVENTIONS, MAX_READERS, Metadata, Phase,
            Progress, Reader, ReaderOutcome, Spec, Tally, Value,
        },
        new_value::NewValue,
        status::WaitReason,
    },
    digest::Tag,
    text::{clipped, listed},
};

#[derive(Debug)]
pub struct Record {
    /// Its `readers`, `counts`, `message` and `conditions` are as of its last write.
    pub object: ConfigChange,
    pub readers: BTreeMap<Name, Reader>,
    /// Of the readers that have pods, and whose present trial is of these values.
    pub standings: BTreeMap<Name, Standing>,
    /// It got a value since the last pass, so statuses may know of a halt that it does not.
    pub is_new: bool,
    /// Its keys have gone back to the values that they had before.
    pub is_reverted: bool,
    pub phase_since: Timestamp,
    /// The summary that was last sent to the API server.
    pub sent: Option<u64>,
    /// How many notifications of its halts, and of their ends, this leader has under way.
    pub announcing: usize,
}

impl Record {
    pub fn open(namespace: &Name, value: &NewValue, version: u64, now: Timestamp) -> Self {
        let source =
            value.source.replace(|c: char| !c.is_ascii_alphanumeric(), "-").to_ascii_lowercase();
        let suffix = Tag::of([value.source.as_bytes(), &version.to_be_bytes(), &value.id.0]).hex();
        let written = value.written.as_ref();
        let time = written.and_then(|written| Timestamp::from_second(written.second?).ok());
        let spec = Spec {
            source: value.source.clone(),
            keys: Vec::new(),
            time: time.unwrap_or(now),
            manager: written.map(|written| written.manager.clone()).unwrap_or_default(),
            source_version: version,
        };
        let name = format!("{}-{}", &source[..source.len().min(200)], &suffix[..8]);
        let metadata = Metadata { namespace: namespace.clone(), name: name.into() };
        let object = ConfigChange {
            metadata,
            spec,
            status: Progress { observed: now, ..Progress::default() },
        };
        Self {
            object,
            readers: BTreeMap::new(),
            standings: BTreeMap::new(),
            is_new: true,
            is_reverted: false,
            phase_since: now,
            sent: None,
            announcing: 0,
        }
    }

    pub fn load(mut object: ConfigChange) -> Self {
        let all: Vec<Tag> = object.status.values.iter().map(|value| value.id).collect();
        let readers = std::mem::take(&mut object.status.readers).into_iter().map(|mut reader| {
            if reader.values.is_empty() {
                reader.values = all.clone();
            }
            (reader.workload.clone(), reader)
        });
        let readers = readers.collect();
        let conditions = std::mem::take(&mut object.status.conditions);
        let phase_since = conditions
            .iter()
            .map(|condition| condition.last_transition_time)
            .max()
            .unwrap_or_default();
        let is_reverted = object.status.phase == Phase::RolledBack;
        let mut record = Self {
            object,
            readers,
            standings: BTreeMap::new(),
            is_new: false,
            is_reverted,
            phase_since,
            sent: None,
            announcing: 0,
        };
        record.sent = Some(record.summary());
        record
    }

    pub fn add_value(&mut self, value: &NewValue) {
        self.object.spec.keys.push(value.key.clone());
        self.object.spec.keys.sort();
        self.object.spec.keys.dedup();
        self.object.status.values.push(Value {
            key: value.key.clone(),
            id: value.id,
            shared: value.shared,
            replaces: value.replaces,
            succeeded: 0,
            halted: false,
            released: false,
            superseded: false,
        });
    }

    pub fn values(&self) -> &[Value] {
        &self.object.status.values
    }

    pub fn is_in_force(&self) -> bool {
        self.values().iter().any(|value| !value.superseded)
    }

    /// The source and keys, as Events name them.
    pub fn cause(&self) -> String {
        let Spec { source, keys, .. } = &self.object.spec;
        match keys.len() {
            1 => format!("{source} (key {})", keys[0]),
            _ => format!("{source} (keys {})", listed(keys)),
        }
    }

    pub fn victims(&self) -> impl Iterator<Item = &Reader> + Clone {
        self.readers.values().filter(|reader| reader.outcome == ReaderOutcome::Failed)
    }

    /// Notes a pause, a release or a rollback, once.
    pub fn intervene(&mut self, kind: &str, message: &str, now: Timestamp) {
        let (all, message) = (&mut self.object.status.interventions, clipped(message, 300));
        if all.len() < MAX_INTERVENTIONS && all.iter().all(|known| known.message != message) {
            all.push(Intervention { r#type: kind.into(), message, time: now });
        }
    }

    /// When a reader was last given these values, if it has been their canary and still has pods.
    fn canary_since(&self, name: &Name, member: &Member) -> Option<Timestamp> {
        self.readers.get(name).filter(|known| known.canary && !member.is_idle)?.time
    }

    /// Takes in that a reader has yet to take these of its values.
    pub fn note_waiting(&mut self, name: &Name, member: &Member, values: Vec<Tag>, now: Timestamp) {
        let Some(pending) = &member.pending else { return };
        let mut reason = String::new();
        if let Stage::Gated(gate, why) = &pending.stage {
            reason = gate.as_str().into();
            if *gate == WaitReason::Paused {
                self.intervene("Pause", why, now);
            }
        }
        if pending.is_released {
            self.intervene("Release", &format!("{name} was released from its wait"), now);
        }
        let known = self.readers.get(name).map(|known| known.outcome);
        // One that has recovered on some of its pods may have yet to give the values to the others.
        let is_of_values = |trial: &Trial| values.iter().any(|id| trial.values.contains(id));
        let stands = match known {
            Some(ReaderOutcome::Failed | ReaderOutcome::Trying | ReaderOutcome::Cleared) => true,
            Some(ReaderOutcome::Recovered) => {
                member.first_pod.is_some() || member.trial.iter().any(is_of_values)
            }
            _ => false,
        };
        if !stands {
            let (workload, outcome, wave) = (name.clone(), ReaderOutcome::Waiting, member.wave);
            let time = self.canary_since(name, member);
            let reader = Reader {
                workload,
                outcome,
                reason,
                time,
                canary: time.is_some(),
                repair: false,
                images: None,
                wave,
                values,
            };
            self.readers.insert(name.clone(), reader);
        }
    }

    /// Takes in a reader's trial of these of its values.
    pub fn note_trial(
        &mut self,
        name: &Name,
        member: &Member,
        trial: &Trial,
        mut values: Vec<Tag>,
    ) {
        let repair = values.iter().any(|id| trial.repairs.contains(id));
        let standing =
            if trial.proves || repair { trial.standing } else { trial.standing.without_blame() };
        if !member.is_idle {
            self.standings.insert(name.clone(), standing);
        }
        let is_proof = matches!(standing, Standing::Finishing | Standing::Passed);
        let standing = if is_proof { Standing::Succeeded } else { standing };
        let known = self.readers.get(name).map(|known| known.outcome);
        let outcome = match (standing, known) {
            (
                Standing::Succeeded,
                Some(ReaderOutcome::Failed | ReaderOutcome::Cleared | ReaderOutcome::Recovered),
            ) => ReaderOutcome::Recovered,
            (Standing::Succeeded, _) if trial.is_retry && repair => ReaderOutcome::Recovered,
            (Standing::Succeeded, _) => ReaderOutcome::Succeeded,
            (Standing::Failed, _) => ReaderOutcome::Failed,
            (Standing::Cleared, _)
            | (Standing::Returned, Some(ReaderOutcome::Failed | ReaderOutcome::Cleared)) => {
                ReaderOutcome::Cleared
            }
            // A failure stands until the workload has been healthy on the values, whatever else it does.
            (_, Some(ReaderOutcome::Failed)) => return,
            (Standing::Absent | Standing::Returned | Standing::Unclear | Standing::Unproven, _) => {
                ReaderOutcome::Unproven
            }
            _ => ReaderOutcome::Trying,
        };
        if standing != Standing::Succeeded && repair && !trial.proves {
            values.retain(|id| trial.repairs.contains(id));
        }
        let has_pods = !matches!(trial.standing, Standing::Absent | Standing::Unproven);
        let canary = (trial.canary && has_pods) || self.canary_since(name, member).is_some();
        let reader = Reader {
            workload: name.clone(),
            outcome,
            reason: trial.failure.clone().unwrap_or_default(),
            time: Some(trial.at),
            canary,
            repair,
            images: trial.images,
            wave: member.wave,
            values,
        };
        self.readers.insert(name.clone(), reader);
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally { readers: self.readers.len(), ..Tally::default() };
        for reader in self.readers.values() {
            *match reader.outcome {
                ReaderOutcome::Failed => &mut tally.failed,
                ReaderOutcome::Trying => &mut tally.trying,
                ReaderOutcome::Recovered | ReaderOutcome::Succeeded => &mut tally.succeeded,
                ReaderOutcome::Waiting => &mut tally.waiting,
                ReaderOutcome::Cleared | ReaderOutcome::Unproven => &mut tally.unproven,
            } += 1;
        }
        tally
    }

    /// A digest of all that is worth a write. Readers that simply succeed are not.
    pub fn summary(&self) -> u64 {
        let (status, mut hasher) = (&self.object.status, DefaultHasher::new());
        (status.phase, status.unannounced, &status.group, status.interventions.len())
            .hash(&mut hasher);
        for value in self.values() {
            (value.id, value.halted, value.released, value.superseded).hash(&mut hasher);
        }
        for reader in self
            .listed()
            .into_iter()
            .filter(|reader| reader.canary || reader.outcome == ReaderOutcome::Failed)
        {
            (&reader.workload, reader.outcome).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn listed(&self) -> Vec<&Reader> {
        let mut readers: Vec<&Reader> = self.readers.values().collect();
        readers.sort_by_key(|reader| {
            (reader.outcome != ReaderOutcome::Failed, !reader.canary, reader.outcome)
        });
        readers.truncate(MAX_READERS);
        readers
    }

    /// As it is to be stored.
    pub fn stored(&self) -> ConfigChange {
        let mut object = self.object.clone();
        let status = &mut object.status;
        status.counts = self.tally();
        status.message = self.message(&status.counts);
        status.readers = self.listed().into_iter().cloned().collect();
        for reader in &mut status.readers {
            if reader.values.len() == status.values.len() {
                reader.values.clear();
            }
        }
        // Equal values in two namespaces are nobody's business outside a group.
        if status.group.is_none() {
            for value in &mut status.values {
                value.shared = None;
            }
        }
        let phase = status.phase;
        let conditions = [
            ("Progressing", matches!(phase, Phase::Waiting | Phase::Canary | Phase::Spreading)),
            ("Complete", phase == Phase::Complete),
            ("Halted", phase == Phase::Halted),
        ];
        let condition = |(kind, is_true): (&str, bool)| Condition {
            r#type: kind.into(),
            status: if is_true { "True" } else { "False" }.into(),
            reason: format!("{phase:?}").into(),
            message: status.message.clone(),
            last_transition_time: self.phase_since,
        };
        status.conditions = conditions.map(condition).into();
        object
    }

    pub fn message(&self, tally: &Tally) -> String {
        let reached =
            format!("{} of {} readers took it", tally.readers - tally.waiting, tally.readers);
        let victims =
            listed(self.victims().map(|victim| format!("{} ({})", victim.workload, victim.reason)));
        match &self.object.status.group {
            _ if tally.failed > 0 => format!("{reached}; it broke {victims}"),
            Some(group) if self.object.status.phase == Phase::Halted => {
                format!("{reached}; it broke workloads elsewhere in the group {group}")
            }
            _ => reached,
        }
    }
}
