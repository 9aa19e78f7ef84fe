//! Collects what waits and what is in flight, keeps the records, and hands out turns.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{Inputs, outbox::Outbox, recent::Recent};
use crate::{
    cluster::index::SourceUpdate,
    model::{
        Name,
        change::{
            config_change::{ANY_KEY, ConfigChange, Metadata, Phase},
            new_value::NewValue,
        },
        settings::pattern::Pattern,
        source::Written,
        workload::WorkloadId,
    },
    rules::{
        pacing::{Answer, ChangeLog, Halt, Member, Members, Stage, schedule},
        reconcile::Turn,
    },
};

/// Those that are let go together start spread over this long.
const JITTER_MILLIS: i64 = 1000;
/// Records expire, and so do releases, even when nothing else happens.
const IDLE_PASS: SignedDuration = SignedDuration::from_hours(1);

/// It asks the pacing rules again whenever something that they read has changed.
pub struct Scheduler {
    members: Members,
    log: ChangeLog,
    pub recent: Recent,
    pub outbox: Outbox,
    /// Why the records of a namespace, or with `None` of all, could not be listed yet.
    pub refusals: BTreeMap<Option<Name>, String>,
    /// The namespaces in which a record's value may have been replaced.
    rewritten: BTreeSet<Name>,
    next_pass: Timestamp,
    random: fastrand::Rng,
}

/// What one pass found.
#[derive(Default)]
pub struct Pass {
    pub turns: Vec<(WorkloadId, Turn)>,
    pub announcements: Vec<Halt>,
}

impl Scheduler {
    pub fn new(inputs: &Inputs, records: Vec<ConfigChange>) -> Self {
        let mut scheduler = Self {
            members: Members::new(),
            log: ChangeLog::default(),
            recent: Recent::default(),
            outbox: Outbox::default(),
            refusals: BTreeMap::new(),
            rewritten: BTreeSet::new(),
            next_pass: Timestamp::MIN,
            random: fastrand::Rng::with_seed(inputs.seed),
        };
        scheduler.load(inputs, records);
        scheduler
    }

    /// Why pacing leaves out the workloads of a namespace, if it does.
    pub fn refusal(&self, namespace: &Name) -> Option<&String> {
        self.refusals.get(&None).or_else(|| self.refusals.get(&Some(namespace.clone())))
    }

    /// Takes in the stored records that it does not have.
    pub fn load(&mut self, inputs: &Inputs, records: Vec<ConfigChange>) {
        let known: BTreeSet<_> = self.log.objects().map(|object| object.metadata.clone()).collect();
        self.log.add_unknown(records);
        self.reconsider();
        let added = self.log.objects().filter(|object| !known.contains(&object.metadata));
        for ConfigChange { metadata, spec, status } in added {
            self.rewritten.insert(metadata.namespace.clone());
            let id = Pattern::parse(&spec.source).ok().and_then(|pattern| pattern.exact());
            let written = Written {
                version: spec.source_version,
                second: Some(spec.time.as_second()),
                manager: spec.manager.clone(),
            };
            for value in status
                .values
                .iter()
                .filter(|value| !value.superseded && status.phase != Phase::Complete)
            {
                let tag = id
                    .as_ref()
                    .filter(|_| value.key != ANY_KEY)
                    .map(|id| inputs.key.borrow().key_tag(&metadata.namespace, id, &value.key));
                let (source, key, written) =
                    (spec.source.clone(), value.key.clone(), Some(written.clone()));
                let value = NewValue {
                    source,
                    key,
                    tag,
                    id: value.id,
                    shared: value.shared,
                    replaces: value.replaces,
                    written,
                };
                self.recent.add_unknown(&metadata.namespace, &value);
            }
        }
    }

    pub fn set(&mut self, id: &WorkloadId, member: Member, now: Timestamp) {
        let is_at_rest = member.trials().next().is_none() && member.pending.is_none();
        if is_at_rest || self.refusal(&id.namespace).is_some() {
            return self.remove(id);
        }
        if self.members.get(id) == Some(&member) {
            return;
        }
        let settled = member
            .pending
            .iter()
            .filter(|pending| pending.stage != Stage::Settling)
            .flat_map(|pending| &pending.values);
        for value in settled.chain(member.trial.iter().flat_map(|trial| &trial.carried)) {
            self.log.open(&id.namespace, member.group.as_ref(), value, now);
            self.recent.add_unknown(&id.namespace, value);
        }
        // A new leader saw no event for these keys. A reader that cannot name them may be ready sooner.
        let pending = member.pending.iter().flat_map(|pending| &pending.values);
        for value in pending.filter(|value| value.tag.is_some()) {
            self.recent.add_unknown(&id.namespace, value);
        }
        self.members.insert(id.clone(), member);
        self.reconsider();
    }

