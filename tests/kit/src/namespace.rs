//! One test's corner of a cluster.

use std::{sync::OnceLock, thread};

use serde_json::{Value, json};

use crate::{
    Api, COPY, ControlPlane, ENABLED, Event, LEDGER, Object, Output, Source, Workload, config_map,
    deployment, path, path_of,
    process::{read_log, tail},
    secret, until_not_overtaken, wait_until,
};

/// It is left behind when dropped: deleting a namespace costs more than most tests do.
pub struct Namespace {
    plane: ControlPlane,
    name: String,
    sentinel: OnceLock<(Workload, [Source; 2])>,
}

impl Namespace {
    pub(crate) fn create_in(plane: &ControlPlane, name: &str, enabled: Option<&str>) -> Self {
        let labels = enabled.map(|value| json!({ENABLED: value}));
        let metadata = json!({"name": name, "labels": labels});
        plane.ensure(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        // Pods are refused until it exists, and their controllers would then back off.
        let account = json!({"namespace": name, "name": "default"});
        plane.ensure(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
        Self { plane: plane.clone(), name: name.to_owned(), sentinel: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    pub fn api(&self) -> &Api {
        self.plane.api()
    }

    /// The Namespace object. restamp and the API server each see a change to it a little later,
    /// and in no order with other writes. So label it before restamp starts, or follow that with
    /// [`wait_admitting`](crate::Restamp::wait_admitting), and use [`Self::configure`] for a setting.
    pub fn object(&self) -> Object {
        Object::at(&self.plane, path("v1", "Namespace", "", &self.name))
    }

    /// Sets or removes an annotation, and returns once the restamp that serves it has seen that.
    ///
    /// The same write has restamp ignore a made-up source, which shows in the ledger of a dry run.
    #[track_caller]
    pub fn configure<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        const IGNORE: &str = "restamp.dev/ignore";
        assert_ne!(key, IGNORE, "`configure` uses that setting itself");
        let marker = format!("configmap/{}", self.plane.scratch().unique("marker"));
        let annotations = json!({key: value.into(), IGNORE: marker});
        self.object().patch(json!({"metadata": {"annotations": annotations}}));
        let probe = deployment("probe").env_from(&format!("{marker}?"));
        let probe = self.place(probe.annotation(ENABLED, "true"));
        wait_until(&format!("restamp to see {key} on {}", self.name), || {
            let admitted = self.api().dry_run().create(&probe).ok();
            let ledger = admitted["metadata"]["annotations"][LEDGER].as_str();
            ledger.is_some_and(|ledger| ledger.contains(&format!(r#""{marker}":"ignored""#)))
        });
        self.object().annotate(IGNORE, None);
    }

    /// `manifest`, placed in this namespace but not sent.
    pub fn place(&self, manifest: impl Into<Value>) -> Value {
        let mut object = manifest.into();
        object["metadata"]["namespace"] = self.name.as_str().into();
        object
    }

    /// Creates a workload and waits for its first revision, or creates any other object.
    #[track_caller]
    pub fn create(&self, manifest: impl Into<Value>) -> Workload {
        let object = self.place(manifest);
        self.api().create(&object).ok();
        let created = self.workload(object.clone());
        if self.plane.makes_revisions(&object) {
            created.wait_until_observed();
        }
        created
    }

    /// A handle on the workload that `manifest` names, however it gets created.
    pub fn workload(&self, manifest: impl Into<Value>) -> Workload {
        Workload(Object::at(&self.plane, path_of(&self.place(manifest))))
    }

    #[track_caller]
    pub fn create_source(&self, manifest: impl Into<Value>) -> Source {
        Source(self.create(manifest).0)
    }

    /// A handle on the ConfigMap or Secret that `manifest` names, however it gets created.
    pub fn source(&self, manifest: impl Into<Value>) -> Source {
        Source(self.workload(manifest).0)
    }

    #[track_caller]
    pub fn config_map(&self, name: &str, data: &[(&str, &str)]) -> Source {
        self.create_source(config_map(name, data))
    }

    #[track_caller]
    pub fn secret(&self, name: &str, data: &[(&str, &str)]) -> Source {
        self.create_source(secret(name, data))
    }

    pub fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.api().list(&path(api_version, kind, &self.name, ""))
    }

    /// The ConfigMaps and Secrets that restamp has made for pinned pods.
    pub fn copies(&self) -> Vec<Value> {
        let of_kind = |kind| {
            self.api().list(&format!("{}?labelSelector={COPY}", path("v1", kind, &self.name, "")))
        };
        ["ConfigMap", "Secret"].into_iter().flat_map(of_kind).collect()
    }

    /// restamp's Events here.
    pub fn events(&self) -> Vec<Event> {
        Event::list(self.api(), &self.name, "")
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Output {
        self.plane.kubectl_with_input(&[&["--namespace", &self.name], arguments].concat(), input)
    }

    /// Has kubectl write `manifests`, and fails if it does.
    #[track_caller]
    pub fn kubectl_write(&self, verb: &[&str], manifests: &str) {
        let arguments = [verb, &["--filename=-"]].concat();
        until_not_overtaken(|| self.kubectl_with_input(&arguments, manifests)).ok();
    }

    /// Waits for each workload to reach its count of rollouts, and checks that it stops there.
    #[track_caller]
    pub fn expect_rollouts(&self, expected: &[(&Workload, u64)]) {
        for (workload, count) in expected {
            workload.wait_for_rollouts(*count);
        }
        self.settle();
        for (workload, count) in expected {
            assert_eq!(workload.rollouts(), *count, "rollouts of {}", workload.path());
        }
    }

    /// Returns once restamp has dealt with every earlier change here: the barrier to put before
    /// asserting that something did *not* happen.
    ///
    /// A Deployment named `sentinel` is stamped through a Secret and then through a ConfigMap. Each
    /// watch delivers in order, and the sentinel's quiet periods start after everyone else's, so
    /// the barrier covers every workload whose quiet period is the namespace's or shorter.
    #[track_caller]
    pub fn settle(&self) {
        let (sentinel, sources) = self.sentinel.get_or_init(|| {
            let sources = [self.secret("sentinel", &[]), self.config_map("sentinel", &[])];
            let manifest = deployment("sentinel").replicas(0).annotation(ENABLED, "true");
            // Paused, it gets no ReplicaSets, which would be half of what a barrier costs.
            let manifest = manifest.merge(json!({"spec": {"paused": true}}));
            let manifest = manifest.annotation("restamp.dev/pin", "off");
            let manifest = manifest.env_from("secret/sentinel").volume("configmap/sentinel");
            (self.create(manifest), sources)
        });
        sentinel.wait_for_ledger();
        for source in sources {
            let before = sentinel.stamp();
            source.set("round", &self.plane.scratch().unique("round"));
            wait_until("the sentinel's stamp to move", || sentinel.stamp() != before);
        }
    }

    /// [`Self::settle`], and then the write that follows the check of the sentinel's pods, some
    /// seconds later: the barrier to put before asserting that restamp makes no request at all.
    #[track_caller]
    pub fn settle_and_confirm(&self) {
        self.settle();
        let (sentinel, _) = self.sentinel.get().expect("settling makes the sentinel");
        sentinel.wait_until_confirmed();
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        for log in self.plane.restamp_logs().lock().iter() {
            let text = read_log(log);
            let ours: Vec<_> = text.lines().filter(|line| line.contains(&self.name)).collect();
            if !ours.is_empty() {
                eprintln!("--- {} on {}\n{}", log.display(), self.name, tail(&ours.join("\n"), 40));
            }
        }
    }
}
