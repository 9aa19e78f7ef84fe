//! A value that crashes nothing stops at an alert of a real Prometheus.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use restamp_testkit::{Authority, Prometheus, Scratch, Workload, deployment, json, wait_until};

use super::{App, NEW, OLD, SOAK, Scene};
use crate::scene::waits;

/// A pod that is given this value is ready, and serves errors.
const ERRING: &str = "erring";

/// A Prometheus that scrapes `app_errors`, which is 1 for each pod that serves errors.
struct Monitoring {
    prometheus: Prometheus,
    watched: Arc<Mutex<Vec<Workload>>>,
    /// The workloads whose pods all serve errors.
    ailing: Arc<Mutex<HashSet<String>>>,
}

impl Monitoring {
    fn start() -> Self {
        let watched = Arc::<Mutex<Vec<Workload>>>::default();
        let ailing = Arc::<Mutex<HashSet<String>>>::default();
        let (workloads, names) = (watched.clone(), ailing.clone());
        let page = move || {
            let (workloads, names) = (workloads.lock().unwrap(), names.lock().unwrap());
            workloads.iter().map(|it| series(it, names.contains(it.name()))).collect()
        };
        let gate = json!({"restamp": "gate"});
        // A busy machine fails a scrape now and then, which would end an alert and begin a new one.
        let rules = json!([
            {"alert": "PodErrors", "expr": "last_over_time(app_errors{deployment=~'pod-.*'}[20s]) > 0", "for": "15m", "labels": gate},
            {"alert": "AppErrors", "labels": gate,
             "expr": "max by (namespace, deployment) (last_over_time(app_errors{deployment=~'app-.*'}[20s])) > 0"},
            {"alert": "NoGate", "expr": "app_errors"},
        ]);
        Self { prometheus: Prometheus::of(rules, page), watched, ailing }
    }

    fn wait_for(&self, query: &str) {
        wait_until(query, || !self.prometheus.query(query).is_empty());
    }

    /// Creates a Deployment of three pods, and returns once they are scraped.
    fn watch(&self, scene: &Scene, name: &str) -> App {
        let app = scene.run(deployment(name).replicas(3));
        self.watched.lock().unwrap().push(app.workload.clone());
        self.wait_for(&format!("app_errors{{deployment='{name}'}}"));
        app
    }

    fn ail(&self, app: &App) {
        let name = app.workload.name();
        self.ailing.lock().unwrap().insert(name.into());
        self.wait_for(&format!("ALERTS{{restamp='gate',deployment='{name}'}}"));
    }
}

fn series(workload: &Workload, is_ailing: bool) -> String {
    let line = |(pod, values): (restamp_testkit::Value, restamp_testkit::Values)| {
        let (metadata, errs) = (&pod["metadata"], u8::from(is_ailing || values.contains(ERRING)));
        let (namespace, pod, name) = (&metadata["namespace"], &metadata["name"], workload.name());
        format!("app_errors{{namespace={namespace},pod={pod},deployment=\"{name}\"}} {errs}\n")
    };
    workload.pods_with_values().into_iter().map(line).collect()
}

fn scene(monitoring: &Monitoring) -> Scene {
    let scene = Scene::quick_with(|options| {
        options.flag("--prometheus-url", &monitoring.prometheus.url).flag("--canary-soak", "6s")
    });
    wait_until("doctor to count the rules", || scene.cli("doctor").stdout.contains("2 gate rules"));
    scene
}

#[test]
fn a_value_that_makes_ready_pods_serve_errors_reaches_one_pod_and_a_good_one_arrives() {
    let monitoring = Monitoring::start();
    let scene = scene(&monitoring);
    let [by_pod, by_app, before, during] = ["pod-bad", "app-bad", "app-before", "pod-during"]
        .map(|name| monitoring.watch(&scene, name));
    let pods = [&by_pod, &by_app].map(|app| app.workload.pod_uids());
    assert!(scene.cli("status").ok().contains("first-pod,alerts"));
    monitoring.ail(&before);
    during.workload.annotate(SOAK, "1h");

    by_pod.change(ERRING);
    by_app.change(ERRING);
    before.change(NEW);
    during.try_out(NEW);
    monitoring.ail(&during);
    during.workload.annotate(SOAK, None);

    for ((app, alert), pods) in [(&by_pod, "PodErrors"), (&by_app, "AppErrors")].iter().zip(pods) {
        app.fails();
        app.is_left_with(&pods);
        app.arrives(OLD, 3, 0);
        let wait = scene.cli(&format!("wait deploy/{}", app.workload.name()));
        assert!(wait.status.code() == Some(1) && format!("{wait:?}").contains(alert), "{wait:?}");
    }
    assert_eq!(scene.kubelet.pods_given(ERRING), 2);
    before.arrives(NEW, 3, 1);
    during.arrives(NEW, 3, 1);
}

#[test]
fn while_prometheus_hangs_a_change_waits_for_the_rollout_timeout_and_then_arrives() {
    let mut monitoring = Monitoring::start();
    let scene = Scene::quick_with(|options| {
        options
            .flag("--prometheus-url", &monitoring.prometheus.url)
            .flag("--rollout-timeout", "15s")
    });
    let web = monitoring.watch(&scene, "pod-web");
    monitoring.prometheus.process.signal("STOP");

    web.change(NEW);

    waits(&web.workload, "no-signal");
    web.arrives(NEW, 3, 1);
    assert!(web.workload.wait_for_event("NoSignal").is_warning);
}

#[test]
fn a_prometheus_behind_a_private_ca_and_a_password_that_rotates_answers_and_leaks_neither() {
    let (authority, scratch, (user, password)) =
        (Authority::generate(), Scratch::new(), Prometheus::LOGIN);
    let rule = json!({"alert": "Never", "expr": "absent_metric", "labels": {"restamp": "gate"}});
    let prometheus = Prometheus::secured(json!([rule]), &authority);
    let (ca, file) =
        (scratch.write("ca.crt", authority.pem()), scratch.write("password", "hush-0"));
    let start = |has_ca: bool| {
        Scene::quick_with(|options| {
            let options = (options.flag("--prometheus-url", &prometheus.url))
                .flag("--lease-duration", "5s")
                .flag("--prometheus-user", user)
                .flag("--prometheus-password-file", file.to_str().unwrap());
            if has_ca {
                options.flag("--prometheus-ca-file", ca.to_str().unwrap())
            } else {
                options
            }
        })
    };
    let says = |scene: &Scene, text: &str| {
        wait_until(text, || scene.cli("doctor").stdout.contains(text));
        assert!(!format!("{:?}{}", scene.cli("doctor"), scene.restamp.logs()).contains("hush"));
    };

    says(&start(false), "invalid peer certificate");
    let scene = start(true);
    says(&scene, "HTTP 401");
    scratch.write("password", format!("{password}\n"));
    says(&scene, "1 gate rule");

    let web = scene.run(deployment("web"));
    web.change(NEW);
    web.arrives(NEW, 1, 1);
    assert!(web.workload.events().iter().all(|event| event.reason != "NoSignal"));
}
