//! The MutatingWebhookConfiguration. A test keeps the one in manifests/ equal to this, apart from
//! its upgrade entries.

use std::sync::Arc;

use serde_json::{Value, json};

use super::managers::CLIENT_SIDE_TOOLS;
use crate::{
    cluster::{
        api::{Api, DryRun, Error},
        resource::Resource,
    },
    model::{
        names::{ENABLED, PINS, PROBE, STATUS},
        settings::Pin,
        workload::{
            kinds::{Kind, Kinds},
            tracking::Policy,
        },
    },
};

pub const TIMEOUT_SECONDS: u64 = 3;
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Controllers put these on the pods and ReplicaSets that they own.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];

/// True of a key `k` that is meant for restamp, however it is misspelt, and is not one that it writes.
const IS_SETTING: &str = "k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status|pins|copy|copy-of|copy-keys)$')";

/// The entries of the configuration, without their `clientConfig`.
pub fn webhooks(kinds: &Kinds, policy: &Policy) -> Vec<Value> {
    let entry = |name: &str, rules: Vec<Value>| {
        json!({
            "name": format!("{name}.restamp.dev"),
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore",
            "matchPolicy": "Equivalent",
            "reinvocationPolicy": "IfNeeded",
            "rules": rules,
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
        })
    };
    let within = |mut entry: Value, mut expressions: Vec<Value>| {
        if !policy.namespaces.is_empty() {
            expressions
                .push(json!({"key": NAME_LABEL, "operator": "In", "values": policy.namespaces}));
        }
        entry["namespaceSelector"] = json!({"matchExpressions": expressions});
        entry
    };
    let only_if = |mut entry: Value, expression: String| {
        entry["matchConditions"] = json!([{"name": "has-settings", "expression": expression}]);
        entry
    };

    // A write in a version that is not listed would be converted for the webhook, and could lose fields.
    let of_kind = |kind: &Arc<Kind>| {
        let mut rule = rule(&kind.group, &kind.version, &[&kind.plural]);
        rule["apiVersions"] = [&kind.version]
            .into_iter()
            .chain(&kind.newer_version)
            .map(|version| version.as_str())
            .collect();
        rule
    };
    let workloads: Vec<Value> = kinds.iter().map(of_kind).collect();
    let others = vec![
        rule("", "v1", &["configmaps", "secrets", "pods"]),
        rule("apps", "v1", &["replicasets"]),
        rule("batch", "v1", &["jobs", "cronjobs"]),
    ];
    let labelled = vec![
        json!({"key": ENABLED, "operator": "Exists"}),
        json!({"key": ENABLED, "operator": "NotIn", "values": ["false"]}),
    ];
    let unlabelled = vec![
        json!({"key": ENABLED, "operator": "DoesNotExist"}),
        json!({"key": NAME_LABEL, "operator": "NotIn", "values": ["kube-system", policy.own_namespace]}),
    ];

    let may_pin = policy.allow_pin != Pin::Off;
    let for_workloads = |name: &str| {
        let mut entry = entry(name, workloads.clone());
        entry["matchConditions"] = json!([{"name": "may-matter", "expression": may_matter()}]);
        entry["sideEffects"] = json!(if may_pin { "NoneOnDryRun" } else { "None" });
        entry
    };
    let for_advice = |name: &str| {
        let mut entry = only_if(entry(name, others.clone()), needs_advice());
        // A selector costs the API server far less than a condition, and rules out most pods.
        let absent = REVISION_LABELS.map(|key| json!({"key": key, "operator": "DoesNotExist"}));
        entry["objectSelector"] = json!({"matchExpressions": absent});
        entry
    };
    let for_pods = |name: &str| {
        let mut entry = entry(name, vec![rule("", "v1", &["pods"])]);
        entry["rules"][0]["operations"] = json!(["CREATE"]);
        let expression = format!(
            "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind != 'Job') || '{PINS}' in object.metadata.?annotations.orValue({{}})"
        );
        // Its name tells the command line what may be pinned.
        entry["matchConditions"] = json!([{"name": format!("pins-{}", policy.allow_pin.as_str()), "expression": expression}]);
        entry
    };

    let mut probe = entry("probe", vec![rule("coordination.k8s.io", "v1", &["leases"])]);
    probe["rules"][0]["operations"] = json!(["CREATE"]);
    probe["objectSelector"] = json!({"matchLabels": {PROBE: policy.installation}});

    let mut entries = vec![
        within(for_workloads("workloads"), labelled.clone()),
        within(for_advice("advice"), labelled.clone()),
        only_if(entry("namespaces", vec![rule("", "v1", &["namespaces"])]), has_settings()),
        probe,
    ];
    if policy.unlabelled_opt_in {
        entries.push(within(for_workloads("unlabelled"), unlabelled.clone()));
        entries.push(within(for_advice("unlabelled-advice"), unlabelled.clone()));
    }
    if may_pin {
        entries.push(within(for_pods("pods"), labelled));
        if policy.unlabelled_opt_in {
            entries.push(within(for_pods("unlabelled-pods"), unlabelled));
        }
    }
    entries
}

