//! The names that restamp writes on, or looks for in, users' objects.

/// The prefix of every annotation and label.
pub const PREFIX: &str = "restamp.dev/";
/// On the pod template. Changing it starts a rollout.
pub const STAMP: &str = "restamp.dev/checksum";
/// On the workload: the config that its pods were given.
pub const LEDGER: &str = "restamp.dev/state";
/// On the workload: the controller's last action, and what waits.
pub const STATUS: &str = "restamp.dev/status";
/// A label on a namespace, an annotation on a workload.
pub const ENABLED: &str = "restamp.dev/enabled";
/// The field manager of restamp's own writes.
pub const FIELD_MANAGER: &str = "restamp";
/// On a dry-run Namespace: asks the installation that it names to answer with a warning.
pub const PROBE: &str = "restamp.dev/probe";
