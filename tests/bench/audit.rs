//! What each tool asked of the API server, from the server's own audit log.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde::Deserialize;

use crate::{Result, tools::OWN_NAMESPACE};

/// Discovery names no resource.
const OWN_RESOURCES: [&str; 5] = [
    "",
    "leases",
    "selfsubjectreviews",
    "mutatingwebhookconfigurations",
    "customresourcedefinitions",
];

#[derive(Clone, Default)]
pub struct Activity {
    /// All but watches and housekeeping.
    pub requests: usize,
    pub writes: usize,
    /// Pages, by resource.
    pub lists: HashMap<String, usize>,
    /// The resource of each open watch, by audit ID.
    watches: HashMap<String, String>,
}

impl Activity {
    pub fn is_watching(&self, resource: &str) -> bool {
        self.watches.values().any(|watched| watched == resource)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "auditID")]
    id: String,
    stage: String,
    verb: String,
    user: User,
    object_ref: Target,
    response_status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    api_group: String,
    resource: String,
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

impl Entry {
    /// Requests that follow the clock and not the cluster: discovery, a tool's own Leases, key,
    /// CRD and registration, and looking for custom kinds that are not installed.
    fn is_housekeeping(&self) -> bool {
        let Target { api_group, resource, namespace } = &self.object_ref;
        namespace == OWN_NAMESPACE
            || OWN_RESOURCES.contains(&&**resource)
            || (resource == "namespaces" && self.verb == "create")
            || (api_group.contains('.') && self.response_status.code == 404)
    }
}

pub struct Audit(RefCell<Tail>);

struct Tail {
    file: BufReader<File>,
    /// The server may be half-way through writing it.
    line: String,
    users: HashMap<String, Activity>,
}

impl Audit {
    pub fn follow(log: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(log)?);
        Ok(Self(RefCell::new(Tail { file, line: String::new(), users: HashMap::new() })))
    }

    pub fn activity(&self, user: &str) -> Result<Activity> {
        let mut tail = self.0.borrow_mut();
        tail.catch_up()?;
        Ok(tail.users.get(user).cloned().unwrap_or_default())
    }

    /// Starts every count again, and takes every watch for closed.
    pub fn reset(&self) -> Result<()> {
        let mut tail = self.0.borrow_mut();
        tail.catch_up()?;
        tail.users.clear();
        Ok(())
    }
}

impl Tail {
    fn catch_up(&mut self) -> Result<()> {
        while self.file.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let entry: Entry = serde_json::from_str(&std::mem::take(&mut self.line))?;
            if entry.is_housekeeping() {
                continue;
            }
            // A ServiceAccount's name comes last.
            let user = entry.user.username.rsplit(':').next().unwrap_or_default();
            let activity = self.users.entry(user.into()).or_default();
            let resource = entry.object_ref.resource;
            match (entry.verb.as_str(), entry.stage.as_str()) {
                ("watch", "ResponseStarted") => _ = activity.watches.insert(entry.id, resource),
                ("watch", _) => _ = activity.watches.remove(&entry.id),
                (verb, _) => {
                    activity.requests += 1;
                    match verb {
                        "get" => {}
                        "list" => *activity.lists.entry(resource).or_default() += 1,
                        _ => activity.writes += 1,
                    }
                }
            }
        }
        Ok(())
    }
}
