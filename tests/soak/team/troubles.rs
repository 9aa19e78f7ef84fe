//! Troubles that strike a team's pods, whatever their config. Every value is good meanwhile, so each
//! must arrive with nobody's help, and none may be taken back.

use std::{thread::sleep, time::Duration};

use jiff::Timestamp;
use parking_lot::RwLockReadGuard;
use restamp_testkit::{Autoscaler, PATIENCE, Pods, Trouble, Value, Workload, try_wait_within};

use super::{Member, Team};
use crate::allowances::{Limit, Rule};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    NoImage,
    Unschedulable,
    Eviction,
    Autoscaler,
    SickPod,
    SlowToStop,
    CrashesTwice,
    DependencyAway,
}

const ROLLOUT_AWAITED: Duration = Duration::from_secs(3);
/// The soak, with the whole seconds that Kubernetes' times may be off by and a check of the pod.
const SOAKED: Duration = Duration::from_secs(4);

const KINDS: [Kind; 8] = [
    Kind::NoImage,
    Kind::Unschedulable,
    Kind::Eviction,
    Kind::Autoscaler,
    Kind::SickPod,
    Kind::SlowToStop,
    Kind::CrashesTwice,
    Kind::DependencyAway,
];

/// A trouble that has begun.
pub struct Spell<'a> {
    /// They end it when they are dropped.
    causes: Vec<Box<dyn Send>>,
    /// How long it lasts, from when it has met a rollout or waited long enough for one.
    span: Duration,
    /// How many templates the team had had when it began. `None` if no change is coming.
    templates: Option<u64>,
    _no_snapshot: RwLockReadGuard<'a, ()>,
}

/// How long a pod's container has been running.
fn uptime(pod: &Value) -> Option<Duration> {
    let started = &pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"];
    Timestamp::now().duration_since(started.as_str()?.parse().ok()?).try_into().ok()
}

