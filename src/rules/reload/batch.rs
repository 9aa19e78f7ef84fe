//! Which pods go next: one first, then as many as the workload can spare.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::model::{change::status::Run, json::Lenient, workload::pod::Pod};

/// How far one pod is in a reload or an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It needs the change, and nothing has been done to it.
    Stale,
    /// Its action was tried and has not yet succeeded.
    Acting,
    /// It has the change, and has yet to show that it stays ready.
    Settling,
    /// It has the change and is ready.
    Proven,
    /// It needs nothing more, and says nothing about the change.
    Skipped,
    /// It has the change and is not ready.
    Broken,
    /// It was signalled to stop and runs on.
    NotStopped,
}

/// What the choice of the next batch needs to know about a pod.
#[derive(Clone, Copy, Debug)]
pub struct BatchPod {
    pub standing: Standing,
    pub ready: bool,
}

/// How many pods a workload wants, and how many it can spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Availability {
    pub desired: usize,
    /// At least one: nothing here can surge, so zero would mean never.
    pub max_unavailable: usize,
    pub min_ready: SignedDuration,
}

impl Availability {
    pub fn of(workload: &Value) -> Self {
        let (spec, count) =
            (&workload["spec"], |value: &Value| usize::try_from(value.as_u64()?).ok());
        let per_node = count(&workload["status"]["desiredNumberScheduled"]);
        let desired = per_node.or(count(&spec["replicas"])).unwrap_or_default();
        let places: [&[&str]; 6] = [
            &["strategy", "rollingUpdate"],
            &["strategy", "rollingParams"],
            &["strategy", "canary"],
            &["strategy", "blueGreen"],
            &["updateStrategy", "rollingUpdate"],
            &["updateStrategy"],
        ];
        let limit = places.iter().map(|at| &spec.at(at)["maxUnavailable"]).find(|v| !v.is_null());
        let share = |limit: &Value| {
            let percent: usize = limit.text().strip_suffix('%')?.parse().ok()?;
            let hundredths = desired.saturating_mul(percent);
            // Rounded as each kind's own controller rounds it.
            Some(if per_node.is_some() { hundredths.div_ceil(100) } else { hundredths / 100 })
        };
        Self {
            desired,
            max_unavailable: limit.and_then(|v| count(v).or_else(|| share(v))).unwrap_or(1).max(1),
            min_ready: SignedDuration::from_secs(spec["minReadySeconds"].as_i64().unwrap_or(0)),
        }
    }

    /// The positions of the members to work on now.
    ///
    /// If the action is `disruptive`, pods that are missing or unready for any reason use up the
    /// budget. Otherwise one pod at a time may still go, or a single dead node would stop them all.
    pub fn next(&self, members: &[BatchPod], disruptive: bool) -> Vec<usize> {
        use Standing::{Acting, Broken, NotStopped, Proven, Settling, Stale};
        let count = |test: fn(&BatchPod) -> bool| members.iter().filter(|m| test(m)).count();
        if count(|m| matches!(m.standing, Broken | NotStopped)) > 0 {
            return Vec::new();
        }
        let busy = count(|m| matches!(m.standing, Acting | Settling));
        let down = count(|m| !m.ready && !matches!(m.standing, Acting | Settling))
            + self.desired.saturating_sub(members.len());
        let mut width = self.max_unavailable.saturating_sub(down).max(usize::from(!disruptive));
        if count(|m| m.standing == Proven) == 0 {
            // A missing pod may be the first one's replacement, not created yet.
            width = width.min(usize::from(!disruptive || members.len() >= self.desired));
        }
        if count(|m| m.standing == Settling && !m.ready) > 0 {
            width = 0;
        }
        let mut free = width.saturating_sub(busy);
        let mut next = Vec::new();
        for (position, member) in members.iter().enumerate() {
            // An unready pod serves nothing, so it costs nothing, and the change may be its cure.
            if member.standing == Acting || (member.standing == Stale && !member.ready) {
                next.push(position);
            } else if member.standing == Stale && free > 0 {
                free -= 1;
                next.push(position);
            }
        }
        next
    }

    /// Where a pod stands in an eviction. `is_revert`: the config is the ledger's again.
    pub fn evicting(
        &self,
        pod: &Pod,
        run: &Run,
        is_revert: bool,
        ready_timeout: SignedDuration,
        now: Timestamp,
    ) -> Standing {
        if pod.created() < run.fresh_from() {
            let has_config = is_revert && !run.was_under_way_at(pod.created());
            return if has_config { Standing::Skipped } else { Standing::Stale };
        }
        if pod.is_ready() && now.duration_since(pod.readiness_changed()) >= self.min_ready {
            Standing::Proven
        } else if !pod.is_ready() && now.duration_since(pod.created()) > ready_timeout {
            Standing::Broken
        } else {
            Standing::Settling
        }
    }
}
