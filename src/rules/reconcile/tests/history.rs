//! Random histories through both the admission and the reconcile rules, against a model of the pods.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::rig::{A, Rig};
use crate::{
    model::{
        fixtures::{reduce, with_records},
        workload::Records,
    },
    rules::{
        admission::{self, Present, Request, Row},
        reconcile::Notes,
    },
};

/// All of `a`, one key of `b`, and all of the optional `c`.
const READS: [&str; 3] = [A, "secret/b:x", "configmap/c?"];
const SOURCES: [&str; 4] = [A, "secret/b", "configmap/c", "secret/unread"];

type Data = BTreeMap<String, String>;

#[derive(Clone, Debug)]
enum Event {
    Edit {
        source: usize,
        x: u8,
        y: u8,
    },
    Delete(usize),
    /// A full replace with no annotations, or with those of an earlier export.
    Reapply {
        export: Option<usize>,
    },
    NewImage,
    Undo(usize),
    Crash,
    /// The controller looks, with a cache that is this many edits behind.
    Look {
        lag: usize,
        after: i64,
    },
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..4_usize, 0..3_u8, 0..2_u8).prop_map(|(source, x, y)| Event::Edit { source, x, y }),
        1 => (0..4_usize).prop_map(Event::Delete),
        2 => proptest::option::of(0..50_usize).prop_map(|export| Event::Reapply { export }),
        1 => Just(Event::NewImage),
        1 => (0..50_usize).prop_map(Event::Undo),
        1 => Just(Event::Crash),
        6 => (0..3_usize, 0..15_i64).prop_map(|(lag, after)| Event::Look { lag, after }),
    ]
}

/// What a pod that starts now would see, worked out without the rules. `None` if it could not start.
fn visible(data: &Data) -> Option<[String; 3]> {
    let x_of_b = data.get("secret/b")?.split(' ').next()?.to_owned();
    let c = data.get("configmap/c").cloned().unwrap_or_default();
    // `c` comes later in `envFrom`, so its keys replace those of `a`.
    let of_a = data.get(A)?.split(' ').filter(|pair| !c.contains(&pair[..2]));
    Some([of_a.collect::<Vec<_>>().join(" "), x_of_b, c])
}

struct World {
    rig: Rig,
    now: i64,
    snapshots: Vec<Data>,
    exports: Vec<Records>,
    /// What the running pods were given.
    pods: [String; 3],
}

impl World {
    fn new() -> Self {
        let mut rig = Rig::adopted(&READS);
        rig.set("secret/b", "x=0 y=0").step(-1);
        let (pods, snapshots, exports) =
            (visible(&rig.data).unwrap(), vec![rig.data.clone()], vec![rig.records.clone()]);
        Self { rig, now: 0, snapshots, exports, pods }
    }

    fn apply(&mut self, event: &Event) {
        let export = |at: usize| self.exports[at % self.exports.len()].clone();
        // New pods would sit waiting for the source, which this model of them does not cover.
        let can_start = visible(&self.rig.data).is_some();
        match *event {
            Event::Edit { source, x, y } => {
                _ = self.rig.set(SOURCES[source], &format!("x={x} y={y}"))
            }
            Event::Delete(source) => _ = self.rig.delete(SOURCES[source]),
            Event::Reapply { export: at } => {
                let before = self.rig.records.clone();
                self.write(Some("gitops"), &at.map(export).unwrap_or_default(), false);
                assert_eq!(self.rig.records, before, "a re-apply changed something");
            }
            Event::NewImage if can_start => self.write(Some("gitops"), &Records::default(), true),
            Event::Undo(at) if can_start => self.write(None, &export(at), false),
            Event::NewImage | Event::Undo(_) => {}
            Event::Crash => self.rig.notes = Notes::default(),
            Event::Look { lag, after } => self.look(lag, after),
        }
        if self.snapshots.last() != Some(&self.rig.data) {
            self.snapshots.push(self.rig.data.clone());
        }
        self.exports.push(self.rig.records.clone());
    }

    fn write(&mut self, field_manager: Option<&str>, sent: &Records, template_changes: bool) {
        let live = reduce(&with_records(self.rig.object.clone(), &self.rig.records));
        if template_changes {
            self.rig.object["spec"]["template"]["spec"]["containers"][0]["image"] =
                json!(self.exports.len());
        }
        let sent = &reduce(&with_records(self.rig.object.clone(), sent));
        let request = Request {
            from_own_user: false,
            field_manager,
            stamp_manager: None,
            sent,
            live: Some(&live),
            template_changes,
        };
        let config = self.rig.config(&self.rig.data).unwrap();
        self.rig.records =
            admission::decide(Row::of(&request), &request, Present::Read(&config)).records;
        if template_changes || self.rig.records.stamp != live.records.stamp {
            self.pods = visible(&self.rig.data).unwrap();
        }
    }

    /// Suspects from the cache, and confirms against the truth.
    fn look(&mut self, lag: usize, after: i64) {
        self.now += after;
        let cached = self.snapshots[self.snapshots.len().saturating_sub(1 + lag)].clone();
        let truth = std::mem::replace(&mut self.rig.data, cached);
        let is_suspect = self.rig.decide(self.now).is_some();
        self.rig.data = truth;
        let stamp = self.rig.records.stamp.clone();
        if is_suspect && self.rig.step(self.now).is_some() && self.rig.records.stamp != stamp {
            let given = visible(&self.rig.data).expect("it rolled into a missing source");
            assert_ne!(given, self.pods, "a rollout with no change of data");
            self.pods = given;
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_history_converges_and_no_rollout_lacks_a_change(events in prop::collection::vec(event(), 1..40)) {
        let mut world = World::new();
        events.iter().for_each(|event| world.apply(event));
        for source in [A, "secret/b"] {
            world.rig.data.entry(source.into()).or_insert("x=0 y=0".into());
        }
        world.snapshots.push(world.rig.data.clone());
        (0..3).for_each(|_| world.look(0, 15));
        prop_assert_eq!(&world.pods, &visible(&world.rig.data).unwrap(), "the pods are stale");
        prop_assert!(world.rig.decide(world.now + 999).is_none(), "it has not come to rest");
    }
}