fn rule(group: &str, version: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE", "UPDATE"], "resources": resources})
}

/// Keeps restamp out of an UPDATE that it would leave alone, such as of a label or a replica count.
///
/// Only the kinds of `apps` are known to have their templates at `spec.template`. An apply always
/// arrives, since a condition cannot see whether the namespace asks for `with-apply`. So does any
/// write while a change waits: a later webhook may change the template, and the API server calls
/// again only those that it has called.
fn may_matter() -> String {
    let tools = CLIENT_SIDE_TOOLS.map(|tool| format!("'{tool}'")).join(", ");
    format!(
        "oldObject == null || request.resource.group != 'apps' || \
         object.metadata.?annotations != oldObject.metadata.?annotations || \
         object.spec.template != oldObject.spec.template || \
         object.metadata.?annotations[?'{STATUS}'].orValue('').contains('\"waiting\"') || \
         object.metadata.?labels.orValue({{}}).exists(k, k.matches('(?i)^restamp[./]')) || \
         has(request.options.fieldManager) && (request.options.fieldManager in [{tools}] || \
         object.metadata.?managedFields.orValue([]).exists(e, e.operation == 'Apply' && \
         e.manager == request.options.fieldManager))"
    )
}

fn has_settings() -> String {
    format!(
        "[object.metadata.?annotations, object.metadata.?labels].exists(m, m.orValue({{}}).exists(k, {IS_SETTING}))"
    )
}

/// Keeps restamp out of the write path of every pod and source that has nothing to be warned of.
fn needs_advice() -> String {
    let maps = "object.metadata.?annotations, object.?spec.?template.?metadata.?annotations, \
                object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations";
    format!(
        "!has(object.spec) ? {} : !has(object.metadata.ownerReferences) && [{maps}].exists(m, m.orValue({{}}).exists(k, {IS_SETTING} || k.contains('reloader.stakater.com/')))",
        has_settings()
    )
}

pub fn probe_answer(name: &str) -> String {
    format!("the webhook {name} is reachable")
}

/// Whether the API server calls, trusts and hears the webhook of this name. It writes nothing.
pub async fn probe(api: &Api, name: &str) -> Result<bool, Error> {
    let metadata = json!({"generateName": "restamp-probe-", "annotations": {PROBE: name}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    let answer = api.dry_create(&Resource::NAMESPACES.collection(None), &namespace).await;
    if is_answered(&answer, name) { Ok(true) } else { answer.result.map(|()| false) }
}

/// The same question for restamp's own account, which may create no Namespace. Its policy denies
/// this Lease, after the webhook has answered.
pub async fn probe_with_lease(api: &Api, namespace: &str, name: &str) -> DryRun {
    let metadata = json!({"generateName": "restamp-probe-", "labels": {PROBE: name}, "annotations": {PROBE: name}});
    let lease =
        json!({"apiVersion": Resource::LEASES.api_version, "kind": "Lease", "metadata": metadata});
    api.dry_create(&Resource::LEASES.collection(Some(namespace)), &lease).await
}

/// Whether the webhook of this name answered a probe.
pub fn is_answered(probe: &DryRun, name: &str) -> bool {
    probe.warnings.iter().any(|warning| warning.contains(&probe_answer(name)))
}
