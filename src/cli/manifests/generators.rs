//! The kinds whose controllers write sources or workloads, so that changing one can restart pods.

use serde_json::Value;

use crate::model::{
    json::Lenient,
    source_id::{SourceId, SourceKind},
};

pub struct Generator {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    writes: Writes,
}

enum Writes {
    /// A source whose name is in this field, or else is the object's own.
    Source(SourceKind, &'static [&'static str]),
    /// Whatever its chart, its repository or its own rules say.
    Anything,
}

const fn of_secret(
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    name: &'static [&'static str],
) -> Generator {
    Generator { group, kind, plural, writes: Writes::Source(SourceKind::Secret, name) }
}

const fn of_anything(group: &'static str, kind: &'static str, plural: &'static str) -> Generator {
    Generator { group, kind, plural, writes: Writes::Anything }
}

const OWN_NAME: &[&str] = &["metadata", "name"];
const VAULT: &str = "secrets.hashicorp.com";
const VAULT_NAME: &[&str] = &["spec", "destination", "name"];

static GENERATORS: [Generator; 15] = [
    of_secret("bitnami.com", "SealedSecret", "sealedsecrets", OWN_NAME),
    of_secret(
        "external-secrets.io",
        "ExternalSecret",
        "externalsecrets",
        &["spec", "target", "name"],
    ),
    of_secret("cert-manager.io", "Certificate", "certificates", &["spec", "secretName"]),
    of_secret("onepassword.com", "OnePasswordItem", "onepassworditems", OWN_NAME),
    of_secret(VAULT, "VaultStaticSecret", "vaultstaticsecrets", VAULT_NAME),
    of_secret(VAULT, "VaultDynamicSecret", "vaultdynamicsecrets", VAULT_NAME),
    of_secret(VAULT, "VaultPKISecret", "vaultpkisecrets", VAULT_NAME),
    Generator {
        group: "secrets-store.csi.x-k8s.io",
        kind: "SecretProviderClass",
        plural: "secretproviderclasses",
        writes: Writes::Source(SourceKind::ProviderClass, OWN_NAME),
    },
    of_anything("isindir.github.com", "SopsSecret", "sopssecrets"),
    of_anything("external-secrets.io", "ClusterExternalSecret", "clusterexternalsecrets"),
    of_anything("helm.toolkit.fluxcd.io", "HelmRelease", "helmreleases"),
    of_anything("kustomize.toolkit.fluxcd.io", "Kustomization", "kustomizations"),
    of_anything("argoproj.io", "Application", "applications"),
    of_anything("argoproj.io", "ApplicationSet", "applicationsets"),
    of_anything("helm.cattle.io", "HelmChart", "helmcharts"),
];

impl Generator {
    pub fn find(group: &str, kind: &str) -> Option<&'static Self> {
        GENERATORS.iter().find(|known| known.group == group && known.kind == kind)
    }

    /// `None` if its manifest does not tell what it writes.
    pub fn source(&self, object: &Value) -> Option<SourceId> {
        let Writes::Source(kind, field) = self.writes else { return None };
        let name = object.at(field).as_str().unwrap_or(object.at(OWN_NAME).text());
        Some(SourceId::new(kind, name))
    }
}
