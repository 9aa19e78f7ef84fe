//! What only the world knows: which values are bad, for which programs and when, and why each pod
//! failed.

use super::{SOAK, Values, World};
use crate::history::{CRASHING, EARLY, LATE_CRASH, NEVER_READY, Place, SLOW_CRASH, UNSUITED};

/// Why a workload's pods failed, could not start, or were replaced by somebody other than restamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A value that never works for its program.
    BadValue,
    /// A value that worked once.
    RevokedValue,
    /// A value that does not work yet.
    EarlyValue,
    /// An image that crashes, or a reference to an absent key.
    BadTemplate,
    Outage,
    Sickness,
    /// One of the two crashes with which its program always starts.
    FalseStart,
    NoImage,
    NoRoom,
    DeadNode,
    Eviction,
    Restart,
    Release,
    Undo,
    ScaleUp,
    ScaleDown,
    /// Its copies were deleted or refused, pins were turned on or off, or a pod could not have them.
    PinTrouble,
}

impl Cause {
    pub fn is_config(self) -> bool {
        matches!(self, Self::BadValue | Self::RevokedValue | Self::EarlyValue)
    }

    /// Whether a container failed more than once, or could not be made from its config.
    pub fn is_failure(self) -> bool {
        self.is_config()
            || matches!(self, Self::BadTemplate | Self::Outage | Self::Sickness | Self::FalseStart)
    }
}

pub struct Incident {
    pub at: i64,
    pub workload: usize,
    pub cause: Cause,
    /// What the pod held, or would have been given.
    pub values: Values,
}

/// What a value does to a container that starts with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    CrashesAfter(i64),
    NeverReady,
}

impl Harm {
    /// Whether a pod that is watched for a soak shows it.
    pub fn shows_in_soak(self) -> bool {
        !matches!(self, Self::CrashesAfter(time) if time > SOAK)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Validity {
    From(i64),
    Revoked,
    Expired,
}

impl World {
    /// What this value would do to a pod of this workload that started now.
    pub fn harm(&self, number: usize, place: Place, value: u8) -> Option<(Harm, Cause)> {
        let harm = match value {
            _ if CRASHING.contains(&value) => Harm::CrashesAfter(0),
            SLOW_CRASH => Harm::CrashesAfter(SOAK * 2 / 3),
            LATE_CRASH => Harm::CrashesAfter(SOAK * 2),
            NEVER_READY => Harm::NeverReady,
            UNSUITED if self.workloads[number].setup.is_picky => Harm::CrashesAfter(12_000),
            _ => {
                let cause = match self.validity.get(&(place, value))? {
                    Validity::From(time) if self.now >= *time => return None,
                    Validity::From(_) => Cause::EarlyValue,
                    Validity::Revoked | Validity::Expired => Cause::RevokedValue,
                };
                return Some((Harm::CrashesAfter(0), cause));
            }
        };
        Some((harm, Cause::BadValue))
    }

    /// Those of `values` that would harm a pod of this workload.
    pub fn harmful(
        &self,
        number: usize,
        values: &Values,
    ) -> impl Iterator<Item = (Place, u8, Harm, Cause)> {
        let namespace = self.workloads[number].stored.namespace;
        values.iter().filter_map(move |((source, key), value)| {
            let place = (namespace, *source, *key);
            self.harm(number, place, *value).map(|(harm, cause)| (place, *value, harm, cause))
        })
    }

    pub fn worst_harm(&self, number: usize, values: &Values) -> Option<(Harm, Cause)> {
        let harms = self.harmful(number, values).map(|(.., harm, cause)| (harm, cause));
        // A value that crashes late does not let a pod turn ready on one that never does.
        harms.min_by_key(|(harm, cause)| (!harm.shows_in_soak(), *harm, *cause))
    }

    /// Whether no pod of this workload could ever run on these values for a soak.
    pub fn cannot_soak(&self, number: usize, values: &Values) -> bool {
        let mut harms = self.harmful(number, values);
        harms.any(|(.., harm, cause)| cause == Cause::BadValue && harm.shows_in_soak())
    }

    /// Whether a new pod of its present template, on the present values, would fail.
    pub fn is_broken_by_owner(&self, number: usize) -> bool {
        self.workloads[number].stored.template.image_crashes
            || self.present(number).is_none_or(|values| self.worst_harm(number, &values).is_some())
    }

    pub fn has_expired(&self, namespace: usize, values: &Values) -> bool {
        let validity = |((source, key), value): (&(_, _), &u8)| {
            self.validity.get(&((namespace, *source, *key), *value))
        };
        values.iter().filter_map(validity).any(|validity| *validity == Validity::Expired)
    }

    /// Ends every value that a key has had, but its present one.
    pub fn invalidate(&mut self, place: Place, validity: Validity) {
        for place in self.replicas_of(place) {
            let written = self.writes.iter().filter(|write| write.place == place);
            // Every key that is there at first has the value 0.
            let earlier: Vec<u8> = written.filter_map(|write| write.value).chain([0]).collect();
            for value in earlier {
                if Some(value) != self.value(place) {
                    self.validity.insert((place, value), validity);
                }
            }
        }
        self.wake_controllers();
    }

    /// If a key has just been given a value that works late, settles from when.
    pub(super) fn start_clock_of(&mut self, place: Place) {
        let present = self.value(place);
        if let Some((value, delay)) = EARLY.iter().find(|(value, _)| Some(*value) == present) {
            self.validity.entry((place, *value)).or_insert(Validity::From(self.now + delay));
        }
    }

    /// Whether a pod of this workload has ever failed.
    pub fn has_failed(&self, number: usize) -> bool {
        self.incidents_of(number, 0).any(|incident| incident.cause.is_failure())
    }

    /// What has befallen a workload since then.
    pub fn incidents_of(&self, number: usize, since: i64) -> impl Iterator<Item = &Incident> {
        let first = self.incidents.partition_point(|incident| incident.at < since);
        self.incidents[first..].iter().filter(move |incident| incident.workload == number)
    }
}
