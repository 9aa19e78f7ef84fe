//! The status annotation: the controller's last action, and what waits, why and since when.
//!
//! Each workload reports its own trial of a change here, and the change's record keeps the result.

use std::{collections::HashMap, ops::Not};

use jiff::{SignedDuration, Timestamp, TimestampRound, Unit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use strum::{IntoStaticStr, VariantArray};

use super::{first_pod::FirstPod, timeline::is_zero};
use crate::model::{
    Name,
    digest::{Digest, Tag},
    unknown::keep_unknown,
    workload::kinds::Health,
};

const VERSION: u64 = 1;
/// Between one leader and the next.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);
/// Far above anything that restamp writes.
const MAX_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Last>,
    #[serde(rename = "firstPod", skip_serializing_if = "Option::is_none")]
    pub first_pod: Option<Box<FirstPod>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mixed: Option<Mixed>,
    /// Which sources its new pods read live although its settings ask for pins, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unprotected: Option<String>,
}

/// How many of a workload's running pods hold, or may hold, other config than the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mixed {
    pub stale: usize,
    pub pods: usize,
}

/// What restamp does about a change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Rollout,
    Reload,
    Evict,
    /// A word from a later release.
    #[serde(other)]
    Unknown,
}

/// How an action went.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Running,
    Healthy,
    /// A new pod has crashed, and there is no verdict yet.
    Crashing,
    /// Its new pods cannot run, for reasons that say nothing about the change.
    CannotStart,
    Failed,
    /// A new pod ran for the timeout and never turned ready.
    TimedOut,
    /// The stamp is written, and the workload's own settings keep its pods from being replaced.
    Blocked,
    /// A pod that was already broken keeps the rollout from starting.
    Stuck,
    /// It has no pods that could show anything about the change.
    Unproven,
    /// A word from a later release.
    #[serde(other)]
    Unknown,
}

/// Why pods do not hold the present config yet.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WaitReason {
    QuietPeriod,
    MissingSource,
    BadSetting,
    Paused,
    Hold,
    Notify,
    /// Argo Rollouts or Flagger is taking a release through its steps.
    OtherRelease,
    /// Such a release is paused, aborted or has failed.
    StoppedRelease,
    MinInterval,
    Window,
    /// Its own rollouts keep changing its config.
    Slowed,
    Halted,
    Canary,
    Wave,
    DisruptionBudget,
    MaxRollouts,
    /// One pod is trying the change.
    FirstPod,
    FirstPodFailed,
    /// Its first pod has soaked, and Prometheus does not answer.
    NoSignal,
    CannotMove,
    CannotStart,
    Reloading,
    /// A rollout was undone, and pods from before it survive or are pinned to older config.
    RolledBack,
    /// A word from a later release.
    #[serde(other)]
    Unknown,
}

/// The words of an enum that this release writes. They are the same in the status, in metrics and
/// on the command line.
pub fn known<T: Copy + Into<&'static str> + VariantArray>() -> impl Iterator<Item = T> + Clone {
    T::VARIANTS.iter().copied().filter(|word| (*word).into() != "unknown")
}

impl Action {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl WaitReason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether it may last until somebody does something.
    pub fn needs_person(self) -> bool {
        matches!(
            self,
            Self::BadSetting
                | Self::FirstPodFailed
                | Self::Halted
                | Self::Hold
                | Self::MissingSource
                | Self::Notify
                | Self::Paused
                | Self::RolledBack
                | Self::StoppedRelease
        )
    }

    /// What a person should know of a waiting change before their own rollout takes it. It completes "the change, which ...".
    pub fn caution(self) -> Option<&'static str> {
        match self {
            Self::Halted => Some("is halted because it broke other workloads"),
            Self::Hold | Self::Paused | Self::BadSetting => Some("is being held back"),
            Self::RolledBack => Some("was rolled back"),
            Self::FirstPod | Self::NoSignal => Some("its first pod has yet to prove"),
            Self::FirstPodFailed => Some("failed on its first pod"),
            _ => None,
        }
    }
}

