//! The status annotation: the controller's last action, and what waits, why and since when.

use jiff::{Timestamp, TimestampRound, Unit};
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
/// Far above anything that restamp writes.
const MAX_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Last>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
}

/// What restamp does about a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Rollout,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Last {
    pub action: Action,
    pub at: Timestamp,
    /// The sources that changed, with their keys where known.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: WaitReason,
    pub message: String,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitReason {
    MissingSource,
    BadSetting,
}

impl WaitReason {
    pub const ALL: [Self; 2] = [Self::MissingSource, Self::BadSetting];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MissingSource => "missing-source",
            Self::BadSetting => "bad-setting",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Wire<S> {
    v: u64,
    #[serde(flatten)]
    status: S,
}

impl Status {
    /// A status that cannot be read is an empty one: the next action overwrites it.
    pub fn parse(text: Option<&str>) -> Self {
        let text = text.filter(|text| text.len() <= MAX_BYTES);
        let wire = text.and_then(|text| serde_json::from_str::<Wire<Self>>(text).ok());
        wire.map(|wire| wire.status).unwrap_or_default()
    }

    /// `None` if there is nothing to say.
    pub fn encode(&self) -> Option<Box<str>> {
        let text = || serde_json::to_string(&Wire { v: VERSION, status: self });
        (*self != Self::default()).then(|| text().expect("a status has only string keys").into())
    }
}

/// Finer times would only make the annotation harder to read.
pub fn to_the_millisecond(time: Timestamp) -> Timestamp {
    let rounding = TimestampRound::new().smallest(Unit::Millisecond).mode(jiff::RoundMode::Trunc);
    time.round(rounding).unwrap_or(time)
}
