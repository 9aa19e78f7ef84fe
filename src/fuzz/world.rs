//! One Deployment and its sources, to take parsed text on through the rules that act on it.

use std::sync::LazyLock;

use crate::{
    model::{
        change::{
            config::Config,
            ledger::{self, Ledger},
        },
        digest::Key,
        source::{Source, Sources},
        source_id::SourceKind,
        workload::{
            Annotations, Workload,
            kinds::Kinds,
            namespace::Namespace,
            tracking::{Limits, Policy, Tracking, Untracked},
        },
    },
    rules::{
        pods::Report,
        reconcile::{self, Facts, Notes},
    },
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "shop";
/// Enough to wait for quiet, to act, and to see the action through.
const STEPS: usize = 8;

pub static KEY: LazyLock<Key> = LazyLock::new(|| Key::new(&[7; 32]));
pub static KINDS: LazyLock<Kinds> = LazyLock::new(Kinds::built_in);
static OLD_AND_NEW: LazyLock<[Sources; 2]> = LazyLock::new(|| ["b2xk", "bmV3"].map(sources));
pub static PLAIN: LazyLock<World> = LazyLock::new(|| World::annotated(&json!({})));

/// A workload whose Secret has just changed.
pub struct World {
    workload: Workload,
    pub tracking: Tracking,
    config: Result<Config, Untracked>,
    /// As they were before the change.
    pub old_annotations: Annotations,
}

pub fn now() -> Timestamp {
    "2026-03-28T12:00:00Z".parse().unwrap()
}

/// In the middle of a rollout, which is when the most rules apply.
pub fn deployment(own: &Value, of_template: &Value) -> Value {
    let container = json!({
        "name": "app",
        "envFrom": [{"configMapRef": {"name": "app"}}],
        "volumeMounts": [{"name": "db", "mountPath": "/db"}],
    });
    let volume = json!({"name": "db", "secret": {"secretName": "db"}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": NAMESPACE, "name": "web", "uid": "u", "generation": 1, "annotations": own},
        "spec": {"template": {
            "metadata": {"annotations": of_template},
            "spec": {"containers": [container], "volumes": [volume]},
        }},
        "status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 1},
    })
}

/// With no cap, so that no decision waits for a turn, but following each rollout to its outcome.
fn policy() -> Policy {
    let pacing =
        Limits { max_rollouts: 0, canaries: 0, reports_outcomes: true, ..Limits::default() };
    Policy { pacing, allow_reload: true, ..Policy::default() }
}

/// With this password, in base64.
fn sources(password: &str) -> Sources {
    let source = |kind, name, data| {
        let object = json!({"metadata": {"namespace": NAMESPACE, "name": name}, "data": data});
        let (_, id, source) = Source::decode(kind, object.to_string().as_bytes(), &KEY).unwrap();
        (id, source.into())
    };
    Sources::from_iter([
        source(SourceKind::ConfigMap, "app", json!({"level": "info"})),
        source(SourceKind::Secret, "db", json!({"password": password})),
    ])
}

impl World {
    pub fn annotated(annotations: &Value) -> Self {
        let kind = KINDS.find("apps", "Deployment").unwrap();
        Self::of(Workload::reduce(kind, &deployment(annotations, annotations)).unwrap())
    }

    pub fn of(workload: Workload) -> Self {
        let namespace = json!({"metadata": {"labels": {"restamp.dev/enabled": "true"}}});
        let tracking = Tracking::of(&workload, &Namespace::reduce(&namespace), &policy());
        let [old, config] = OLD_AND_NEW.each_ref().map(|sources| {
            let selection = tracking.selection.as_ref().map_err(|why| *why)?;
            Ok(Config::observe(&KEY, NAMESPACE, selection, sources))
        });
        let ledger = old.ok().map(|old| Ledger::new(&old, None).encode());
        Self {
            workload,
            tracking,
            config,
            old_annotations: Annotations { ledger, ..Annotations::default() },
        }
    }

    /// Runs the controller's rules, and returns the annotations that they leave.
    pub fn control(&self, mut annotations: Annotations) -> Annotations {
        let (mut notes, mut now, mut rollouts) = (Notes::default(), now(), 0);
        for _ in 0..STEPS {
            let decision = reconcile::decide(&Facts {
                workload: &self.workload,
                annotations: &annotations,
                tracking: &self.tracking,
                config: self.config.as_ref().map_err(|why| *why),
                policy: &policy(),
                brakes: &Default::default(),
                notes: &notes,
                recent: &[],
                progress: None,
                now,
            });
            notes.timer = decision.timer;
            if let Some(check) = decision.pod_check.filter(|check| check.is_urgent) {
                notes.report = Some(Report::new(&check, now).into());
                continue;
            }
            match (decision.write, decision.wake) {
                (Some(write), _) => {
                    let written = [&write.annotations.ledger, &write.annotations.status];
                    for (text, before) in
                        written.into_iter().zip([&annotations.ledger, &annotations.status])
                    {
                        let length = text.as_ref().map_or(0, |text| text.len());
                        assert!(
                            text == before || length <= ledger::MAX_BYTES,
                            "it wrote {length} bytes"
                        );
                    }
                    rollouts += usize::from(write.annotations.stamp != annotations.stamp);
                    annotations = write.annotations;
                }
                (None, Some(wake)) => {
                    assert!(wake > now, "it would spin, waking at {wake}");
                    // No clock gets near the end of time, though a setting may name it.
                    now = wake.min(now + jiff::SignedDuration::from_hours(400 * 24));
                }
                (None, None) => break,
            }
        }
        assert!(rollouts <= 1, "one change cost {rollouts} rollouts");
        annotations
    }
}
