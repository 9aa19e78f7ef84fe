//! What the leader has found out about its own installation.

use serde::{Deserialize, Serialize};

/// On the leader's Lease.
pub const ANNOTATION: &str = "restamp.dev/self-check";

/// The leader's checks of the two things that can be broken with no error anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SelfCheck {
    /// Whether the API server reaches the webhook.
    pub webhook: Finding,
    /// Whether the admission policies confine restamp's account.
    pub policy: Finding,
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
    pub fn findings(&self) -> [(&'static str, &Finding); 2] {
        [("webhook", &self.webhook), ("policy", &self.policy)]
    }
}
