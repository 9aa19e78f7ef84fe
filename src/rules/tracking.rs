//! Whether a workload is tracked, and which sources and keys count for it.

use std::collections::BTreeMap;

use super::{
    Name,
    kinds::Stall,
    namespace::{Mode, Namespace},
    notice::{Notice, Reason},
    pacing::Limits,
    pattern::Pattern,
    peers::{Follow, Peer},
    references::{Keys, Reference},
    settings::{Defaults, Layer, OnChange, Settings},
    source::{SourceId, SourceKind},
    text::quoted,
    workload::{Owner, Workload},
};

/// What flags say.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub defaults: Defaults,
    pub pacing: Limits,
    pub allow_reload: bool,
    /// Unlabelled namespaces count as `opt-in`.
    pub unlabelled_opt_in: bool,
    pub own_namespace: Name,
    /// The only namespaces to work in. Empty means all.
    pub namespaces: Vec<Name>,
}

impl Policy {
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|name| name == namespace)
    }

    /// What each watch covers: one namespace, or with `None` the cluster.
    pub fn scopes(&self) -> Vec<Option<Name>> {
        match self.namespaces.is_empty() {
            true => vec![None],
            false => self.namespaces.iter().cloned().map(Some).collect(),
        }
    }

    pub fn mode(&self, name: &str, namespace: &Namespace) -> Mode {
        if !self.includes(name) {
            return Mode::Off;
        }
        let is_system = name == "kube-system" || name == self.own_namespace;
        let unlabelled = if self.unlabelled_opt_in && !is_system { Mode::OptIn } else { Mode::Off };
        namespace.label.unwrap_or(unlabelled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Untracked {
    #[error("its namespace is not labelled restamp.dev/enabled=true or opt-in")]
    NamespaceOff,
    #[error("it is being deleted")]
    Deleting,
    #[error("it is annotated restamp.dev/enabled: \"false\"")]
    OptedOut,
    #[error("its namespace is opt-in, and it is not annotated restamp.dev/enabled: \"true\"")]
    NotOptedIn,
    #[error("another controller owns it, and it is not annotated restamp.dev/enabled: \"true\"")]
    Owned,
    #[error("its owner is a Knative Revision; restamp stamps the Knative Service")]
    OwnedByWorkload,
    #[error("it takes its template from its workloadRef, which restamp stamps instead")]
    RefersToWorkload,
    #[error("{}", Stall::NamedRevision)]
    NamedRevision,
    #[error("it reads no ConfigMap or Secret")]
    NoReferences,
}

/// What a workload wants of one source that it names.
#[derive(Clone, Debug)]
pub struct Want {
    pub keys: Keys,
    /// `None` if optional. Otherwise pods cannot start without the source and these keys.
    pub needs: Option<Keys>,
    pub follow: Follow,
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub named: BTreeMap<SourceId, Want>,
    pub globs: Vec<Pattern>,
    pub ignore: Box<[Pattern]>,
}

impl Selection {
    fn new(references: &[Reference], settings: &Settings, peer: Option<&Peer>) -> Self {
        /// The keys that each reference sees, and those that pods need if they need the source.
        type Gathered = (Vec<Keys>, Option<Vec<Name>>, Follow);
        let mut wants: BTreeMap<SourceId, Gathered> = BTreeMap::new();
        for reference in references {
            let (keys, needs, follow) = wants.entry(reference.source.clone()).or_default();
            keys.push(reference.sees.clone());
            if let Some(needed) = &reference.needs {
                needs.get_or_insert_default().extend_from_slice(needed);
            }
            *follow = peer.map_or(Follow::All, |peer| peer.follows(reference.source.kind));
        }
        let mut globs = Vec::new();
        for pattern in &settings.watch {
            let Some(source) = pattern.exact() else {
                let classes = wants
                    .iter_mut()
                    .filter(|(id, _)| id.kind == SourceKind::ProviderClass && pattern.matches(id));
                classes.for_each(|(_, (.., follow))| *follow = Follow::All);
                globs.extend((pattern.kind != SourceKind::ProviderClass).then(|| pattern.clone()));
                continue;
            };
            let (keys, _, follow) = wants.entry(source).or_default();
            keys.push(pattern.keys());
            *follow = Follow::All;
        }
        let named = wants.into_iter().map(|(source, (keys, needs, follow))| {
            (source, Want { keys: Keys::union(&keys), needs: needs.map(Keys::only), follow })
        });
        Self { named: named.collect(), globs, ignore: settings.ignore.as_slice().into() }
    }

    pub fn ignores(&self, source: &SourceId) -> bool {
        self.ignore.iter().any(|pattern| pattern.key.is_none() && pattern.matches(source))
    }

    pub fn ignored_keys<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a Name> {
        self.ignore.iter().filter(|pattern| pattern.matches(source)).filter_map(|p| p.key.as_ref())
    }
}

#[derive(Clone, Debug)]
pub struct Tracking {
    pub settings: Settings,
    pub selection: Result<Selection, Untracked>,
    /// What its owner should be told, on each write and once in an Event.
    pub warnings: Vec<Notice>,
}

/// One setting as it was typed, and where.
#[derive(Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    pub setting: &'static str,
    pub value: &'a str,
    pub place: &'static str,
}

impl Tracking {
    pub fn of(workload: &Workload, namespace: &Namespace, policy: &Policy) -> Self {
        let layers: Vec<&Layer> = layers(workload, namespace).map(|(layer, _)| layer).collect();
        let mut settings = Settings::resolve(&layers, &policy.defaults);
        let peer = workload.peer.as_deref();
        settings.watch.extend(peer.iter().flat_map(|peer| peer.watch.iter().cloned()));
        settings.ignore.extend(peer.iter().flat_map(|peer| peer.ignore.iter().cloned()));
        // restamp's own opt-in means every reference, however narrowly Reloader's chose.
        let is_own_opt_in = own_layers(workload).any(|(layer, _)| layer.enabled == Some(Ok(true)));

        let selection = match (
            policy.mode(&workload.id.namespace, namespace),
            settings.enabled,
            workload.owner,
        ) {
            (Mode::Off, ..) => Err(Untracked::NamespaceOff),
            _ if workload.deleting => Err(Untracked::Deleting),
            (.., Owner::StampedWorkload) => Err(Untracked::OwnedByWorkload),
            (_, Some(false), _) => Err(Untracked::OptedOut),
            (_, None, Owner::Controller) => Err(Untracked::Owned),
            (Mode::OptIn, None, _) => Err(Untracked::NotOptedIn),
            _ if workload.workload_ref.is_some() => Err(Untracked::RefersToWorkload),
            _ if workload.references.is_empty() && settings.watch.is_empty() => {
                Err(Untracked::NoReferences)
            }
            _ if workload.health.stall == Some(Stall::NamedRevision) => {
                Err(Untracked::NamedRevision)
            }
            _ => {
                Ok(Selection::new(&workload.references, &settings, peer.filter(|_| !is_own_opt_in)))
            }
        };
        let warnings = warnings(workload, &settings, selection.as_ref().err());
        Self { settings, selection, warnings }
    }

    /// The annotations in force, most specific first. What is not listed comes from flags.
    pub fn origins<'a>(workload: &'a Workload, namespace: &'a Namespace) -> Vec<Origin<'a>> {
        let mut origins: Vec<Origin> = Vec::new();
        for (layer, place) in layers(workload, namespace) {
            for (setting, value) in &layer.given {
                if *setting == "hold" || origins.iter().all(|origin| origin.setting != *setting) {
                    origins.push(Origin { setting, value, place });
                }
            }
        }
        origins
    }
}

fn own_layers(workload: &Workload) -> impl Iterator<Item = (&Layer, &'static str)> {
    let of_referrer = workload.referrer.as_ref().and_then(|rollout| rollout.settings.as_deref());
    [
        (workload.settings.as_deref(), "workload"),
        (workload.template_settings.as_deref(), "pod template"),
        (of_referrer, "Rollout"),
    ]
    .into_iter()
    .filter_map(|(layer, place)| Some((layer?, place)))
}

fn layers<'a>(
    workload: &'a Workload,
    namespace: &'a Namespace,
) -> impl Iterator<Item = (&'a Layer, &'static str)> {
    let peer = workload.peer.as_deref().map(|peer| (&peer.layer, "Reloader annotation"));
    own_layers(workload)
        .chain(peer)
        .chain(namespace.settings.as_deref().map(|layer| (layer, "namespace")))
}

