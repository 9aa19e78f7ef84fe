//! Where restamp, reading Reloader's and Wave's annotations, would not do as they do.

use serde::Serialize;
use serde_json::Value;

use crate::{
    cli::{target::Subject, tracking},
    model::{
        references::Keys,
        settings::{
            OnChange,
            peers::{Follow, RELOADER},
        },
        text::listed,
        workload::{Workload, tracking::Untracked},
    },
    rules::advice,
};

/// Between them, they roll these.
const THEIR_KINDS: [&str; 5] =
    ["Deployment", "StatefulSet", "DaemonSet", "DeploymentConfig", "Rollout"];

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub subject: Subject,
    pub difference: String,
}

pub fn is_opted_in(workload: &Workload) -> bool {
    workload.peer.as_ref().is_some_and(|peer| peer.layer.enabled == Some(Ok(true)))
}

pub fn of_workload(workload: &Workload) -> Vec<Difference> {
    let Some(peer) = &workload.peer else { return Vec::new() };
    let mut found: Vec<String> =
        peer.layer.problems.iter().map(|problem| problem.message.clone()).collect();
    match (tracking::if_enabled(workload).selection, is_opted_in(workload)) {
        (Ok(_), false) => found
            .push("they leave it alone; in a namespace labelled true, restamp tracks it".into()),
        (Err(Untracked::NoReferences | Untracked::Deleting | Untracked::RefersToWorkload), _)
        | (Err(_), false) => {}
        (Err(why), true) => found.push(format!("restamp does not track it: {why}")),
        (Ok(selection), true) => {
            let narrowed = selection
                .named
                .iter()
                .filter(|(_, want)| want.keys != Keys::All && want.follow != Follow::None);
            let narrowed: Vec<_> = narrowed.map(|(source, _)| source).collect();
            if !narrowed.is_empty() {
                found.push(format!(
                    "they roll it for any key of {}; restamp only for the keys that it reads",
                    listed(narrowed)
                ));
            }
            if !THEIR_KINDS.contains(&workload.id.kind.kind.as_str()) {
                found.push("they do not roll this kind; restamp does".into());
            }
            if peer.layer.quiet_period.is_some() {
                found.push("pause-period becomes a quiet period: restamp waits, and never sets spec.paused".into());
            }
            if peer.layer.on_change == Some(Ok(OnChange::Evict)) {
                found.push("rollout-strategy: restart evicts its pods under --allow-reload, and else rolls it".into());
            }
        }
    }
    found
        .into_iter()
        .map(|difference| Difference { subject: (&workload.id).into(), difference })
        .collect()
}

/// For a Job or a CronJob, which Reloader launches anew.
pub fn of_job(kind: &str, object: &Value) -> Option<Difference> {
    let difference =
        advice::on_other_kind(kind, object).into_iter().find(|advice| advice.contains(RELOADER))?;
    Some(Difference { subject: Subject::of(kind, object), difference })
}