/// The controller's last action on a workload, which is also that workload's trial of some values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Last {
    pub action: Action,
    pub at: Timestamp,
    /// The sources that changed, with their keys where known.
    pub cause: String,
    /// The stamp that the action left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Box<str>>,
    /// Absent if pacing was off, and so nobody looked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// The ids of the values on trial: all that its new pods get, and that it has never been healthy on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Tag>,
    /// The workload had something to lose, so a failure counts against all those values.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub proves: bool,
    /// Others waited for the outcome.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub canary: bool,
    /// The id of the key of each of `changes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<Tag>,
    /// Those of `changes` whose key had broken it before. A failure always counts against them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Tag>,
    /// A digest of the template's references. Under others, it may no longer try the same values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<Tag>,
    /// How many actions in a row have each been followed at once by a change to the same key.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub streak: u8,
    /// A user's write started it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub by_user: bool,
    /// When it turned healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// What is wrong with its pods, in Kubernetes' own word where a pod gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// What to go back to if it fails. Only if all that changed was pinned, and until a pod has soaked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<Revision>>,
    /// Its pods were taken back to older pins.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rolled_back: bool,
    /// Stands for the rest of the template. Under another, a failure may be that release's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Tag>,
    /// Under Argo Rollouts: it differs from the stable revision in its config alone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub config_only: bool,
    /// Flagger has begun to analyse it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub analysed: bool,
    /// The highest resource version among its sources. It tells two writes of one value apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Stands for the images that try the values. Earlier releases stored none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<Tag>,
    /// It went back to an earlier stamp, so pods with that stamp may be older than the trial.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub returns: bool,
    /// When the earlier trials began that it took over from before they had shown anything good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The places of the pods that were down before it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sick: Vec<Tag>,
    /// One of its pods has soaked on the values.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub soaked: bool,
    /// The pod that had soaked on them before the rollout began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried_on: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerted: Option<Alerted>,
    /// The ids of the alerts that were active before it, or that pods without the values have had too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<Tag>,
    /// A pod has soaked, and Prometheus has not answered since.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub no_signal: bool,
    /// When restamp itself rolled it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub went_back: Option<Timestamp>,
    /// When to try the values again, since a fresh pod on the old config failed too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Timestamp>,
    /// How many such retries in a row this one is.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries: u8,
}

/// The alerts that have counted against a trial, since it began or since a pod last soaked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alerted {
    /// When the first became active.
    pub since: Timestamp,
    /// When the last was found to be gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
}

/// The crashes of a trial's pods, since it began or since one last soaked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    /// When the first was seen.
    pub at: Timestamp,
    /// The longest that a pod ran before it crashed, in seconds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lasted: u16,
    /// A pod has been in a crash loop, while those without the values were not failing.
    #[serde(default, rename = "loop", skip_serializing_if = "Not::not")]
    pub is_loop: bool,
    /// Another pod has been ready for a soak, and its node has not turned out to be dead.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub outlasted: bool,
}

impl Last {
    /// An action that tries nothing.
    pub fn new(action: Action, at: Timestamp, cause: String, stamp: Option<Box<str>>) -> Self {
        Self {
            action,
            at: to_the_millisecond(at),
            cause,
            stamp,
            outcome: None,
            changes: Vec::new(),
            proves: false,
            canary: false,
            keys: Vec::new(),
            repairs: Vec::new(),
            reads: None,
            streak: 0,
            by_user: false,
            ended: None,
            failure: None,
            before: None,
            rolled_back: false,
            release: None,
            config_only: false,
            analysed: false,
            version: None,
            images: None,
            returns: false,
            since: None,
            sick: Vec::new(),
            soaked: false,
            tried_on: None,
            crash: None,
            alerted: None,
            excused: Vec::new(),
            no_signal: false,
            went_back: None,
            retry: None,
            retries: 0,
        }
    }

    /// The id of each key on trial, and of its value. Earlier releases did not always store both.
    pub fn tried(&self) -> impl Iterator<Item = (Tag, Tag)> {
        let pairs = self.keys.iter().copied().zip(self.changes.iter().copied());
        pairs.filter(|_| self.keys.len() == self.changes.len())
    }

    /// Whether its cause names this source. No key has a slash in its name, and every source has.
    pub fn names(&self, source: &str) -> bool {
        self.cause.split([' ', ',']).any(|word| word == source)
    }

