//! A new pod gets what its workload should give it now, whatever its template was given.

use std::time::Duration;

use restamp_testkit::{
    ENABLED, Manifest, Pods, Trouble, Workload, deployment, json, run, tool, wait_until,
};

use crate::scene::{APP, BAD, HOLD, NEW, OLD, PIN, Scene, ends, reader, waits};

const QUIET_PERIOD: &str = "restamp.dev/quiet-period";

#[test]
fn the_very_next_bad_value_is_contained_with_no_restart_before_or_after() {
    let scene = Scene::with(|ns, options| {
        ns.object().annotate(PIN, None);
        options.with_defaults()
    });
    let [web, last] = [("web", "0"), ("last", "1")]
        .map(|(name, wave)| scene.run(reader(name).annotation("restamp.dev/wave", wave)));
    let pods = web.pod_uids();
    scene.ns.object().annotate(PIN, "configmaps");
    scene.wait_until_pinned(&web, APP, true);
    scene.wait_until_pinned(&last, APP, true);

    scene.change(BAD);
    web.wait_for_event("Crashing");
    last.scale(2);

    last.wait_until_holding("level", &[OLD; 2]);
    waits(&web, "first-pod-failed");
    scene.expect(&web, &[OLD], 0);
    assert_eq!((web.pod_uids(), last.rollouts(), scene.victims()), (pods, 0, 1));
    web.scale(2);
    scene.expect(&web, &[OLD; 2], 0);
}

#[test]
fn an_undo_and_a_rollback_by_hand_return_to_a_revision_from_before_pins() {
    let scene = Scene::start();
    let all = ["a", "b"].map(|name| scene.run(reader(name).annotation(PIN, "off")));
    for web in &all {
        web.annotate(PIN, "all");
        scene.wait_until_pinned(web, APP, true);
        restamp_testkit::wait_until("its revision to have the setting", || {
            web.revisions()[0]["metadata"]["annotations"][PIN] == "all"
        });
    }
    scene.change(NEW);
    all.iter().for_each(|web| scene.expect(web, &[NEW], 1));

    scene.ns.kubectl(&["rollout", "undo", "deploy/a"]).ok();
    scene.cli("rollback deploy/b").ok();

    all.iter().for_each(|web| scene.expect(web, &[OLD], 2));
}

#[test]
fn a_source_or_a_key_that_arrives_after_its_workload_is_pinned_then() {
    let scene = Scene::start();
    let late_source = scene.ns.create(deployment("a").env_from("secret/db"));
    let late_key = scene.ns.create(deployment("b").env_key(APP, "password"));

    let secret = scene.ns.secret("db", &[("password", OLD)]);
    scene.config.set("password", OLD);

    for (web, source) in [(&late_source, "secret/db"), (&late_key, APP)] {
        web.wait_until_healthy();
        scene.wait_until_pinned(web, source, true);
        web.annotate(HOLD, "true");
    }
    secret.set("password", NEW);
    scene.config.set("password", NEW);
    for web in [&late_source, &late_key] {
        waits(web, "hold");
        web.scale(2);
        web.wait_until_healthy();
        assert_eq!(Vec::from_iter(web.values().iter().map(|pod| pod.contains(OLD))), [true; 2]);
        assert_eq!(web.rollouts(), 0);
    }
}

#[test]
fn a_secret_that_is_written_just_after_the_image_that_needs_it_follows_at_once() {
    let scene = Scene::with(|_, options| options.with_defaults().flag("--quiet-period", "1h"));
    let secret = scene.ns.secret("db", &[("level", OLD)]);
    let web = scene.run(deployment("web").env_from("secret/db"));
    let _needs = scene.kubelet.inflict(Trouble::Crash, Pods::all().running("app:2").holding(OLD));

    web.set_image("app:2");
    secret.set("level", NEW);

    web.wait_until_holding("level", &[NEW]);
    web.wait_until_healthy();
    assert_eq!(web.pods()[0]["spec"]["containers"][0]["image"], "app:2");
    assert!(web.events().iter().all(|event| !event.is_warning), "{:?}", web.events());
}

