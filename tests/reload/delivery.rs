//! Steps of a reload against the API server, with a directory here standing in for the pod's volume.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use restamp::{
    cluster::api::Api,
    model::{digest::Digest, ledger::Change, pod::Pod, status::Run},
    reload::{
        Context, Job, Mode, Options, Progress,
        exec::{Error, Exec, Exit},
        step,
    },
};
use restamp_testkit::{ControlPlane, Manifest, Scratch, block_on, json, run, wait_for};

use crate::{sidecar::publish, stage::Stage};

/// Runs the script that lists files, and nothing else: a signal would go to this machine's init.
struct Lister {
    volume: Option<PathBuf>,
    commands: Mutex<Vec<String>>,
}

impl Exec for Lister {
    fn run<'a>(
        &'a self,
        _: &'a Pod,
        _: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<Exit, Error>> {
        self.commands.lock().push(command.join(" "));
        let exit = self.volume.as_ref().ok_or(Error::NoProgram).map(|volume| {
            assert!(command[2].contains("sha256sum") && !command[2].contains("kill"));
            let here = |word: &String| word.replace("/etc/volume-0", volume.to_str().unwrap());
            let output = run(Command::new(&command[0]).args(command[1..].iter().map(here)), "");
            Exit { code: output.status.code().unwrap(), stdout: output.stdout }
        });
        Box::pin(async { exit })
    }
}

struct Driver {
    stage: Stage,
    lister: Arc<Lister>,
    context: Context,
    run: Run,
}

impl Driver {
    /// With no `volume`, the image has no shell.
    fn new(volume: Option<&Path>, adjust: impl FnOnce(Manifest) -> Manifest) -> Self {
        let stage = Stage::new(ControlPlane::shared().namespace_labelled(None), adjust);
        let kubeconfig = Some(stage.ns.plane().kubeconfig().to_owned());
        let api = block_on(Api::connect(kubeconfig, None)).unwrap();
        let long = SignedDuration::from_mins(10);
        let options =
            Options { helper_image: Some("restamp".into()), kubelet_period: long, patience: long };
        let lister =
            Arc::new(Lister { volume: volume.map(Into::into), commands: Mutex::default() });
        let context =
            Context { exec: lister.clone(), ..Context::new(api, Arc::default(), options) };
        Self {
            stage,
            lister,
            context,
            run: Run::continued(None, Digest::of(["new"]), Timestamp::now()),
        }
    }

    fn step(&self, source: &str) -> Progress {
        let changes = [Change { source: source.into(), ..Change::default() }];
        let workload = self.stage.web.get();
        let job =
            Job { workload: &workload, mode: Mode::Reload, changes: &changes, run: &self.run };
        block_on(step(&self.context, &job)).unwrap()
    }

    #[track_caller]
    fn assert_waits(&self, source: &str, reason: &str) {
        let last = (0..3).map(|_| self.step(source)).last().unwrap();
        assert!(format!("{last:?}").contains(reason), "{last:?}");
        assert_eq!(self.stage.endpoint.called(), [""; 0]);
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
    driver.stage.config.patch(json!({"data": {"level": "debug", ".hidden": "1"}}));
    for lagging in [
        &[("level", "info")][..],
        &[("level", "debug")],
        &[("level", "debug"), (".hidden", "1"), ("removed", "1")],
    ] {
        publish(volume.path(), lagging);
        driver.assert_waits("configmap/app", "waiting for the new files");
    }
    let pod = driver.stage.web.pods().remove(0);
    assert!(pod["metadata"]["annotations"]["restamp.dev/progress"].is_string(), "no nudge");

    publish(volume.path(), &[("level", "debug"), (".hidden", "1")]);
    assert_eq!(driver.finish("configmap/app"), Progress::Done { pods: 1, unverified: 0 });
    assert_eq!(driver.stage.endpoint.called().len(), 1);
}

#[test]
fn a_secret_is_confirmed_without_its_value_or_digest_going_in_or_being_recorded() {
    let (volume, path) = (Scratch::new(), "it's; $(here)/pass word");
    let secret = json!({"secretName": "db", "items": [{"key": "password", "path": path}]});
    let volumes = json!({"volumes": [{"name": "volume-0", "secret": secret}]});
    let driver = Driver::new(Some(volume.path()), |web| web.pod(volumes));
    driver.stage.ns.secret("db", &[("password", "correct horse"), ("unmounted", "1")]);
    publish(volume.path(), &[(path, "old")]);
    driver.assert_waits("secret/db", "waiting for the new files");

    publish(volume.path(), &[(path, "correct horse")]);
    assert_eq!(driver.finish("secret/db"), Progress::Done { pods: 1, unverified: 0 });
    let seen = format!("{:?} {:?}", driver.lister.commands.lock(), driver.stage.web.pods());
    for private in ["correct horse", &restamp::rules::reload::files::sum(b"correct horse")[..8]] {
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
    assert_eq!(driver.stage.endpoint.called(), [""; 0]);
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
    driver.stage.ns.object().label("pod-security.kubernetes.io/enforce", "restricted");
    driver.assert_waits("configmap/app", "restamp-helper-1 has not started");
    driver.assert_waits("configmap/app", "restamp-helper-1 has not started");
    let helpers = driver.stage.web.pods().remove(0)["spec"]["ephemeralContainers"].take();
    assert_eq!(helpers.as_array().map(Vec::len), Some(1));
    assert_eq!(helpers[0]["volumeMounts"].as_array().map(Vec::len), Some(1), "{helpers}");
}

#[test]
fn a_pod_whose_turn_comes_late_still_waits_for_its_helper() {
    let driver = Driver::new(None, |web| web);
    let long_ago = Timestamp::now() - SignedDuration::from_hours(1);
    let record = json!({"run": driver.run, "asked": long_ago, "at": long_ago}).to_string();
    let pod = driver.stage.pod_path(crate::stage::name(&driver.stage.web.pods()[0]));
    let patch = json!({"metadata": {"annotations": {"restamp.dev/progress": record}}});
    driver.stage.ns.api().patch(&pod, &patch).ok();
    driver.assert_waits("configmap/app", "has not started");
}

#[test]
fn the_helper_lists_files_as_sha256sum_does() {
    let volume = Scratch::new();
    publish(volume.path(), &[("dir/file", "1")]);
    let data = fs::canonicalize(volume.path().join("..data")).unwrap();
    let listed =
        run(Command::new(crate::BINARY).args(["in-pod", "list"]).arg(&data).arg("./dir/file"), "");
    let expected = run(Command::new("sha256sum").arg("./dir/file").current_dir(&data), "").ok();
    assert_eq!(listed.ok(), expected + "end\n");
}