    pub fn remove(&mut self, id: &WorkloadId) {
        if self.members.remove(id).is_some() {
            self.reconsider();
        }
    }

    pub fn note_update(&mut self, inputs: &Inputs, update: &SourceUpdate) {
        let namespace = &update.namespace;
        self.recent.add_update(&inputs.key.borrow(), update);
        let source = update.id.to_string();
        if self.log.has_in_force(namespace, &source) {
            let [old, new] =
                [&update.old, &update.new].map(|it| Some(it.as_ref()?.written.as_ref()?.version));
            if let Some(version) = new.filter(|_| new < old) {
                self.log.rewind(namespace, &source, version);
            }
            self.rewritten.insert(namespace.clone());
            self.reconsider();
        }
    }

    /// For what the members do not show, such as a release.
    pub fn reconsider(&mut self) {
        self.next_pass = Timestamp::MIN;
    }

    pub fn note_announced(&mut self, record: &Metadata) {
        self.log.note_announced(record);
        self.reconsider();
    }

    pub fn next_pass(&self) -> Timestamp {
        self.next_pass
    }

    pub fn in_flight(&self) -> usize {
        self.members.values().filter(|member| member.holds_slot()).count()
    }

    /// The namespace of each change that is halted.
    pub fn halted(&self) -> impl Iterator<Item = &Name> {
        self.log
            .objects()
            .filter(|object| object.status.phase == Phase::Halted)
            .map(|object| &object.metadata.namespace)
    }

    pub fn pass(&mut self, inputs: &Inputs, now: Timestamp) -> Pass {
        self.supersede(inputs);
        let (brakes, limits) =
            (inputs.index.lock().brakes().unwrap_or_default(), &inputs.policy.pacing);
        let found = schedule(&mut self.log, &self.members, limits, &brakes, now);
        self.next_pass = found.wake.min(now + IDLE_PASS);
        let mut pass = Pass { announcements: found.halts, ..Pass::default() };
        let mut is_first = true;
        for (id, answer) in found.answers {
            let Some(pending) = self.members[id].pending.as_ref().filter(|_| limits.is_on()) else {
                continue;
            };
            let is_spread = matches!(answer, Answer::Go { .. })
                && !pending.is_urgent()
                && !std::mem::take(&mut is_first);
            let jitter = SignedDuration::from_millis(if is_spread {
                self.random.i64(0..JITTER_MILLIS)
            } else {
                0
            });
            pass.turns.push((id.clone(), Turn::new(answer, pending, now + jitter)));
        }
        for (id, _) in
            pass.turns.iter().filter(|(_, turn)| matches!(turn.answer, Answer::Go { .. }))
        {
            self.members.entry(id.clone()).and_modify(|member| member.is_starting = true);
        }

        let (changed, expired) = (self.log.take_changed(), self.log.take_expired(now));
        if !inputs.observe {
            let changed = changed.into_iter().map(|object| (object.metadata.clone(), Some(object)));
            for (metadata, object) in changed.chain(expired.into_iter().map(|name| (name, None))) {
                // With pacing off, no decision rests on a record.
                self.outbox.put(metadata, object, !limits.is_on(), now);
            }
        }
        pass
    }

    /// Compares the records with the cache, and drops those of namespaces that are gone.
    fn supersede(&mut self, inputs: &Inputs) {
        let (state, key) = (inputs.index.lock(), inputs.key.borrow());
        let gone: BTreeSet<Name> = self
            .log
            .objects()
            .map(|object| &object.metadata.namespace)
            .filter(|name| state.space(name).is_none())
            .cloned()
            .collect();
        for namespace in gone {
            self.log.forget_namespace(&namespace);
            self.recent.forget_namespace(&namespace);
            self.outbox.forget_namespace(&namespace);
        }
        for namespace in std::mem::take(&mut self.rewritten) {
            let Some(space) = state.space(&namespace).filter(|_| state.knows_sources(&namespace))
            else {
                continue;
            };
            let recent = &mut self.recent;
            self.log.supersede(&namespace, |source, name, version| {
                let id = Pattern::parse(source).ok()?.exact()?;
                let source = space.sources.get(&id).map(|source| &**source);
                let present = NewValue::present(&key, &namespace, &id, source, name);
                // A source that is deleted and made again has no new value in between, and the cache may lag.
                if source?.written.as_ref().is_some_and(|written| written.version <= version) {
                    return None;
                }
                recent.correct(&namespace, &present);
                Some(present.id)
            });
        }
    }
}