    /// Whether a pod that was created then is no older than the trials that this one took over from.
    pub fn is_of_earlier_trial(&self, created: Timestamp) -> bool {
        self.since.is_some_and(|since| created.as_second() >= since.as_second())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed | Outcome::TimedOut))
    }

    /// Whether a failure is open, with or without a verdict.
    pub fn is_failing(&self) -> bool {
        self.has_failed() || self.outcome == Some(Outcome::Crashing)
    }

    /// Whether its pods crashed only as they started, and are all up now.
    pub fn has_got_over_crashes(&self, health: Health) -> bool {
        health.is_complete && self.crash.is_some_and(|crash| crash.lasted == 0)
    }

    pub fn has_soaked(&self) -> bool {
        self.soaked || (self.images.is_none() && self.outcome == Some(Outcome::Healthy))
    }

    /// Whether the workload has yet to be healthy on the values, or has stopped being so.
    pub fn is_open(&self) -> bool {
        self.is_failing() || !(self.soaked || matches!(self.outcome, None | Some(Outcome::Healthy)))
    }

    /// Whether it began on a workload that was well, and nothing shows yet that it is not.
    pub fn is_under_way(&self) -> bool {
        let is_live = matches!(self.outcome, Some(Outcome::Running | Outcome::Crashing));
        is_live && self.proves && self.crash.is_none_or(|crash| !crash.is_loop)
    }

    /// Whether a failure would count against any value.
    pub fn can_blame(&self) -> bool {
        self.proves || !self.repairs.is_empty()
    }

    /// Whether this value, or an earlier one of its key, has broken the workload.
    pub fn is_victim_of(&self, id: Tag) -> bool {
        // After the soak, a crash may have any cause, so it takes a verdict.
        let is_broken = if self.soaked { self.has_failed() } else { self.is_failing() };
        let is_blamed = (self.proves && is_broken) || self.repairs.contains(&id);
        is_blamed && self.is_open() && self.retry.is_none()
    }

    pub fn with_trouble(self, outcome: Outcome, failure: String) -> Self {
        Self { outcome: Some(outcome), failure: Some(failure), ..self }
    }

    /// After a pod with these images has soaked. That ends any failure, and the way back.
    pub fn proven(self, images: Tag) -> Self {
        let outcome = if self.is_failing() { Some(Outcome::Running) } else { self.outcome };
        let failure = self.failure.clone().filter(|_| !self.is_failing());
        let (soaked, images, sick) = (true, Some(images), Vec::new());
        Self {
            outcome,
            failure,
            soaked,
            images,
            sick,
            crash: None,
            alerted: None,
            before: None,
            since: None,
            ..self
        }
    }

    /// After a rollback, for pods with this stamp that have its values again. It is not taken back twice.
    pub fn resumed(self, stamp: &Option<Box<str>>) -> Self {
        let (returns, stamp) = (self.returns || self.stamp != *stamp, stamp.clone());
        let outcome =
            self.outcome.map(|it| if it == Outcome::Unproven { Outcome::Running } else { it });
        Self {
            stamp,
            returns,
            outcome,
            rolled_back: false,
            went_back: None,
            retry: None,
            before: None,
            ..self
        }
    }

    /// For a template that now `reads` other things: without the values that are not `present`.
    pub fn narrowed(mut self, present: &[Tag], reads: Tag) -> Self {
        if self.is_open() && !(self.rolled_back && self.is_failing()) {
            let kept: Vec<_> = self.tried().filter(|(_, id)| present.contains(id)).collect();
            (self.keys, self.changes) = kept.into_iter().unzip();
            self.repairs.retain(|id| present.contains(id));
            (self.reads, self.before) = (Some(reads), None);
            if self.changes.is_empty() {
                (self.outcome, self.failure, self.crash) = (Some(Outcome::Unproven), None, None);
            }
        }
        self
    }
}

/// The stamp of an earlier pod template, and the pins that its pods got.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision {
    pub stamp: Option<Box<str>>,
    pub pins: Box<str>,
    /// Stands for the rest of that template. Under another, a failure may be the release's.
    pub release: Tag,
    /// From then on, the certificate that it holds is about to expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Its pods were ready on it, and it was reverted before one had soaked.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unproven: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: WaitReason,
    pub message: String,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The id of the change that is halted, unproven or only announced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Tag>,
    /// The source of that change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    /// The ids of all of that source's values that it waits behind. A release names each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Tag>,
    /// Stands for all that was waiting when a halt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Tag>,
}

/// One unfinished reload or eviction. It lives in the workload's status until the ledger advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// When the first pod may have been taken past the ledger.
    pub began: Timestamp,
    /// The config that pods are being brought to. It can change again on the way.
    pub config: Digest,
    /// When `config` became the aim.
    pub since: Timestamp,
}

