//! Whether the admission policies confine restamp's account.
//!
//! The dry run shows that the API server enforces one of them. The others are read, because trying
//! them would mean asking for a forbidden change to some team's workload or pod, and there may be none.

use serde_json::Value;

use super::Checker;
use crate::{
    cluster::{
        api::{DryRun, Error},
        resource::Resource,
        watch::Feed,
    },
    model::{json::Lenient, lease::self_check::Finding, settings::Pin},
};

const GROUP: &str = "admissionregistration.k8s.io/v1";
const POLICIES: Resource = Resource::known(GROUP, "validatingadmissionpolicies");
const BINDINGS: Resource = Resource::known(GROUP, "validatingadmissionpolicybindings");

const RENDER: &str =
    "for another name or namespace render the chart, since kustomize cannot rewrite a policy";

impl Checker {
    pub(super) async fn check_policy(&self, probe: &DryRun) -> Finding {
        let failed = |why| Finding::Failed(format!("restamp's account is not confined: {why}"));
        match (self.first_flaw().await, &probe.result) {
            (Ok(Some(flaw)), _) => failed(flaw),
            (_, Ok(())) => failed(format!(
                "the API server allows a write that the policy {}-own forbids; apply the manifests again",
                self.name()
            )),
            (Err(error), _) => Finding::Unknown(format!("it cannot read its policies: {error}")),
            (Ok(None), _) if self.is_denied(probe) => Finding::Passed,
            (Ok(None), Err(error)) => {
                Finding::Unknown(format!("its dry run of a Lease failed: {error}"))
            }
        }
    }

    /// Whether restamp's own policy refused the probe.
    pub(super) fn is_denied(&self, probe: &DryRun) -> bool {
        let policy = format!("ValidatingAdmissionPolicy '{}-own'", self.name());
        matches!(&probe.result, Err(Error::Status { message, .. }) if message.contains(&policy))
    }

    /// What is wrong with the policies that these flags call for, and the fix.
    async fn first_flaw(&self) -> Result<Option<String>, Error> {
        let pin = (self.policy.allow_pin != Pin::Off).then_some("pin");
        let pods = (self.policy.allow_reload || self.policy.defaults.first_pod).then_some("pods");
        for suffix in ["workloads", "own"].into_iter().chain(pin).chain(pods) {
            let name = format!("{}-{suffix}", self.name());
            let has_guard = suffix != "own" && (suffix != "pods" || self.policy.allow_reload);
            let flaw = match self.policy_flaw(&name).await? {
                None if has_guard => self.guard_flaw(&format!("0--{name}")).await?,
                flaw => flaw,
            };
            if flaw.is_some() {
                return Ok(flaw);
            }
        }
        Ok(None)
    }

    async fn policy_flaw(&self, name: &str) -> Result<Option<String>, Error> {
        let Some(policy) = self.api.get::<Value>(&POLICIES.object(None, name)).await? else {
            return Ok(Some(format!(
                "there is no validatingadmissionpolicy/{name}; apply the manifests with admissionPolicy.enabled, and {RENDER}"
            )));
        };
        if !self.is_for_own_account(&policy["spec"]) {
            return Ok(Some(format!(
                "validatingadmissionpolicy/{name} is for another account than {}; {RENDER}",
                self.user
            )));
        }
        let binding = self.api.get::<Value>(&BINDINGS.object(None, name)).await?;
        let Some(binding) = binding.filter(|binding| binding["spec"]["policyName"] == name) else {
            return Ok(Some(format!(
                "no validatingadmissionpolicybinding/{name} binds the policy of that name; apply the manifests again"
            )));
        };
        let actions = binding["spec"]["validationActions"].items();
        Ok((!actions.iter().any(|action| action == "Deny")).then(|| {
            format!(
                "validatingadmissionpolicybinding/{name} only reports; set admissionPolicy.actions to [Deny]"
            )
        }))
    }

    /// A policy lets through what it takes its guard to have judged, so it needs that guard.
    async fn guard_flaw(&self, name: &str) -> Result<Option<String>, Error> {
        let path = Feed::named(Resource::WEBHOOKS, None, name).path();
        let found = self.api.get::<Value>(&path).await?.unwrap_or_default();
        let entries = found["items"][0]["webhooks"].items();
        let refuses =
            |entry: &Value| entry["failurePolicy"] == "Fail" && self.is_for_own_account(entry);
        Ok((entries.is_empty() || !entries.iter().all(refuses)).then(|| {
            format!(
                "the guard mutatingwebhookconfiguration/{name} is missing, fails open or is for another account; apply the manifests again"
            )
        }))
    }

    fn is_for_own_account(&self, matcher: &Value) -> bool {
        let (user, conditions) = (format!("'{}'", self.user), matcher["matchConditions"].items());
        conditions.iter().any(|condition| condition["expression"].text().contains(&user))
    }
}
