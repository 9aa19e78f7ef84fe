//! A few workloads, their sources, and the user who changes them.
//!
//! A team changes its config again only when its pods hold the last change, so a change that is
//! missed cannot hide behind the next. The teams work side by side.

mod bad_values;
mod troubles;

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use restamp_testkit::{
    FakeKubelet, Manifest, Namespace, PATIENCE, Response, Restamp, Value, Workload, config_map,
    daemon_set, deployment, is_healthy, json, path_of, secret, stateful_set, try_wait_within,
};

use crate::{
    account::Pods,
    allowances::{Limit, Rule},
    course::Course,
    leaks::PLANTED,
    witness::Witness,
};

pub const MEMBERS: usize = 5;
pub const PIN: &str = "restamp.dev/pin";
/// A pod that is given this value crashes.
pub const BAD: &str = "crash";

struct Member {
    manifest: Manifest,
    live: Workload,
}

/// The key `read` of one source.
struct Setting {
    source: Manifest,
    /// The variable or file in which pods get it.
    seen_as: &'static str,
    readers: Vec<usize>,
    value: usize,
    previous: Option<usize>,
}

/// What a team works with, as others do.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub course: &'a Course,
    pub witness: &'a Witness,
    pub kubelet: &'a FakeKubelet,
    /// For its command line.
    pub restamp: &'a Restamp,
}

pub struct Team<'a> {
    ns: &'a Namespace,
    is_pinned: bool,
    course: &'a Course,
    witness: &'a Witness,
    kubelet: &'a FakeKubelet,
    restamp: &'a Restamp,
    /// The rule that restamp breaks if it blames a value for the present trouble.
    at_stake: Option<Rule>,
    /// How long a failure may rightly stay open once that trouble is over.
    aftermath: Duration,
    random: Rng,
    members: Vec<Member>,
    settings: Vec<Setting>,
    /// For values and images that were never used before.
    serial: usize,
}

impl Setting {
    fn is_secret(&self) -> bool {
        self.source["kind"] == "Secret"
    }

    fn text(&self, value: usize) -> String {
        format!("{}{value}", if self.is_secret() { PLANTED } else { "" })
    }

    fn manifest(&self, unread: usize) -> Value {
        let field = if self.is_secret() { "stringData" } else { "data" };
        let data = json!({"read": self.text(self.value), "unread": self.text(unread)});
        self.source.clone().merge(json!({field: data})).into()
    }

    /// What the API server has, which after a restore is not what the team last wrote.
    fn stored(&self, ns: &Namespace) -> String {
        let source = ns.source(&self.source).get();
        let text = source["data"]["read"].as_str().unwrap();
        if self.is_secret() {
            String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap()
        } else {
            text.to_owned()
        }
    }
}

impl<'a> Team<'a> {
    /// All members read one ConfigMap, the first two a Secret, and each a ConfigMap of its own.
    pub fn create(
        ns: &'a Namespace,
        number: usize,
        size: usize,
        Shared { course, witness, kubelet, restamp }: Shared<'a>,
        random: Rng,
    ) -> Self {
        let team = format!("team-{number}");
        let setting = |source: Manifest, seen_as, readers: std::ops::Range<usize>| {
            let source = Manifest(ns.place(source));
            let setting =
                Setting { source, seen_as, readers: readers.collect(), value: 0, previous: None };
            ns.create(setting.manifest(0));
            setting
        };
        let mut settings = vec![
            setting(config_map(&team, &[]), "VALUE_0", 0..size),
            setting(secret(&team, &[]), "/etc/volume-1/read", 0..size.min(2)),
        ];
        let member = |at: usize| {
            let name = format!("{team}-{at}");
            settings.push(setting(config_map(&name, &[]), "/etc/volume-0/read", at..at + 1));
            let mut manifest = match at {
                1 => stateful_set(&name),
                2 => kubelet.on_each_node(daemon_set(&name)),
                _ => deployment(&name),
            }
            // So that copies soon go unnamed.
            .merge(json!({"spec": {"revisionHistoryLimit": 1}}))
            .env_key(&format!("configmap/{team}"), "read")
            .volume_with(&format!("configmap/{name}"), &["read"], json!({}));
            if at < 2 {
                manifest = manifest.projected(&[(&format!("secret/{team}"), &["read"])]);
            }
            let manifest = Manifest(ns.place(manifest));
            witness.add(&name);
            witness.catch_up(&ns.api().apply(&manifest).ok());
            Member { live: ns.workload(&manifest), manifest }
        };
        let members = (0..size).map(member).collect();
        let is_pinned = ns.object().annotation(PIN).is_some();
        let team = Self {
            ns,
            is_pinned,
            course,
            witness,
            kubelet,
            restamp,
            at_stake: None,
            aftermath: Duration::ZERO,
            random,
            members,
            settings,
            serial: 0,
        };
        team.check_all("the start");
        team
    }

