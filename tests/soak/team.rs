//! A few workloads, their sources, and the user who changes them.
//!
//! A team changes its config again only when the last change has rolled out. Every step thus has
//! one right number of rollouts, however slow the machine is. The teams work side by side.

use fastrand::Rng;
use restamp_testkit::{
    Api, Manifest, Namespace, Response, STAMP, Value, config_map, daemon_set, deployment, json,
    path_of, secret, stateful_set,
};

use crate::{course::Course, leaks::PLANTED, witness::Witness};

pub const MEMBERS: usize = 5;

struct Member {
    manifest: Manifest,
    path: String,
    /// How many rollouts it should have had.
    expected: u64,
}

/// One key of one source.
struct Setting {
    source: Manifest,
    readers: Vec<usize>,
    value: usize,
    previous: Option<usize>,
}

pub struct Team<'a> {
    ns: &'a Namespace,
    course: &'a Course,
    witness: &'a Witness,
    random: Rng,
    members: Vec<Member>,
    settings: Vec<Setting>,
    /// For values and images that were never used before.
    serial: usize,
}

fn stamp(workload: &Value) -> &Value {
    &workload["spec"]["template"]["metadata"]["annotations"][STAMP]
}

impl Setting {
    fn manifest(&self, unread: usize) -> Value {
        let is_secret = self.source["kind"] == "Secret";
        let (field, stem) = if is_secret { ("stringData", PLANTED) } else { ("data", "") };
        let data =
            json!({"read": format!("{stem}{}", self.value), "unread": format!("{stem}{unread}")});
        self.source.clone().merge(json!({field: data})).into()
    }
}

impl<'a> Team<'a> {
    /// All members read one ConfigMap, the first two a Secret, and each a ConfigMap of its own.
    pub fn create(
        ns: &'a Namespace,
        number: usize,
        size: usize,
        course: &'a Course,
        witness: &'a Witness,
        random: Rng,
    ) -> Self {
        let team = format!("team-{number}");
        let setting = |source: Manifest, readers: std::ops::Range<usize>| {
            let source = Manifest(ns.place(source));
            let setting = Setting { source, readers: readers.collect(), value: 0, previous: None };
            ns.create(setting.manifest(0));
            setting
        };
        let mut settings = vec![
            setting(config_map(&team, &[]), 0..size),
            setting(secret(&team, &[]), 0..size.min(2)),
        ];
        let member = |at: usize| {
            let name = format!("{team}-{at}");
            settings.push(setting(config_map(&name, &[]), at..at + 1));
            let mut manifest = match at {
                1 => stateful_set(&name).replicas(0),
                2 => daemon_set(&name),
                _ => deployment(&name).replicas(u32::from(at == 0)),
            }
            .env_key(&format!("configmap/{team}"), "read")
            .volume_with(&format!("configmap/{name}"), &["read"], json!({}));
            if at < 2 {
                manifest = manifest.projected(&[(&format!("secret/{team}"), &["read"])]);
            }
            let manifest = Manifest(ns.place(manifest));
            witness.catch_up(&ns.api().apply(&manifest).ok());
            Member { path: path_of(&manifest), manifest, expected: 0 }
        };
        let members = (0..size).map(member).collect();
        Self { ns, course, witness, random, members, settings, serial: 0 }
    }

    pub fn work(&mut self) {
        while self.course.begin_change() {
            let setting = self.random.usize(..self.settings.len());
            let how = self.change_config(setting);
            self.course.count(format!("config change: {how}"), 1);
            let readers = self.settings[setting].readers.clone();
            readers.iter().for_each(|&at| self.members[at].expected += 1);

            // While the rollouts are pending, so that users and restamp race for the same objects.
            let racer = readers[self.random.usize(..readers.len())];
            match self.random.usize(..5) {
                0 => self.release(racer),
                _ => self.write_for_free(racer),
            }
            self.check(how);

            let member = self.random.usize(..self.members.len());
            match self.random.usize(..6) {
                0 => self.change_image(member),
                1 => self.touch_source(setting),
                _ => self.write_for_free(member),
            }
        }
    }

