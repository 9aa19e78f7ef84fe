//! What most tests here start from.

use restamp_testkit::{
    ControlPlane, Namespace, Object, Pair, Proxy, Restamp, RestampBuilder, Source, Workload,
    deployment, path, wait_until,
};

use crate::BINARY;

/// A namespace, and how to run a restamp that is confined to it.
pub fn namespace() -> (Namespace, RestampBuilder) {
    let ns = ControlPlane::shared().namespace();
    let options = Restamp::builder(BINARY, ns.plane()).only(&[&ns]);
    (ns, options)
}

pub fn behind_proxy(options: RestampBuilder) -> (Restamp, Proxy) {
    let proxy = Proxy::start(ControlPlane::shared());
    (options.via(proxy.url()).start(), proxy)
}

pub fn pair(options: &RestampBuilder) -> Pair {
    Pair::start(ControlPlane::shared(), |_| options.clone())
}

/// A ConfigMap and a Deployment that reads it, both called `name`.
pub fn app(ns: &Namespace, name: &str) -> (Source, Workload) {
    let config = ns.config_map(name, &[("level", "info")]);
    (config, ns.create(deployment(name).replicas(0).env_from(&format!("configmap/{name}"))))
}

/// How many times restamp has asked to change this workload.
pub fn writes_to(restamp: &Restamp, workload: &Workload) -> usize {
    let requests = restamp.requests();
    requests.iter().filter(|r| r.is_write() && r.uri.starts_with(workload.path())).count()
}

/// Its Secret `NAME-key` or `NAME-tls`.
pub fn own_secret(restamp: &Restamp, suffix: &str) -> Object {
    let name = format!("{}-{suffix}", restamp.name());
    Object::at(restamp.plane(), path("v1", "Secret", &restamp.namespace(), &name))
}

pub fn registration(restamp: &Restamp) -> Object {
    let (version, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    Object::at(restamp.plane(), path(version, kind, "", restamp.name()))
}

#[track_caller]
pub fn wait_until_back(plane: &ControlPlane, object: &Object) {
    wait_until("it to be put back", || plane.api().get(object.path()).is_ok());
}

#[track_caller]
pub fn wait_for_metric(restamp: &Restamp, name: &str, labels: &[(&str, &str)], at_least: f64) {
    wait_until(&format!("{name}{labels:?} to reach {at_least}"), || {
        restamp.metrics().sum(name, labels) >= at_least
    });
}
