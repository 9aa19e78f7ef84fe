//! Somebody else's mutating webhook, such as a sidecar injector.

use std::sync::Arc;

use axum::body::Body;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::{
    ControlPlane, Namespace, deployment, path_of,
    server::{HangUp, Server},
    wait_until,
};

const PROBE: &str = "mutator-probe";

/// The API server calls webhooks in the order of their configurations' names.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// Even before the guards of the shipped policies.
    First,
    BeforeRestamp,
    AfterRestamp,
}

/// Unregisters on drop.
pub struct Mutator {
    plane: ControlPlane,
    registration: String,
    _server: Server,
}

impl Mutator {
    /// Passes every Deployment, StatefulSet and DaemonSet written in `namespace` through `mutate`.
    /// Returns once the API server calls it.
    pub fn start(
        namespace: &Namespace,
        order: Order,
        mutate: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        Self::register(namespace, order, &[], move |object, _| mutate(object))
    }

    /// Like [`Self::start`], for pods and sources too. `mutate` is also given the old object, or null.
    pub fn comparing(
        namespace: &Namespace,
        order: Order,
        mutate: impl Fn(&mut Value, &Value) + Send + Sync + 'static,
    ) -> Self {
        let core = ["pods", "pods/ephemeralcontainers", "configmaps", "secrets"];
        Self::register(namespace, order, &core, mutate)
    }

    /// After restamp, adds a sidecar to each new pod, which mounts all of its first volume at `/all`.
    pub fn mounting_whole_volume(namespace: &Namespace) -> Self {
        Self::comparing(namespace, Order::AfterRestamp, |object, old| {
            if object["kind"] == "Pod" && old.is_null() {
                let containers = object["spec"]["containers"].as_array_mut().expect("containers");
                let mount =
                    json!({"name": containers[0]["volumeMounts"][0]["name"], "mountPath": "/all"});
                containers
                    .push(json!({"name": "sidecar", "image": "sidecar", "volumeMounts": [mount]}));
            }
        })
    }

    fn register(
        namespace: &Namespace,
        order: Order,
        core_resources: &[&str],
        mutate: impl Fn(&mut Value, &Value) + Send + Sync + 'static,
    ) -> Self {
        let resources = [&["deployments", "statefulsets", "daemonsets"], core_resources].concat();
        let plane = namespace.plane().clone();
        let mutate = Arc::new(mutate);
        let server =
            Server::start(plane.authority(), move |request| answer(request, mutate.clone()));
        let stem = match order {
            Order::First => "0---mutator",
            Order::BeforeRestamp => "0000-mutator",
            Order::AfterRestamp => "z-mutator",
        };
        let registration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": plane.scratch().unique(stem)},
            "webhooks": [{
                "name": "mutator.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": server.url, "caBundle": BASE64.encode(plane.authority().pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name()}},
                "rules": [{
                    "apiGroups": ["", "apps"],
                    "apiVersions": ["v1"],
                    "resources": resources,
                    "operations": ["CREATE", "UPDATE"],
                }],
            }],
        });
        plane.api().create(&registration).ok();
        let probe = namespace.place(deployment(PROBE));
        wait_until("the API server to call the second webhook", || {
            plane.api().dry_run().create(&probe).body["metadata"]["labels"][PROBE].is_string()
        });
        Self { plane, registration: path_of(&registration), _server: server }
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        let _ = self.plane.api().delete(&self.registration);
    }
}

async fn answer(
    request: Request<Incoming>,
    mutate: Arc<impl Fn(&mut Value, &Value)>,
) -> Result<Response<Body>, HangUp> {
    let mut review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
    let mut object = review["request"]["object"].take();
    if object["metadata"]["name"] == PROBE {
        object["metadata"]["labels"] = json!({PROBE: "seen"});
    } else {
        mutate(&mut object, &review["request"]["oldObject"]);
    }
    let patch: Vec<_> = ["metadata", "spec"]
        .into_iter()
        .filter(|field| object[field].is_object())
        .map(|field| json!({"op": "replace", "path": format!("/{field}"), "value": object[field]}))
        .collect();
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": true,
        "patchType": "JSONPatch",
        "patch": BASE64.encode(json!(patch).to_string()),
    });
    let review =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(Response::builder()
        .header(CONTENT_TYPE, "application/json")
        .body(review.to_string().into())?)
}
