//! Finding a workload's pods. Its selector only narrows the list; owner UIDs decide.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    cluster::{
        api::{Api, Error},
        resource::{Resource, escaped},
    },
    model::{json::Lenient, workload::pod::Pod},
};

const PODS: Resource = Resource::known("v1", "pods");
/// The kinds that stand between a workload and its pods.
static GO_BETWEENS: [(&str, Resource); 2] = [
    ("ReplicaSet", Resource::known("apps/v1", "replicasets")),
    ("ReplicationController", Resource::known("v1", "replicationcontrollers")),
];

pub fn path(pod: &Pod) -> String {
    PODS.object(Some(pod.namespace()), pod.name())
}

/// Those that are not on their way out, highest ordinal first, or why they cannot be told.
pub async fn owned_by(
    api: &Api,
    workload: &Value,
) -> Result<Result<Vec<Pod>, &'static str>, Error> {
    let Some(selector) = selector(&workload["spec"]["selector"]) else {
        return Ok(Err("it has no spec.selector to find its pods by"));
    };
    let (namespace, uid) = (workload["metadata"]["namespace"].text(), &workload["metadata"]["uid"]);
    let mut is_ours = BTreeMap::from([(uid.text().to_owned(), true)]);
    let (mut owned, mut has_strangers) = (Vec::new(), false);
    for pod in list(api, namespace, &selector).await? {
        let owner = controller(&pod.0);
        let owner_uid = owner["uid"].text().to_owned();
        if !is_ours.contains_key(&owner_uid) {
            is_ours.insert(owner_uid.clone(), owner_of(api, namespace, owner).await? == *uid);
        }
        if is_ours[&owner_uid] {
            owned.push(pod);
        } else {
            has_strangers = true;
        }
    }
    // A template that something else runs, such as a Rollout's workloadRef, only works by its stamp.
    if owned.is_empty() && has_strangers && workload["spec"]["replicas"] == 0 {
        return Ok(Err("the pods that match it belong to something else"));
    }
    owned.sort_by(|a, b| (b.name().len(), b.name()).cmp(&(a.name().len(), a.name())));
    Ok(Ok(owned))
}

async fn list(api: &Api, namespace: &str, selector: &str) -> Result<Vec<Pod>, Error> {
    let first = format!(
        "{}?limit=250&labelSelector={}",
        PODS.collection(Some(namespace)),
        escaped(selector)
    );
    let (mut pods, mut path) = (Vec::new(), first.clone());
    loop {
        let mut page: Value = api.get(&path).await?.ok_or(Error::Malformed)?;
        for item in page["items"].as_array_mut().into_iter().flatten() {
            item["metadata"]["managedFields"].take();
            let pod = Pod(item.take());
            if !pod.is_leaving() {
                pods.push(pod);
            }
        }
        match page["metadata"]["continue"].text() {
            "" => return Ok(pods),
            token => path = format!("{first}&continue={}", escaped(token)),
        }
    }
}

fn controller(object: &Value) -> &Value {
    let owners = object["metadata"]["ownerReferences"].items();
    owners.iter().find(|owner| owner["controller"].is_true()).unwrap_or(&Value::Null)
}

/// The UID of whatever controls a pod's owner, or null.
async fn owner_of(api: &Api, namespace: &str, owner: &Value) -> Result<Value, Error> {
    let is_named = |(kind, resource): &&(&str, Resource)| {
        owner["kind"] == *kind && owner["apiVersion"] == *resource.api_version
    };
    let Some((_, resource)) = GO_BETWEENS.iter().find(is_named) else { return Ok(Value::Null) };
    let object: Option<Value> =
        api.get(&resource.object(Some(namespace), owner["name"].text())).await?;
    let object = object.filter(|object| object["metadata"]["uid"] == owner["uid"]);
    Ok(object.map(|object| controller(&object)["uid"].clone()).unwrap_or_default())
}

/// Takes a label selector, or a DeploymentConfig's plain map. Expressions are left to the UIDs.
fn selector(selector: &Value) -> Option<String> {
    selector.as_object()?;
    let labels = selector["matchLabels"].pairs().chain(selector.pairs());
    Some(labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
}
