//! From a write to a ConfigMap until nginx serves it: by reload, by rollout and by sidecar.
//!
//! It prints figures and asserts none. docs/reload.md has the last ones.

use std::{
    io::Write,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use restamp_testkit::{Manifest, is_ready, json, wait_within};

use crate::{
    apps::{nginx, nginx_conf, reloading, with_sidecar},
    cluster::PATIENCE,
    stage::{App, Scene, scene},
};

const SAMPLES: u32 = 6;
/// Each takes its share of the samples. More would saturate an emulated node.
const SIDECAR_PODS: u32 = 3;
/// A kubelet looks at each pod every 60 to 90 seconds.
const KUBELET_CYCLE: Duration = Duration::from_secs(75);

fn change_to_effect(scene: &Scene, app: &App, text: &str) -> f64 {
    let start = Instant::now();
    app.configure(json!({"nginx.conf": nginx_conf(text)}));
    wait_within(PATIENCE, "a ready pod to serve the change", || {
        let serves = |pod| is_ready(pod) && scene.fetch(pod).as_deref() == Ok(text);
        if app.pods().iter().any(serves) { Ok(()) } else { Err(app.status().to_string()) }
    });
    start.elapsed().as_secs_f64()
}

fn one_after_another(scene: &Scene, manifest: Manifest, action: &str) -> Vec<f64> {
    let app = scene.deploy(manifest, &[("nginx.conf", &nginx_conf("old"))]);
    let sample = |n| {
        let text = format!("change {n}");
        let seconds = change_to_effect(scene, &app, &text);
        app.wait_to_serve(&text);
        app.wait_until_done(action);
        seconds
    };
    (0..SAMPLES).map(sample).collect()
}

/// A sidecar's delay depends on where in the kubelet's cycle a change falls, so these cover it evenly.
fn across_the_cycle(scene: &Scene) -> Vec<f64> {
    let starting = Mutex::new(());
    let samples_of = |pod: u32| {
        let turn = starting.lock().unwrap();
        let manifest = with_sidecar(&format!("timed-{pod}"), scene.tag);
        let app = scene.deploy(manifest, &[("nginx.conf", &nginx_conf("old"))]);
        drop(turn);
        // A cycle has just begun, both when the pod has started and when a change has arrived.
        let sample = |n: u32| {
            thread::sleep(KUBELET_CYCLE * (2 * n + 1) / (2 * SAMPLES));
            change_to_effect(scene, &app, &format!("change {n}"))
        };
        (pod..SAMPLES).step_by(SIDECAR_PODS as usize).map(sample).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let pods: Vec<_> =
            (0..SIDECAR_PODS).map(|pod| scope.spawn(move || samples_of(pod))).collect();
        pods.into_iter().flat_map(|pod| pod.join().unwrap()).collect()
    })
}

/// Past the test harness, which would swallow it.
fn report(line: String) {
    std::io::stderr().write_all((line + "\n").as_bytes()).unwrap();
}

/// A scene each, so that no way runs beside another's pods.
fn mean_of(way: &str, measure: fn(&Scene) -> Vec<f64>) -> f64 {
    let samples = measure(&scene());
    let mean = samples.iter().sum::<f64>() / f64::from(SAMPLES);
    report(format!("change to effect by {way}: mean {mean:.1} s of {samples:.1?}"));
    mean
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn time_from_change_to_effect_is_measured_for_all_three_ways() {
    let reload = mean_of("reload", |scene| {
        one_after_another(scene, reloading(nginx("timed", scene.tag), "signal HUP"), "reload")
    });
    mean_of("rollout", |scene| one_after_another(scene, nginx("timed", scene.tag), "rollout"));
    let sidecar = mean_of("sidecar", across_the_cycle);
    report(format!("reload / sidecar: {:.2}", reload / sidecar));
}
