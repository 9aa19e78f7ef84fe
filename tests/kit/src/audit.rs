//! The API server's own record of who asked for what.

use std::path::Path;

use serde_json::{Value, json};

use crate::process::read_log;

#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// Plural, such as `deployments`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub status: u16,
}

impl AuditEntry {
    /// Whether it asked for a change: dry runs do not.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }
}

/// Everyone is recorded but the administrator and Kubernetes itself.
pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": ["system:masters", "system:nodes"]},
            {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
            {"level": "Metadata"},
        ],
    })
}

pub(crate) fn read(log: &Path, user: &str) -> Vec<AuditEntry> {
    let log = read_log(log);
    let candidates = log.lines().filter(|line| line.contains(user));
    // The last line may be half written.
    let records = candidates.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.map(|record| entry(&record)).filter(|entry| entry.user == user).collect()
}

fn entry(record: &Value) -> AuditEntry {
    let text = |pointer| record.pointer(pointer).and_then(Value::as_str).unwrap_or("").to_owned();
    AuditEntry {
        user: text("/user/username"),
        verb: text("/verb"),
        resource: text("/objectRef/resource"),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        uri: text("/requestURI"),
        status: record["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
    }
}
