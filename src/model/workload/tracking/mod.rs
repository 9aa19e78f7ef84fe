//! Whether a workload is tracked, and under which settings.

pub mod installations;
mod limits;
mod policy;
mod selection;

pub use self::{
    installations::{Installations, Registration},
    limits::Limits,
    policy::{DEFAULT_RECEIVER, Policy},
    selection::{Selection, Want},
};
use super::{
    Owner, Workload,
    kinds::Stall,
    namespace::{Mode, Namespace},
};
use crate::model::{
    notice::{Notice, Reason},
    settings::{Layer, OnChange, Settings, pattern::Pattern},
    text::quoted,
};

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
    #[error(
        "its template is copied from a Knative Service or a Flagger target, which restamp stamps instead"
    )]
    OwnedByWorkload,
    #[error("Flagger tracks its config, and starts an analysis when that changes")]
    LeftToFlagger,
    #[error("it takes its template from its workloadRef, which restamp stamps instead")]
    RefersToWorkload,
    #[error("{}", Stall::NamedRevision)]
    NamedRevision,
    #[error("it reads no ConfigMap or Secret")]
    NoReferences,
}

impl Untracked {
    /// Whether it is being deleted, or gets its config with another workload's rollouts.
    pub fn is_moot(self) -> bool {
        matches!(self, Self::Deleting | Self::OwnedByWorkload | Self::RefersToWorkload)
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
        let mut settings = Settings::resolve(&layers, &policy.defaults, policy.pacing.soak);
        settings.problems.extend(policy.unknown_receiver(namespace));
        let peer = workload.peer.as_deref();
        settings.watch.extend(peer.iter().flat_map(|peer| peer.watch.iter().cloned()));
        settings.ignore.extend(peer.iter().flat_map(|peer| peer.ignore.iter().cloned()));
        let sources = workload.references.iter().map(|reference| &reference.source);
        let of_flagger = sources.filter(|source| workload.leaves_to_flagger(source));
        settings.ignore.extend(
            of_flagger
                .clone()
                .filter_map(|source| Pattern::literal(source.kind, &source.name).ok()),
        );
        // restamp's own opt-in means every reference, however narrowly Reloader's chose.
        let is_own_opt_in = own_layers(workload).any(|(layer, _)| layer.enabled == Some(Ok(true)));

        let peer = peer.filter(|_| !is_own_opt_in);
        let select = || Selection::new(workload, &settings, peer, namespace, policy);
        let once_free = |why| {
            let is_free =
                workload.owner != Owner::None || workload.annotations.present_pins().is_empty();
            if is_free { Err(why) } else { Ok(select().only_frozen()) }
        };

        let selection = match (
            policy.mode(&workload.id.namespace, namespace),
            settings.enabled,
            workload.owner,
        ) {
            (Mode::Off, ..) => Err(Untracked::NamespaceOff),
            _ if workload.deleting => Err(Untracked::Deleting),
            (.., Owner::StampedWorkload | Owner::Flagger) => Err(Untracked::OwnedByWorkload),
            (_, Some(false), _) => once_free(Untracked::OptedOut),
            (_, None, Owner::Controller) => Err(Untracked::Owned),
            (Mode::OptIn, None, _) => once_free(Untracked::NotOptedIn),
            _ if workload.workload_ref.is_some() => Err(Untracked::RefersToWorkload),
            _ if workload.references.is_empty() && settings.watch.is_empty() => {
                Err(Untracked::NoReferences)
            }
            _ if of_flagger.count() == workload.references.len() && settings.watch.is_empty() => {
                Err(Untracked::LeftToFlagger)
            }
            _ if workload.health.stall == Some(Stall::NamedRevision) => {
                Err(Untracked::NamedRevision)
            }
            _ => Ok(select()),
        };
        let mut warnings = warnings(workload, &settings, selection.as_ref().err());
        if selection.is_ok() && settings.pin > policy.allow_pin {
            let pin = settings.pin.as_str();
            let message = format!(
                "restamp.dev/pin is {pin}, but restamp runs without --allow-pin={pin}; ask its administrator for that grant"
            );
            warnings.push(Notice::new(Reason::NotPinned, message));
        }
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
    let peer = workload.peer.as_deref().map(|peer| (&*peer.layer, "Reloader annotation"));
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
    use crate::model::fixtures::{deployment, reduce};

    fn verdict(label: Option<Mode>, policy: &Policy, object: &Value) -> Result<(), Untracked> {
        let namespace = Namespace { label, ..Namespace::default() };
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