    fn change_config(&mut self, at: usize) -> &'static str {
        let (fresh, setting) = (self.next_serial(), &mut self.settings[at]);
        let (how, value) = match (self.random.usize(..6), setting.previous) {
            (0, Some(previous)) => ("revert", previous),
            (1, _) => ("delete and create", fresh),
            _ => ("update", fresh),
        };
        setting.previous = Some(std::mem::replace(&mut setting.value, value));
        self.store(at, how == "delete and create");
        how
    }

    /// Changes only a key that nobody reads.
    fn touch_source(&mut self, at: usize) {
        let anew = self.random.bool();
        self.store(at, anew);
        self.course.count("user write: unread key", 1);
    }

    fn store(&mut self, at: usize, anew: bool) {
        let unread = self.next_serial();
        let manifest = self.settings[at].manifest(unread);
        if anew {
            self.send(|api| api.delete(&path_of(&manifest)));
            self.send(|api| api.create(&manifest));
        } else {
            self.send(|api| api.replace(&manifest));
        }
    }

    /// A write that should cost no rollout.
    fn write_for_free(&mut self, at: usize) {
        let (serial, choice) = (self.next_serial(), self.random.usize(..4));
        let Member { manifest, path, .. } = &self.members[at];
        let what = match choice {
            0 if manifest["kind"] != "DaemonSet" => {
                let scale = json!({"spec": {"replicas": serial % 2}});
                self.send(|api| api.patch(path, &scale));
                "scale"
            }
            1 => {
                self.send(|api| api.force_apply(manifest));
                "re-apply"
            }
            2 => {
                let _admitted = self.course.webhook.read();
                self.send(|api| api.manager("kubectl-replace").replace(manifest));
                "replace"
            }
            _ => {
                let label = json!({"metadata": {"labels": {"serial": serial.to_string()}}});
                self.send(|api| api.patch(path, &label));
                "label"
            }
        };
        self.course.count(format!("user write: {what}"), 1);
    }

    fn change_image(&mut self, at: usize) {
        self.set_image(at);
        self.members[at].expected += 1;
        self.course.count("user write: image", 1);
        self.check("a new image");
    }

    /// A new image right after new config. The two should share one rollout.
    fn release(&mut self, at: usize) {
        let ((has_rolled, moved_stamp), was_impaired) =
            self.course.noting_impairment(|| self.set_image(at));
        let (outcome, more) = match (has_rolled, moved_stamp) {
            (true, _) => ("after restamp's rollout", 1),
            // The known limit: the webhook was down or could not read, so the controller catches up.
            (false, false) if was_impaired => ("two rollouts, the webhook being impaired", 1),
            (false, _) => ("sharing the config's rollout", 0),
        };
        self.members[at].expected += more;
        self.course.count(format!("user write: image, {outcome}"), 1);
    }

    /// Says whether all its rollouts had begun before this write, and whether it moved the stamp.
    fn set_image(&mut self, at: usize) -> (bool, bool) {
        let image = format!("app:{}-new", self.next_serial());
        let (member, _up) = (&mut self.members[at], self.course.api_server.read());
        member.manifest = member.manifest.clone().image(&image);
        let pod = json!({"containers": [{"name": "app", "image": image}]});
        loop {
            let before = self.ns.api().get(&member.path).ok();
            self.witness.catch_up(&before);
            let has_rolled = self.witness.rollouts(&member.path, 0) >= member.expected;
            let metadata = json!({"resourceVersion": before["metadata"]["resourceVersion"]});
            let patch = json!({"metadata": metadata, "spec": {"template": {"spec": pod}}});
            let answer = self.ns.api().strategic_patch(&member.path, &patch);
            if answer.is_ok() {
                // So that an API server restart cannot make two changes look like one.
                self.witness.catch_up(&answer.body);
                return (has_rolled, stamp(&answer.body) != stamp(&before));
            } else if answer.status != 409 {
                self.course.find(|verdict| &mut verdict.failed_writes, format!("{answer:?}"));
                return (has_rolled, true);
            }
        }
    }

    fn send(&self, write: impl FnOnce(&Api) -> Response) {
        let _up = self.course.api_server.read();
        let answer = write(self.ns.api());
        if !answer.is_ok() {
            self.course.find(|verdict| &mut verdict.failed_writes, format!("{answer:?}"));
        }
    }

    /// Waits for the rollouts that are due, and books any difference.
    fn check(&mut self, after: &str) {
        for at in 0..self.members.len() {
            let Member { path, expected, .. } = &self.members[at];
            self.book(at, self.witness.rollouts(path, *expected), after);
        }
    }

    fn book(&mut self, at: usize, seen: u64, after: &str) {
        let Member { path, expected, .. } = &mut self.members[at];
        let finding = format!("{path} has {seen} rollouts, not {expected}, after: {after}");
        for _ in seen..*expected {
            self.course.find(|verdict| &mut verdict.missed_rollouts, finding.clone());
        }
        for _ in *expected..seen {
            self.course.find(|verdict| &mut verdict.spurious_rollouts, finding.clone());
        }
        *expected = seen;
    }

    /// Once restamp has settled: the last count, and Kubernetes' own beside it.
    pub fn close_the_books(&mut self) {
        let live = |member: &Member| self.ns.workload(&member.manifest);
        let workloads: Vec<_> = self.members.iter().map(live).collect();
        workloads.iter().for_each(|workload| self.witness.catch_up(&workload.get()));
        self.check("the end");
        for (at, workload) in workloads.iter().enumerate() {
            let (revisions, changes) = (workload.rollouts(), self.members[at].expected);
            self.book(at, revisions.max(changes), "the end, by its revisions");
            self.course.count("rollouts, as template changes", changes as usize);
            self.course.count("rollouts, as Kubernetes' revisions", revisions as usize);
        }
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }
}
