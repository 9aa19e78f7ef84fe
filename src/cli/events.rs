//! What only Events can tell of a workload: that restamp cannot write to it, or does not yet.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::survey::{Found, Survey};
use crate::{
    cluster::{
        api::JSON,
        events::{BASIS, basis},
        resource::{Resource, escaped},
    },
    model::{
        Name,
        json::{Lenient, parse_object},
        ledger::Stored,
        notice::Reason,
        status::{Status, WaitReason, Waiting},
        workload::Workload,
    },
    ops::Result,
};

/// A field selector has no "or", so this leaves out the other reasons that come in numbers.
pub const SELECTOR: &str =
    "source=restamp,reason!=RolledOut,reason!=Reloaded,reason!=ConfigChanged";
/// The controller repeats a refusal every 20 minutes. This allows for one repeat being lost.
const REFUSAL_LIFETIME: SignedDuration = SignedDuration::from_mins(45);
/// After a quiet period, how long the controller may take to act, record a wait or announce another.
const QUIET_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// An Event that bears on a workload's state.
pub struct Event {
    uid: Name,
    reason: Reason,
    time: Timestamp,
    /// Times are whole seconds, and names order the Events within one.
    name: Name,
    message: String,
    basis: String,
}

impl Event {
    /// `None` for an Event about anything else.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let event = parse_object(json)?;
        let reason = match event["reason"].text() {
            "WriteRefused" => Reason::WriteRefused,
            "WriteResumed" => Reason::WriteResumed,
            "TemplateWouldChange" => Reason::TemplateWouldChange,
            "QuietPeriod" => Reason::QuietPeriod,
            _ => return None,
        };
        Some(Self {
            uid: event["involvedObject"]["uid"].text().into(),
            reason,
            time: event["lastTimestamp"].text().parse().ok()?,
            name: event["metadata"]["name"].text().into(),
            message: event["message"].text().into(),
            basis: event["metadata"]["annotations"][BASIS].text().into(),
        })
    }

    pub fn is_about(&self, workload: &Workload) -> bool {
        self.uid == workload.uid
    }

    fn is_later_than(&self, other: &Self) -> bool {
        (self.time, &self.name) > (other.time, &other.name)
    }

    fn has_same_basis(&self, workload: &Workload) -> bool {
        basis(workload, self.reason).is_some_and(|basis| basis == self.basis)
    }

    fn is_before_last_action(&self, status: &Status) -> bool {
        status.last.as_ref().is_some_and(|last| last.at.as_second() > self.time.as_second())
    }
}

/// The latest Event of each reason, by the workload's uid.
#[derive(Default)]
pub struct LatestEvents {
    latest: HashMap<(Name, Reason), Event>,
    pub is_readable: bool,
}

impl LatestEvents {
    pub async fn read(survey: &Survey) -> Result<Self> {
        let mut events = Self::default();
        let query = Some(format!("fieldSelector={}", escaped(SELECTOR)));
        let take = |json: &[u8]| {
            if let Some(event) = Event::parse(json) {
                events.add(event);
            }
        };
        let found =
            survey.list(&Resource::EVENTS, survey.namespace.as_deref(), query, JSON, take).await?;
        events.is_readable = found == Found::Present(());
        Ok(events)
    }

    pub fn add(&mut self, event: Event) {
        let key = (event.uid.clone(), event.reason);
        if self.latest.get(&key).is_none_or(|known| event.is_later_than(known)) {
            self.latest.insert(key, event);
        }
    }

    fn get(&self, workload: &Workload, reason: Reason) -> Option<&Event> {
        self.latest.get(&(workload.uid.clone(), reason))
    }

    /// A workload's status, with its quiet period as its wait if it has no other.
    pub fn status(&self, workload: &Workload) -> Status {
        let mut status = Status::parse(workload.records.status.as_deref());
        if status.waiting.is_none() {
            status.waiting = self.quiet_period(workload, &status);
        }
        status
    }