impl Run {
    /// The run that aims at `config`, carrying on from an unfinished one if there is any.
    pub fn continued(unfinished: Option<Self>, config: Digest, now: Timestamp) -> Self {
        let now = to_the_millisecond(now);
        match unfinished {
            Some(run) if run.config == config => run,
            Some(run) => Self { config, since: now, ..run },
            None => Self { began: now, config, since: now },
        }
    }

    /// Pods created from this time on start with the config. Creation times are whole seconds.
    pub fn fresh_from(&self) -> Timestamp {
        let next = whole_second(self.since).checked_add(SignedDuration::from_secs(1));
        next.unwrap_or(Timestamp::MAX)
    }

    /// Whether a pod created then may have started with a config that the run has since left.
    pub fn was_under_way_at(&self, created: Timestamp) -> bool {
        self.began != self.since && created >= whole_second(self.began)
    }
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[derive(Serialize)]
struct Wire<S> {
    v: u64,
    #[serde(flatten)]
    status: S,
}

impl Status {
    /// A part that cannot be read counts as absent, and costs the others nothing.
    pub fn parse(text: Option<&str>) -> Self {
        fn part<T: DeserializeOwned>(parts: &HashMap<String, &RawValue>, name: &str) -> Option<T> {
            // Through a `Value`, as when it is written back: of a field given twice, both keep the last.
            T::deserialize(&serde_json::from_str::<Value>(parts.get(name)?.get()).ok()?).ok()
        }
        let Some(text) = text.filter(|text| text.len() <= MAX_BYTES) else {
            return Self::default();
        };
        if let Ok(whole) = serde_json::from_str(text) {
            return whole;
        }
        let parts = &serde_json::from_str(text).unwrap_or_default();
        Self {
            last: part(parts, "last"),
            first_pod: part(parts, "firstPod"),
            waiting: part(parts, "waiting"),
            run: part(parts, "run"),
            mixed: part(parts, "mixed"),
            unprotected: part(parts, "unprotected"),
        }
    }

    /// Without what is dated later than any clock could be. Such a time would hold a slot, or overflow.
    pub fn believable_at(mut self, now: Timestamp) -> Self {
        let latest = now + CLOCK_SKEW;
        self.last.take_if(|last| last.at > latest);
        if let Some(last) = &mut self.last {
            last.ended.take_if(|ended| *ended > latest);
            last.went_back.take_if(|at| *at > latest);
            last.crash.take_if(|crash| crash.at > latest);
        }
        self.first_pod.take_if(|first| {
            let times = [first.ended, first.trial.crash.map(|crash| crash.at)];
            let known = [first.trial.at, first.began, first.after];
            times.into_iter().flatten().chain(known).any(|time| time > latest)
        });
        self.run.take_if(|run| run.began.max(run.since) > latest);
        self
    }

    /// How the last action went.
    pub fn outcome(&self) -> Option<Outcome> {
        self.last.as_ref()?.outcome
    }

    /// This status with its last action brought up to date, on a workload with this stamp.
    pub fn followed(&self, last: Option<Last>, stamp: &Option<Box<str>>) -> Self {
        // Under another stamp new pods get everything, so nothing is left to do in place.
        let is_in_force = last.as_ref().is_some_and(|last| last.stamp == *stamp);
        Self { last, run: if is_in_force { self.run } else { None }, ..self.clone() }
    }

    /// The text to store in place of `stored`, keeping what a later release put there.
    /// `None` if there is nothing to say.
    pub fn encode_over(&self, stored: Option<&str>) -> Option<Box<str>> {
        let mut text = self.text();
        if stored.is_some() {
            text = keep_unknown(stored?, &Self::parse(stored).text(), text, MAX_BYTES);
        }
        (text != Self::default().text()).then_some(text)
    }

    fn text(&self) -> Box<str> {
        let text = serde_json::to_string(&Wire { v: VERSION, status: self });
        text.expect("a status has only string keys").into()
    }
}

/// Finer times would only make the annotation harder to read.
pub fn to_the_millisecond(time: Timestamp) -> Timestamp {
    let rounding = TimestampRound::new().smallest(Unit::Millisecond).mode(jiff::RoundMode::Trunc);
    time.round(rounding).unwrap_or(time)
}
