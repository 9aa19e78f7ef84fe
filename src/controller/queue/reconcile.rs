//! Reconciles one workload from the cache. That costs no request, and says whether a job is needed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Memory, Now, Phase, Queue};
use crate::{
    controller::{
        assumed,
        job::{Job, Lane, Task, Trigger},
    },
    model::{
        change::{
            bulletin::Unwritten,
            config::Config,
            status::{Status, WaitReason, to_the_millisecond},
        },
        notice::{Notice, Reason},
        workload::{Workload, WorkloadId, disruption_budget, pins::Pins, tracking::Tracking},
    },
    rules::{
        pacing::{Answer, Member, Stage},
        protection::{self, Protection},
        quiet::Timer,
        reconcile::{self, Decision, Facts, Why},
    },
};

/// For how long one dry run vouches for the further writes of the same change.
const REHEARSAL_LIFETIME: SignedDuration = SignedDuration::from_mins(10);

/// The time between two attempts at a copy that was refused, as by a quota.
const COPY_RETRY: SignedDuration = SignedDuration::from_secs(30);

/// A quiet period that is over sooner is not worth an Event.
const SHORTEST_QUIET: SignedDuration = SignedDuration::from_secs(1);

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
        let Some(namespace) =
            space.namespace.clone().filter(|_| state.knows_sources(&id.namespace))
        else {
            // Nobody can follow its rollout any more, so it must not keep a slot.
            self.scheduler.remove(id);
            return None;
        };
        // A brake that cannot be read may be on. Observing does no harm.
        let brakes = state.brakes().or_else(|| self.inputs.observe.then(Arc::default))?;
        if self.memory.get(id).is_none_or(|memory| !memory.is_of(&workload)) {
            let memory = Memory::new(&workload, &namespace, &self.inputs, now);
            self.memory.insert(id.clone(), Box::new(memory));
        }
        let memory = self.memory.get_mut(id)?;
        memory.note_pods(&workload, now);
        let annotations = assumed::annotations(&workload, memory.assumed.as_deref());
        let Status { last, first_pod, waiting, .. } = Status::parse(annotations.status.as_deref());
        // A refusal counts against one attempt at a first pod, or against one cleaning up.
        let since = first_pod.map(|first| first.ended.unwrap_or(first.began));
        memory
            .notes
            .refused_pod
            .take_if(|refusal| since.is_none_or(|since| to_the_millisecond(refusal.last) <= since));
        let fallback =
            Pins::parse(last.as_ref().and_then(|last| Some(&*last.before.as_ref()?.pins)));
        let pods = memory.notes.report.iter().flat_map(|report| report.pods());
        let pins = pods.filter_map(|pod| Some(&pod.old_pins.as_ref()?.copies)).chain([&fallback]);
        let gone =
            pins.flat_map(Pins::copies).filter(|(_, copy)| !space.sources.contains_key(copy));
        memory.notes.gone_copies = gone.map(|(_, copy)| copy.name).collect();
        let recent = self.scheduler.recent.of(&id.namespace);

        let tracking = Tracking::of(&workload, &namespace, &self.inputs.policy);
        // A job that ends has the notes forget what it stored, so later updates wait until then.
        let is_running = memory.phase == Phase::Running;
        let cached = tracking.selection.as_ref().map(|selection| {
            let key = self.inputs.key.borrow();
            if !is_running {
                memory.note_updates(&key, &id.namespace, selection, &space.sources);
            }
            Config::observe(&key, &id.namespace, selection, &space.sources)
        });
        drop(state);
        if cached.is_err() {
            memory.updates.clear();
            memory.notes.missed_creation = false;
        }
        let config = cached.as_ref().map_err(|why| **why);
        let annotations = assumed::annotations(&workload, memory.assumed.as_deref());
        let mut decision = reconcile::decide(&Facts {
            workload: &workload,
            annotations,
            tracking: &tracking,
            config,
            policy: &self.inputs.policy,
            brakes: &brakes,
            notes: &memory.notes,
            recent: &recent,
            progress: None,
            now,
        });
        if is_running {
            self.report(&workload, decision.member, now);
            return None;
        }
        let waiting = waiting.filter(|_| config.is_ok());
        memory.waiting = waiting.map(|waiting| (waiting.reason, waiting.since));
        let limits = &self.inputs.policy.pacing;
        memory.protection = config.is_ok().then(|| {
            let why = protection::no_first_pod(&workload, &tracking.settings, limits.canaries > 0);
            Protection::of(&workload, why, limits.has_alerts && limits.follows_rollouts())
        });
        memory.is_behind = decision.is_behind();
        if decision.why == Why::AwaitingTurn {
            let refusal = self.scheduler.refusal(&id.namespace);
            decision.warnings.extend(refusal.map(|why| Notice::new(Reason::WriteRefused, why)));
        }
        memory.is_unrecorded = (memory.assumed.as_ref())
            .is_some_and(|assumed| assumed.is_unrecorded && assumed.holds_for(&workload));
        tracing::trace!(why = ?decision.why, "decided");

        let lost = config.map(|config| config.pinning.to_recopy()).unwrap_or_default();
        memory.notes.refused_copy.take_if(|_| lost.is_empty());
        let retry = memory.notes.refused_copy.as_ref().map(|refusal| refusal.1 + COPY_RETRY);
        let recopy = match retry.filter(|at| now < *at) {
            Some(at) => {
                decision.wake = Some(decision.wake.map_or(at, |wake| wake.min(at)));
                None
            }
            None => (!lost.is_empty()).then(|| Task::Recopy(lost.into())),
        };
        let upkeep = decision.pod_task.take().map(Task::Pod).or(recopy);
        let wanted = wanted(&decision, upkeep.filter(|_| !self.inputs.observe), memory);
        let is_ready =
            decision.member.pending.as_ref().is_some_and(|pending| pending.stage == Stage::Ready);
        if wanted.is_none() && !is_ready {
            self.notices.extend(memory.stop_failing().map(|notice| (workload.clone(), notice)));
        }
        if decision.why == Why::Unchanged && wanted.is_none() && !decision.member.is_trying() {
            memory.rehearsed = None;
        }
        let unread = decision.write.take_if(|write| !write.needs_read).map(Box::new);
        let (timer, is_written) = (decision.timer, unread.is_none() && decision.write.is_none());
        if is_written && matches!(decision.why, Why::Waiting(_)) {
            decision.timer = timer.map(Timer::reported);
        }
        let retry_at =
            memory.failing.as_ref().map(|failing| failing.retry_at).filter(|at| now < *at);
        let pod_check = decision.pod_check.clone().unwrap_or_default();
        self.remember(&workload, decision, now);
        if let Some(later) = retry_at.or(wanted.as_ref().map(|(.., at)| *at).filter(|at| now < *at))
        {
            self.set_wake(id, Some(self.memory[id].wake.map_or(later, |wake| wake.min(later))));
            return None;
        }
        let ((task, lane, _), Memory { notes, assumed, rehearsed, failing, .. }) =
            (wanted?, &*self.memory[id]);
        let not_before = suspected.max(seen_at);
        Some(Job {
            task,
            lane,
            trigger,
            workload,
            tracking,
            brakes,
            not_before,
            pod_check,
            recent,
            unread,
            is_rehearsed: rehearsed.is_some_and(|at| now < at + REHEARSAL_LIFETIME),
            keeps_failing: failing.as_ref().is_some_and(|failing| failing.has_lasted(now)),
            notes: notes.clone(),
            assumed: assumed.clone(),
        })
    }

    /// Takes in all of a decision but its write.
    fn remember(&mut self, workload: &Arc<Workload>, decision: Decision, now: Timestamp) {
        let id = &workload.id;
        let Some(memory) = self.memory.get_mut(id) else { return };
        for warning in decision.warnings.iter().filter(|warning| !memory.reported.contains(warning))
        {
            self.notices.push((workload.clone(), warning.clone()));
        }
        memory.reported = decision.warnings.into();
        // The Event comes once for a change, and again whenever a burst outlasts what it said.
        match decision.settling.zip(decision.timer) {
            Some(((cause, until), timer))
                if until > now + SHORTEST_QUIET
                    || (memory.quiet_period.is_some() && until > now) =>
            {
                let notice = Notice::quiet_period(&cause, until);
                let (message, since) = (notice.message.clone(), timer.since());
                memory.quiet_period = Some(Unwritten::QuietPeriod { message, since, until }.into());
                if until > now + SHORTEST_QUIET && memory.announced_until <= now {
                    memory.announced_until = until;
                    self.notices.push((workload.clone(), notice));
                }
            }
            Some(_) => memory.quiet_period = None,
            None => (memory.quiet_period, memory.announced_until) = (None, Timestamp::MIN),
        }
        let notes = &mut memory.notes;
        notes.timer = decision.timer;
        if decision.is_past_stored {
            notes.forget_past();
        }
        let mut member = decision.member;
        let announced = Some(memory.announced_until).filter(|at| now < *at);
        if let Some(pending) = &mut member.pending
            && memory.failing.as_ref().is_some_and(|failing| failing.yields(now))
        {
            pending.stage = Stage::Gated(WaitReason::CannotMove, "restamp cannot write it".into());
        }
        notes.turn.take_if(|turn| {
            member
                .pending
                .as_ref()
                .is_none_or(|pending| !turn.is_for(pending, &self.inputs.policy.pacing))
        });
        self.report(workload, member, now);
        self.set_wake(id, announced.into_iter().chain(decision.wake).min());
    }

    /// Tells the scheduler how a workload stands, also while its job runs: it may have to go first.
    fn report(&mut self, workload: &Workload, mut member: Member, now: Timestamp) {
        let id = &workload.id;
        let turn = self.memory.get(id).and_then(|memory| memory.notes.turn.as_ref());
        member.is_starting = turn.is_some_and(|turn| matches!(turn.answer, Answer::Go { .. }));
        if member.pending.is_some() || member.holds_slot() {
            let state = self.inputs.index.lock();
            let budgets = state
                .space(&id.namespace)
                .map(|space| &space.budgets)
                .filter(|budgets| !budgets.is_empty());
            member.budgets = budgets
                .map(|budgets| disruption_budget::covering(budgets, &workload.pod_labels))
                .unwrap_or_default();
        }
        self.scheduler.set(id, member, now);
    }
}

