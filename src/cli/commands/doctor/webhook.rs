//! Whether the API server knows, trusts and reaches the webhook.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::Value;

use super::{Check, Examined, Verdict};
use crate::{
    cli::output::when,
    cluster::{
        api::{Error, with_query},
        resource::{Resource, escaped},
    },
    model::{json::Lenient, source::certificate},
    webhook::{paths, registration::probe},
};

const ENDPOINT_SLICES: Resource = Resource::known("discovery.k8s.io/v1", "endpointslices");

/// `refusal` is why the webhook configurations could not be read.
pub async fn check(examined: &Examined<'_>, refusal: Option<&Error>) -> Vec<Check> {
    let webhook = examined.installation.as_ref().and_then(|found| found.webhook("workloads"));
    let (client, name) =
        (webhook.map_or(&Value::Null, |webhook| &webhook["clientConfig"]), &examined.name);
    let registered = match (webhook, refusal) {
        (_, Some(error)) => {
            Check::unknown("registered", "read mutatingwebhookconfigurations", error)
        }
        (Some(_), _) => Verdict::Ok.on(
            "registered",
            format!("mutatingwebhookconfiguration/{name}, at {}", address(client)),
        ),
        (None, None) => {
            let missing = Verdict::Failed
                .on("registered", "there is no MutatingWebhookConfiguration of restamp's");
            return vec![
                missing.fix("install restamp (docs/install.md); --observe registers none"),
            ];
        }
    };
    let answer = probe(examined.api, name).await;
    let trusted = match (&answer, webhook) {
        (Ok(true), _) => Some(Verdict::Ok.on("trusted", "the API server accepts its certificate")),
        (_, Some(_)) => Some(trust(examined, client).await),
        (_, None) => None,
    };
    let is_distrusted = trusted.as_ref().is_some_and(|check| check.result == Verdict::Failed);
    let can_be_probed =
        examined.installation.as_ref().is_none_or(|found| found.webhook("namespaces").is_some());
    let reachable = match answer {
        Ok(true) => Verdict::Ok.on("reachable", "it answered a dry run"),
        Err(error) => Check::unknown("reachable", "create a namespace as a dry run", &error),
        Ok(false) if !can_be_probed => Verdict::Unknown.on(
            "reachable",
            "its entry namespaces.restamp.dev, which answers the probe, is missing",
        ),
        Ok(false) if is_distrusted => {
            Verdict::Unknown.on("reachable", "it cannot be called until it is trusted")
        }
        Ok(false) => Verdict::Failed
            .on("reachable", "it did not answer a dry run, so writes pass unstamped")
            .fix(why_unreachable(examined, client).await),
    };
    let open = examined.installation.as_ref().filter(|found| paths::is_open(&found.configuration));
    let callers = open.map(|_| {
        Verdict::Warning
            .on("callers", "it answers any caller, since its configuration names the path /mutate")
            .fix("apply this release's manifests, and let the rollout of restamp's pods finish")
    });
    [Some(registered), trusted, Some(reachable), callers].into_iter().flatten().collect()
}

/// Without the path, which is secret.
fn address(client: &Value) -> String {
    let service = &client["service"];
    let in_cluster =
        || format!("service/{} in {}", service["name"].text(), service["namespace"].text());
    client["url"].as_str().map_or_else(in_cluster, |url| paths::split_url(url).0.into())
}

/// What can be told without an answer from it.
async fn trust(examined: &Examined<'_>, client: &Value) -> Check {
    let certificates = |encoded: &Value| {
        pem::parse_many(BASE64_STANDARD.decode(encoded.text()).unwrap_or_default())
            .unwrap_or_default()
    };
    let bundle = certificates(&client["caBundle"]);
    let failed = |detail: String| {
        let fix = "restamp, or your CA injector, keeps caBundle up to date: check that it runs, and that no tool reverts the field";
        Verdict::Failed.on("trusted", detail).fix(format!("{fix}; see {}", examined.logs()))
    };
    let Some(expires) =
        bundle.iter().filter_map(|ca| certificate::expiry(pem::encode(ca).as_bytes())).max()
    else {
        return failed("its caBundle holds no certificate".into());
    };
    if expires < Timestamp::now() {
        return failed(format!("its caBundle expired {}", when(expires, false)));
    }
    let secret = format!("{}-tls", examined.name);
    let found = examined
        .api
        .get::<Value>(&Resource::SECRETS.object(Some(&examined.namespace), &secret))
        .await;
    let own = certificates(&found.ok().flatten().unwrap_or_default()["data"]["ca.crt"]);
    if own.is_empty() {
        let detail = "its caBundle is in date, and its own CA could not be read to compare";
        return Verdict::Unknown.on("trusted", detail);
    }
    if own.iter().any(|ca| bundle.iter().any(|trusted| trusted.contents() == ca.contents())) {
        return Verdict::Ok.on("trusted", format!("its caBundle holds the CA of secret/{secret}"));
    }
    failed(format!("its caBundle lacks the CA of secret/{secret}"))
}

async fn why_unreachable(examined: &Examined<'_>, client: &Value) -> String {
    let Some(service) = client["service"]["name"].as_str() else {
        return format!(
            "start restamp, and let the API server reach {}",
            client["url"].as_str().map_or("it", |url| paths::split_url(url).0)
        );
    };
    let namespace = client["service"]["namespace"].text();
    let selector =
        format!("labelSelector={}", escaped(&format!("kubernetes.io/service-name={service}")));
    let slices = examined
        .api
        .get::<Value>(&with_query(&ENDPOINT_SLICES.collection(Some(namespace)), &selector))
        .await;
    let has_ready_pod = |slices: &Value| {
        let mut endpoints =
            slices["items"].items().iter().flat_map(|slice| slice["endpoints"].items());
        endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false)
    };
    match slices.ok().flatten().as_ref().map(has_ready_pod) {
        Some(false) => format!("service/{service} has no ready pod; see kubectl get pods -n {namespace}, and {}", examined.logs()),
        _ => "let the API server reach restamp's pods on their webhook port: check firewalls and NetworkPolicies".into(),
    }
}