    fn quiet_period(&self, workload: &Workload, status: &Status) -> Option<Waiting> {
        let event = self.get(workload, Reason::QuietPeriod)?;
        let until: Timestamp = event.message.rsplit(' ').next()?.parse().ok()?;
        if event.is_before_last_action(status)
            || Timestamp::now().duration_since(until) > QUIET_GRACE
        {
            return None;
        }
        // A revert, or pods that all started with the change, end it with a new and confirmed ledger.
        let stored = Stored::parse(workload.records.ledger.as_deref());
        let is_confirmed = matches!(stored, Stored::Ledger(ledger) if ledger.is_confirmed());
        if is_confirmed && !event.has_same_basis(workload) {
            return None;
        }
        Some(Waiting {
            reason: WaitReason::QuietPeriod,
            message: event.message.clone(),
            since: event.time,
            until: Some(until),
            change: None,
            source: None,
            changes: Vec::new(),
            content: None,
        })
    }

    /// Why writes to this workload are refused, if they still are.
    pub fn refusal(&self, workload: &Workload, status: &Status) -> Option<&str> {
        let event = self.get(workload, Reason::WriteRefused)?;
        let resumed = self.get(workload, Reason::WriteResumed);
        // A new leader does not know of the refusal and announces no end, so its action counts as one.
        let has_ended = resumed.is_some_and(|resumed| resumed.is_later_than(event))
            || event.is_before_last_action(status)
            || Timestamp::now().duration_since(event.time) > REFUSAL_LIFETIME;
        (!has_ended).then_some(&event.message)
    }

    /// Why restamp keeps this workload's records in memory, if it still does.
    pub fn unrecorded(&self, workload: &Workload) -> Option<&str> {
        let event = self.get(workload, Reason::TemplateWouldChange)?;
        event.has_same_basis(workload).then_some(&event.message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        fixtures::{deployment, reduce},
        notice::Notice,
    };

    fn ago(minutes: i64) -> Timestamp {
        Timestamp::now() - SignedDuration::from_mins(minutes)
    }

    /// Each is its reason, its age in minutes and its name.
    fn events(events: &[(&str, i64, &str)], message: &str) -> LatestEvents {
        let (mut latest, now) = (LatestEvents::default(), Timestamp::now());
        for (reason, age, name) in events {
            let time = format!("{:.0}", now - SignedDuration::from_mins(*age));
            let event = json!({"metadata": {"name": name}, "involvedObject": {"uid": "u"},
                "reason": reason, "lastTimestamp": time, "message": message});
            latest.add(Event::parse(event.to_string().as_bytes()).unwrap());
        }
        latest
    }

    fn acted(minutes_ago: i64) -> Status {
        let last = json!({"action": "rollout", "at": ago(minutes_ago), "cause": ""});
        Status::parse(Some(&json!({"last": last}).to_string()))
    }

    #[test]
    fn a_refusal_stands_until_it_is_ended_overtaken_or_no_longer_repeated() {
        let is_refused = |given: &[_], minutes| {
            events(given, "").refusal(&reduce(&deployment(&[])), &acted(minutes)).is_some()
        };
        assert!(is_refused(&[("WriteRefused", 21, "a")], 99));
        assert!(!is_refused(&[("WriteRefused", 21, "a")], 20));
        assert!(!is_refused(&[("WriteRefused", 50, "a")], 99));
        assert!(!is_refused(&[("WriteResumed", 1, "b"), ("WriteRefused", 1, "a")], 99));
        assert!(is_refused(&[("WriteRefused", 1, "b"), ("WriteResumed", 1, "a")], 99));
    }

    #[test]
    fn a_quiet_period_stands_until_the_time_that_it_names_or_an_action() {
        let is_quiet = |ended_ago, acted_ago| {
            let notice = Notice::quiet_period("configmap/a (key k)", ago(ended_ago));
            let events = events(&[("QuietPeriod", 5, "a")], &notice.message);
            events.quiet_period(&reduce(&deployment(&[])), &acted(acted_ago)).is_some()
        };
        assert!(is_quiet(-1, 99));
        assert!(is_quiet(0, 99));
        assert!(!is_quiet(1, 99));
        assert!(!is_quiet(-1, 4));
    }
}
