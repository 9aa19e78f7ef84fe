//! `--notify-url`, with a receiver on loopback.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Json, Router, routing::post};
use http::StatusCode;
use parking_lot::Mutex;
use restamp_testkit::{
    ControlPlane, Restamp, Value, block_on, deployment, json, runtime, wait_for, wait_for_eq,
    wait_until,
};
use tokio::net::TcpListener;

use crate::{
    BINARY,
    nodes::CRASH,
    scene::{Scene, split},
};

/// Such a URL is a credential.
const TOKEN: &str = "T0-planted-token";

struct Receiver {
    url: String,
    /// Every attempt while it is up, accepted or not.
    posts: Arc<Mutex<Vec<Value>>>,
    is_down: Arc<AtomicBool>,
}

impl Receiver {
    /// Gives these answers in turn, and the last from then on.
    fn start(answers: &'static [u16]) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/{TOKEN}", listener.local_addr().unwrap());
        let posts = Arc::<Mutex<Vec<Value>>>::default();
        let is_down = Arc::<AtomicBool>::default();
        let (received, is_refusing) = (posts.clone(), is_down.clone());
        let receive = async move |Json(body): Json<Value>| {
            if is_refusing.load(Ordering::Relaxed) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            let mut posts = received.lock();
            posts.push(body);
            StatusCode::from_u16(answers[posts.len().min(answers.len()) - 1]).unwrap()
        };
        let routes = Router::new().route(&format!("/{TOKEN}"), post(receive));
        runtime().spawn(axum::serve(listener, routes).into_future());
        Self { url, posts, is_down }
    }

    fn posts(&self) -> Vec<Value> {
        self.posts.lock().clone()
    }

