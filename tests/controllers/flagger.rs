//! Flagger: a change goes through one analysis, whichever of the two notices it.

use restamp_testkit::{Workload, deployment, json};

use crate::rig::{NEW, OLD, Rig, reader, wait_for_field};

struct Canary {
    rig: Rig,
    object: Workload,
    target: Workload,
    primary: Workload,
}

impl Canary {
    fn start(tracks_config: bool, pin: &str) -> Self {
        let mut rig = Rig::new("FLAGGER", |options| options.allow_pin().flag("--pin", pin));
        let mut command = rig.command("FLAGGER_BIN");
        command.arg("-kubeconfig").arg(rig.ns.plane().kubeconfig());
        command.args(["-namespace", rig.ns.name(), "-mesh-provider=kubernetes", "-port=0"]);
        rig.spawn(command.args([
            "-control-loop-interval=1s",
            &format!("-enable-config-tracking={tracks_config}"),
        ]));
        let target =
            rig.ns.create(reader("web").template_annotation("restamp.dev/enabled", "true"));
        let object = rig.ns.create(json!({
            "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": {"name": "web"},
            "spec": {
                "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "service": {"port": 80},
                "analysis": {"interval": "10s", "iterations": 1, "threshold": 2},
            },
        }));
        wait_for_field(&object, "/status/phase", "Initialized");
        Self { primary: rig.ns.workload(deployment("web-primary")), rig, object, target }
    }

    /// The primary keeps the old value until the analysis has passed, and then rolls once.
    fn assert_one_analysis(&self) {
        wait_for_field(&self.object, "/status/phase", "Progressing");
        assert_eq!(
            (self.primary.rollouts(), self.primary.held("level")),
            (0, vec![OLD.to_owned()])
        );
        wait_for_field(&self.object, "/status/phase", "Succeeded");
        self.primary.wait_until_holding("level", &[NEW]);
        self.rig.ns.expect_rollouts(&[(&self.primary, 1)]);
        let events = self.rig.ns.list("v1", "Event");
        let starts = events.iter().filter(|event| {
            event["message"].as_str().is_some_and(|text| text.starts_with("New revision detected"))
        });
        assert_eq!(starts.map(|event| event["count"].as_u64().unwrap_or(1)).sum::<u64>(), 1);
    }
}

#[test]
#[ignore = "needs Flagger"]
fn with_its_config_tracking_off_restamp_starts_the_analysis() {
    let canary = Canary::start(false, "off");
    canary.rig.change(NEW);
    canary.assert_one_analysis();
    assert_eq!(canary.target.rollouts(), 1);
    canary.rig.wait_for_state("deploy/web", "current");
}

#[test]
#[ignore = "needs Flagger"]
fn on_its_defaults_restamp_leaves_the_change_to_it() {
    let canary = Canary::start(true, "off");
    canary.rig.change(NEW);
    canary.assert_one_analysis();
    assert_eq!(canary.target.rollouts(), 0);
}

#[test]
#[ignore = "needs Flagger"]
fn its_canary_reads_the_new_value_although_the_target_was_pinned() {
    let canary = Canary::start(true, "all");
    assert!(canary.target.pin("configmap/app").is_some());
    canary.rig.change(NEW);
    canary.target.wait_until_holding("level", &[NEW]);
    canary.primary.wait_until_holding("level", &[NEW]);
}
