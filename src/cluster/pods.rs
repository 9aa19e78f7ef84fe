//! What restamp does to single pods, for a first pod or an eviction. Each request names the pod's uid.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    api::{Api, Error, JSON, Patch},
    resource::{Resource, escaped},
    watch::list,
};
use crate::model::{
    json::{Lenient, parse_object},
    names::{ASIDE, TEMPLATE_HASH},
    workload::{
        Workload,
        pod::{Pod, PodId, Removal},
    },
};

/// A kubelet may write a pod between its being read and patched.
const ATTEMPTS: usize = 5;

/// Whatever selects pods by `pod-template-hash` would lose the one that is aside.
const SELECTORS: [(Resource, &str); 3] = [
    (Resource::SERVICES, "Service"),
    (Resource::NETWORK_POLICIES, "NetworkPolicy"),
    (Resource::BUDGETS, "PodDisruptionBudget"),
];

/// Disruption budgets hold, and refuse with HTTP 429. A pod that is gone or has changed gives 404 or 409.
pub async fn evict(api: &Api, namespace: &str, removal: &Removal) -> Result<(), Error> {
    let pod = &removal.pod;
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": namespace},
        "deleteOptions": {"preconditions": removal.preconditions()},
    });
    let path = Resource::PODS.object(Some(namespace), &pod.name);
    api.create::<Value>(&format!("{path}/eviction"), &eviction).await.map(drop)
}

/// Returns why that would do harm, if it would. The pod is then left as it is.
pub async fn set_aside(
    api: &Api,
    deployment: &Workload,
    id: &PodId,
    after: Timestamp,
) -> Result<Option<String>, Error> {
    let namespace = &deployment.id.namespace;
    for (resource, kind) in SELECTORS {
        let mut found = None;
        let look = |json: &[u8]| {
            let object = parse_object(json).unwrap_or_default();
            if object["spec"].to_string().contains(&format!("\"{TEMPLATE_HASH}\"")) {
                found = Some(object["metadata"]["name"].text().to_owned());
            }
        };
        let path = format!("{}?resourceVersion=0", resource.collection(Some(namespace)));
        list(api, &path, JSON, look).await?;
        if let Some(name) = found {
            return Ok(Some(format!("the {kind} {name} selects pods by {TEMPLATE_HASH}")));
        }
    }
    let Some(pod) = read(api, namespace, id).await?.filter(|pod| !pod.is_aside()) else {
        return Ok(None);
    };
    match pod.set_aside(deployment, after) {
        Ok(patch) => send(api, &pod, &patch).await.map(|()| None),
        Err(why) => Ok(Some(why.into())),
    }
}

/// The pods that are aside in a namespace, or with `None` in all.
pub async fn aside(api: &Api, namespace: Option<&str>) -> Result<Vec<Pod>, Error> {
    select(api, namespace, &format!("labelSelector={}", escaped(ASIDE))).await
}

/// Returns a pod to its ReplicaSet, which then deletes the one that stood in for it.
pub async fn give_back(api: &Api, mut pod: Pod) -> Result<(), Error> {
    let (namespace, id) = (pod.namespace().to_owned(), pod.id());
    let hash = pod.0["metadata"]["labels"][ASIDE].text();
    let query = format!("labelSelector={}", escaped(&format!("{TEMPLATE_HASH}={hash}")));
    let others = select(api, Some(&namespace), &query).await?;
    let extra = others.iter().filter(|it| it.stands_in_for(&pod)).min_by_key(|it| it.created());
    if let Some(extra) = extra {
        make_cheapest(api, extra).await?;
    }
    for _ in 1..ATTEMPTS {
        match send(api, &pod, &pod.give_back()).await {
            Err(error) if error.is(409) || error.is(404) => {}
            result => return result,
        }
        match read(api, &namespace, &id).await?.filter(Pod::is_aside) {
            Some(fresh) => pod = fresh,
            None => return Ok(()),
        }
    }
    send(api, &pod, &pod.give_back()).await
}

/// Makes a pod the first that its ReplicaSet deletes. A refusal is no error: the ReplicaSet then
/// prefers a pod that is not ready, shares its node, or is newer.
pub async fn make_cheapest(api: &Api, pod: &Pod) -> Result<(), Error> {
    if pod.deletion_cost() == i32::MIN {
        return Ok(());
    }
    match send(api, pod, &pod.make_cheapest()).await {
        Err(Error::Status { code: 400..=428, .. }) => Ok(()),
        result => result,
    }
}

async fn send(api: &Api, pod: &Pod, patch: &Value) -> Result<(), Error> {
    let path = Resource::PODS.object(Some(pod.namespace()), pod.name());
    api.patch(&path, Patch::Merge, patch).await.map(drop)
}

/// It lists, since restamp has no right to get a pod.
pub async fn read(api: &Api, namespace: &str, id: &PodId) -> Result<Option<Pod>, Error> {
    let query = format!("fieldSelector={}", escaped(&format!("metadata.name={}", id.name)));
    let found = select(api, Some(namespace), &query).await?;
    Ok(found.into_iter().find(|pod| pod.uid() == id.uid))
}

async fn select(api: &Api, namespace: Option<&str>, query: &str) -> Result<Vec<Pod>, Error> {
    let (path, mut found) =
        (format!("{}?{query}", Resource::PODS.collection(namespace)), Vec::new());
    list(api, &path, JSON, |json| found.extend(parse_object(json).map(Pod))).await?;
    Ok(found)
}
