//! Whether a workload is tracked, and which sources and keys count for it.

use std::collections::BTreeMap;

use super::{
    Name,
    namespace::{Mode, Namespace},
    pattern::Pattern,
    references::{Keys, Reference},
    settings::{Defaults, Layer, Settings},
    source::SourceId,
    workload::Workload,
};

/// What flags say about tracking.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub defaults: Defaults,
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
    #[error("it reads no ConfigMap or Secret")]
    NoReferences,
}

/// What a workload wants of one source that it names.
#[derive(Clone, Debug)]
pub struct Want {
    pub keys: Keys,
    /// `None` if optional. Otherwise pods cannot start without the source and these keys.
    pub needs: Option<Keys>,
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub named: BTreeMap<SourceId, Want>,
    pub globs: Vec<Pattern>,
    pub ignore: Box<[Pattern]>,
}

impl Selection {
    fn new(references: &[Reference], settings: &Settings) -> Self {
        let mut wants: BTreeMap<SourceId, (Vec<Keys>, Option<Vec<Name>>)> = BTreeMap::new();
        for reference in references {
            let (keys, needs) = wants.entry(reference.source.clone()).or_default();
            keys.push(reference.sees.clone());
            if let Some(needed) = &reference.needs {
                needs.get_or_insert_default().extend_from_slice(needed);
            }
        }
        let mut globs = Vec::new();
        for pattern in &settings.watch {
            match pattern.exact() {
                Some(source) => wants.entry(source).or_default().0.push(pattern.keys()),
                None => globs.push(pattern.clone()),
            }
        }
        let named = wants.into_iter().map(|(source, (keys, needs))| {
            (source, Want { keys: Keys::union(&keys), needs: needs.map(Keys::only) })
        });
        Self { named: named.collect(), globs, ignore: settings.ignore.clone() }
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
}

impl Tracking {
    pub fn of(workload: &Workload, namespace: &Namespace, policy: &Policy) -> Self {
        let layers = [&workload.settings, &workload.template_settings, &namespace.settings];
        let layers: Vec<&Layer> = layers.into_iter().filter_map(Option::as_deref).collect();
        let settings = Settings::resolve(&layers, &policy.defaults);
        let selection = match (policy.mode(&workload.id.namespace, namespace), settings.enabled) {
            (Mode::Off, _) => Err(Untracked::NamespaceOff),
            _ if workload.deleting => Err(Untracked::Deleting),
            (_, Some(false)) => Err(Untracked::OptedOut),
            (_, None) if workload.owned => Err(Untracked::Owned),
            (Mode::OptIn, None) => Err(Untracked::NotOptedIn),
            _ if workload.references.is_empty() && settings.watch.is_empty() => {
                Err(Untracked::NoReferences)
            }
            _ => Ok(Selection::new(&workload.references, &settings)),
        };
        Self { settings, selection }
    }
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
