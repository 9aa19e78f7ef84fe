//! The troubles that are going on, and the drains and autoscalers that act while they last.

use super::{
    Manifest, Values, World,
    kubelet::{NODE_LOSS, Pod},
    truth::{Cause, Validity},
};
use crate::history::{Strategy, Trouble};

/// How often `kubectl drain` asks again.
const DRAIN_RETRY: i64 = 5_000;
const AUTOSCALER_PERIOD: i64 = 20_000;

pub struct Ongoing {
    trouble: Trouble,
    began: i64,
    ends: i64,
    /// How often it has acted.
    steps: i64,
}

impl Ongoing {
    fn next_step(&self) -> Option<i64> {
        let after = match self.trouble {
            Trouble::Drain(_) => self.steps * DRAIN_RETRY,
            Trouble::Autoscaler(_) => self.steps * AUTOSCALER_PERIOD,
            Trouble::DeadNode(_) => *NODE_LOSS.get(self.steps as usize)?,
            _ => return None,
        };
        Some(self.began + after)
    }

    pub(super) fn due(&self) -> i64 {
        self.next_step().map_or(self.ends, |at| at.min(self.ends))
    }
}

/// After its errors end, a workload is known to be well again once two soaks and an alert's lag have passed.
const RECOVERY: i64 = 2 * super::SOAK + 75_000;

impl World {
    /// A trouble that is going on already lasts no longer for it.
    pub fn begin(&mut self, trouble: Trouble, duration: i64) {
        if self.has(trouble) {
            return;
        }
        if let Trouble::Sick(number) = trouble {
            let workload = &mut self.workloads[number];
            workload.sick_slot = workload.active().map(|pod| pod.slot).max();
        }
        self.have_all_erred |= matches!(trouble, Trouble::Errors(_));
        match trouble {
            Trouble::Quota(namespace) => self.note_pin_trouble(Some(namespace)),
            Trouble::Errors(_) => {
                self.unwarned_until = self.unwarned_until.max(self.now + duration + RECOVERY)
            }
            // restamp waits out a shorter one.
            Trouble::NoSignal if duration > self.policy.pacing.timeout.as_millis() as i64 => {
                self.unwarned_until = self.now + duration
            }
            Trouble::Injector(number) => {
                self.note_incident(number, Cause::PinTrouble, Values::new())
            }
            _ => {}
        }
        self.troubles.push(Ongoing {
            trouble,
            began: self.now,
            ends: self.now + duration,
            steps: 0,
        });
        self.wake_controllers();
    }

    pub fn began(&self, trouble: Trouble) -> Option<i64> {
        self.troubles.iter().find(|ongoing| ongoing.trouble == trouble).map(|ongoing| ongoing.began)
    }

    pub fn has(&self, trouble: Trouble) -> bool {
        self.began(trouble).is_some()
    }

    /// When the last trouble ends, and the last value that works late starts to.
    pub fn calm_from(&self) -> i64 {
        let works = self.validity.values().filter_map(|validity| match validity {
            Validity::From(time) => Some(*time),
            _ => None,
        });
        self.troubles.iter().map(|ongoing| ongoing.ends).chain(works).fold(self.now, i64::max)
    }

    pub(super) fn run_troubles(&mut self) {
        for mut ongoing in std::mem::take(&mut self.troubles) {
            if ongoing.ends <= self.now {
                self.note(format_args!("--- {:?} ends", ongoing.trouble));
                if let Trouble::Sick(number) = ongoing.trouble {
                    self.workloads[number].sick_slot = None;
                }
                continue;
            }
            if ongoing.next_step().is_some_and(|at| at <= self.now) {
                match ongoing.trouble {
                    Trouble::Drain(node) => self.drain(node),
                    Trouble::Autoscaler(number) => self.autoscale(number, ongoing.steps % 2 == 0),
                    _ => {}
                }
                ongoing.steps += 1;
            }
            self.troubles.push(ongoing);
        }
    }

    /// It writes the scale subresource, for which no webhook of restamp's is called.
    fn autoscale(&mut self, number: usize, is_up: bool) {
        let stored = self.workloads[number].stored.clone();
        if stored.strategy != Strategy::Daemon && stored.replicas > usize::from(!is_up) {
            let replicas = if is_up { stored.replicas + 1 } else { stored.replicas - 1 };
            self.note_scale(number, replicas);
            self.store(Manifest { replicas, ..stored });
        }
    }

    /// A workload is about to get this number of replicas.
    pub fn note_scale(&mut self, number: usize, replicas: usize) {
        let workload = &self.workloads[number];
        let is_up = replicas > workload.stored.replicas;
        let newest = workload.active().last().and_then(|pod| pod.created_with.clone());
        let cause = if is_up { Cause::ScaleUp } else { Cause::ScaleDown };
        self.note_incident(number, cause, newest.unwrap_or_default());
    }

    fn drain(&mut self, node: usize) {
        for number in 0..self.workloads.len() {
            let workload = &self.workloads[number];
            if workload.stored.strategy == Strategy::Daemon {
                continue;
            }
            for pod in workload.active().filter(|pod| pod.is_on(node)).cloned().collect::<Vec<_>>()
            {
                if self.may_evict(number, &pod) {
                    self.note_incident(number, Cause::Eviction, pod.holds);
                    self.delete_pod(number, pod.id);
                }
            }
        }
    }

    /// Whether its namespace's budget, of one unavailable pod, lets this pod be evicted.
    pub fn may_evict(&self, number: usize, pod: &Pod) -> bool {
        let own = &self.workloads[number].stored;
        let covered = self.workloads.iter().filter(|workload| {
            workload.stored.has_budget && workload.stored.namespace == own.namespace
        });
        let expected: usize = covered.clone().map(|workload| workload.stored.replicas).sum();
        let ready = covered.flat_map(|workload| workload.active()).filter(|pod| pod.is_ready());
        !own.has_budget || ready.count() + usize::from(!pod.is_ready()) >= expected
    }
}
