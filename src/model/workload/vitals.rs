//! How a pod is doing, as far as that bears on the config that it was given.
//!
//! Reasons are Kubernetes' own words. Messages are left out, because they can quote config.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    controller,
    pins::Pins,
    pod::{Pod, PodId, Removal},
};
use crate::model::{Name, digest::Tag, json::Lenient};

/// A pod that has crashed this often is in a crash loop. Some programs crash twice whenever they start.
pub const CRASH_LOOP: u64 = 3;

const NO_IMAGE: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
const START_ERRORS: [&str; 3] =
    ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// Some container has yet to run, and nothing is known to be wrong.
    #[default]
    Starting,
    /// It has no node or no image, or its node is lost. Config cannot cause that.
    CannotStart,
    /// The kubelet cannot make a container of it. Config can cause that.
    StartError,
    /// A container has ended, and has not been started again.
    Crashed,
    /// Its containers run, and it is not ready.
    Unready,
    Ready,
}

/// What a pod is to the trial of a first pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Bystander,
    /// It is to make room for the first pod, and has yet to.
    Displaced,
    Aside,
    /// It is the first pod, or was created since the attempt began.
    New,
}

/// One pod, reduced to what a trial is judged by. Times are whole seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub name: Name,
    pub uid: Name,
    pub version: Option<u64>,
    /// It stands for its node in a DaemonSet, and otherwise for its name. A pod that replaces it
    /// in a DaemonSet or a StatefulSet has the same place, with the same disks.
    pub place: Tag,
    /// It has the stamp that its workload has now.
    pub has_stamp: bool,
    /// It reads copies, so a restart gives it the same config again.
    pub is_pinned: bool,
    /// It has the stamp, and other copies than that revision gives, as a first pod does.
    pub has_other_pins: bool,
    /// Set if it reads copies that are lost, or of other content than the present, and is down or of another revision.
    pub old_pins: Option<Box<OldPins>>,
    /// A check has found that it holds other config than the present, or may.
    pub is_stale: bool,
    /// It only may, since it started too near a write.
    pub is_unclear: bool,
    /// It reads a source that its workload no longer does.
    pub reads_dropped: bool,
    pub role: Role,
    pub condition: Condition,
    /// Why it is not ready, where Kubernetes says.
    pub reason: Name,
    pub created: Timestamp,
    /// When it last turned ready or unready, or a container last started or ended.
    pub since: Timestamp,
    /// Its node's clock is ahead, so `since` is only the time of the check.
    pub is_ahead: bool,
    /// When a container last started, if any has.
    pub started: Option<Timestamp>,
    /// Of the container that has ended most often.
    pub crashes: u64,
    /// When the last run of that container which has ended began, and how long it lasted.
    pub last_run: Option<(Timestamp, SignedDuration)>,
    /// The exit code and the reason with which that run ended.
    pub exit: Option<Box<(i64, Name)>>,
}

/// The copies that may keep a pod down, and the revision that gave them to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OldPins {
    pub copies: Pins,
    /// The stamp and pins on its template.
    pub stamp: Option<Box<str>>,
    pub pins: Option<Box<str>>,
}

/// What one container's status says.
struct Container<'a> {
    condition: Condition,
    reason: &'a str,
    crashes: u64,
    started: Option<Timestamp>,
    last_run: Option<(Timestamp, Timestamp)>,
    exit: Option<(i64, &'a str)>,
}

impl Vitals {
    /// Times come from the node's clock, so they are kept between the pod's creation and `now`.
    pub fn of(pod: &Pod, stamp: Option<&str>, now: Timestamp) -> Self {
        let (status, created) = (&pod.0["status"], pod.created().min(now));
        let believed = |time: Timestamp| time.clamp(created, now);
        let of_list = |list, is_init| {
            status[list].items().iter().map(move |status| Container::of(status, is_init))
        };
        let containers: Vec<Container> = of_list("initContainerStatuses", true)
            .chain(of_list("containerStatuses", false))
            .collect();
        let (condition, reason) = condition(pod, &containers);
        let worst = containers.iter().max_by_key(|container| container.crashes);
        let last_run = worst.and_then(|container| container.last_run);
        let started = containers.iter().filter_map(|container| container.started).max();
        let moves = [started, last_run.map(|(_, ended)| ended), Some(pod.readiness_changed())];
        let moved = moves.into_iter().flatten().max().unwrap_or(created);
        let is_daemon = controller(&pod.0)["kind"] == "DaemonSet";
        Self {
            name: pod.name().into(),
            uid: pod.uid().into(),
            version: pod.version(),
            place: Tag::of([if is_daemon { pod.spec()["nodeName"].text() } else { pod.name() }]),
            has_stamp: pod.stamp() == stamp,
            is_pinned: false,
            has_other_pins: false,
            old_pins: None,
            is_stale: false,
            is_unclear: false,
            reads_dropped: false,
            role: if pod.is_aside() { Role::Aside } else { Role::Bystander },
            condition,
            reason: reason.into(),
            created,
            since: believed(moved),
            is_ahead: moved > now,
            started: started.map(believed),
            crashes: worst.map_or(0, |container| container.crashes),
            last_run: last_run.map(|(began, ended)| {
                (believed(began), ended.duration_since(began).max(SignedDuration::ZERO))
            }),
            exit: worst.and_then(|it| it.exit).map(|(code, why)| Box::new((code, why.into()))),
        }
    }

