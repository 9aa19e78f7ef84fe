//! How a restamp is started.

use std::path::PathBuf;

use serde_json::json;

use super::{Restamp, rights};
use crate::{ControlPlane, Namespace};

const NO_FIRST_POD: &str = "--first-pod=false";
const ALLOW_PIN: &str = "--allow-pin";

#[derive(Clone)]
pub struct RestampBuilder {
    pub(super) binary: PathBuf,
    pub(super) plane: ControlPlane,
    pub(super) name: String,
    pub(super) namespaces: Vec<String>,
    pub(super) flags: Vec<(String, Option<String>)>,
    pub(super) environment: Vec<(String, String)>,
    pub(super) keeps_timeout: bool,
    server: String,
    kubeconfig: Option<PathBuf>,
    as_admin: bool,
    installs_crd: bool,
}

impl RestampBuilder {
    pub(super) fn new(binary: PathBuf, plane: &ControlPlane) -> Self {
        let builder = Self {
            binary,
            plane: plane.clone(),
            name: "restamp".to_owned(),
            namespaces: Vec::new(),
            flags: Vec::new(),
            environment: Vec::new(),
            keeps_timeout: false,
            server: plane.url().to_owned(),
            kubeconfig: None,
            as_admin: false,
            installs_crd: true,
        };
        builder
            .flag("--quiet-period", "300ms")
            .flag("--max-rollouts", "0")
            .flag("--canaries", "0")
            .flag("--log-level", "debug")
    }

    /// Confines it to these namespaces, under a name of its own, so that it can share a plane.
    pub fn only(mut self, namespaces: &[&Namespace]) -> Self {
        self.namespaces = namespaces.iter().map(|namespace| namespace.name().to_owned()).collect();
        let (name, list) = (self.plane.scratch().unique("restamp"), self.namespaces.join(","));
        self.name(&name).flag("--namespaces", &list)
    }

    /// Pacing at the product's defaults, except that canaries are trusted sooner, and that a rollout is
    /// its own trial.
    pub fn paced(self) -> Self {
        self.with_first_pods().without_first_pods()
    }

    /// Like [`Self::paced`], but a change goes to one pod first.
    pub fn with_first_pods(self) -> Self {
        let paced = self.without("--max-rollouts").without("--canaries");
        paced.flag("--canary-soak", "500ms").without(NO_FIRST_POD)
    }

    /// The product's own quiet period, cap, canaries, first pods and soak.
    pub fn with_defaults(self) -> Self {
        self.with_first_pods().without("--canary-soak").without("--quiet-period")
    }

    /// Has each rollout be its own trial, as it is for a workload that can have no first pod.
    pub fn without_first_pods(self) -> Self {
        self.switch(NO_FIRST_POD)
    }

    /// Leaves its webhook's timeout as shipped. Otherwise the kit triples it, since on a busy machine
    /// a write would now and then pass unstamped.
    pub fn with_shipped_timeout(mut self) -> Self {
        self.keeps_timeout = true;
        self
    }

    /// Lets it pin ConfigMaps and Secrets, under the shipped grant and its admission policy.
    pub fn allow_pin(self) -> Self {
        self.switch(ALLOW_PIN)
    }

    /// Runs another build.
    pub fn binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// Its `--name`, which is also its ServiceAccount's. Its own namespace is `NAME-system`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Sets a flag, replacing any earlier value.
    pub fn flag(self, flag: &str, value: &str) -> Self {
        let mut builder = self.without(flag);
        builder.flags.push((flag.to_owned(), Some(value.to_owned())));
        builder
    }

    /// Adds a flag that takes no value.
    pub fn switch(self, flag: &str) -> Self {
        let mut builder = self.without(flag);
        builder.flags.push((flag.to_owned(), None));
        builder
    }

    /// Leaves a flag at the product's default, such as one of those that the kit sets.
    pub fn without(mut self, flag: &str) -> Self {
        self.flags.retain(|(name, _)| name != flag);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Reaches the API server at this URL, such as a proxy's.
    pub fn via(mut self, url: &str) -> Self {
        self.server = url.to_owned();
        self
    }

    /// Runs with these credentials; the kit then grants nothing.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// Gives its ServiceAccount every right, in place of the shipped roles and admission policy.
    pub fn as_admin(mut self) -> Self {
        self.as_admin = true;
        self
    }

    /// As under manifests that lack the ConfigChange definition. It needs a plane of its own.
    pub fn without_crd(mut self) -> Self {
        self.installs_crd = false;
        self
    }

    /// Starts it, and waits until it is ready and the API server calls it.
    pub fn start(self) -> Restamp {
        let restamp = self.spawn();
        restamp.wait_ready();
        restamp
    }

    /// Starts it without waiting.
    pub fn spawn(mut self) -> Restamp {
        let kubeconfig = self.kubeconfig.take().unwrap_or_else(|| self.enrol());
        self.kubeconfig = Some(kubeconfig.clone());
        Restamp::launch(self, kubeconfig)
    }

    pub(super) fn own_namespace(&self) -> String {
        let given = self.flags.iter().find(|(flag, _)| flag == "--namespace");
        given
            .and_then(|(_, value)| value.clone())
            .unwrap_or_else(|| format!("{}-system", self.name))
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|(name, _)| name == flag)
    }

    fn enrol(&self) -> PathBuf {
        let namespace = self.own_namespace();
        self.plane.namespace_named(&namespace, None);
        if self.installs_crd {
            rights::install_crd(&self.plane);
        }
        // The base manifests grant nothing for these two.
        match self.as_admin || self.has("--allow-reload") || self.has("--kinds-file") {
            true => rights::grant_everything(&self.plane, &namespace, &self.name),
            false => {
                let Self { plane, name, namespaces, .. } = self;
                let is_paced = !self.flags.contains(&("--canaries".into(), Some("0".into())));
                let extras = [
                    ("base/policy-pods.yaml", is_paced && !self.has(NO_FIRST_POD)),
                    ("pinning/rbac.yaml", self.has(ALLOW_PIN)),
                    ("pinning/policy.yaml", self.has(ALLOW_PIN)),
                ];
                let extras = extras.into_iter().filter(|(_, is_used)| *is_used).map(|it| it.0);
                rights::grant_shipped(plane, &namespace, name, namespaces, extras)
            }
        }
        self.plane.wait_until_rights_apply();
        let token = self.plane.token(&namespace, &self.name);
        self.plane.write_kubeconfig(&self.server, &json!({"token": token}))
    }
}
