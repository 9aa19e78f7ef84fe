//! A SecretProviderClass as a source: the versions that the Secrets Store CSI driver has mounted.
//!
//! The driver reports them in one SecretProviderClassPodStatus a pod, and rotates pod by pod.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Sighting, Source};
use crate::model::{
    Name,
    digest::{Digest, Key},
    json::Lenient,
    source_id::{SourceId, SourceKind},
};

/// What one pod has mounted.
#[derive(Clone, Debug)]
pub struct Mount {
    pub class: SourceId,
    pub versions: Box<[(Name, Digest)]>,
    pub sighting: Sighting,
}

impl Mount {
    /// `None` until the driver has mounted something.
    pub fn reduce(object: &Value, key: &Key) -> Option<Self> {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let class =
            SourceId::new(SourceKind::ProviderClass, status["secretProviderClassName"].as_str()?);
        let version = |item: &Value| {
            let (id, version) = (item["id"].text(), item["version"].text());
            (id.into(), key.digest(metadata["namespace"].text(), &class, id, version.as_bytes()))
        };
        let versions: BTreeMap<Name, Digest> =
            status["objects"].items().iter().map(version).collect();
        let sighting = Sighting {
            as_of: metadata["resourceVersion"].count().unwrap_or_default(),
            is_rotated: metadata["generation"].count() > Some(1),
        };
        (!versions.is_empty()).then(|| Self {
            versions: versions.into_iter().collect(),
            class,
            sighting,
        })
    }
}

/// The versions that were last to appear among the mounts of one class.
///
/// Only a rotation can bring in new ones beside others, since some stores give each mount its own.
/// `None` if no pod mounts it, or if pods differ only because they started at different times.
pub fn newest<'a>(mounts: impl Iterator<Item = &'a Mount>) -> Option<Source> {
    let mut seen: BTreeMap<_, Sighting> = BTreeMap::new();
    for Mount { versions, sighting, .. } in mounts {
        let first = seen.entry(versions).or_insert(*sighting);
        first.as_of = first.as_of.min(sighting.as_of);
        first.is_rotated |= sighting.is_rotated;
    }
    let is_alone = seen.len() == 1;
    let candidates = seen.into_iter().filter(|(_, sighting)| is_alone || sighting.is_rotated);
    let (versions, sighting) = candidates.max_by_key(|(_, sighting)| sighting.as_of)?;
    Some(Source { keys: versions.clone(), sighting: Some(sighting), ..Source::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        change::{config::Config, ledger::Ledger},
        fixtures::{NAMESPACE, annotated, deployment, key, reduce, tracking},
    };

    /// Each pod is its version, its status's generation and its resource version.
    fn rollouts(history: &[&[(&str, u64, u64)]]) -> usize {
        let selection =
            tracking(&reduce(&annotated(deployment(&[]), "watch", "spc/vault"))).selection.unwrap();
        let config = |pods: &[(&str, u64, u64)]| {
            let mount = |(version, generation, at): &(&str, u64, u64)| {
                let status = json!({"secretProviderClassName": "vault", "objects": [{"id": "db", "version": version}]});
                let metadata = json!({"generation": generation, "resourceVersion": at.to_string()});
                Mount::reduce(&json!({"metadata": metadata, "status": status}), &key()).unwrap()
            };
            let mounts: Vec<Mount> = pods.iter().map(mount).collect();
            let sources =
                newest(mounts.iter()).map(|source| (mounts[0].class.clone(), source.into()));
            Config::observe(&key(), NAMESPACE, &selection, &sources.into_iter().collect())
        };
        let (mut ledger, mut count) = (Ledger::new(&config(&[]), None), 0);
        for now in history.iter().map(|pods| config(pods)) {
            let has_changed = !ledger.changes(&now).is_empty();
            count += usize::from(has_changed);
            ledger =
                if has_changed { ledger.rolled(&now, None).1 } else { ledger.settled(&now, None) };
        }
        count
    }

    #[test]
    fn a_rotation_is_one_rollout_even_while_only_a_lagging_pod_is_left() {
        for lagging in [("v1", 1, 11), ("v1", 2, 11)] {
            let history: [&[_]; 6] = [
                &[("v1", 1, 10), lagging],
                &[("v2", 2, 20), lagging],
                &[lagging],
                &[("v2", 1, 30), lagging],
                &[("v2", 1, 30), ("v2", 3, 31)],
                &[("v2", 1, 30), ("v2", 1, 40)],
            ];
            assert_eq!(rollouts(&history), 1);
        }
    }

    #[test]
    fn pods_that_started_with_a_new_version_need_no_rollout() {
        assert_eq!(
            rollouts(&[
                &[("v1", 1, 10)],
                &[],
                &[("v2", 1, 20)],
                &[("v2", 1, 20), ("v3", 1, 30)],
                &[("v3", 1, 30)]
            ]),
            0
        );
    }

    #[test]
    fn versions_that_differ_on_every_mount_make_no_loop() {
        let rotated = ("v2", 2, 20);
        let history: [&[_]; 5] = [
            &[("v1", 1, 10)],
            &[rotated],
            &[rotated, ("v3", 1, 30)],
            &[rotated, ("v4", 1, 40)],
            &[("v5", 1, 50)],
        ];
        assert_eq!(rollouts(&history), 1);
    }

    #[test]
    fn a_rotation_back_to_an_old_version_counts() {
        assert_eq!(
            rollouts(&[&[("v1", 1, 10)], &[("v2", 2, 20)], &[("v2", 1, 30)], &[("v1", 2, 40)]]),
            2
        );
    }
}
