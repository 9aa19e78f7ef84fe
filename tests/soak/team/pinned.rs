//! What only a pinned team does: it lets a bad value be rolled back, or undoes a good one.

use restamp_testkit::{PATIENCE, Workload, is_healthy, try_wait_within};

use super::{BAD, Team};
use crate::account::Pods;

/// The settings of a team's members come after those that they share.
const SHARED_SETTINGS: usize = 2;

impl Team<'_> {
    /// Takes one member back to older config of its own ConfigMap, and then on to a new value.
    pub(super) fn go_back(&mut self) {
        let _no_snapshot = self.course.going_back.read();
        let member = self.random.usize(..self.members.len());
        let (setting, live) = (SHARED_SETTINGS + member, self.members[member].live.clone());
        let up = self.course.api_server.read();
        let source = format!("configmap/{}", live.name());
        if live.running_pods().is_empty() || live.pin(&source).is_none() {
            return;
        }
        drop(up);
        if self.random.bool() {
            self.crash(setting, &live, &source);
        } else {
            self.undo(setting, member, &live);
        }
        let (fresh, up) = (self.next_serial(), self.course.api_server.read());
        self.set(setting, fresh, false);
        drop(up);
        self.check(member, "going back");
        self.witness.allow_rollbacks(live.name(), 0);
    }

    fn crash(&self, setting: usize, live: &Workload, source: &str) {
        let (name, setting) = (live.name(), &self.settings[setting]);
        let (crashes, up) = (self.witness.crashes(name), self.course.api_server.read());
        self.witness.config_changes(name, Pods::AnotherValue);
        self.witness.allow_rollbacks(name, 1);
        self.ns.source(&setting.source).set("read", BAD);
        drop(up);
        let pinned = format!("\"{}-", source.trim_start_matches("configmap/"));
        self.wait(live, "it is left broken", || {
            // The known limit: a pod that is created while no replica answers reads the source.
            let is_unpinned = |pod: &restamp_testkit::Value| {
                !pod["spec"]["volumes"].to_string().contains(&pinned)
            };
            if live.running_pods().iter().any(is_unpinned) {
                self.course.count("bad value: reached a pod that no replica admitted", 1);
                return true;
            }
            self.witness.crashes(name) > crashes
                && is_healthy(&live.get())
                && live.held(setting.seen_as).iter().all(|held| held != BAD)
        });
        self.course.count("config change: bad value", 1);
    }

    fn undo(&mut self, setting: usize, member: usize, live: &Workload) {
        let (fresh, up) = (self.next_serial(), self.course.api_server.read());
        let (old, before) = (self.settings[setting].stored(self.ns), live.rollouts());
        self.set(setting, fresh, false);
        drop(up);
        self.check(member, "an update");

        let (up, setting) = (self.course.api_server.read(), &self.settings[setting]);
        let is_previous = live.rollouts() == before + 1;
        // An undo that no replica admits is rolled forward.
        self.witness.allow_rollbacks(live.name(), 2);
        let target =
            format!("{}/{}", self.members[member].manifest["kind"].as_str().unwrap(), live.name());
        let ((), was_impaired) = self.course.noting_impairment(|| {
            self.ns.kubectl(&["rollout", "undo", &target]).ok();
            drop(up);
            self.wait(live, "its undo has not ended", || is_healthy(&live.get()));
        });
        if is_previous && !was_impaired {
            self.wait(live, "its undo has not restored its config", || {
                live.held(setting.seen_as).iter().all(|held| *held == old)
            });
            self.course.count("user write: undo", 1);
        }
    }

    fn wait(&self, live: &Workload, finding: &str, holds: impl Fn() -> bool) {
        let outcome = try_wait_within(PATIENCE, || {
            let _up = self.course.api_server.read();
            if self.course.is_abandoned() || holds() {
                Ok(())
            } else {
                Err(live.status().to_string())
            }
        });
        if let Err(status) = outcome {
            self.course.missed_change(format!("{}: {finding}: {status}", live.name()));
        }
    }
}
