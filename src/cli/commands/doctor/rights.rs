//! Whether restamp's ServiceAccount may do what restamp needs.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Check, Examined, Verdict};
use crate::{
    cluster::{api::Error, resource::Resource},
    model::{
        Name,
        change::{brake::config_map_name, bulletin},
        settings::Pin,
        source_id::SourceKind,
        text::listed,
        workload::kinds::Kinds,
    },
};

const ACCESS_REVIEWS: Resource = Resource::known("authorization.k8s.io/v1", "subjectaccessreviews");
const ACCOUNTS: Resource = Resource::known("v1", "serviceaccounts");
const DEPLOYMENTS: Resource = Resource::known("apps/v1", "deployments");
const FOR_FIRST_PODS: [(&str, Resource); 4] = [
    ("patch", Resource::PODS),
    ("create", Resource::known("v1", "pods/eviction")),
    ("list", Resource::SERVICES),
    ("list", Resource::NETWORK_POLICIES),
];
const REVIEWS_AT_ONCE: usize = 8;
const READ: &[&str] = &["get", "list", "watch"];

/// One verb on one resource, which restamp needs.
struct Right {
    verb: &'static str,
    resource: Resource,
    namespace: Option<Name>,
    name: Option<String>,
}

pub async fn check(examined: &Examined<'_>, kinds: &Kinds) -> Check {
    let account = match account(examined).await {
        Ok(Some(account)) => account,
        Ok(None) => {
            let detail = format!(
                "found no ServiceAccount of restamp's in {}; outside a cluster it has its kubeconfig's",
                examined.namespace
            );
            return Verdict::Unknown.on("rights", detail);
        }
        Err(error) => {
            return Check::unknown(
                "rights",
                &format!("look for its ServiceAccount in {}", examined.namespace),
                &error,
            );
        }
    };
    let (needed, optional) =
        (needed(examined, kinds).await, in_each_scope(examined, &FOR_FIRST_PODS));
    match tokio::try_join!(
        refused(examined, &account, &needed),
        refused(examined, &account, &optional)
    ) {
        Err(error) => Check::unknown("rights", "create subjectaccessreviews", &error),
        Ok((refused, _)) if !refused.is_empty() => Verdict::Failed
            .on("rights", format!("serviceaccount/{account} may not {}", listed(refused)))
            .fix("apply restamp's manifests or chart again, which restores its roles and bindings"),
        // An administrator may have withheld these.
        Ok((_, refused)) if !refused.is_empty() => {
            let detail = format!(
                "serviceaccount/{account} may not {}, so a change can roll with no first pod",
                listed(refused)
            );
            Verdict::Warning
                .on("rights", detail)
                .fix("set pacing.firstPod in the chart, or apply restamp's manifests again")
        }
        Ok(_) => Verdict::Ok
            .on("rights", format!("serviceaccount/{account} has what tracking and rolling need")),
    }
}

/// The rights to ConfigChanges that its ServiceAccount lacks. Empty if it has no ServiceAccount.
pub async fn refused_on_records(examined: &Examined<'_>) -> Result<Vec<String>, Error> {
    let Some(account) = account(examined).await? else { return Ok(Vec::new()) };
    let needs = ["list", "create", "patch", "delete"].map(|verb| (verb, Resource::CONFIG_CHANGES));
    refused(examined, &account, &in_each_scope(examined, &needs)).await
}

/// `None` for an installation that may pin nothing.
pub async fn check_pinning(examined: &Examined<'_>) -> Option<Check> {
    let allowed = examined.installation.as_ref()?.policy.allow_pin;
    if allowed == Pin::Off {
        return None;
    }
    let mut needs = Vec::new();
    needs.extend(
        [Resource::REPLICA_SETS, Resource::CONTROLLER_REVISIONS, Resource::REPLICATION_CONTROLLERS]
            .map(|resource| ("list", resource)),
    );
    for kind in SourceKind::STORED.into_iter().filter(|kind| allowed.covers(*kind)) {
        needs.extend(["create", "delete"].map(|verb| (verb, Resource::of_source(kind))));
    }
    if allowed.covers(SourceKind::Secret) {
        needs.extend(["list", "watch"].map(|verb| (verb, Resource::SERVICE_ACCOUNTS)));
    }
    let rights = in_each_scope(examined, &needs);
    let what = format!("--allow-pin={}", allowed.as_str());
    let lacking = async {
        let Some(account) = account(examined).await? else { return Ok(None) };
        refused(examined, &account, &rights).await.map(Some)
    };
    Some(match lacking.await {
        Err(error) => Check::unknown("pinning", "look up its ServiceAccount's rights", &error),
        Ok(None) => Verdict::Unknown.on("pinning", format!("{what}, with its kubeconfig's rights")),
        Ok(Some(refused)) if refused.is_empty() => {
            Verdict::Ok.on("pinning", format!("{what}, with the rights to make and sweep copies"))
        }
        Ok(Some(refused)) => Verdict::Failed
            .on("pinning", format!("{what}, but it may not {}", listed(refused)))
            .fix("set pin.allow in the chart, or apply manifests/pinning"),
    })
}

