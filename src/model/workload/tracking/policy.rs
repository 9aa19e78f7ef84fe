//! What flags say about tracking and acting.

use super::{Installations, Limits};
use crate::model::{
    Name,
    settings::{Defaults, Pin, Problem},
    text::listed,
    workload::namespace::{Mode, Namespace},
};

/// The receiver of `--notify-url`.
pub const DEFAULT_RECEIVER: &str = "default";

/// An installation's settings, which apply to all its namespaces.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub defaults: Defaults,
    pub pacing: Limits,
    pub allow_reload: bool,
    /// The most that may be pinned.
    pub allow_pin: Pin,
    /// The named receivers of notifications. `None` where they are not known, as on the command line.
    pub receivers: Option<Vec<Name>>,
    /// Unlabelled namespaces count as `opt-in`.
    pub unlabelled_opt_in: bool,
    pub own_namespace: Name,
    /// The only namespaces to work in. Empty means all.
    pub namespaces: Vec<Name>,
    /// The name of this installation.
    pub installation: Name,
    /// Every installation in the cluster, including this one. It is the only field that changes.
    pub installations: Installations,
}

impl Policy {
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|name| name == namespace)
    }

    /// The problem, if the namespace names a receiver that this installation lacks.
    pub fn unknown_receiver(&self, namespace: &Namespace) -> Option<Problem> {
        let (name, known) = (namespace.receiver()?, self.receivers.as_ref()?);
        if name == DEFAULT_RECEIVER || known.contains(name) {
            return None;
        }
        let choices = listed(known.iter().map(Name::as_str).chain([DEFAULT_RECEIVER]));
        Some(Problem::harmless(format!(
            "restamp.dev/receiver on the namespace: there is no receiver {name}, so the default is used; write one of {choices}"
        )))
    }

    /// What each watch covers: one namespace, or with `None` the cluster.
    pub fn scopes(&self) -> Vec<Option<Name>> {
        if self.namespaces.is_empty() {
            vec![None]
        } else {
            self.namespaces.iter().cloned().map(Some).collect()
        }
    }

    /// Whether another installation acts in this namespace.
    pub fn yields(&self, name: &str, namespace: &Namespace) -> bool {
        let serving = self.installations.serving(name, namespace);
        serving.first().is_some_and(|acting| *acting != self.installation)
    }

    /// Which workloads of a namespace this installation tracks.
    pub fn mode(&self, name: &str, namespace: &Namespace) -> Mode {
        if !self.includes(name) || self.yields(name, namespace) {
            return Mode::Off;
        }
        let is_system = name == "kube-system" || name == self.own_namespace;
        let unlabelled = if self.unlabelled_opt_in && !is_system { Mode::OptIn } else { Mode::Off };
        namespace.label.unwrap_or(unlabelled)
    }
}