    /// The workloads that posts of this event have named.
    fn named_in(&self, event: &str) -> Vec<String> {
        let posts = self.posts().into_iter().filter(|post| post["event"] == event);
        let names = posts.flat_map(|post| post["workloads"].as_array().unwrap().clone());
        let mut names: Vec<_> = names.map(|name| name.as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_rollout_is_posted_as_json_and_its_failures_and_halt_are_one_more_message() {
    let receiver = Receiver::start(&[200]);
    let scene = Scene::start(&[("--notify-url", &receiver.url)]);
    let fleet = scene.fleet(4);

    scene.change(CRASH);

    let (canaries, _) = split(&fleet, "halted");
    let readers: Vec<_> = fleet.iter().collect();
    for (event, workloads) in [("RolledOut", &canaries), ("Halted", &readers)] {
        let names =
            workloads.iter().map(|one| format!("{}/deployment/{}", scene.ns.name(), one.name()));
        wait_for_eq(event, names.collect::<Vec<_>>(), || receiver.named_in(event));
    }
    let posts = receiver.posts();
    assert!(posts.iter().all(|post| post["change"] == "configmap/app (key level)"));
    let halt = posts.last().unwrap();
    assert!(posts[..posts.len() - 1].iter().all(|post| post["event"] == "RolledOut"));
    assert_eq!(halt["failed"], json!(receiver.named_in("RolledOut")));
    assert!(halt["message"].as_str().unwrap().starts_with("nothing is down"), "{halt}");
}

#[test]
fn the_next_leader_sends_a_halt_that_the_last_did_not_and_repeats_none_that_it_did() {
    let receiver = Receiver::start(&[200]);
    receiver.is_down.store(true, Ordering::Relaxed);
    let scene = Scene::start(&[("--notify-url", &receiver.url)]);
    let fleet = scene.fleet(3);
    let name =
        |one: &restamp_testkit::Workload| format!("{}/deployment/{}", scene.ns.name(), one.name());
    let names: Vec<_> = fleet.iter().map(name).collect();
    scene.change(CRASH);
    split(&fleet, "halted");
    scene.wait_for_phases(&["Halted"]);

    scene.restamp.kill();
    receiver.is_down.store(false, Ordering::Relaxed);
    scene.restamp.restart();
    wait_for_eq("the halt", names.clone(), || receiver.named_in("Halted"));

    // The record is then as an earlier release stores one.
    wait_until("the record to say so", || scene.records()[0]["status"]["unannounced"].is_null());
    scene.restamp.restart();
    scene.ns.settle();
    scene.change("debug");
    wait_for_eq("its end", names.clone(), || receiver.named_in("HaltEnded"));
    assert_eq!(receiver.named_in("Halted"), names);
}

#[test]
fn one_change_is_one_slack_message_which_is_retried_until_it_is_taken() {
    let receiver = Receiver::start(&[503, 429, 200]);
    let scene = Scene::start(&[("--notify-url", &receiver.url), ("--notify-format", "slack")]);
    let names = ["api", "cron", "web"];
    names.iter().for_each(|name| _ = scene.idle(name, &[]));

    scene.change("debug");

    let posts = wait_for("three attempts", || Some(receiver.posts()).filter(|all| all.len() == 3));
    let text = posts[2]["text"].as_str().unwrap();
    assert!(names.iter().all(|name| text.contains(&format!("/deployment/{name}"))), "{text}");
    assert_eq!(json!(posts), json!([posts[2], posts[2], posts[2]]));
}

#[test]
fn a_receiver_that_is_down_delays_no_rollout_and_is_given_up_on_without_logging_its_url() {
    let receiver = Receiver::start(&[500, 500, 404]);
    let scene = Scene::start(&[("--notify-url", &receiver.url), ("--log-level", "trace")]);
    let web = scene.idle("web", &[]);

    scene.change("debug");
    web.wait_for_rollouts(1);
    wait_for("an attempt", || receiver.posts().pop());
    scene.change("trace");
    web.wait_for_rollouts(2);

    scene.wait_for_metric("failures_total", &[("reason", "notification")], 2);
    assert_eq!(receiver.posts().len(), 4);
    assert!(!scene.restamp.logs().contains(TOKEN));
}

#[test]
fn a_namespace_chooses_among_the_named_receivers_and_cannot_supply_a_url() {
    let [default, payments, stranger] = [(); 3].map(|()| Receiver::start(&[200]));
    let plane = ControlPlane::shared();
    let namespaces = ["Payments", "paymnets", &stranger.url].map(|choice| {
        let ns = plane.namespace();
        ns.object().annotate("restamp.dev/receiver", choice);
        ns
    });
    let restamp = Restamp::builder(BINARY, plane)
        .only(&namespaces.each_ref())
        .flag("--notify-url", &default.url)
        .flag("--notify-receivers", "payments")
        .env("RESTAMP_NOTIFY_URL_PAYMENTS", &payments.url)
        .start();
    let workloads = namespaces.each_ref().map(|ns| {
        let config = ns.config_map("app", &[("level", "info")]);
        let web = ns.create(deployment("web").replicas(0).env_from("configmap/app"));
        config.set("level", "debug");
        web
    });

    let mut names = namespaces.each_ref().map(|ns| format!("{}/deployment/web", ns.name()));
    names[1..].sort();
    wait_for_eq("the team's posts", names[..1].to_vec(), || payments.named_in("RolledOut"));
    wait_for_eq("the other posts", names[1..].to_vec(), || default.named_in("RolledOut"));
    assert!(stranger.posts().is_empty());
    let warning = workloads[1].wait_for_event("BadSetting").message;
    assert!(warning.ends_with("write one of payments, default"), "{warning}");
    assert!(workloads[2].wait_for_event("BadSetting").message.ends_with("not a URL"));
    assert!(!restamp.logs().contains(TOKEN));
    let labels = [("receiver", "payments"), ("outcome", "sent")];
    wait_for_eq("the count", 1.0, || restamp.metrics().sum("restamp_notifications_total", &labels));
}
