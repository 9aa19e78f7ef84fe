//! The workloads that restamp cannot write to. Their status cannot say so, and their Events do.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::survey::{Found, Survey};
use crate::{
    cluster::{
        api::JSON,
        events::TEMPLATE,
        resource::{Resource, escaped},
    },
    model::{
        Name,
        json::{Lenient, parse_object},
        status::Status,
        workload::Workload,
    },
    ops::Result,
};

/// A field selector has no "or", so this leaves out the reasons that come in numbers.
pub const SELECTOR: &str =
    "source=restamp,reason!=RolledOut,reason!=Reloaded,reason!=ConfigChanged";
/// The controller repeats a refusal every 20 minutes. This allows for one repeat being lost.
const LIFETIME: SignedDuration = SignedDuration::from_mins(45);

/// An Event about restamp's writes to one workload.
pub struct WriteEvent {
    uid: Name,
    /// Times are whole seconds, and names order the Events within one.
    order: (Timestamp, Name),
    message: String,
    news: News,
}

enum News {
    Refused,
    Resumed,
    /// A write would change the pod template that has this fingerprint, so none is made.
    Withheld(Name),
}

impl WriteEvent {
    /// `None` for an Event about anything else.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let event = parse_object(json)?;
        let metadata = &event["metadata"];
        let news = match event["reason"].text() {
            "WriteRefused" => News::Refused,
            "WriteResumed" => News::Resumed,
            "TemplateWouldChange" => {
                News::Withheld(metadata["annotations"][TEMPLATE].text().into())
            }
            _ => return None,
        };
        Some(Self {
            uid: event["involvedObject"]["uid"].text().into(),
            order: (event["lastTimestamp"].text().parse().ok()?, metadata["name"].text().into()),
            message: event["message"].text().into(),
            news,
        })
    }

    pub fn is_about(&self, workload: &Workload) -> bool {
        self.uid == workload.uid
    }
}

/// The latest Events about writes, by the workload's uid.
#[derive(Default)]
pub struct Refusals {
    refused_or_resumed: HashMap<Name, WriteEvent>,
    withheld: HashMap<Name, WriteEvent>,
    pub is_readable: bool,
}

impl Refusals {
    pub async fn read(survey: &Survey) -> Result<Self> {
        let mut refusals = Self::default();
        let query = Some(format!("fieldSelector={}", escaped(SELECTOR)));
        let take = |json: &[u8]| {
            if let Some(event) = WriteEvent::parse(json) {
                refusals.add(event);
            }
        };
        let found =
            survey.list(&Resource::EVENTS, survey.namespace.as_deref(), query, JSON, take).await?;
        refusals.is_readable = found == Found::Present(());
        Ok(refusals)
    }

    pub fn add(&mut self, event: WriteEvent) {
        let latest = match event.news {
            News::Refused | News::Resumed => &mut self.refused_or_resumed,
            News::Withheld(_) => &mut self.withheld,
        };
        if latest.get(&event.uid).is_none_or(|known| known.order < event.order) {
            latest.insert(event.uid.clone(), event);
        }
    }

    /// Why writes to this workload are refused, if they still are.
    pub fn refusal(&self, workload: &Workload, status: &Status) -> Option<&str> {
        let event = self.refused_or_resumed.get(&workload.uid)?;
        let time = event.order.0;
        // A new leader does not know of the refusal, so it announces no end to it.
        let has_acted_since =
            status.last.as_ref().is_some_and(|last| last.at.as_second() > time.as_second());
        let has_lapsed = Timestamp::now().duration_since(time) > LIFETIME;
        let stands = matches!(event.news, News::Refused) && !has_acted_since && !has_lapsed;
        stands.then_some(&event.message)
    }

    /// Why restamp keeps this workload's records in memory, if it still does.
    pub fn unrecorded(&self, workload: &Workload) -> Option<&str> {
        let event = self.withheld.get(&workload.uid)?;
        let stands =
            matches!(&event.news, News::Withheld(template) if *template == workload.template.hex());
        stands.then_some(&event.message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixtures::{deployment, reduce};

    /// Each Event is its reason, its age in minutes and its name.
    fn is_refused(events: &[(&str, i64, &str)], acted_minutes_ago: i64) -> bool {
        let now = Timestamp::now();
        let ago = |minutes| format!("{:.0}", now - SignedDuration::from_mins(minutes));
        let mut refusals = Refusals::default();
        for (reason, age, name) in events {
            let event = json!({"metadata": {"name": name}, "involvedObject": {"uid": "u"},
                "reason": reason, "lastTimestamp": ago(*age)});
            refusals.add(WriteEvent::parse(event.to_string().as_bytes()).unwrap());
        }
        let status =
            json!({"last": {"action": "rollout", "at": ago(acted_minutes_ago), "cause": ""}});
        let status = Status::parse(Some(&status.to_string()));
        refusals.refusal(&reduce(&deployment(&[])), &status).is_some()
    }

    #[test]
    fn a_refusal_stands_until_it_is_ended_overtaken_or_no_longer_repeated() {
        assert!(is_refused(&[("WriteRefused", 21, "a")], 99));
        assert!(!is_refused(&[("WriteRefused", 21, "a")], 20));
        assert!(!is_refused(&[("WriteRefused", 50, "a")], 99));
        assert!(!is_refused(&[("WriteResumed", 1, "b"), ("WriteRefused", 1, "a")], 99));
        assert!(is_refused(&[("WriteRefused", 1, "b"), ("WriteResumed", 1, "a")], 99));
    }
}
