//! A workload, reduced to what the rules need.

mod aside;
pub mod disruption_budget;
pub mod kinds;
pub mod namespace;
pub mod pins;
pub mod pod;
pub mod reload_action;
pub mod room;
pub mod template;
pub mod tracking;
pub mod vitals;

use std::{fmt, sync::Arc};

use serde_json::Value;

use self::{
    kinds::{Health, KNATIVE_SERVICE, Kind, PodMetadata},
    reload_action::{ReloadActions, is_action_key},
    room::Room,
    template::{Summary, containers},
};
use super::{
    Name,
    digest::{Digest, Tag},
    json::{Lenient, second},
    names::{FLAGGER_SUFFIX, LEDGER, PINS, STAMP, STATUS},
    references::{Keys, Reference, references},
    settings::{Layer, Place, addressed_to_restamp, pattern::Pattern, peers::Peer},
    source_id::SourceId,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: Name,
    pub name: Name,
    pub kind: Arc<Kind>,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind.kind.to_lowercase(), self.name)
    }
}

/// The annotations that restamp writes, as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub stamp: Option<Box<str>>,
    pub pins: Option<Box<str>>,
    pub ledger: Option<Box<str>>,
    pub status: Option<Box<str>>,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub id: WorkloadId,
    pub uid: Name,
    pub resource_version: Name,
    pub generation: u64,
    /// In seconds since the epoch.
    pub created: i64,
    pub deleting: bool,
    pub owner: Owner,
    /// It stands for the uid of the object that controls it.
    controller: Option<Tag>,
    pub settings: Option<Box<Layer>>,
    pub template_settings: Option<Box<Layer>>,
    pub peer: Option<Box<Peer>>,
    pub references: Box<[Reference]>,
    pub annotations: Annotations,
    pub room: Room,
    pub template: Digest,
    /// It stands for its template but for the stamp and pins.
    pub release: Tag,
    /// It stands for the images of its template.
    pub images: Tag,
    /// It stands for the name of its pods' ServiceAccount.
    pub account: Tag,
    /// See [`Summary::pod`].
    pod: u32,
    pod_metadata: PodMetadata,
    pub pod_labels: Box<[(Name, Name)]>,
    /// One bit for each of the first 64 `pod_labels` that its selector leaves out.
    unselected: u64,
    pub health: Health,
    /// Its controller waits for a broken pod to turn ready before it replaces it.
    pub is_ordered: bool,
    /// Its pod template as JSON, kept only if it has reload actions.
    pub reloadable: Option<Box<str>>,
    pub bad_action: Option<Box<str>>,
    /// On an Argo Rollout that has no template of its own.
    pub workload_ref: Option<Box<WorkloadRef>>,
    /// The Rollout, or Flagger's primary, that takes its template from this one. See [`Self::referred_to_by`].
    pub referrer: Option<Arc<Workload>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    None,
    Controller,
    /// One that copies down the stamp and settings of a workload above, and undoes any other change.
    StampedWorkload,
    /// A Flagger Canary, which does the same once its target has passed an analysis.
    Flagger,
}

#[derive(Clone, Debug)]
pub struct WorkloadRef {
    pub kind: Name,
    pub name: Name,
    /// The generation of that object which the Rollout has acted on.
    observed_generation: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("it has no pod template")]
pub struct NoTemplate;

impl Workload {
    pub fn reduce(kind: &Arc<Kind>, object: &Value) -> Result<Self, NoTemplate> {
        let (metadata, template) = (&object["metadata"], object.at(&kind.template));
        let target = &object["spec"]["workloadRef"];
        let workload_ref =
            target["name"].as_str().filter(|_| kind.group == "argoproj.io").map(|name| {
                let observed_generation =
                    object["status"]["workloadObservedGeneration"].count().unwrap_or_default();
                Box::new(WorkloadRef {
                    kind: target["kind"].text().into(),
                    name: name.into(),
                    observed_generation,
                })
            });
        if !(is_annotatable(object)
            && metadata.is_object()
            && (is_annotatable(template) || workload_ref.is_some()))
        {
            return Err(NoTemplate);
        }
        let (own, of_template) = (&metadata["annotations"], &template["metadata"]["annotations"]);
        let is_action = |key| addressed_to_restamp(key).is_some_and(is_action_key);
        let text = |value: &Value| value.as_str().map(Box::from);
        let Summary { fingerprint, release, pod } = Summary::of(template);
        let (pod_labels, unselected) = pod_labels(kind, object, template);
        Ok(Self {
            id: WorkloadId {
                namespace: metadata["namespace"].text().into(),
                name: metadata["name"].text().into(),
                kind: kind.clone(),
            },
            uid: metadata["uid"].text().into(),
            resource_version: metadata["resourceVersion"].text().into(),
            deleting: metadata["deletionTimestamp"].is_string(),
            generation: metadata["generation"].count().unwrap_or_default(),
            created: second(&metadata["creationTimestamp"]).unwrap_or_default(),
            owner: Owner::of(metadata),
            controller: controller(object)["uid"].as_str().map(|uid| Tag::of([uid])),
            peer: Peer::read(metadata["namespace"].text(), &kind.kind, own, of_template),
            settings: Layer::parse(own.pairs(), Place::Workload),
            template_settings: Layer::parse(of_template.pairs(), Place::Template),
            references: references(&template["spec"]),
            annotations: Annotations {
                stamp: text(&of_template[STAMP]),
                pins: text(&of_template[PINS]),
                ledger: text(&own[LEDGER]),
                status: text(&own[STATUS]),
            },
            room: Room::of(object, template),
            template: fingerprint,
            release,
            images: Tag::of(containers(&template["spec"]).map(|one| one["image"].text())),
            account: account(&template["spec"]),
            pod,
            pod_metadata: PodMetadata::of(template),
            pod_labels,
            unselected,
            health: Health::of(kind, object),
            is_ordered: kind.is_ordered && object["spec"]["podManagementPolicy"] != "Parallel",
            reloadable: of_template
                .pairs()
                .any(|(key, _)| is_action(key))
                .then(|| template.to_string().into()),
            bad_action: ReloadActions::parse(of_template.pairs()).err().map(Box::from),
            workload_ref,
            referrer: None,
        })
    }

