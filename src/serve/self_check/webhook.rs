//! Whether the API server reaches the webhook.

use serde_json::Value;

use super::Checker;
use crate::{
    cluster::{api::DryRun, resource::Resource},
    model::{json::Lenient, lease::self_check::Finding, workload::tracking::installations},
    webhook::{paths, registration},
};

const UNREACHED: &str = "the API server does not reach the webhook, so writes pass unstamped";

impl Checker {
    pub(super) async fn check_webhook(&self, probe: &DryRun) -> Finding {
        if registration::is_answered(probe, self.name()) {
            return Finding::Passed;
        }
        // The policy comes after the webhook. Any other refusal may have come before it.
        if let Err(error) = &probe.result
            && !self.is_denied(probe)
        {
            return Finding::Unknown(format!("its dry run of a Lease failed: {error}"));
        }
        let name = self.name();
        let fix = match self.api.get::<Value>(&Resource::WEBHOOKS.object(None, name)).await {
            Ok(None) => format!(
                "there is no mutatingwebhookconfiguration/{name}; apply the manifests again, and for another name render the chart, since kustomize cannot rename restamp"
            ),
            Ok(Some(configuration)) => match installations::webhook(&configuration, "probe") {
                None => {
                    return Finding::Unknown(format!(
                        "mutatingwebhookconfiguration/{name} lacks the entry probe.restamp.dev; apply this release's manifests"
                    ));
                }
                Some(entry) if entry["clientConfig"]["caBundle"].text().is_empty() => format!(
                    "mutatingwebhookconfiguration/{name} has no caBundle; check your CA injector, and that no tool removes the field"
                ),
                Some(entry) if !paths::is_served(paths::path_of(entry)) => format!(
                    "mutatingwebhookconfiguration/{name} lacks its secret path; apply this release's manifests, and check that no tool removes the field"
                ),
                Some(_) => self.network_fix(),
            },
            Err(_) => self.network_fix(),
        };
        Finding::Failed(format!("{UNREACHED}: {fix}"))
    }

    fn network_fix(&self) -> String {
        match &self.url {
            Some(url) => format!("let it reach {url}; check --url, --listen and firewalls"),
            None => "open the pods' webhook port to it in firewalls and NetworkPolicies, and check the certificate with `restamp doctor`".into(),
        }
    }
}
