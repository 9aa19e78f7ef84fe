//! Workloads that probably take new config without a restart, and that restamp would restart as well.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::{
    cli::{
        reads::is_ignored,
        survey::{Catalog, Presence},
        target::Subject,
        tracking,
    },
    model::{
        Name,
        json::Lenient,
        references::{Access, Reference},
        settings::OnChange,
        source_id::{SourceId, SourceKind},
        text::listed,
        workload::Workload,
    },
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const CERTIFICATE: &str = "tls.crt";

#[derive(Serialize)]
pub struct SelfReloader {
    #[serde(flatten)]
    pub subject: Subject,
    pub why: String,
    /// What prevents the restart.
    pub annotation: String,
}

/// What a workload's manifest suggests, beyond what a [`Workload`] keeps.
#[derive(Default)]
pub struct Signs {
    /// The containers that look like reloaders.
    sidecars: Vec<Name>,
    /// An operator that manages it, by its label. One that owns it keeps it untracked anyway.
    operator: Option<Name>,
}

impl Signs {
    pub fn of(workload: &Workload, object: &Value) -> Self {
        let pod = &object.at(&workload.id.kind.template)["spec"];
        let restarting =
            pod["initContainers"].items().iter().filter(|init| init["restartPolicy"] == "Always");
        let containers: Vec<_> = pod["containers"].items().iter().chain(restarting).collect();
        let is_reloader = |container: &&&Value| {
            let image = container["image"].text().rsplit('/').next().unwrap_or_default();
            containers.len() > 1
                && [container["name"].text(), image].iter().any(|word| word.contains("reload"))
        };
        let manager = object["metadata"]["labels"][MANAGED_BY].text();
        Self {
            sidecars: containers
                .iter()
                .filter(is_reloader)
                .map(|found| found["name"].text().into())
                .collect(),
            operator: manager.contains("operator").then(|| manager.into()),
        }
    }
}

pub fn of_workload(workload: &Workload, signs: &Signs, catalog: &Catalog) -> Option<SelfReloader> {
    let tracking = tracking::if_enabled(workload);
    let selection =
        tracking.selection.ok().filter(|_| tracking.settings.on_change == OnChange::Rollout)?;
    let found =
        |why, annotation| Some(SelfReloader { subject: (&workload.id).into(), why, annotation });
    if let Some(operator) = &signs.operator {
        return found(format!("{operator} manages it"), r#"restamp.dev/enabled: "false""#.into());
    }

    let entry = |id: &SourceId| match catalog.find(&workload.id.namespace, id) {
        Presence::Exists(entry) => Some(entry),
        _ => None,
    };
    // Variables and subPath mounts never change in a running container.
    let is_live = |id: &SourceId| {
        workload.references.iter().all(|other| other.source != *id || other.access == Access::File)
            && !is_ignored(&selection, id, entry(id).map(|entry| &entry.settings))
    };
    let is_certificate = |Reference { source, sees, .. }: &Reference| {
        let is_so_named = || ["tls", "cert"].iter().any(|word| source.name.contains(word));
        source.kind == SourceKind::Secret
            && sees.contains(CERTIFICATE)
            && entry(source).map_or_else(is_so_named, |entry| entry.has_key(CERTIFICATE))
    };
    let (mut reasons, mut sources) = (BTreeSet::new(), BTreeSet::new());
    for reference in workload.references.iter().filter(|reference| is_live(&reference.source)) {
        reasons.insert(if signs.sidecars.contains(&reference.container) {
            format!("its container {} looks like a reloader", reference.container)
        } else if is_certificate(reference) {
            "it mounts a certificate, which many servers re-read".into()
        } else {
            continue;
        });
        sources.insert(reference.source.to_string());
    }
    if sources.is_empty() {
        return None;
    }
    let already = tracking.settings.ignore.iter().map(ToString::to_string);
    let ignored: Vec<_> = already.chain(sources).collect();
    found(listed(reasons), format!("restamp.dev/ignore: {}", ignored.join(",")))
}
