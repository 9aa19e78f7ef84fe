//! Takes in the end of a job.

use std::time::Duration;

use super::{
    Now, Queue,
    memory::{Failing, Phase},
};
use crate::controller::job::{Done, Ending, Failure, Job, Trigger};

/// While the cache and the cluster hold different changes, each verdict is for the wrong one.
const DISAGREEMENT_PAUSE: Duration = Duration::from_millis(250);

impl Queue {
    pub fn finish(&mut self, job: &Job, result: Result<Done, Failure>, now: Now) {
        let id = &job.workload.id;
        self.running[job.lane as usize] -= 1;
        let Some(memory) = self.memory.get_mut(id) else { return };
        memory.phase = Phase::Idle;
        match result {
            Ok(Done { ending, poll_in }) => {
                memory.failing = None;
                memory.poll_at = poll_in.map_or(memory.poll_at, |wait| now.time + wait);
                match ending {
                    Ending::Pods(report) => memory.notes.pods = report,
                    Ending::Acted(assumed) => {
                        memory.notes = Default::default();
                        memory.assumed = assumed;
                        // New pods need a moment to go wrong.
                        memory.poll_at = now.time + poll_in.unwrap_or_default();
                    }
                    Ending::Written { timer, assumed } => {
                        memory.notes.timer = timer;
                        memory.assumed = assumed;
                    }
                    Ending::Unwritten(decision) if poll_in.is_none() && !memory.is_dirty => {
                        if decision.candidate.is_some() {
                            memory.confirm_at = now.time + DISAGREEMENT_PAUSE;
                        }
                        // The cache was wrong, and would say the same until its watch catches up.
                        return self.remember(&job.workload, *decision, now.time);
                    }
                    Ending::Unwritten(decision) => memory.notes.timer = decision.timer,
                    Ending::Overtaken => {}
                }
            }
            Err(failure) => {
                let seed = self.inputs.seed ^ now.time.subsec_nanosecond().unsigned_abs() as u64;
                let failing = memory.failing.get_or_insert_with(|| Failing::new(seed));
                failing.add(now.time);
                if let Some(notice) = failure.notice()
                    && failing.reported.as_ref() != Some(&notice)
                {
                    failing.reported = Some(notice.clone());
                    self.notices.push((job.workload.clone(), notice));
                }
            }
        }
        self.enqueue([id.clone()], Trigger::Job, now);
    }
}