    /// It stands for the sources and keys that its template refers to.
    pub fn reads(&self) -> Tag {
        let parts = self.references.iter().flat_map(|reference| {
            let source = [reference.source.kind.as_str(), &reference.source.name];
            source.into_iter().chain(reference.sees.named().iter().map(Name::as_str))
        });
        Tag::of(parts)
    }

    /// Whether the two templates differ in nothing but their labels and annotations.
    pub fn has_pod_spec_of(&self, other: &Self) -> bool {
        self.pod == other.pod
    }

    /// The labels that the pods of all its revisions share.
    pub fn selector(&self) -> impl Iterator<Item = &(Name, Name)> {
        let is_selected = |at: usize| at >= 64 || self.unselected >> at & 1 == 0;
        self.pod_labels
            .iter()
            .enumerate()
            .filter(move |(at, _)| is_selected(*at))
            .map(|(_, label)| label)
    }

    /// Versions of one resource are ordered integers. Where they are not, this is never true.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        let [own, other] =
            [self, other].map(|workload| workload.resource_version.parse::<u128>().ok());
        own.zip(other).is_some_and(|(own, other)| own > other)
    }

    /// Whether it runs pods for that workload, as the Deployments that an operator makes do.
    pub fn is_controlled_by(&self, other: &Self) -> bool {
        self.controller.is_some_and(|controller| controller == Tag::of([other.uid.as_str()]))
    }

    /// The workload from which this Rollout or primary takes its template. See [`WorkloadId::as_target`].
    pub fn refers_to(&self) -> Option<Name> {
        if self.owner == Owner::Flagger {
            return self.id.as_target()?.strip_suffix(FLAGGER_SUFFIX).map(Name::from);
        }
        let target = self.workload_ref.as_ref().filter(|target| target.kind == "Deployment")?;
        Some(compact_str::format_compact!("deployment/{}", target.name))
    }

    /// Whether Flagger tracks this source of its target itself. Its primary then reads Flagger's copy.
    pub fn leaves_to_flagger(&self, source: &SourceId) -> bool {
        let primary = self.referrer.iter().filter(|referrer| referrer.owner == Owner::Flagger);
        primary.flat_map(|primary| &primary.references).any(|Reference { source: read, .. }| {
            read.kind == source.kind && read.name.strip_suffix(FLAGGER_SUFFIX) == Some(&source.name)
        })
    }

    /// This workload under the settings of one that refers to it, whose pods are the ones that roll.
    pub fn referred_to_by(&self, rollout: &Arc<Self>) -> Self {
        if rollout.owner == Owner::Flagger {
            let has_same_stamp = self.annotations.stamp == rollout.annotations.stamp;
            let runs = self.health.desired != Some(0);
            let has_same_pods = self.pod == rollout.pod
                && self.pod_metadata.is_promoted_to(&rollout.pod_metadata, runs);
            return Self {
                health: self.health.under_flagger(rollout.health, has_same_pods, has_same_stamp),
                ..self.run_by(rollout)
            };
        }
        let has_seen = rollout
            .workload_ref
            .as_ref()
            .is_some_and(|target| target.observed_generation >= self.generation);
        let health =
            Health { is_observed: rollout.health.is_observed && has_seen, ..rollout.health };
        let peer = self.peer.clone().or_else(|| rollout.peer.clone());
        Self { health, peer, referrer: Some(rollout.clone()), ..self.clone() }
    }

    /// This workload with the pods of another, which runs its template.
    pub fn run_by(&self, runner: &Arc<Self>) -> Self {
        Self {
            pod_labels: runner.pod_labels.clone(),
            unselected: runner.unselected,
            referrer: Some(runner.clone()),
            ..self.clone()
        }
    }

    /// Whether it may have pods though none was found: its status counts some, or it is of a custom
    /// kind that may want some, and no workload `is_known_to_run` them for it.
    pub fn may_have_pods(&self, is_known_to_run: bool) -> bool {
        self.health.counts.ready > 0
            || (self.id.kind.is_custom && !is_known_to_run && self.health.desired != Some(0))
    }

    /// Whether it tracks sources that it has no reference to.
    pub fn has_watch(&self) -> bool {
        self.watched().next().is_some()
    }

    /// Whether its template refers to a source, or its own annotations watch it.
    pub fn may_read(&self, source: &SourceId) -> bool {
        self.watches(source) || self.references.iter().any(|found| found.source == *source)
    }

    /// Whether its pods see or need one of these keys of a source. The keys are sorted.
    pub fn reads_any(&self, source: &SourceId, keys: &[Name]) -> bool {
        self.references.iter().filter(|found| found.source == *source).any(|found| {
            let mut named = found.sees.named().iter().chain(found.needs.iter().flatten());
            found.sees == Keys::All || named.any(|key| keys.binary_search(key).is_ok())
        })
    }

    pub fn watches(&self, source: &SourceId) -> bool {
        self.watched().any(|pattern| pattern.matches(source))
    }

    fn watched(&self) -> impl Iterator<Item = &Pattern> {
        let layers = [&self.settings, &self.template_settings].into_iter().flatten();
        layers
            .flat_map(|layer| layer.watch.iter().flatten())
            .chain(self.peer.iter().flat_map(|peer| &peer.watch))
    }
}

