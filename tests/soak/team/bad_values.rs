//! A team ships a bad value and fixes it. A pinned one waits for the rollback first, or undoes a good
//! value.

use restamp_testkit::{PATIENCE, Value, Workload, is_healthy, try_wait_within};

use super::{BAD, Team};
use crate::{
    account::{Back, Pods},
    allowances::{Limit, Rule},
};

/// The settings of a team's members come after those that they share.
const SHARED_SETTINGS: usize = 2;

impl Team<'_> {
    /// Gives one member a value of its own ConfigMap that is not to last, and then a new one.
    pub(super) fn go_astray(&mut self) {
        let _no_snapshot = self.course.snapshot.read();
        let (member, is_bad) = (self.random.usize(..self.members.len()), self.random.bool());
        let (setting, live) = (SHARED_SETTINGS + member, self.members[member].live.clone());
        let up = self.course.api_server.read();
        if live.running_pods().is_empty() {
            return;
        }
        if self.is_pinned && live.pin(&format!("configmap/{}", live.name())).is_none() {
            return self.course.breach(Rule::P1, "a workload was not pinned", live.name());
        }
        drop(up);
        if is_bad {
            self.crash(setting, member, &live);
        } else if self.is_pinned {
            self.undo(setting, member, &live);
        } else {
            return;
        }
        let (fresh, up) = (self.next_serial(), self.course.api_server.read());
        self.set(setting, fresh, false);
        drop(up);
        self.check(member, "going astray");
        self.witness.expect_going_back(live.name(), None);
    }

    fn crash(&self, setting: usize, member: usize, live: &Workload) {
        let (name, setting) = (live.name(), &self.settings[setting]);
        let (crashes, up) = (self.witness.crashes(name), self.course.api_server.read());
        let (templates, while_down) =
            (self.witness.template_changes(name), self.witness.changes_while_down(name));
        self.witness.config_changes(name, Pods::AnotherValue);
        if self.is_pinned {
            self.witness.expect_going_back(name, Some(Back::Rollback));
        }
        let mark = self.course.impairment_mark();
        self.ns.source(&setting.source).set("read", BAD);
        drop(up);
        self.wait(live, "no pod tries its bad value", || self.witness.crashes(name) > crashes);
        if self.is_pinned {
            self.wait(live, "it is left broken", || {
                let is_victim = |pod: &Value| {
                    let has_copy =
                        pod["spec"]["volumes"].to_string().contains(&format!("\"{name}-"));
                    !has_copy && pod["status"]["containerStatuses"][0]["ready"] == false
                };
                if self.course.was_impaired_since(mark) && live.running_pods().iter().any(is_victim)
                {
                    self.course.excuse(Limit::PodNotAdmitted);
                    return true;
                }
                is_healthy(&live.get()) && live.held(setting.seen_as).iter().all(|held| held != BAD)
            });
        }
        let is_deployment = self.members[member].manifest["kind"] == "Deployment";
        if is_deployment && self.witness.template_changes(name) > templates {
            match self.witness.changes_while_down(name) > while_down {
                true => self.course.excuse(Limit::NoPodToKeep),
                false => self.course.breach(Rule::F1, "a bad value cost a rollout", name),
            }
        }
        self.course.count("config change: bad value", 1);
    }

    fn undo(&mut self, setting: usize, member: usize, live: &Workload) {
        let (fresh, up) = (self.next_serial(), self.course.api_server.read());
        let (old, before) = (self.settings[setting].stored(self.ns), live.rollouts());
        self.set(setting, fresh, false);
        drop(up);
        self.check(member, "an update");

        let (up, setting) = (self.course.api_server.read(), &self.settings[setting]);
        let (is_previous, mark) = (live.rollouts() == before + 1, self.course.impairment_mark());
        self.witness.expect_going_back(live.name(), Some(Back::Undo(mark)));
        let target =
            format!("{}/{}", self.members[member].manifest["kind"].as_str().unwrap(), live.name());
        self.ns.kubectl(&["rollout", "undo", &target]).ok();
        drop(up);
        self.wait(live, "its undo has not ended", || is_healthy(&live.get()));
        if is_previous && !self.course.was_impaired_since(mark) {
            self.wait(live, "its undo has not restored its config", || {
                live.held(setting.seen_as).iter().all(|held| *held == old)
            });
            self.course.count("user write: undo", 1);
        }
    }

    pub(super) fn wait(&self, live: &Workload, finding: &str, holds: impl Fn() -> bool) {
        let outcome = try_wait_within(PATIENCE, || {
            let _up = self.course.api_server.read();
            if self.course.is_abandoned() || holds() {
                Ok(())
            } else {
                let describe = |pod: &Value| {
                    format!("{} with {}", pod["metadata"]["name"], pod["spec"]["volumes"])
                };
                let pods: Vec<_> = live.pods().iter().map(describe).collect();
                Err(format!("{}; its pods: {}", live.status(), pods.join(", ")))
            }
        });
        if let Err(status) = outcome {
            self.course.missed_change(format!("{}: {finding}: {status}", live.name()));
        }
    }
}
