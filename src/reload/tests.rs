//! Steps of a reload against the API server, with a directory here standing in for the pod's volume.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use restamp_testkit::{
    ControlPlane, FakeKubelet, Manifest, Namespace, Process, Scratch, Source, Workload, block_on,
    deployment, json, path, protobuf::config_map_with_bytes, publish, run, wait_for, wait_for_eq,
    wait_until,
};

use super::{
    Context, Mode, Options, Progress, StepInput,
    exec::{Error, Exec, Exit},
    step,
};
use crate::{
    cluster::connection::Connection,
    model::{
        change::{ledger::Change, status::Run},
        digest::Digest,
        workload::pod::Pod,
    },
    rules::reload::files::sum,
};

const RELOAD: &str = "restamp.dev/reload";

/// Runs restamp's scripts on this machine, with stand-ins for the volume and for process 1.
struct LocalExec {
    volume: Option<PathBuf>,
    first_process: Mutex<Option<u32>>,
    commands: Mutex<Vec<String>>,
}

impl LocalExec {
    fn execute(&self, command: &[String]) -> Result<Exit, Error> {
        self.commands.lock().push(command.join(" "));
        if command == ["reload"] {
            return Ok(Exit { code: 0, stdout: String::new() });
        }
        let volume = self.volume.as_ref().ok_or(Error::NoProgram)?.to_str().unwrap();
        let mut words: Vec<_> =
            command.iter().map(|w| w.replace("/etc/volume-0", volume)).collect();
        if words[2].contains("kill") {
            // The script must take its target from here, or it would signal this machine's init.
            assert!(words[2].ends_with(r#"kill -s "$1" "$2""#) && words[5] == "1");
            words[5] = self.first_process.lock().unwrap().to_string();
        }
        let output = run(Command::new(&words[0]).args(&words[1..]), "");
        Ok(Exit { code: output.status.code().unwrap(), stdout: output.stdout })
    }
}

impl Exec for LocalExec {
    fn run<'a>(
        &'a self,
        _: &'a Pod,
        _: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<Exit, Error>> {
        Box::pin(std::future::ready(self.execute(command)))
    }
}

/// A Deployment with one ready pod that mounts `configmap/app`, and a reload of it to step through.
struct Driver {
    config: Source,
    web: Workload,
    exec: Arc<LocalExec>,
    context: Context,
    run: Run,
    ns: Namespace,
    _kubelet: FakeKubelet,
}

impl Driver {
    /// With no `volume`, the image has no shell.
    fn new(volume: Option<&Path>, adjust: impl FnOnce(Manifest) -> Manifest) -> Self {
        let ns = ControlPlane::shared().namespace_labelled(None);
        let kubelet = FakeKubelet::ready(&ns);
        let config = ns.config_map("app", &[("level", "info")]);
        let web =
            deployment("web").volume("configmap/app").template_annotation(RELOAD, "exec reload");
        let web = ns.create(adjust(web));
        wait_for_eq("ready pods", 1, || web.get()["status"]["readyReplicas"].take());
        // Creation times are whole seconds, and a pod from a run's first second may hold its config.
        let created = Timestamp::now().as_second();
        wait_until("the next second", || Timestamp::now().as_second() > created);

        let api = block_on(
            Connection {
                kubeconfig: Some(ns.plane().kubeconfig().to_owned()),
                ..Connection::default()
            }
            .connect(),
        )
        .unwrap();
        let long = SignedDuration::from_mins(10);
        let options = Options {
            helper_image: Some("restamp".into()),
            kubelet_period: long,
            ready_timeout: long,
        };
        let exec = Arc::new(LocalExec {
            volume: volume.map(Into::into),
            first_process: Mutex::default(),
            commands: Mutex::default(),
        });
        let context = Context { exec: exec.clone(), ..Context::new(api, Arc::default(), options) };
        let run = Run::continued(None, Digest::of(["new"]), Timestamp::now());
        Self { config, web, exec, context, run, ns, _kubelet: kubelet }
    }

    fn reloads(&self) -> usize {
        self.exec.commands.lock().iter().filter(|command| *command == "reload").count()
    }

    fn annotate_pod(&self, key: &str, value: &str) {
        let pod = self.web.pods().remove(0);
        let pod = path("v1", "Pod", self.ns.name(), pod["metadata"]["name"].as_str().unwrap());
        self.ns.api().patch(&pod, &json!({"metadata": {"annotations": {key: value}}})).ok();
    }

    fn step(&self, source: &str) -> Progress {
        let changes = [Change { source: source.into(), ..Change::default() }];
        let workload = self.web.get();
        let input = StepInput {
            workload: &workload,
            mode: Mode::Reload,
            changes: &changes,
            run: &self.run,
        };
        block_on(step(&self.context, &input)).unwrap()
    }

    #[track_caller]
    fn assert_waits(&self, source: &str, reason: &str) {
        let last = (0..3).map(|_| self.step(source)).last().unwrap();
        assert!(format!("{last:?}").contains(reason), "{last:?}");
        assert_eq!(self.reloads(), 0);
    }

    fn finish(&self, source: &str) -> Progress {
        wait_for("the reload to end", || match self.step(source) {
            Progress::Working { retry_in, .. } => {
                thread::sleep(retry_in);
                None
            }
            end => Some(end),
        })
    }
}

#[test]
fn the_reload_fires_after_the_new_bytes_arrive_and_never_before() {
    let volume = Scratch::new();
    let driver = Driver::new(Some(volume.path()), |web| web);
    driver.config.patch(json!({"data": {"level": "debug", ".hidden": "1"}}));
    for lagging in [
        &[("level", "info")][..],
        &[("level", "debug")],
        &[("level", "debug"), (".hidden", "1"), ("removed", "1")],
    ] {
        publish(volume.path(), lagging);
        driver.assert_waits("configmap/app", "waiting for the new files");
    }
    let pod = driver.web.pods().remove(0);
    assert!(pod["metadata"]["annotations"]["restamp.dev/progress"].is_string(), "no nudge");

    publish(volume.path(), &[("level", "debug"), (".hidden", "1")]);
    assert_eq!(driver.finish("configmap/app"), Progress::Done { pods: 1, unverified: 0 });
    assert_eq!(driver.reloads(), 1);
}

#[test]
fn a_secret_is_confirmed_without_its_value_or_digest_going_in_or_being_recorded() {
    let (volume, path) = (Scratch::new(), "it's; $(here)/pass word");
    let secret =
        json!({"secretName": "db", "optional": true, "items": [{"key": "password", "path": path}]});
    let volumes = json!({"volumes": [{"name": "volume-0", "secret": secret}]});
    let driver = Driver::new(Some(volume.path()), |web| web.pod(volumes));
    driver.ns.secret("db", &[("password", "correct horse"), ("unmounted", "1")]);
    publish(volume.path(), &[(path, "old")]);
    driver.assert_waits("secret/db", "waiting for the new files");

    publish(volume.path(), &[(path, "correct horse")]);
    assert_eq!(driver.finish("secret/db"), Progress::Done { pods: 1, unverified: 0 });
    let seen = format!("{:?} {:?}", driver.exec.commands.lock(), driver.web.pods());
    for private in ["correct horse", &sum(b"correct horse")[..8]] {
        assert!(!seen.contains(private), "{seen}");
    }
}

#[test]
fn files_that_never_arrive_end_in_a_rollout_and_no_action() {
    let volume = Scratch::new();
    publish(volume.path(), &[("level", "stale")]);
    let mut driver = Driver::new(Some(volume.path()), |web| web);
    driver.context.options.kubelet_period = SignedDuration::from_millis(200);
    let end = driver.finish("configmap/app");
    assert!(matches!(&end, Progress::FallBack(why) if why.contains("did not deliver")), "{end:?}");
    assert_eq!(driver.reloads(), 0);
}

#[test]
fn an_image_with_no_shell_gets_one_helper_that_the_restricted_profile_admits() {
    let restricted = json!({"securityContext": {
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }});
    let driver = Driver::new(None, |web| web.container(restricted));
    driver.ns.object().label("pod-security.kubernetes.io/enforce", "restricted");
    driver.assert_waits("configmap/app", "restamp-helper-1 has not started");
    driver.assert_waits("configmap/app", "restamp-helper-1 has not started");
    let helpers = driver.web.pods().remove(0)["spec"]["ephemeralContainers"].take();
    assert_eq!(helpers.as_array().map(Vec::len), Some(1));
    assert_eq!(helpers[0]["volumeMounts"].as_array().map(Vec::len), Some(1), "{helpers}");
}

#[test]
fn a_pod_whose_turn_comes_late_still_waits_for_its_helper() {
    let driver = Driver::new(None, |web| web);
    let long_ago = Timestamp::now() - SignedDuration::from_hours(1);
    let checkpoint = json!({"run": driver.run, "asked": long_ago, "at": long_ago}).to_string();
    driver.annotate_pod("restamp.dev/progress", &checkpoint);
    driver.assert_waits("configmap/app", "has not started");
}

#[test]
fn a_value_that_is_not_utf_8_is_confirmed() {
    let volume = Scratch::new();
    let driver = Driver::new(Some(volume.path()), |web| web);
    let config = config_map_with_bytes("app", "level", b"caf\xe9");
    driver
        .ns
        .api()
        .send("PUT", driver.config.path(), "application/vnd.kubernetes.protobuf", config)
        .ok();
    publish(volume.path(), &[("level", b"caf\xe8")]);
    driver.assert_waits("configmap/app", "waiting for the new files");

    publish(volume.path(), &[("level", b"caf\xe9")]);
    assert_eq!(driver.finish("configmap/app"), Progress::Done { pods: 1, unverified: 0 });
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_fails_until_the_first_process_has_a_handler() {
    let volume = Scratch::new();
    publish(volume.path(), &[("level", "info")]);
    // Any process discards WINCH without a handler, as a first process does every signal.
    let driver =
        Driver::new(Some(volume.path()), |web| web.template_annotation(RELOAD, "signal WINCH"));
    let logs = Scratch::new();
    let start = |name: &str, script: &str| {
        let process =
            Process::spawn(Command::new("sh").args(["-c", script]), &logs.path().join(name));
        wait_until("the program to start", || process.log().contains("up"));
        *driver.exec.first_process.lock() = Some(process.id());
        process
    };

    let _without = start("without", "echo up; exec sleep 600");
    wait_until("the failure", || {
        format!("{:?}", driver.step("configmap/app")).contains("no handler for WINCH")
    });

    let with = start("with", "trap 'echo reloaded' WINCH; echo up; while sleep 0.1; do :; done");
    assert_eq!(driver.finish("configmap/app"), Progress::Done { pods: 1, unverified: 0 });
    wait_until("the handler to run", || with.log().contains("reloaded"));
}

#[test]
fn a_pod_that_cannot_be_annotated_ends_in_a_rollout() {
    let driver = Driver::new(None, |web| web);
    driver.annotate_pod("filler", &"x".repeat((256 << 10) - 100));
    let end = driver.finish("configmap/app");
    assert!(matches!(&end, Progress::FallBack(why) if why.contains("HTTP 422")), "{end:?}");
}