impl WorkloadId {
    /// As a command line names it.
    pub fn as_arguments(&self) -> String {
        format!("-n {} {}/{}", self.namespace, self.kind.kind.to_lowercase(), self.name)
    }

    /// Within its namespace, such as `deployment/web`.
    pub fn local_name(&self) -> Name {
        compact_str::format_compact!("{}/{}", self.kind.kind.to_lowercase(), self.name)
    }

    /// What [`Workload::refers_to`] gives for a workload that refers to this one, if any can.
    pub fn as_target(&self) -> Option<Name> {
        self.kind.can_be_referred_to().then(|| self.local_name())
    }

    pub fn is_deployment(&self) -> bool {
        self.kind.group == "apps" && self.kind.kind == "Deployment"
    }
}

impl Owner {
    fn of(metadata: &Value) -> Self {
        match metadata["ownerReferences"].items().iter().find(|owner| owner["controller"].is_true())
        {
            Some(owner) if owner["apiVersion"].text().starts_with("serving.knative.dev/") => {
                Self::StampedWorkload
            }
            Some(owner) if owner["apiVersion"].text().starts_with("flagger.app/") => Self::Flagger,
            Some(_) => Self::Controller,
            None => Self::None,
        }
    }
}

fn account(pod: &Value) -> Tag {
    Tag::of([pod["serviceAccountName"]
        .as_str()
        .filter(|name| !name.is_empty())
        .unwrap_or("default")])
}

/// Whether a patch could put an annotation there, creating maps where they are absent.
fn is_annotatable(object: &Value) -> bool {
    let is_map_or_absent = |value: &Value| value.is_object() || value.is_null();
    object.is_object()
        && is_map_or_absent(&object["metadata"])
        && is_map_or_absent(&object["metadata"]["annotations"])
}

/// The labels of its pods, and a bit for each that not all of its revisions need share.
fn pod_labels(kind: &Kind, object: &Value, template: &Value) -> (Box<[(Name, Name)]>, u64) {
    let labels = &template["metadata"]["labels"];
    let own = labels.pairs().map(|(key, value)| (key.into(), value.into()));
    if kind.is_knative_service() {
        let service = (KNATIVE_SERVICE.into(), object["metadata"]["name"].text().into());
        return ([service].into_iter().chain(own).collect(), !1);
    }
    (own.collect(), unselected(&object["spec"]["selector"], labels))
}

/// Takes a label selector, or a DeploymentConfig's plain map. With neither, every label counts.
fn unselected(selector: &Value, labels: &Value) -> u64 {
    let chosen =
        if selector["matchLabels"].is_object() { &selector["matchLabels"] } else { selector };
    if chosen.pairs().next().is_none() {
        return 0;
    }
    let labels = labels.pairs().take(64).enumerate();
    labels.filter(|(_, (key, _))| chosen[*key].is_null()).map(|(at, _)| 1 << at).sum()
}

/// The owner reference that controls an object, or null.
pub fn controller(object: &Value) -> &Value {
    let owners = object["metadata"]["ownerReferences"].items();
    owners.iter().find(|owner| owner["controller"].is_true()).unwrap_or(&Value::Null)
}
