//! Everyday situations that mean the same for any tool, each with the rollouts that it should cost.

use Step::{
    Busy, Change, ChangeKey, Create, Delete, Edit, Label, OptIn, Pause, Replace, Settle, Started,
    Undo,
};

use crate::objects::{ORIGINAL, Read};

/// A kind and a name.
pub type Source = (&'static str, &'static str);

#[derive(Clone, Copy)]
pub enum Object {
    /// With this value under [`crate::objects::KEY`].
    Source(Source, &'static str),
    Immutable(Source, &'static str),
    /// The Deployment whose rollouts are counted.
    App(&'static [Read<'static>]),
    /// The same, but not opted in.
    UntrackedApp(&'static [Read<'static>]),
    /// In place of the Deployment. Each Job that it gets counts as a rollout.
    CronJob(&'static [Read<'static>]),
}

#[derive(Clone, Copy)]
pub enum Step {
    Create(Object),
    Delete(Source),
    Change(Source, &'static str),
    ChangeKey(Source, &'static str),
    Label(Source),
    /// Changes a source while another client keeps writing to the Deployment.
    Busy(Source),
    /// A merge patch of the Deployment.
    Edit(&'static str),
    /// A PUT of the Deployment's manifest, as an operator or `kubectl replace` sends it.
    Replace(&'static [Read<'static>]),
    OptIn,
    Undo,
    Pause(u64),
    /// Waits until the Deployment has a running pod.
    Started,
    /// Ends an act: every case waits until every tool has done what it is going to.
    Settle,
}

/// The most that a case with a running tool has. The others have one.
pub const ACTS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Running,
    /// The tool is stopped straight after the steps, and started again.
    BeforeRestart,
    /// The tool is stopped, the steps are taken, and it is started again.
    Down,
}

pub struct Case {
    pub title: &'static str,
    /// Beyond the Deployment's first ReplicaSet.
    pub rollouts: usize,
    pub given: &'static [Object],
    pub when: When,
    pub steps: &'static [Step],
}

const A: Source = ("ConfigMap", "a");
const B: Source = ("ConfigMap", "b");
const S: Source = ("Secret", "s");
const READS_A: &[Read] = &[Read::ConfigMap("a")];
const READS_ALL: &[Read] = &[Read::ConfigMap("a"), Read::ConfigMap("b"), Read::Secret("s")];
const READS_LEVEL: &[Read] = &[Read::ConfigMapKey("a", "level")];

const fn original(source: Source) -> Object {
    Object::Source(source, ORIGINAL)
}

const ONE_SOURCE: &[Object] = &[original(A), Object::App(READS_A)];
const THREE_SOURCES: &[Object] = &[original(A), original(B), original(S), Object::App(READS_ALL)];
const ONE_KEY: &[Object] = &[original(A), Object::App(READS_LEVEL)];
const CHANGE_A: Step = Change(A, "debug");
const NEW_CHECKSUM: Step =
    Edit(r#"{"spec": {"template": {"metadata": {"annotations": {"checksum/config": "2"}}}}}"#);

const fn case(
    title: &'static str,
    rollouts: usize,
    given: &'static [Object],
    steps: &'static [Step],
) -> Case {
    Case { title, rollouts, given, when: When::Running, steps }
}

impl Case {
    const fn at(self, when: When) -> Self {
        Self { when, ..self }
    }
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case("a ConfigMap changes", 1, ONE_SOURCE, &[CHANGE_A]),
    case("a mounted Secret changes", 1, THREE_SOURCES, &[Change(S, "debug")]),
    case("the one key that is read changes", 1, ONE_KEY, &[CHANGE_A]),
    case("a key that is not read changes", 0, ONE_KEY, &[ChangeKey(A, "region")]),
    case("only a source's labels change", 0, ONE_SOURCE, &[Label(A)]),
    case("the workload is scaled", 0, ONE_SOURCE, &[Edit(r#"{"spec": {"replicas": 3}}"#)]),
    case("a running workload opts in", 0, &[original(A), Object::UntrackedApp(READS_A)], &[OptIn]),
    case("source, then workload, are created", 0, &[], &[Create(original(A)), Create(Object::App(READS_A))]),
    case("workload, then source, are created", 0, &[], &[Create(Object::App(READS_A)), Create(original(A))]),
    case("three sources change within a second", 1, THREE_SOURCES,
        &[CHANGE_A, Pause(300), Change(B, "debug"), Pause(300), Change(S, "debug")]),
    case("a source changes twice in 50 ms", 1, ONE_SOURCE, &[CHANGE_A, Pause(50), Change(A, "trace")]),
    case("a chart changes a source, then its own checksum", 1, ONE_SOURCE, &[CHANGE_A, Pause(100), NEW_CHECKSUM]),
    case("a release changes the template, then a source", 1, ONE_SOURCE, &[NEW_CHECKSUM, Pause(100), CHANGE_A]),
    case("a required source is deleted", 0, ONE_SOURCE, &[Delete(A)]),
    case("a source is made again, equal", 0, ONE_SOURCE, &[Delete(A), Settle, Create(original(A))]),
    case("a source is made again, different", 1, ONE_SOURCE,
        &[Delete(A), Settle, Create(Object::Source(A, "debug"))]),
    case("an immutable source is replaced", 1, &[Object::Immutable(A, ORIGINAL), Object::App(READS_A)],
        &[Delete(A), Create(Object::Immutable(A, "debug"))]),
    case("an optional source appears", 1, &[Object::App(&[Read::OptionalConfigMap("a")])], &[Create(original(A))]),
    case("a change, while another client keeps writing", 1, ONE_SOURCE, &[Busy(A)]),
    case("a change, and later a PUT of the same manifest", 1, ONE_SOURCE, &[CHANGE_A, Settle, Replace(READS_A)]),
    case("a change, and later `kubectl rollout undo`", 2, ONE_SOURCE, &[CHANGE_A, Settle, Undo]),
    case("a CronJob's source changes (Jobs launched)", 0, &[original(A), Object::CronJob(READS_A)], &[CHANGE_A]),
    case("the tool restarts", 0, THREE_SOURCES, &[]).at(When::Down),
    case("a source changes as the tool stops", 1, ONE_SOURCE, &[CHANGE_A]).at(When::BeforeRestart),
    case("while it is down, one of three sources changes", 1, THREE_SOURCES, &[Change(B, "debug")]).at(When::Down),
    case("while it is down, a workload is created", 0, &[original(A)], &[Create(Object::App(READS_A))]).at(When::Down),
    case("while it is down, a workload is created and its source changes", 1, &[original(A)],
        &[Create(Object::App(READS_A)), Started, Pause(500), CHANGE_A]).at(When::Down),
    case("while it is down, a PUT of the same manifest", 0, ONE_SOURCE, &[Replace(READS_A)]).at(When::Down),
];