/// Installs or upgrades a chart of the ConfigMap `settings` and a reader whose pods have the chart's label.
fn helm(scene: &Scene, version: u32, level: &str) -> Workload {
    // However slow the machine, its writes fit in one quiet period.
    scene.ns.configure(QUIET_PERIOD, "1h");
    let web = deployment("web").replicas(3).env_from("configmap/settings");
    let label = json!({"labels": {"helm.sh/chart": "shop-{{ .Chart.Version }}"}});
    let web = web.merge(json!({"spec": {"template": {"metadata": label}}}));
    let config = restamp_testkit::config_map("settings", &[("level", "{{ .Values.level }}")]);
    let chart = scene.ns.plane().scratch().write(&format!("{}.chart", scene.ns.name()), "");
    let chart = chart.with_extension("d");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    for (file, text) in [
        ("Chart.yaml", format!("{{apiVersion: v2, name: shop, version: {version}.0.0}}")),
        ("templates/all.yaml", format!("{}\n---\n{}", config.0, web.0)),
    ] {
        std::fs::write(chart.join(file), text).unwrap();
    }
    let mut helm = scene.ns.plane().command(tool("helm"));
    helm.args(["upgrade", "--install", "shop", "--namespace", scene.ns.name()]).arg(chart);
    helm.arg(format!("--set=level={level}"));
    restamp_testkit::until_not_overtaken(|| run(&mut helm, "")).ok();
    scene.ns.configure(QUIET_PERIOD, None);
    scene.ns.workload(web)
}

#[test]
fn a_chart_bump_with_a_value_that_crashes_after_ready_is_rolled_back_under_the_new_chart() {
    let scene = Scene::quick();
    let late = Trouble::CrashAfter(Duration::from_secs(2));
    let _bad = scene.kubelet.inflict(late, Pods::all().holding(NEW));
    helm(&scene, 1, OLD).wait_until_healthy();

    let web = helm(&scene, 2, NEW);

    waits(&web, "rolled-back");
    scene.expect(&web, &[OLD; 3], 2);
    assert_eq!(web.pods()[0]["metadata"]["labels"]["helm.sh/chart"], "shop-2.0.0");
}

#[test]
fn a_chart_bump_whose_own_gate_would_fail_is_left_to_fail() {
    let scene = Scene::start();
    helm(&scene, 1, OLD).wait_until_healthy();

    let web = helm(&scene, 2, BAD);

    ends(&web, "failed");
    scene.ns.expect_rollouts(&[(&web, 1)]);
    // Another template would let its controller delete the old pods that are down.
    let outage = scene.kubelet.inflict(Trouble::Unready, Pods::all().holding(OLD));
    wait_until("no pod to be ready", || web.get()["status"]["readyReplicas"].is_null());
    scene.ns.settle();
    outage.lift();
    wait_until("the old pods to be ready", || web.get()["status"]["readyReplicas"] == 3);
    scene.ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn what_ends_a_pin_frees_new_pods_at_once_and_running_ones_at_the_next_change() {
    let scene = Scene::start();
    let ways = [
        ("restamp.dev/ignore", APP),
        ("restamp.dev/ignore", "configmap/app:level"),
        (ENABLED, "false"),
    ];
    let all = [0, 1, 2].map(|at| scene.run(reader(&format!("web-{at}"))));
    for (web, (setting, value)) in all.iter().zip(ways) {
        web.annotate(setting, value);
        scene.wait_until_pinned(web, APP, false);
        scene.expect(web, &[OLD], 0);
    }

    scene.change(NEW);
    all.iter().for_each(|web| scene.expect(web, &[NEW], 1));
    scene.change("trace");

    for web in &all {
        scene.expect(web, &[NEW], 1);
        scene.kubelet.restart(&web.pods()[0], "app");
        web.wait_until_holding("level", &["trace"]);
    }
}

#[test]
fn a_source_that_flagger_has_taken_over_reaches_its_canary() {
    let scene = Scene::start();
    let target = scene.run(reader("web").replicas(0));
    scene.wait_until_pinned(&target, APP, true);
    scene.ns.config_map("app-primary", &[("level", OLD)]);
    let canary = json!({"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "name": "web", "uid": "1", "controller": true});
    let primary = deployment("web-primary").env_from("configmap/app-primary");
    scene.run(primary.merge(json!({"metadata": {"ownerReferences": [canary]}})));
    scene.wait_until_pinned(&target, APP, false);

    scene.change(NEW);
    target.scale(1);

    scene.expect(&target, &[NEW], 0);
}

#[test]
fn a_workload_that_is_replaced_by_force_with_a_new_image_gets_the_present_pins() {
    let scene = Scene::start();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");

    // The pods are still there when its successor is admitted.
    let next: Manifest = reader("web").image("app:2");
    web.delete();
    let web = scene.ns.create(next);

    let copy = scene.ns.source(restamp_testkit::config_map(&web.pin(APP).unwrap(), &[]));
    assert_eq!(copy.get()["data"]["level"], NEW);
}