impl<'a> Team<'a> {
    /// Now and then, starts a trouble for some members. `is_settled` says that no change is under way.
    pub(super) fn maybe_trouble(&mut self, is_settled: bool) -> Option<Spell<'a>> {
        if self.random.usize(..100) >= self.course.size.troubles {
            return None;
        }
        let kind = KINDS[self.random.usize(..KINDS.len())];
        let span = Duration::from_millis(self.random.u64(1500..3000));
        let one = self.random.usize(..self.members.len());
        let struck = if self.random.bool() { 0..self.members.len() } else { one..one + 1 };
        let rule = match kind {
            Kind::NoImage | Kind::Unschedulable | Kind::Eviction | Kind::SlowToStop => Rule::E1,
            Kind::Autoscaler | Kind::SickPod => Rule::E3,
            Kind::CrashesTwice => Rule::E4,
            Kind::DependencyAway if is_settled => Rule::G1,
            Kind::DependencyAway => Rule::E5,
        };
        let course = self.course;
        if rule == Rule::G1 {
            self.wait_for_soak();
        }
        let (_no_snapshot, _up) = (course.snapshot.read(), course.api_server.read());
        eprintln!("{} {kind:?} in {}", Timestamp::now(), self.members[one].live.name());
        course.count(format!("trouble: {kind:?}"), 1);
        self.at_stake = Some(rule);
        let templates = (!is_settled).then(|| self.templates());
        if matches!(kind, Kind::CrashesTwice | Kind::DependencyAway) {
            // A pod that crashed has to last twice as long to show that the crash does not recur.
            self.aftermath = 2 * self.longest_uptime();
        }
        let mut causes = Vec::new();
        for member in &self.members[struck] {
            if self.is_pinned {
                self.witness.put_at_stake(member.live.name(), Some(rule));
            }
            causes.extend(self.strike(&member.live, kind, &member.manifest["kind"]));
        }
        Some(Spell { causes, span, templates, _no_snapshot })
    }

    /// Until a pod has soaked, an outage looks just like a bad value.
    fn wait_for_soak(&self) {
        let has_soaked = |pod: &Value| uptime(pod).is_some_and(|uptime| uptime >= SOAKED);
        for Member { live, .. } in &self.members {
            self.wait(live, "none of its pods stays up", || {
                let pods = live.running_pods();
                pods.is_empty() || pods.iter().any(has_soaked)
            });
        }
    }

    fn longest_uptime(&self) -> Duration {
        let pods = self.members.iter().flat_map(|member| member.live.running_pods());
        pods.filter_map(|pod| uptime(&pod)).max().unwrap_or_default()
    }

    fn strike(&self, live: &Workload, kind: Kind, of: &Value) -> Option<Box<dyn Send>> {
        let (trouble, pods) = match kind {
            Kind::NoImage => (Trouble::NoImage, Pods::of(live)),
            Kind::Unschedulable => (Trouble::Unschedulable, Pods::of(live)),
            Kind::SlowToStop => (Trouble::SlowToStop(Duration::from_secs(2)), Pods::of(live)),
            Kind::CrashesTwice => (Trouble::CrashTimes(2), Pods::of(live)),
            Kind::DependencyAway => (Trouble::Crash, Pods::of(live)),
            Kind::SickPod => (Trouble::Unready, Pods::only(live.running_pods().first()?)),
            Kind::Eviction => {
                self.kubelet.evict(live.running_pods().first()?);
                return None;
            }
            Kind::Autoscaler if of == "DaemonSet" => return None,
            Kind::Autoscaler => {
                // A user's patch starts again after each conflict, so a faster one can starve it.
                let period = Duration::from_secs(2);
                return Some(Box::new(Autoscaler::start(live, &[2, 1], period)));
            }
        };
        Some(Box::new(self.kubelet.inflict(trouble, pods)))
    }

    fn templates(&self) -> u64 {
        self.members.iter().map(|member| self.witness.template_changes(member.live.name())).sum()
    }

    /// Lets a trouble run its course, and then checks every member.
    pub(super) fn outlast(&mut self, spell: Option<Spell>) {
        let Some(mut spell) = spell else { return };
        // A change that is reverted or held up may bring no rollout for a while.
        let _ = try_wait_within(ROLLOUT_AWAITED, || match spell.templates {
            Some(before) if before == self.templates() => Err(String::new()),
            _ => Ok(()),
        });
        sleep(spell.span);
        spell.causes.clear();
        self.check_all("a trouble");
        (self.at_stake, self.aftermath) = (None, Duration::ZERO);
        for member in &self.members {
            self.witness.put_at_stake(member.live.name(), None);
        }
    }

    /// Whether restamp still holds a trouble against a workload's config, and so may yet roll it back.
    /// A trouble's aftermath lasts until then.
    pub(super) fn has_open_failure(&self, live: &Workload) -> bool {
        self.at_stake.is_some() && {
            let last = live.status()["last"].take();
            last["outcome"] == "failed"
                && last["stamp"].as_str() == live.stamp().as_deref()
                && !live.running_pods().is_empty()
        }
    }

    /// Lets the time to a retry pass, or does what a person would have to, if restamp has blamed a good value for a trouble.
    ///
    /// restamp's status is only a reason to give up early: a wait that it does not admit ends as a
    /// missed change. `released` is the last wait that was dealt with.
    pub(super) fn release_if_blamed(&self, live: &Workload, released: &mut Value) {
        let Some(rule) = self.at_stake else { return };
        let waiting = live.status()["waiting"].take();
        let is_blamed = matches!(
            waiting["reason"].as_str(),
            Some("halted" | "rolled-back" | "first-pod-failed")
        );
        let until = waiting["until"].as_str().and_then(|text| text.parse().ok());
        let is_soon = until.is_some_and(|at: Timestamp| at < Timestamp::now() + PATIENCE);
        if !is_blamed || waiting == *released || is_soon {
            return;
        }
        let object = live.get();
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        let pods = object["spec"]["replicas"]
            .as_u64()
            .or(object["status"]["desiredNumberScheduled"].as_u64());
        // Only a pin can put back a pod that is replaced.
        let can_try_one = match kind.as_str() {
            "deployment" => pods > Some(0),
            _ => self.is_pinned && pods > Some(1),
        };
        // An outage that only the new pods meet looks just like a bad value.
        match rule {
            // A retry needs nobody, but the soak cannot wait ten minutes for one.
            Rule::E5 if can_try_one => {
                if self.restamp.bring_retry_forward(live) {
                    self.course.count("retry brought forward", 1);
                }
                return;
            }
            Rule::E5 => self.course.excuse(Limit::Untried),
            _ => self.course.breach(rule, "a good value needed a release", live.name()),
        }
        let words = ["release", "-n", self.ns.name(), &kind, live.name()];
        if self.restamp.run(&words).status.success() {
            *released = waiting;
        }
    }
}