    pub fn id(&self) -> PodId {
        PodId { name: self.name.clone(), uid: self.uid.clone() }
    }

    /// A pod that is taken away for not being ready is spared if it has changed since.
    pub fn removal(&self) -> Removal {
        Removal { pod: self.id(), version: self.version.filter(|_| !self.is_ready()) }
    }

    /// Whether it holds the config that a first pod tries.
    pub fn is_first_pod(&self) -> bool {
        self.role == Role::New && self.has_stamp && !self.is_stale
    }

    /// Whether it cannot start, and a copy that is lost or out of date may be why.
    pub fn lacks_copy(&self) -> bool {
        self.condition == Condition::StartError && self.old_pins.is_some()
    }

    /// Whether the kubelet cannot find a source or a key of its environment.
    pub fn lacks_config(&self) -> bool {
        self.reason == START_ERRORS[0]
    }

    pub fn is_ready(&self) -> bool {
        self.condition == Condition::Ready
    }

    /// Whether it has been started, or that was tried, and it is not ready.
    pub fn is_down(&self) -> bool {
        matches!(self.condition, Condition::StartError | Condition::Crashed | Condition::Unready)
    }

    pub fn is_in_crash_loop(&self) -> bool {
        self.condition == Condition::Crashed && self.crashes >= CRASH_LOOP
    }

    /// Whether it will not come up as it is.
    pub fn is_broken(&self) -> bool {
        self.is_in_crash_loop() || self.condition == Condition::StartError
    }

    /// How long its last run that has ended lasted.
    pub fn lasted(&self) -> SignedDuration {
        self.last_run.map_or(SignedDuration::ZERO, |(_, lasted)| lasted)
    }

    /// Its name and its trouble, in words.
    pub fn describe(&self) -> String {
        let Self { name, reason, .. } = self;
        let exit = match self.exit.as_deref() {
            Some((code, why)) if why == reason || why == "Error" => {
                format!(", with exit code {code}")
            }
            Some((code, why)) => format!(", with exit code {code} ({why})"),
            None => String::new(),
        };
        match self.condition {
            Condition::Starting => format!("pod {name} has not started"),
            Condition::Unready | Condition::Ready if self.crashes > 0 => {
                format!("pod {name} has crashed{exit}")
            }
            Condition::Unready => format!("pod {name} is not ready"),
            Condition::Ready => format!("pod {name} is ready"),
            Condition::Crashed => format!("pod {name} is in {reason}{exit}"),
            _ => format!("pod {name} is in {reason}"),
        }
    }
}

fn condition<'a>(pod: &'a Pod, containers: &[Container<'a>]) -> (Condition, &'a str) {
    let conditions = pod.0["status"]["conditions"].items();
    let scheduling = conditions.iter().find(|condition| condition["type"] == "PodScheduled");
    let trouble = [Condition::Crashed, Condition::StartError, Condition::CannotStart]
        .into_iter()
        .find_map(|wanted| containers.iter().find(|container| container.condition == wanted));
    let are_all = |least| !containers.is_empty() && containers.iter().all(|c| c.condition >= least);
    match (trouble, scheduling) {
        _ if pod.is_ready() => (Condition::Ready, ""),
        (Some(container), _) => (container.condition, container.reason),
        (_, Some(found)) if found["status"] == "False" => {
            (Condition::CannotStart, word(&found["reason"], "Unschedulable"))
        }
        // The node controller turns only the pod's condition, and nobody updates its containers'.
        _ if are_all(Condition::Ready) && pod.spec()["readinessGates"].items().is_empty() => {
            (Condition::CannotStart, "NodeNotReady")
        }
        // An init container that runs has its config, and may be what hangs on it.
        _ if containers.iter().any(|c| c.condition == Condition::Unready) => {
            (Condition::Unready, "")
        }
        _ if are_all(Condition::Unready) => (Condition::Unready, ""),
        _ => (Condition::Starting, ""),
    }
}

