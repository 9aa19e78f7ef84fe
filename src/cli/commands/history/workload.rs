//! Which recorded changes concern one workload, and how each went for it.
//!
//! A record lists only so many readers. For the others, the workload's own status has to tell.

use std::iter;

use crate::{
    cli::{output::time_left, reads, tracking},
    model::{
        change::{
            config_change::{ANY_KEY, ConfigChange, Phase, Reader, ReaderOutcome},
            status::{Last, Outcome, Status, WaitReason},
        },
        settings::pattern::Pattern,
        workload::Workload,
    },
};

/// The records that concern the workload called `name`, each with it as the only reader, or with none
/// if nothing says how it went. `records` are newest first.
pub fn changes(
    records: Vec<ConfigChange>,
    name: &str,
    live: Option<&Workload>,
) -> Vec<ConfigChange> {
    let status = Status::parse(live.and_then(|live| live.annotations.status.as_deref()));
    let mut found = Vec::new();
    for mut record in records {
        let may_lack_it =
            record.status.counts.readers > record.status.readers.len() || is_under_way(&record);
        let listed = record.status.readers.drain(..).find(|reader| reader.workload == name);
        if listed.is_none() && !(may_lack_it && live.is_some_and(|live| reads_it(live, &record))) {
            continue;
        }
        let own = from_status(&status, name, &record, &found);
        let reader = match (listed, own) {
            // A record is not written for each reader that starts or succeeds.
            (Some(listed), Some(own)) if listed.outcome == ReaderOutcome::Waiting => {
                Some(Reader { wave: listed.wave, ..own })
            }
            (Some(listed), Some(own))
                if listed.outcome == ReaderOutcome::Trying && own.time.is_some() =>
            {
                Some(Reader { outcome: own.outcome, reason: own.reason, ..listed })
            }
            (listed, own) => listed.or(own),
        };
        record.status.readers.extend(reader);
        found.push(record);
    }
    found
}

fn is_under_way(record: &ConfigChange) -> bool {
    matches!(record.status.phase, Phase::Waiting | Phase::Canary | Phase::Spreading | Phase::Halted)
}

/// Whether it was there at the time, and reads one of the changed keys now.
fn reads_it(workload: &Workload, record: &ConfigChange) -> bool {
    let tracking = tracking::if_enabled(workload);
    let Ok(selection) = &tracking.selection else { return false };
    if workload.created > record.spec.time.as_second() {
        return false;
    }
    let Some(id) = Pattern::parse(&record.spec.source).ok().and_then(|source| source.exact())
    else {
        return selection.globs.iter().any(|glob| glob.to_string() == record.spec.source);
    };
    if reads::is_ignored(selection, &id, None) {
        return false;
    }
    let ignored = reads::ignored_keys(selection, &id, None);
    let mut reads = reads::Read::all(workload, &tracking, || iter::once(&id));
    reads.retain(|read| read.id.as_ref() == Some(&id));
    record.spec.keys.iter().filter(|key| !ignored.contains(key)).any(|key| {
        let sees = |keys: &Vec<_>| key == ANY_KEY || keys.contains(key);
        reads.iter().any(|read| read.keys.as_ref().is_none_or(sees))
    })
}