async fn refused(
    examined: &Examined<'_>,
    account: &str,
    rights: &[Right],
) -> Result<Vec<String>, Error> {
    let refusal = async |right: &Right| -> Result<_, Error> {
        Ok((!allows(examined, account, right).await?).then(|| right.describe()))
    };
    let answers: Vec<Option<String>> =
        stream::iter(rights).map(refusal).buffered(REVIEWS_AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

/// The namespaces that it serves, or `None` for the whole cluster.
fn scopes(examined: &Examined<'_>) -> Vec<Option<Name>> {
    examined.installation.as_ref().map_or(vec![None], |found| found.policy.scopes())
}

/// These verbs on these resources, wherever it serves.
fn in_each_scope(examined: &Examined<'_>, needs: &[(&'static str, Resource)]) -> Vec<Right> {
    let all = scopes(examined).into_iter().cartesian_product(needs.iter().cloned());
    all.map(|(namespace, (verb, resource))| Right { verb, resource, namespace, name: None })
        .collect()
}

async fn account(examined: &Examined<'_>) -> Result<Option<String>, Error> {
    let own = async |resource: &Resource| {
        examined.api.get::<Value>(&resource.object(Some(&examined.namespace), &examined.name)).await
    };
    Ok(match own(&DEPLOYMENTS).await? {
        Some(deployment) => Some(
            deployment["spec"]["template"]["spec"]["serviceAccountName"]
                .as_str()
                .unwrap_or("default")
                .into(),
        ),
        None => own(&ACCOUNTS).await?.map(|_| examined.name.to_string()),
    })
}

async fn needed(examined: &Examined<'_>, kinds: &Kinds) -> Vec<Right> {
    let mut workloads = Vec::new();
    for resource in kinds.iter().map(|kind| Resource::of_workload(kind)) {
        let is_absent = matches!(examined.api.get_bytes(&resource.root()).await, Ok(None));
        if !is_absent {
            workloads.push(resource);
        }
    }
    let mut rights = Vec::new();
    let mut need = |verbs: &[&'static str],
                    resource: &Resource,
                    namespace: Option<&Name>,
                    name: Option<&str>| {
        rights.extend(verbs.iter().map(|verb| Right {
            verb,
            resource: resource.clone(),
            namespace: namespace.cloned(),
            name: name.map(String::from),
        }))
    };
    for scope in scopes(examined) {
        let scope = scope.as_ref();
        need(
            if scope.is_some() { &["get", "watch"] } else { READ },
            &Resource::NAMESPACES,
            scope,
            scope.map(Name::as_str),
        );
        need(READ, &Resource::CONFIG_MAPS, scope, None);
        need(READ, &Resource::SECRETS, scope, None);
        for resource in &workloads {
            need(&["get", "list", "watch", "patch"], resource, scope, None);
        }
        need(&["list", "watch"], &Resource::BUDGETS, scope, None);
        need(&["list", "delete"], &Resource::PODS, scope, None);
        need(&["create"], &Resource::EVENTS, scope, None);
        need(&["create", "patch"], &Resource::LEASES, scope, Some(bulletin::LEASE));
    }
    need(&["list", "watch"], &Resource::WEBHOOKS, None, None);
    need(&["patch"], &Resource::WEBHOOKS, None, Some(&examined.name));
    let own = Some(&examined.namespace);
    need(&["get", "update"], &Resource::LEASES, own, Some(&examined.name));
    need(&["list", "watch"], &Resource::CONFIG_MAPS, own, Some(&config_map_name(&examined.name)));
    rights
}

async fn allows(examined: &Examined<'_>, account: &str, right: &Right) -> Result<bool, Error> {
    let namespace = &examined.namespace;
    let plural = right.resource.plural.as_str();
    let (resource, subresource) = plural.split_once('/').unwrap_or((plural, ""));
    let review = json!({
        "apiVersion": ACCESS_REVIEWS.api_version,
        "kind": "SubjectAccessReview",
        "spec": {
            "user": format!("system:serviceaccount:{namespace}:{account}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            "resourceAttributes": {
                "verb": right.verb,
                "group": right.resource.api_version.rsplit_once('/').map_or("", |(group, _)| group),
                "resource": resource,
                "subresource": subresource,
                "namespace": right.namespace,
                "name": right.name,
            },
        },
    });
    let answer: Value = examined.api.create(&ACCESS_REVIEWS.collection(None), &review).await?;
    Ok(answer["status"]["allowed"] == true)
}

impl Right {
    fn describe(&self) -> String {
        let place = self.namespace.as_ref().map(|namespace| format!(" in {namespace}"));
        format!("{} {}{}", self.verb, self.resource.plural, place.unwrap_or_default())
    }
}