impl<'a> Container<'a> {
    fn of(status: &'a Value, is_init: bool) -> Self {
        let (state, time) = (&status["state"], |time: &Value| time.text().parse().ok());
        let (waiting, ended) = (state["waiting"]["reason"].text(), &state["terminated"]);
        let is_done = is_init && ended["exitCode"] == 0;
        let last =
            if ended.is_object() && !is_done { ended } else { &status["lastState"]["terminated"] };
        let (condition, reason) = match waiting {
            _ if is_done => (Condition::Ready, ""),
            _ if ended.is_object() => (Condition::Crashed, word(&ended["reason"], "Error")),
            "CrashLoopBackOff" => (Condition::Crashed, waiting),
            _ if START_ERRORS.contains(&waiting) => (Condition::StartError, waiting),
            _ if NO_IMAGE.contains(&waiting) => (Condition::CannotStart, waiting),
            _ if !state["running"].is_object() => (Condition::Starting, ""),
            _ if status["ready"].is_true() => (Condition::Ready, ""),
            _ => (Condition::Unready, ""),
        };
        let runs = [&state["running"], ended, last];
        Self {
            condition,
            reason,
            crashes: (status["restartCount"].count().unwrap_or_default())
                .saturating_add(u64::from(condition == Condition::Crashed)),
            started: runs.into_iter().find_map(|run| time(&run["startedAt"])),
            last_run: time(&last["startedAt"]).zip(time(&last["finishedAt"])),
            exit: last["exitCode"].as_i64().map(|code| (code, word(&last["reason"], "Error"))),
        }
    }
}

/// A reason that is one word, as Kubernetes' own are.
fn word<'a>(reason: &'a Value, otherwise: &'a str) -> &'a str {
    let is_word = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphabetic());
    reason.as_str().filter(|text| !text.is_empty()).filter(is_word).unwrap_or(otherwise)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixtures::at;

    fn vitals(status: Value) -> Vitals {
        let metadata = json!({"name": "p", "creationTimestamp": at(0)});
        Vitals::of(&Pod(json!({"metadata": metadata, "status": status})), None, at(100))
    }

    #[test]
    fn only_a_container_that_ran_or_could_not_be_made_says_anything() {
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        let running = |ready| json!({"state": {"running": {"startedAt": at(5)}}, "ready": ready});
        for (container, expected, words) in [
            (waiting("ContainerCreating"), Condition::Starting, "has not started"),
            (waiting("ErrImagePull"), Condition::CannotStart, "is in ErrImagePull"),
            (running(true), Condition::CannotStart, "is in NodeNotReady"),
            (waiting("CreateContainerError"), Condition::StartError, "is in CreateContainerError"),
            (waiting("CrashLoopBackOff"), Condition::Crashed, "is in CrashLoopBackOff"),
            (
                json!({"state": {"terminated": {"reason": "a=b"}}}),
                Condition::Crashed,
                "is in Error",
            ),
            (running(false), Condition::Unready, "is not ready"),
        ] {
            let found = vitals(json!({"containerStatuses": [container]}));
            assert_eq!((found.condition, found.describe()), (expected, format!("pod p {words}")));
        }
        let unscheduled = json!({"conditions": [{"type": "PodScheduled", "status": "False"}]});
        assert_eq!(vitals(unscheduled).describe(), "pod p is in Unschedulable");
    }

    #[test]
    fn a_finished_init_container_has_not_crashed_and_the_present_crash_counts() {
        let run = json!({"exitCode": 0, "startedAt": at(10), "finishedAt": at(30)});
        let ended = json!([{"restartCount": 2, "state": {"terminated": run}}]);
        let (init, app) =
            (json!({"initContainerStatuses": ended}), json!({"containerStatuses": ended}));
        assert!(!vitals(init).is_down());
        let app = vitals(app);
        assert_eq!((app.is_in_crash_loop(), app.lasted().as_secs()), (true, 20));
    }

    #[test]
    fn a_crash_is_told_by_its_exit_code_and_reason_and_never_by_its_message() {
        let ended = json!({"exitCode": 137, "reason": "OOMKilled", "message": "password=x"});
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let container = json!({"state": state, "lastState": {"terminated": ended}});
        assert_eq!(
            vitals(json!({"containerStatuses": [container]})).describe(),
            "pod p is in CrashLoopBackOff, with exit code 137 (OOMKilled)"
        );
    }
}
