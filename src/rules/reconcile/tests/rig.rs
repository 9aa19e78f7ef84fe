//! One workload and its sources, with the controller's part played by hand.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    model::{
        change::{brake::Brakes, config::Config, new_value::NewValue, status::Status},
        fixtures::{
            NAMESPACE, annotated, at, deployment, key, reduce, sources, tracking, with_annotations,
        },
        notice::{Notice, Reason},
        workload::{
            Annotations,
            kinds::Counts,
            tracking::{Limits, Policy},
            vitals::{Condition, Vitals},
        },
    },
    rules::{
        holdings::Holdings,
        pacing::Answer,
        pods::Report,
        quiet::Timer,
        reconcile::{Decision, Facts, Notes, Purpose, Turn, Write, decide},
        reload::Progress,
    },
};

pub const A: &str = "configmap/a";

pub struct Rig {
    pub object: Value,
    pub annotations: Annotations,
    pub data: BTreeMap<String, String>,
    /// Of the certificate in every source.
    pub expires: Option<Timestamp>,
    pub policy: Policy,
    pub brakes: Brakes,
    pub notes: Notes,
    /// What the fleet answers to every candidate.
    pub answer: Answer,
    pub progress: Option<Progress>,
    /// What every check of its pods finds, if it finds them.
    pub holdings: Option<Holdings>,
    /// Without any, there is one new pod, which is as healthy as the workload.
    pub pods: Vec<Vitals>,
    /// The values that have been pending.
    recent: Vec<NewValue>,
    counts: Counts,
    pub last: Decision,
    pub notices: Vec<Notice>,
}

impl Rig {
    /// With pacing off, and `configmap/a` holding `x=1`.
    pub fn adopted(reads: &[&str]) -> Self {
        let mut rig = Self {
            object: deployment(reads),
            annotations: Annotations::default(),
            data: BTreeMap::from([(A.into(), "x=1".into())]),
            expires: None,
            policy: Policy {
                pacing: Limits { max_rollouts: 0, canaries: 0, ..Limits::default() },
                ..Policy::default()
            },
            brakes: Brakes::default(),
            notes: Notes::default(),
            answer: Answer::Go { canary: false, first_pod: false },
            progress: None,
            holdings: Some(Holdings { pods: 1, ..Holdings::default() }),
            pods: Vec::new(),
            recent: Vec::new(),
            counts: Counts::default(),
            last: Decision::default(),
            notices: Vec::new(),
        };
        assert_eq!(rig.step(-1000), Some(Purpose::Adopt));
        rig
    }

    /// A healthy reader of `configmap/a`, under the default limits.
    pub fn paced() -> Self {
        let mut rig = Self::adopted(&[A]);
        rig.policy.pacing = Limits::default();
        rig.healthy(true);
        rig
    }

    pub fn set(&mut self, source: &str, data: &str) -> &mut Self {
        self.data.insert(source.into(), data.into());
        self
    }

    pub fn delete(&mut self, source: &str) -> &mut Self {
        self.data.remove(source);
        self
    }

    pub fn annotate(&mut self, setting: &str, value: &str) -> &mut Self {
        self.object = annotated(self.object.take(), setting, value);
        self
    }

    pub fn healthy(&mut self, is_healthy: bool) -> &mut Self {
        self.object["status"] =
            json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": u8::from(is_healthy)});
        self
    }

    pub fn config(&self, data: &BTreeMap<String, String>) -> Option<Config> {
        let mut sources = sources(
            &data.iter().map(|(name, data)| (name.as_str(), data.as_str())).collect::<Vec<_>>(),
        );
        sources
            .values_mut()
            .for_each(|source| Arc::make_mut(source).expires = self.expires.map(Box::new));
        Some(Config::observe(
            &key(),
            NAMESPACE,
            &tracking(&reduce(&self.object)).selection.ok()?,
            &sources,
        ))
    }

    /// Remembers what the queue would, and returns the write without making it.
    pub fn decide(&mut self, second: i64) -> Option<Write> {
        let workload = reduce(&with_annotations(self.object.clone(), &self.annotations));
        if std::mem::replace(&mut self.counts, workload.health.counts) != self.counts {
            self.notes.pods_moved = at(second);
        }
        self.notes.report.take_if(|report| report.at < at(second));
        let (tracking, config) = (tracking(&workload), self.config(&self.data));
        let config =
            tracking.selection.as_ref().map(|_| config.as_ref().unwrap()).map_err(|why| *why);
        for _ in 0..4 {
            let Self { annotations, policy, brakes, notes, progress, .. } = &*self;
            let (workload, tracking, progress, now) =
                (&workload, &tracking, progress.as_ref(), at(second));
            self.last = decide(&Facts {
                workload,
                annotations,
                tracking,
                config,
                policy,
                brakes,
                notes,
                recent: &self.recent,
                progress,
                now,
            });
            self.notes.timer = self.last.timer;
            if let Some(check) = &self.last.pod_check {
                let (basis, holdings) = (check.basis, self.holdings.clone());
                self.notes.report = Some(
                    Report {
                        basis,
                        holdings,
                        at: now,
                        pods: Some(self.pods()),
                        ..Report::default()
                    }
                    .into(),
                );
            }
            let pending = self.last.member.pending.as_ref();
            for value in pending.iter().flat_map(|pending| &pending.values) {
                self.recent.retain(|known| known.key_id() != value.key_id());
                self.recent.push(value.clone());
            }
            self.notes.turn =
                pending.map(|pending| Turn::new(self.answer.clone(), pending, now).into());
        }
        self.last.write.take()
    }

    fn pods(&self) -> Vec<Vitals> {
        let condition = if self.counts.ready > 0 { Condition::Ready } else { Condition::Starting };
        let since = self.notes.pods_moved;
        let pod = Vitals {
            has_stamp: true,
            condition,
            since,
            created: since,
            started: Some(since),
            ..Vitals::default()
        };
        if self.pods.is_empty() { vec![pod] } else { self.pods.clone() }
    }

    /// Makes the write, and says what it was for.
    pub fn step(&mut self, second: i64) -> Option<Purpose> {
        let write = self.decide(second)?;
        if matches!(write.purpose, Purpose::Act(..)) {
            self.notes = Notes::default();
            self.pods.clear();
            self.healthy(false);
        }
        if matches!(write.purpose, Purpose::Wait(_)) {
            self.notes.timer = self.notes.timer.map(Timer::reported);
        }
        self.annotations = write.annotations;
        self.notices.extend(write.notices);
        Some(write.purpose)
    }

    /// The last write of two looks, now and when the quiet period is well over.
    pub fn settle(&mut self, second: i64) -> Option<Purpose> {
        let first = self.step(second);
        self.step(second + 20).or(first)
    }

    pub fn status(&self) -> Status {
        Status::parse(self.annotations.status.as_deref())
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.notices.iter().map(|notice| notice.reason).collect()
    }
}
