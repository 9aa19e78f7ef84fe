//! The chart, installed by Helm on a real API server.

use std::sync::LazyLock;

use restamp_testkit::{
    Api, ControlPlane, ControlPlaneBuilder, Namespace, Object, Value, json, path, repository, run,
    tool, wait_until,
};

use crate::chart::{self, text};

/// The API server dials a webhook's Service, so Services must have loopback addresses.
pub fn plane_builder() -> ControlPlaneBuilder {
    ControlPlane::builder().api_server_flag("--service-cluster-ip-range=127.96.0.0/16")
}

/// A plane on which no restamp and no controller ever runs.
pub fn idle_plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
        let plane = plane_builder().without_controller_manager().start();
        // Otherwise two tests that install at the same moment would both claim it.
        let definition = repository().join("manifests/base/crd.yaml");
        plane.kubectl(&["apply", "--filename", definition.to_str().unwrap()]).ok();
        plane
    });
    &PLANE
}

pub fn webhook_configuration(plane: &ControlPlane, name: &str) -> Object {
    let kind = "MutatingWebhookConfiguration";
    Object::at(plane, path("admissionregistration.k8s.io/v1", kind, "", name))
}

pub struct Installation {
    pub name: String,
    /// restamp's own, which enforces the restricted profile.
    pub home: Namespace,
}

impl Installation {
    pub fn new(plane: &ControlPlane, values: &Value) -> Self {
        let name = plane.scratch().unique("restamp");
        let home = plane.namespace_named(&format!("{name}-system"), None);
        home.object().label("pod-security.kubernetes.io/enforce", "restricted");
        let installation = Self { name, home };
        installation.install(values);
        installation
    }

    pub fn install(&self, values: &Value) {
        self.upgrade(values, &[]);
        wait_until("its rights to take effect", || {
            self.may("get", "configmaps", self.home.name(), &self.own("pause"))
        });
    }

    pub fn upgrade(&self, values: &Value, flags: &[&str]) {
        let mut helm = self.plane().command(tool("helm"));
        helm.args(["upgrade", "--install", &self.name]).arg(chart::path());
        helm.args(["--namespace", self.home.name(), "--values=-"]).args(flags);
        run(helm.arg(format!("--set=fullnameOverride={}", self.name)), &values.to_string()).ok();
    }

    pub fn uninstall(&self) {
        let mut helm = self.plane().command(tool("helm"));
        run(helm.args(["uninstall", &self.name, "--namespace", self.home.name()]), "").ok();
    }

    pub fn plane(&self) -> &ControlPlane {
        self.home.plane()
    }

    /// The name of one of its objects.
    pub fn own(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.home.name(), self.name)
    }

    /// A client with its account's token.
    pub fn api(&self) -> Api {
        self.plane().api().with_token(&self.plane().token(self.home.name(), &self.name))
    }

    pub fn webhooks(&self) -> Object {
        webhook_configuration(self.plane(), &self.name)
    }

    pub fn pod_template(&self) -> Value {
        self.home.list("apps/v1", "Deployment")[0]["spec"]["template"].clone()
    }

    /// Asks the authorizer. `resource` is written `plural[.group][/subresource]`.
    pub fn may(&self, verb: &str, resource: &str, namespace: &str, name: &str) -> bool {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": self.user(), "resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                "namespace": namespace, "name": name,
            }},
        });
        self.plane().api().create(&review).ok()["status"]["allowed"] == true
    }
}

/// Defines a kind, given as a row of the chart's `kinds`, with a schema that takes anything.
pub fn define_kind(plane: &ControlPlane, row: &Value) {
    let [group, version, kind, plural] =
        ["group", "version", "kind", "plural"].map(|field| text(&row[field]));
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    plane.ensure(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    }));
    wait_until("the kind to be served", || {
        plane.api().get(&format!("/apis/{group}/{version}/{plural}")).is_ok()
    });
}