    pub fn work(&mut self) {
        let course = self.course;
        while course.begin_change() {
            if self.random.usize(..3) == 0 {
                self.go_astray();
            }
            let trouble = self.maybe_trouble(false);
            let setting = self.random.usize(..self.settings.len());
            let readers = self.settings[setting].readers.clone();
            let racer = readers[self.random.usize(..readers.len())];

            let api_server_is_up = course.api_server.read();
            let how = self.change_config(setting, racer);
            course.count(format!("config change: {how}"), 1);
            // While the rollouts are pending, so that users and restamp race for the same objects.
            match self.random.usize(..5) {
                0 => self.release(racer),
                _ => self.write_for_free(racer),
            }
            drop(api_server_is_up);
            self.outlast(trouble);
            for at in readers {
                self.check(at, how);
            }

            let trouble = self.maybe_trouble(true);
            self.outlast(trouble);

            let member = self.random.usize(..self.members.len());
            let api_server_is_up = course.api_server.read();
            match self.random.usize(..6) {
                0 => self.change_image(member),
                1 => self.touch_source(setting),
                _ => self.write_for_free(member),
            }
            drop(api_server_is_up);
            self.check(member, "a user's write");
            course.end_change();
        }
    }

    fn change_config(&mut self, at: usize, racer: usize) -> &'static str {
        let fresh = self.next_serial();
        let Setting { value, previous, .. } = self.settings[at];
        match (self.random.usize(..6), previous) {
            (0, Some(previous)) => {
                self.set(at, previous, false);
                "revert"
            }
            (1, _) => {
                self.set(at, fresh, true);
                "delete and create"
            }
            (2, _) => {
                self.set(at, fresh, false);
                if let Some(pod) = self.members[racer].live.running_pods().first() {
                    self.kubelet.try_restart(pod, "app");
                }
                self.set(at, value, false);
                "update, restart a container, and revert"
            }
            _ => {
                self.set(at, fresh, false);
                "update"
            }
        }
    }

    fn set(&mut self, at: usize, value: usize, anew: bool) {
        let setting = &mut self.settings[at];
        setting.previous = Some(std::mem::replace(&mut setting.value, value));
        for &reader in &setting.readers {
            let live = &self.members[reader].live;
            let held = live.held(setting.seen_as);
            // A pinned template holds a value too, for its next pod.
            let pods = if self.is_pinned {
                Pods::AnotherValue
            } else if held.is_empty() {
                Pods::None
            } else if held.iter().all(|held| *held == setting.text(value)) {
                Pods::TheNewValue
            } else {
                Pods::AnotherValue
            };
            self.witness.config_changes(live.name(), pods);
        }
        self.store(at, anew);
    }

    /// Changes only a key that nobody reads.
    fn touch_source(&mut self, at: usize) {
        let anew = self.random.bool();
        self.store(at, anew);
        self.course.count("user write: unread key", 1);
    }

    fn store(&mut self, at: usize, anew: bool) {
        for &reader in &self.settings[at].readers {
            self.witness.source_is_written(self.members[reader].live.name());
        }
        let unread = self.next_serial();
        let (manifest, api) = (self.settings[at].manifest(unread), self.ns.api());
        if anew {
            self.book(api.delete(&path_of(&manifest)));
            self.book(api.create(&manifest));
        } else {
            self.book(api.replace(&manifest));
        }
    }

    /// A write that should cost no rollout.
    fn write_for_free(&mut self, at: usize) {
        let (serial, choice) = (self.next_serial(), self.random.usize(..4));
        let (Member { manifest, live }, api) = (&self.members[at], self.ns.api());
        let what = match choice {
            0 if manifest["kind"] != "DaemonSet" => {
                self.book(api.patch(live.path(), &json!({"spec": {"replicas": serial % 3}})));
                "scale"
            }
            1 => {
                self.book(api.force_apply(manifest));
                "re-apply"
            }
            2 => {
                let _admitted = self.course.webhook.try_read().unwrap_or_else(|| {
                    self.course.excuse(Limit::ReplaceNotAdmitted);
                    self.course.webhook.read()
                });
                self.book(api.manager("kubectl-replace").replace(manifest));
                "replace"
            }
            _ => {
                let label = json!({"metadata": {"labels": {"serial": serial.to_string()}}});
                self.book(api.patch(live.path(), &label));
                "label"
            }
        };
        self.course.count(format!("user write: {what}"), 1);
    }

    fn change_image(&mut self, at: usize) {
        self.set_image(at);
        self.course.count("user write: image", 1);
    }

    /// A new image right after new config. The two should share one rollout.
    fn release(&mut self, at: usize) {
        let mark = self.course.impairment_mark();
        if !self.set_image(at) {
            return;
        }
        let name = self.members[at].live.name();
        if self.course.was_impaired_since(mark) {
            self.witness.delivered_unseen(name);
        } else {
            self.witness.delivered(name);
        }
        self.course.count("user write: image with config", 1);
    }

    fn set_image(&mut self, at: usize) -> bool {
        let image = format!("app:{}-new", self.next_serial());
        let member = &mut self.members[at];
        member.manifest = member.manifest.clone().image(&image);
        let pod = json!({"containers": [{"name": "app", "image": image}]});
        let patch = json!({"spec": {"template": {"spec": pod}}});
        // So that a watch that is starting again cannot take two changes for one.
        self.witness.catch_up(&member.live.get());
        let answer = self.ns.api().strategic_patch(member.live.path(), &patch);
        let is_written = answer.is_ok();
        if is_written {
            self.witness.catch_up(&answer.body);
        }
        self.book(answer);
        is_written
    }

    fn book(&self, answer: Response) {
        if !answer.is_ok() {
            self.course.failed_write(format!("{answer:?}"));
        }
    }

    /// Waits until all of a member's pods run and hold the present config, or books a miss.
    fn check(&self, at: usize, after: &str) {
        let (live, mut released) = (&self.members[at].live, Value::Null);
        let outcome = try_wait_within(PATIENCE + self.aftermath, || {
            if self.course.is_abandoned() {
                return Ok(());
            }
            let _up = self.course.api_server.read();
            self.release_if_blamed(live, &mut released);
            let object = live.get();
            if !is_healthy(&object) {
                return Err(format!("its rollout has not ended: {}", object["status"]));
            }
            if self.has_open_failure(live) {
                return Err("its pods are well, and it still counts as failed".into());
            }
            let pods = live.values();
            for setting in self.settings.iter().filter(|setting| setting.readers.contains(&at)) {
                let (origin, present) = (setting.seen_as, setting.stored(self.ns));
                let mut held = pods.iter().map(|values| values.get(origin).unwrap_or_default());
                if let Some(held) = held.find(|held| *held != present) {
                    return Err(format!("a pod holds {held} for {origin}, which is {present}"));
                }
            }
            // A rollout that began meanwhile may have left no pod to look at.
            if live.get()["metadata"]["generation"] != object["metadata"]["generation"] {
                return Err("it keeps changing".into());
            }
            self.witness.catch_up(&object);
            Ok(())
        });
        if let Err(seen) = outcome {
            let starts = live.running_pods().into_iter().map(|pod| {
                let container = &pod["status"]["containerStatuses"][0];
                json!([pod["metadata"]["creationTimestamp"], container["state"]])
            });
            println!(
                "{}: pods {}, ledger {:?}, status {}",
                live.name(),
                Value::from_iter(starts),
                live.ledger(),
                live.status()
            );
            self.course.missed_change(format!("{}, after {after}: {seen}", live.name()));
        }
    }

    fn check_all(&self, after: &str) {
        for at in 0..self.members.len() {
            self.check(at, after);
        }
    }

    /// Changes the unread key of every source. Earlier in the run, a rollout that such a write
    /// caused could merge with that of the next change and go unseen.
    pub fn touch_every_source(&self) {
        for setting in &self.settings {
            self.ns.source(&setting.source).set("unread", &setting.text(self.serial + 1));
        }
    }

    /// Once restamp has settled: the last look at the pods, and Kubernetes' count of rollouts.
    pub fn finish(&self) {
        self.check_all("the end");
        for Member { live, .. } in &self.members {
            let revisions = live.rollouts();
            self.witness.catch_up(&live.get());
            let changes = self.witness.template_changes(live.name());
            if revisions > changes {
                let name = live.name();
                self.course
                    .spare_rollout(format!("{name} rolled {revisions} times, not {changes}"));
            }
        }
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }
}