/// A status knows of one wait and one action. `newer` are the later changes that concern the workload.
fn from_status(
    status: &Status,
    name: &str,
    record: &ConfigChange,
    newer: &[ConfigChange],
) -> Option<Reader> {
    let reader = |outcome, reason: &str, last: Option<&Last>| Reader {
        images: None,
        workload: name.into(),
        outcome,
        reason: reason.into(),
        time: last.map(|last| last.at),
        canary: last.is_some_and(|last| last.canary),
        repair: false,
        wave: 0,
        values: Vec::new(),
    };
    let source = record.spec.source.as_str();
    // A record's time is a whole second, which an earlier action can share.
    let is_awaited =
        |id| status.waiting.as_ref().is_some_and(|waiting| waiting.changes.contains(id));
    let has_yet_to_take = record.status.values.iter().any(|value| is_awaited(&value.id));
    let Some(last) =
        status.last.as_ref().filter(|last| last.at >= record.spec.time && !has_yet_to_take)
    else {
        if !is_under_way(record) {
            return None;
        }
        let waiting = status.waiting.as_ref()?;
        let first = status.first_pod.as_ref().map(|first| &first.trial);
        return Some(match waiting.reason {
            WaitReason::FirstPod => {
                let pod = status.first_pod.as_ref().and_then(|first| first.pod.as_ref());
                let name = pod.map(|pod| format!(" {}", pod.name)).unwrap_or_default();
                let reason = format!("first pod{name}{}", time_left(Some(waiting)));
                reader(ReaderOutcome::Trying, &reason, first)
            }
            WaitReason::FirstPodFailed => {
                let failure = first.and_then(|trial| trial.failure.as_deref());
                reader(ReaderOutcome::Failed, failure.unwrap_or_default(), first)
            }
            reason => reader(ReaderOutcome::Waiting, reason.as_str(), None),
        });
    };
    // An action that came after a later change too may have been for that one alone.
    let has_value = record.status.values.iter().any(|value| {
        let is_repeated =
            newer.iter().flat_map(|newer| &newer.status.values).any(|v| v.id == value.id);
        last.changes.contains(&value.id) && !is_repeated
    });
    let is_overtaken =
        newer.iter().any(|newer| newer.spec.source == source && newer.spec.time <= last.at);
    if !has_value && (is_overtaken || !last.names(source)) {
        return None;
    }
    let outcome = match last.outcome {
        Some(Outcome::Running | Outcome::Crashing | Outcome::CannotStart) => ReaderOutcome::Trying,
        Some(Outcome::Healthy) => ReaderOutcome::Succeeded,
        Some(Outcome::Failed | Outcome::TimedOut) => ReaderOutcome::Failed,
        _ => ReaderOutcome::Unproven,
    };
    Some(reader(outcome, last.failure.as_deref().unwrap_or_default(), Some(last)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{
        fixtures::{at, deployment, reduce, with_annotations},
        workload::Annotations,
    };

    /// One that has `readers`, and lists none of them. The one of second 50 is still spreading.
    fn record(second: i64, key: &str, readers: usize) -> ConfigChange {
        let phase = if second == 50 { "Spreading" } else { "Complete" };
        serde_json::from_value(json!({
            "metadata": {"namespace": "shop", "name": format!("at-{second}")},
            "spec": {"source": "configmap/a", "keys": [key], "time": at(second)},
            "status": {"phase": phase, "counts": {"readers": readers}},
        }))
        .unwrap()
    }

    fn outcomes(records: Vec<ConfigChange>, status: Value) -> Vec<(String, Option<ReaderOutcome>)> {
        let stored =
            Annotations { status: Some(status.to_string().into()), ..Annotations::default() };
        let live = reduce(&with_annotations(deployment(&["configmap/a:k"]), &stored));
        let outcome = |record: ConfigChange| {
            (
                record.metadata.name.into(),
                record.status.readers.first().map(|reader| reader.outcome),
            )
        };
        changes(records, "deployment/web", Some(&live)).into_iter().map(outcome).collect()
    }

    #[test]
    fn an_unlisted_reader_is_found_by_its_keys_and_judged_by_its_status() {
        let records = vec![
            record(50, "k", 30),
            record(40, "unread", 30),
            record(30, "k", 30),
            record(20, "k", 0),
            record(10, "k", 30),
        ];
        let status = json!({
            "last": {"action": "rollout", "at": at(45), "cause": "configmap/a (key k)", "outcome": "healthy"},
            "waiting": {"reason": "hold", "message": "", "since": at(50)},
        });
        let expected = [
            ("at-50".into(), Some(ReaderOutcome::Waiting)),
            ("at-30".into(), Some(ReaderOutcome::Succeeded)),
            ("at-10".into(), None),
        ];
        assert_eq!(outcomes(records, status), expected);
    }
}
