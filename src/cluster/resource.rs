//! The paths of the API server's resources.

use itertools::Itertools;

use crate::model::{Name, source_id::SourceKind, workload::kinds::Kind};

/// A type of object, as the API server names it in URLs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// `v1`, or `group/version`.
    pub api_version: Name,
    pub plural: Name,
}

impl Resource {
    pub const NAMESPACES: Self = Self::known("v1", "namespaces");
    pub const CONFIG_MAPS: Self = Self::known("v1", "configmaps");
    pub const SECRETS: Self = Self::known("v1", "secrets");
    pub const SERVICE_ACCOUNTS: Self = Self::known("v1", "serviceaccounts");
    pub const PODS: Self = Self::known("v1", "pods");
    pub const SERVICES: Self = Self::known("v1", "services");
    pub const NETWORK_POLICIES: Self = Self::known("networking.k8s.io/v1", "networkpolicies");
    pub const REPLICA_SETS: Self = Self::known("apps/v1", "replicasets");
    pub const CONTROLLER_REVISIONS: Self = Self::known("apps/v1", "controllerrevisions");
    pub const REPLICATION_CONTROLLERS: Self = Self::known("v1", "replicationcontrollers");
    pub const BUDGETS: Self = Self::known("policy/v1", "poddisruptionbudgets");
    pub const EVENTS: Self = Self::known("v1", "events");
    pub const LEASES: Self = Self::known("coordination.k8s.io/v1", "leases");
    pub const CONFIG_CHANGES: Self = Self::known("restamp.dev/v1alpha1", "configchanges");
    pub const WEBHOOKS: Self =
        Self::known("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations");
    pub const SELF_REVIEWS: Self = Self::known("authentication.k8s.io/v1", "selfsubjectreviews");

    pub const fn known(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version: Name::const_new(api_version), plural: Name::const_new(plural) }
    }

    pub fn of_source(kind: SourceKind) -> Self {
        match kind {
            SourceKind::ConfigMap => Self::CONFIG_MAPS,
            SourceKind::Secret => Self::SECRETS,
            SourceKind::ProviderClass => Self {
                api_version: "secrets-store.csi.x-k8s.io/v1".into(),
                plural: "secretproviderclasspodstatuses".into(),
            },
        }
    }

    pub fn of_workload(kind: &Kind) -> Self {
        Self { api_version: kind.api_version().into(), plural: kind.plural.clone() }
    }

    /// The groups that every API server has built in have no dot in their names, or end in `.k8s.io`.
    pub fn is_add_on(&self) -> bool {
        self.api_version.contains('.') && !self.api_version.contains(".k8s.io/")
    }

    pub fn root(&self) -> String {
        let base = if self.api_version.contains('/') { "apis" } else { "api" };
        // A manifest that `plan` is given names its own version.
        let segments = self.api_version.splitn(2, '/').map(escaped);
        format!("/{base}/{}", segments.format("/"))
    }

    /// With no namespace, the whole cluster's.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => {
                format!("{}/namespaces/{}/{}", self.root(), escaped(namespace), self.plural)
            }
            None => format!("{}/{}", self.root(), self.plural),
        }
    }

    pub fn object(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escaped(name))
    }
}

/// Names come from users and from callers of the webhook; none may reshape a URL.
pub fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = Resource::SECRETS.object(Some("a/b"), "../c?watch=1");
        assert_eq!(path, "/api/v1/namespaces/a%2Fb/secrets/..%2Fc%3Fwatch%3D1");
        assert_eq!(Resource::known("a.io/v1/../b?c", "d").root(), "/apis/a.io/v1%2F..%2Fb%3Fc");
    }
}
