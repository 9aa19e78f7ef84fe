//! The ephemeral container that stands in for the tools that an image lacks.
//!
//! It can never be removed or restarted, so one is reused for as long as it runs.

use serde_json::{Value, json};

use super::files::Volume;
use crate::model::{json::Lenient, workload::pod::Pod};

/// Where restamp's image has its binary.
pub const PROGRAM: &str = "/restamp";
/// The image's own user.
const DEFAULT_USER: u64 = 65532;
/// A helper ends with the container that it signals, so `signal TERM` uses one up each time.
const MAX_HELPERS: usize = 16;

pub fn mount_path(volume: &str) -> String {
    format!("/volumes/{volume}")
}

/// A helper for one container of one pod.
pub struct Helper<'a> {
    pub pod: &'a Pod,
    pub container: &'a str,
    /// It joins the container's processes. One that only reads files outlives restarts.
    pub signals: bool,
}

impl<'a> Helper<'a> {
    /// The name of the newest one that can do the job, now or once it has started.
    pub fn existing(&self) -> Option<&'a str> {
        let mounts = self.mounts();
        let fits = |helper: &&Value| {
            !self.pod.status_of(helper["name"].text())["state"]["terminated"].is_object()
                && (!self.signals || helper["targetContainerName"] == self.container)
                && mounts.iter().all(|mount| helper["volumeMounts"].items().contains(mount))
        };
        self.all().filter(fits).last().map(|helper| helper["name"].text())
    }

    /// One has been added, and is neither running nor failing to start.
    pub fn is_starting(&self) -> bool {
        self.existing().is_some_and(|name| {
            let reason = self.pod.status_of(name)["state"]["waiting"]["reason"].text();
            !self.pod.is_running(name)
                && matches!(reason, "" | "ContainerCreating" | "PodInitializing")
        })
    }

    /// The spec of a new one. `user` is who the container's process turned out to run as.
    pub fn spec(&self, image: &str, user: Option<u64>) -> Result<Value, String> {
        if self.pod.spec()["os"]["name"] == "windows" {
            return Err("the helper does not run on Windows".into());
        }
        if self.all().count() >= MAX_HELPERS {
            return Err(format!("the pod has used up its {MAX_HELPERS} helper containers"));
        }
        let own = &self.pod.container(self.container)["securityContext"];
        let reported = &self.pod.status_of(self.container)["user"]["linux"];
        let id = |field: &str, status: &str| {
            let places =
                [&own[field], &self.pod.spec()["securityContext"][field], &reported[status]];
            places.into_iter().find_map(Value::as_u64)
        };
        // Only the same user may signal a process or read its private files; root is never matched.
        let user = user.or(id("runAsUser", "uid")).filter(|user| *user != 0);
        let taken = self.pod.spec()["ephemeralContainers"].items().len();
        Ok(json!({
            "name": format!("restamp-helper-{}", taken + 1),
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": [PROGRAM, "in-pod", "idle"],
            "targetContainerName": self.signals.then_some(self.container),
            "volumeMounts": self.mounts(),
            "securityContext": {
                "runAsUser": user.unwrap_or(DEFAULT_USER),
                "runAsGroup": id("runAsGroup", "gid"),
                "runAsNonRoot": true,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
                "seLinuxOptions": own["seLinuxOptions"],
            },
        }))
    }

    fn all(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let ephemeral = self.pod.spec()["ephemeralContainers"].items().iter();
        ephemeral.filter(|container| container["command"] == json!([PROGRAM, "in-pod", "idle"]))
    }

    /// All the container's config, so that the next change finds its volume here too.
    fn mounts(&self) -> Vec<Value> {
        let volumes = Volume::all(self.pod, self.container);
        let is_injected = |v: &Volume| v.has_token() && v.name.starts_with("kube-api-access-");
        let names = volumes.filter(|volume| !is_injected(volume)).map(|volume| volume.name);
        let mount = |name| json!({"name": name, "mountPath": mount_path(name), "readOnly": true});
        names.collect::<std::collections::BTreeSet<_>>().into_iter().map(mount).collect()
    }
}
