//! What the leader has found out about its own installation.

use serde::{Deserialize, Serialize};

/// On the leader's Lease.
pub const ANNOTATION: &str = "restamp.dev/self-check";

/// The leader's checks of the things that can be broken with no error anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SelfCheck {
    /// Whether the API server reaches the webhook.
    pub webhook: Finding,
    /// Whether the admission policies confine restamp's account.
    pub policy: Finding,
    /// Absent without `--prometheus-url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<GateRules>,
}

/// Whether Prometheus answers, and how many of its rules match `--gate-alerts`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateRules {
    pub finding: Finding,
    /// Absent if its rules cannot be read.
    pub count: Option<usize>,
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", content = "reason", rename_all = "lowercase")]
pub enum Finding {
    Passed,
    /// What is wrong, and the fix.
    Failed(String),
    /// Why it is not known.
    Unknown(String),
}

impl Default for Finding {
    fn default() -> Self {
        Self::Unknown("the leader has not checked yet".into())
    }
}

impl SelfCheck {
    /// Each finding, after the name of its check.
    pub fn findings(&self) -> impl Iterator<Item = (&'static str, &Finding)> {
        let alerts = self.alerts.as_ref().map(|rules| ("alerts", &rules.finding));
        [("webhook", &self.webhook), ("policy", &self.policy)].into_iter().chain(alerts)
    }
}
