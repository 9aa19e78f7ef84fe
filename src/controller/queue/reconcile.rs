//! Reconciles one workload from the cache. That costs no request, and says whether a job is needed.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Memory, Now, Queue};
use crate::{
    controller::{
        assumed,
        job::{Job, Lane, Task, Trigger},
    },
    model::{
        config::Config,
        disruption_budget,
        status::Status,
        tracking::Tracking,
        workload::{Workload, WorkloadId},
    },
    rules::{
        pacing::{Member, Verdict},
        reconcile::{self, Decision, Facts, Purpose},
    },
};

impl Queue {
    pub(super) fn reconcile(&mut self, id: &WorkloadId, trigger: Trigger, now: Now) -> Option<Job> {
        let _span = tracing::debug_span!("reconcile", workload = %id, ?trigger).entered();
        let Now { time: now, instant: suspected } = now;
        self.set_wake(id, None);
        let state = self.inputs.index.lock();
        let Some((space, (workload, seen_at))) =
            state.space(&id.namespace).and_then(|space| Some((space, space.workload(id)?)))
        else {
            self.memory.remove(id);
            self.scheduler.remove(id);
            return None;
        };
        let namespace = space.namespace.clone().filter(|_| state.knows_sources(&id.namespace))?;
        // A brake that cannot be read may be on. Observing does no harm.
        let brakes = state.brakes().or_else(|| self.inputs.observe.then(Arc::default))?;
        let memory = self.memory.entry(id.clone()).or_default();
        if memory.uid != workload.uid {
            *memory = Memory { uid: workload.uid.clone(), ..Memory::default() };
        }

        let tracking = Tracking::of(&workload, &namespace, &self.inputs.policy);
        let records = assumed::records(&workload, memory.assumed.as_deref());
        let config = tracking.selection.as_ref().map(|selection| {
            let mut config = Config::observe(
                &self.inputs.key.borrow(),
                &id.namespace,
                selection,
                &space.sources,
            );
            reconcile::excuse_unwatched(&mut config, records);
            config
        });
        drop(state);
        let decision = reconcile::decide(&Facts {
            workload: &workload,
            records,
            tracking: &tracking,
            config: config.as_ref().map_err(|why| **why),
            policy: &self.inputs.policy,
            brakes: &brakes,
            notes: &memory.notes,
            progress: None,
            now,
        });
        let waiting = Status::parse(records.status.as_deref()).waiting.filter(|_| config.is_ok());
        memory.waiting = waiting.map(|waiting| (waiting.reason, waiting.since, waiting.change));
        memory.tracked = config.is_ok();
        memory.is_dirty = false;
        tracing::trace!(why = ?decision.why, "decided");

        let wanted = match (decision.write.as_ref().map(|write| write.purpose), decision.step) {
            (Some(Purpose::Act(..)), _) => Some((Task::Confirm, Lane::Urgent, memory.confirm_at)),
            (Some(_), _) => Some((Task::Confirm, Lane::Routine, memory.confirm_at)),
            (None, Some(_)) => Some((Task::Step, Lane::Slow, memory.poll_at)),
            (None, None) => {
                decision.needs_pods.then_some((Task::CheckPods, Lane::Urgent, memory.poll_at))
            }
        };
        memory.failing.take_if(|_| wanted.is_none() && decision.candidate.is_none());
        let retry_at =
            memory.failing.as_ref().map(|failing| failing.retry_at).filter(|at| now < *at);
        let wake = decision.wake;
        self.remember(&workload, decision, now);
        if let Some(later) = retry_at.or(wanted.map(|(.., at)| at).filter(|at| now < *at)) {
            self.set_wake(id, Some(wake.map_or(later, |wake| wake.min(later))));
            return None;
        }
        let ((task, lane, _), Memory { notes, assumed, .. }) = (wanted?, &self.memory[id]);
        let not_before = suspected.max(seen_at);
        Some(Job {
            task,
            lane,
            trigger,
            workload,
            tracking,
            brakes,
            not_before,
            notes: notes.clone(),
            assumed: assumed.clone(),
        })
    }

    /// Takes in all of a decision but its write.
    pub(super) fn remember(
        &mut self,
        workload: &Arc<Workload>,
        mut decision: Decision,
        now: Timestamp,
    ) {
        let id = &workload.id;
        let Some(memory) = self.memory.get_mut(id) else { return };
        for warning in decision.warnings.iter().filter(|warning| !memory.reported.contains(warning))
        {
            self.notices.push((workload.clone(), warning.clone()));
        }
        memory.reported = decision.warnings;
        let notes = &mut memory.notes;
        notes.timer = decision.timer;
        notes.healthy_since = decision.healthy_since;
        if !decision.needs_pods {
            notes.pods = Default::default();
        }
        decision
            .candidate
            .take_if(|_| memory.failing.as_ref().is_some_and(|failing| failing.yields(now)));
        notes.turn.take_if(|turn| {
            decision.candidate.as_ref().is_none_or(|candidate| {
                !turn.is_for(&candidate.changes, &self.inputs.policy.pacing)
            })
        });

        let is_starting =
            notes.turn.as_ref().is_some_and(|turn| matches!(turn.verdict, Verdict::Go { .. }));
        let Decision { attempt, candidate, wake, .. } = decision;
        let mut member = Member {
            namespace: id.namespace.clone(),
            budgets: Vec::new(),
            attempt,
            candidate,
            is_starting,
        };
        if member.candidate.is_some() || member.holds_slot() {
            let state = self.inputs.index.lock();
            let budgets = state
                .space(&id.namespace)
                .map(|space| &space.budgets)
                .filter(|budgets| !budgets.is_empty());
            member.budgets = budgets
                .map(|budgets| disruption_budget::covering(budgets, &workload.pod_labels))
                .unwrap_or_default();
        }
        self.scheduler.set(id, member);
        self.set_wake(id, wake);
    }
}
