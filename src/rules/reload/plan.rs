//! Whether a change can be reloaded, and in which containers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{
    Name,
    change::ledger::Change,
    json::Lenient,
    references::{Access, Reference, references},
    workload::{
        pod::{container, named},
        reload_action::{Endpoint, Port, ReloadAction, ReloadActions},
        template::containers,
    },
};

/// By container, the volumes through which a change reaches it.
pub type Targets = BTreeMap<Name, BTreeSet<Name>>;

/// The containers that a change reaches as files, and how to reload each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub targets: Targets,
    /// One for each target.
    pub actions: BTreeMap<Name, ReloadAction>,
}

/// Why only new pods can take a change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WhyRoll {
    #[error("{0}")]
    BadAction(String),
    #[error("container {container} reads {of} through env, which is set once at its start")]
    Env { container: Name, of: Name },
    #[error("container {container} mounts {of} with subPath, which the kubelet never updates")]
    SubPath { container: Name, of: Name },
    #[error("init container {container} reads {of}, and runs only in a new pod")]
    Init { container: Name, of: Name },
    #[error("{0} was immutable, so kubelets no longer update it")]
    Immutable(Name),
    #[error("no container mounts {0} as a file")]
    NotMounted(String),
    #[error("container {0} has no action; set restamp.dev/reload.{0} on the pod template")]
    NoAction(Name),
    #[error("under {0}, process 1 is not the container's own; use an exec or http action")]
    SharedProcesses(&'static str),
    #[error("under hostNetwork a port is the node's; use an exec or signal action")]
    HostNetwork,
    #[error("the pod has no port named {0}; give the port's number")]
    NoSuchPort(Name),
}

/// `pod` is a pod or a pod template.
///
/// A change may leave out a key that was removed and that no reference spells out. Only those who
/// read the whole source saw that key, and they see every other changed key as well.
pub fn plan(pod: &Value, changes: &[Change]) -> Result<Plan, WhyRoll> {
    Plan::covering(pod, changes, Targets::new())
}

impl Plan {
    /// Like [`plan`], with more targets: those that an unfinished run has already reloaded.
    pub fn covering(pod: &Value, changes: &[Change], mut more: Targets) -> Result<Self, WhyRoll> {
        let all = ReloadActions::parse(pod["metadata"]["annotations"].pairs());
        let (all, spec) = (all.map_err(WhyRoll::BadAction)?, &pod["spec"]);
        more.retain(|name, _| container(spec, name).is_some());
        let mut targets = more;
        let (everything, mounts) = (references(spec), mounted(spec));
        for change in changes {
            check_is_live(spec, &everything, change)?;
            for (volume, reference) in mounts.iter().filter(|(_, r)| reaches(change, r)) {
                targets.entry(reference.container.clone()).or_default().insert(volume.clone());
            }
        }
        let action = |name: &Name| {
            let action = all.of(name).ok_or_else(|| WhyRoll::NoAction(name.clone()))?;
            Ok((name.clone(), fitted(action, spec, name)?))
        };
        let actions = targets.keys().map(action).collect::<Result<_, _>>()?;
        Ok(Self { targets, actions })
    }

    pub fn restarts(&self) -> bool {
        self.actions.values().any(ReloadAction::restarts)
    }
}

fn reaches(change: &Change, reference: &Reference) -> bool {
    reference.source.to_string() == change.source
        && (change.keys.is_empty() || change.keys.iter().any(|key| reference.sees.contains(key)))
}

fn check_is_live(spec: &Value, all: &[Reference], change: &Change) -> Result<(), WhyRoll> {
    if change.was_immutable {
        return Err(WhyRoll::Immutable(change.source.clone()));
    }
    let readers: Vec<&Reference> = all.iter().filter(|r| reaches(change, r)).collect();
    for reader in &readers {
        let (container, of) = (reader.container.clone(), change.source.clone());
        let runs_once =
            |init: &Value| init["name"] == *container && init["restartPolicy"] != "Always";
        match reader.access {
            Access::Env => return Err(WhyRoll::Env { container, of }),
            Access::SubPath => return Err(WhyRoll::SubPath { container, of }),
            Access::File if spec["initContainers"].items().iter().any(runs_once) => {
                return Err(WhyRoll::Init { container, of });
            }
            Access::File => {}
        }
    }
    let unseen = change.keys.iter().find(|key| !readers.iter().any(|r| r.sees.contains(key)));
    match unseen {
        _ if readers.is_empty() => Err(WhyRoll::NotMounted(change.to_string())),
        Some(key) => Err(WhyRoll::NotMounted(format!("key {key} of {}", change.source))),
        None => Ok(()),
    }
}

/// The references that are live files, each with its volume.
fn mounted(spec: &Value) -> Vec<(Name, Reference)> {
    let mut found = Vec::new();
    for container in containers(spec) {
        for mount in container["volumeMounts"].items() {
            let alone = json!({
                "volumes": [named(&spec["volumes"], mount["name"].text())],
                "containers": [{"name": container["name"], "volumeMounts": [mount]}],
            });
            let live = references(&alone).into_iter().filter(|r| r.access == Access::File);
            found.extend(live.map(|reference| (mount["name"].text().into(), reference)));
        }
    }
    found
}

/// The action with its port as a number, unless it would reach beyond the pod.
fn fitted(action: &ReloadAction, spec: &Value, name: &str) -> Result<ReloadAction, WhyRoll> {
    let shared = ["hostPID", "shareProcessNamespace"].into_iter().find(|f| spec[*f].is_true());
    match (action, shared) {
        (ReloadAction::Signal(_), Some(field)) => Err(WhyRoll::SharedProcesses(field)),
        (ReloadAction::Http(_), _) if spec["hostNetwork"].is_true() => Err(WhyRoll::HostNetwork),
        (ReloadAction::Http(endpoint @ Endpoint { port: Port::Named(port), .. }), _) => {
            let own_first = container(spec, name).into_iter().chain(containers(spec));
            let number = own_first
                .filter_map(|container| named(&container["ports"], port)?["containerPort"].as_u64())
                .find_map(|number| number.try_into().ok())
                .ok_or_else(|| WhyRoll::NoSuchPort(port.clone()))?;
            Ok(ReloadAction::Http(Endpoint { port: Port::Number(number), ..endpoint.clone() }))
        }
        _ => Ok(action.clone()),
    }
}
