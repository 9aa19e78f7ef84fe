//! What flags say about tracking and acting.

use super::Limits;
use crate::model::{
    Name,
    namespace::{Mode, Namespace},
    settings::Defaults,
};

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