/// The job that a decision calls for, and the earliest time for it. `upkeep` comes once nothing is left to write.
fn wanted(
    decision: &Decision,
    upkeep: Option<Task>,
    memory: &Memory,
) -> Option<(Task, Lane, Timestamp)> {
    let purpose = decision.write.as_ref().map(|write| write.purpose);
    if let (None, Some(task)) = (purpose, upkeep) {
        let lane = if matches!(task, Task::Recopy(_)) { Lane::Routine } else { Lane::Urgent };
        return Some((task, lane, memory.confirm_at));
    }
    Some(match (purpose, decision.step, &decision.pod_check) {
        (Some(purpose), ..) if purpose.is_action() => {
            (Task::Confirm, Lane::Urgent, memory.confirm_at)
        }
        // The answer may add to the write, so it comes first.
        (.., Some(check)) if check.is_urgent => (Task::CheckPods, Lane::Urgent, memory.check_at),
        (None, None, Some(check)) if check.is_routine => {
            (Task::CheckPods, Lane::Routine, memory.poll_at)
        }
        (Some(_), ..) => (Task::Confirm, Lane::Routine, memory.confirm_at),
        (None, Some(_), _) => (Task::Step, Lane::Slow, memory.poll_at),
        (None, None, Some(_)) => (Task::CheckPods, Lane::Urgent, memory.poll_at),
        (None, None, None) => return None,
    })
}
