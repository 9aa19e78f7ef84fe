//! Takes in the end of a job.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Now, Queue,
    memory::{Failing, Memory, Phase},
};
use crate::{
    controller::job::{Done, Ending, Job, Task, Trigger},
    model::notice::Notice,
    rules::reconcile::Refusal,
};

/// The least time between two checks of one workload's pods, or two reads that led to no write.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

/// Events expire, so that of a refusal is repeated.
const REMINDER: Duration = Duration::from_secs(20 * 60);

impl Queue {
    /// An error holds what the user should hear of it, if anything.
    pub fn finish(&mut self, job: &Job, result: Result<Done, Option<Notice>>, now: Now) {
        let id = &job.workload.id;
        self.running[job.lane as usize] -= 1;
        let memory = self.memory.get_mut(id).filter(|memory| memory.is_of(&job.workload));
        let Some(memory) = memory else { return };
        memory.phase = Phase::Idle;
        match result {
            Ok(Done { ending, poll_in, read }) => {
                if job.task != Task::CheckPods {
                    self.notices
                        .extend(memory.stop_failing().map(|notice| (job.workload.clone(), notice)));
                }
                memory.poll_at = poll_in.map_or(memory.poll_at, |wait| now.time + wait);
                if let (Ok(selection), Some(read)) = (&job.tracking.selection, read) {
                    let index = &self.inputs.index;
                    self.disagreements +=
                        index.advance_sources(&id.namespace, selection, &read, job.not_before);
                }
                if !job.is_rehearsed {
                    memory.rehearsed = None;
                }
                memory.take_in(ending, poll_in, now.time);
            }
            Err(refusal) => {
                // Its pods are checked again before another attempt, so that its trial is still judged.
                if matches!(job.task, Task::Pod(_)) {
                    memory.notes.report = None;
                }
                let seed = self.inputs.seed ^ now.time.subsec_nanosecond().unsigned_abs() as u64;
                let failing = memory.failing.get_or_insert_with(|| Failing::new(seed, now.time));
                failing.add(now.time);
                if let Some(notice) = refusal
                    && failing
                        .reported
                        .as_ref()
                        .is_none_or(|(known, at)| *known != notice || now.time > *at + REMINDER)
                {
                    failing.reported = Some((notice.clone(), now.time));
                    self.notices.push((job.workload.clone(), notice));
                }
            }
        }
        self.enqueue([id.clone()], Trigger::Job, now);
    }
}

impl Memory {
    fn take_in(&mut self, ending: Ending, poll_in: Option<Duration>, now: Timestamp) {
        let notes = &mut self.notes;
        match ending {
            Ending::Pods(report) => {
                let ready = report.pods().filter(|pod| pod.has_stamp && pod.is_ready());
                notes.first_ready = ready.map(|pod| pod.since).fold(notes.first_ready, Ord::min);
                notes.report = Some(report.into());
                self.check_at = now + SHORTEST_PAUSE;
            }
            Ending::Acted { assumed, first_check } => {
                notes.forget_past();
                notes.timer = None;
                notes.turn = None;
                notes.report = None;
                self.assumed = assumed;
                // New pods need a moment to go wrong.
                self.poll_at = now + poll_in.unwrap_or(first_check);
            }
            Ending::Written { timer, assumed, is_wait } => {
                if is_wait && assumed.is_none() {
                    self.rehearsed.get_or_insert(now);
                }
                notes.forget_past();
                notes.timer = timer;
                self.assumed = assumed;
            }
            Ending::Unwritten { timer } => {
                notes.timer = timer;
                if poll_in.is_none() {
                    self.confirm_at = now + SHORTEST_PAUSE;
                }
            }
            Ending::PodsChanged => {
                (notes.report, notes.refused_pod, notes.progressed) = (None, None, now);
                self.check_at = now + SHORTEST_PAUSE;
            }
            Ending::PodRefused(why, may_pass) => {
                let since = notes.refused_pod.as_ref().map_or(now, |refusal| refusal.since);
                notes.refused_pod = Some(Box::new(Refusal { why, may_pass, since, last: now }));
            }
            Ending::Uncopied(why) => notes.refused_copy = Some(Box::new((why, now))),
            Ending::Overtaken => {}
        }
    }
}
