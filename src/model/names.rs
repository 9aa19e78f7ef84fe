//! The names that restamp writes on, or looks for in, users' objects.

/// The prefix of every annotation and label.
pub const PREFIX: &str = "restamp.dev/";
/// On the pod template. Changing it starts a rollout.
pub const STAMP: &str = "restamp.dev/checksum";
/// On the pod template, and so on its pods: the copies that they read in place of sources.
pub const PINS: &str = "restamp.dev/pins";
/// The label of a copy.
pub const COPY: &str = "restamp.dev/copy";
/// On a copy: the name of its source.
pub const COPY_OF: &str = "restamp.dev/copy-of";
/// On a copy: the keys that it was made for, or `*` for all.
pub const COPY_KEYS: &str = "restamp.dev/copy-keys";
/// On the workload: the config that its pods were given.
pub const LEDGER: &str = "restamp.dev/state";
/// On the workload: the controller's last action, and what waits.
pub const STATUS: &str = "restamp.dev/status";
/// A label on a namespace, an annotation on a workload.
pub const ENABLED: &str = "restamp.dev/enabled";
/// The field manager of restamp's own writes.
pub const FIELD_MANAGER: &str = "restamp";
/// The field manager of `restamp rollback`.
pub const ROLLBACK_MANAGER: &str = "restamp-rollback";
/// On a dry-run Namespace or Lease: asks the installation that it names to answer with a warning.
pub const PROBE: &str = "restamp.dev/probe";
/// What Flagger adds to the names of its copies of a workload, of its labels and of its config.
pub const FLAGGER_SUFFIX: &str = "-primary";
/// On a pod that is set aside. The label keeps its `pod-template-hash`, and the annotation its ReplicaSet.
pub const ASIDE: &str = "restamp.dev/aside";
/// The label by which a ReplicaSet knows its pods from those of its Deployment's other revisions.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// Of two pods that are equally ready, a ReplicaSet deletes the one with the lower cost.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
