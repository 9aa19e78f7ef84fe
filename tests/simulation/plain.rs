//! A plain restart on change, which restamp is compared with.

use std::collections::BTreeMap;

use crate::world::{Values, World};

/// It stamps a workload with a digest of the values that it reads, unless the workload is held.
/// A release gives its pods the present values anyway.
#[derive(Default)]
pub struct Plain {
    /// It waits restamp's quiet period, and is down whenever restamp is. Otherwise it acts at once.
    is_patient: bool,
    back: i64,
    /// By workload: what it last saw, and when it will act on that.
    seen: BTreeMap<usize, Values>,
    due: BTreeMap<usize, i64>,
}

impl Plain {
    pub fn patient() -> Self {
        Self { is_patient: true, ..Self::default() }
    }

    pub fn kill(&mut self, back: i64) {
        if self.is_patient {
            self.back = back;
        }
    }

    /// When it next has something to do.
    pub fn due(&self) -> Option<i64> {
        self.due.values().min().map(|due| self.back.max(*due))
    }

    pub fn run(&mut self, world: &mut World) {
        let quiet = world.policy.defaults.quiet_period.as_millis() as i64;
        for number in 0..world.workloads.len() {
            let mut stored = world.workloads[number].stored.clone();
            let Some(present) = world.present(number).filter(|_| !stored.is_held) else {
                // It forgets the change that it was about to act on, and so finds it again later.
                if self.due.remove(&number).is_some() {
                    self.seen.insert(number, Values::new());
                }
                continue;
            };
            if self.seen.insert(number, present.clone()).is_some_and(|seen| seen != present) {
                self.due.insert(number, world.now + if self.is_patient { quiet } else { 0 });
            }
            if self.due.get(&number).is_some_and(|due| self.back.max(*due) <= world.now) {
                self.due.remove(&number);
                stored.annotations.stamp = Some(format!("{present:?}").into());
                world.store(stored);
            }
        }
    }
}