fn warnings(
    workload: &Workload,
    settings: &Settings,
    untracked: Option<&Untracked>,
) -> Vec<Notice> {
    let stamps = settings.on_change == OnChange::Rollout;
    let ineffective = match (untracked, &workload.workload_ref) {
        (Some(Untracked::NamespaceOff | Untracked::Deleting | Untracked::OwnedByWorkload), _) => {
            return Vec::new();
        }
        (Some(Untracked::RefersToWorkload), Some(target)) if workload.refers_to().is_none() => {
            Some(format!(
                "its workloadRef is a {}, which restamp cannot stamp; refer to a Deployment",
                quoted(&target.kind)
            ))
        }
        (Some(why @ Untracked::NamedRevision), _) => {
            Some(format!("config changes roll nothing: {why}"))
        }
        (None, _) => workload
            .health
            .stall
            .filter(|stall| stall.is_silent() && stamps)
            .map(|stall| stall.to_string()),
        _ => None,
    };
    let problems =
        settings.problems.iter().map(|problem| Notice::new(Reason::BadSetting, &problem.message));
    let bad_action = workload.bad_action.iter().map(|why| Notice::new(Reason::BadSetting, &**why));
    problems
        .chain(bad_action)
        .chain(ineffective.map(|message| Notice::new(Reason::Ineffective, message)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::fixtures::{deployment, reduce};

    fn verdict(label: Option<Mode>, policy: &Policy, object: &Value) -> Result<(), Untracked> {
        let namespace = Namespace { label, settings: None };
        Tracking::of(&reduce(object), &namespace, policy).selection.map(drop)
    }

    #[test]
    fn the_label_the_annotation_and_the_owner_decide_together() {
        use {Mode::*, Untracked::*};
        for (label, enabled, owned, expected) in [
            (Some(All), None, false, Ok(())),
            (Some(All), Some("False"), false, Err(OptedOut)),
            (Some(All), None, true, Err(Owned)),
            (Some(All), Some("true"), true, Ok(())),
            (Some(OptIn), None, false, Err(NotOptedIn)),
            (Some(OptIn), Some(" TRUE\r\n"), false, Ok(())),
            (Some(Off), Some("true"), false, Err(NamespaceOff)),
            (None, Some("true"), false, Err(NamespaceOff)),
        ] {
            let mut object = deployment(&["configmap/a"]);
            object["metadata"]["annotations"] = json!({"restamp.dev/enabled": enabled});
            object["metadata"]["ownerReferences"] = json!([{"controller": owned}]);
            assert_eq!(
                verdict(label, &Policy::default(), &object),
                expected,
                "{label:?} {enabled:?} {owned}"
            );
        }
    }

    #[test]
    fn unlabelled_opt_in_spares_kube_system_and_restamps_own_namespace() {
        let policy =
            Policy { unlabelled_opt_in: true, own_namespace: "own".into(), ..Policy::default() };
        let modes =
            ["shop", "kube-system", "own"].map(|name| policy.mode(name, &Namespace::default()));
        assert_eq!(modes, [Mode::OptIn, Mode::Off, Mode::Off]);
    }

    #[test]
    fn a_watch_alone_is_enough_to_be_tracked() {
        let mut object = deployment(&[]);
        assert_eq!(
            verdict(Some(Mode::All), &Policy::default(), &object),
            Err(Untracked::NoReferences)
        );
        object["metadata"]["annotations"] = json!({"restamp.dev/watch": "secret/a"});
        assert_eq!(verdict(Some(Mode::All), &Policy::default(), &object), Ok(()));
    }
}
