//! `quiet-period`, `min-interval`, `window`, `hold` and `on-change: notify`.

use jiff::{Timestamp, ToSpan};
use restamp_testkit::{deployment, wait_until};

use crate::scene::{Scene, time, waits};

/// A daily window of an hour, in a zone far from UTC, and when it opens.
pub fn window_in(seconds: i64) -> (String, Timestamp) {
    let opens = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
    let local = opens.in_tz("Asia/Kathmandu").unwrap();
    let [start, end] = [&local, &(&local + 1.hour())].map(|time| time.strftime("%T").to_string());
    (format!("{start}-{end} Asia/Kathmandu"), opens)
}

#[test]
fn a_change_outside_the_window_survives_a_restart_and_rolls_once_when_it_opens() {
    let scene = Scene::start(&[]);
    let (window, opens) = window_in(7200);
    let web = scene.idle("web", &[("window", &window), ("max-wait", "1s")]);
    scene.change("debug");
    let waiting = waits(&web, "window");
    assert_eq!(time(&waiting["until"]), opens);
    scene.ns.settle();

    let writes = scene.writes_to(&web);
    scene.restamp.restart();
    scene.ns.settle();
    assert_eq!((web.status()["waiting"].take(), scene.writes_to(&web)), (waiting, writes));

    let (window, opens) = window_in(4);
    web.annotate("restamp.dev/window", window.as_str());
    scene.restamp.restart();
    web.wait_for_rollouts(1);
    assert!(time(&web.status()["last"]["at"]) >= opens);
    assert!(web.status()["waiting"].is_null());
}

#[test]
fn a_hold_anywhere_holds_until_it_is_lifted_or_its_time_has_come() {
    let scene = Scene::start(&[]);
    let own = scene.idle("own", &[("hold", "true")]);
    let template =
        deployment("template").replicas(0).template_annotation("restamp.dev/hold", "true");
    let template = scene.add(template.annotation("restamp.dev/hold", "false"));
    let inherited = scene.idle("inherited", &[("hold", "false")]);
    scene.ns.configure("restamp.dev/hold", "true");
    scene.change("debug");
    for workload in [&own, &template, &inherited] {
        assert!(waits(workload, "hold")["until"].is_null());
    }

    scene.ns.object().annotate("restamp.dev/hold", None);
    inherited.wait_for_rollouts(1);
    let until = window_in(3).1;
    own.annotate("restamp.dev/hold", until.to_string().as_str());
    own.wait_for_rollouts(1);
    assert!(time(&own.status()["last"]["at"]) >= until);
    assert_eq!(template.rollouts(), 0);
}

#[test]
fn no_setting_delays_a_users_own_rollout_which_then_ends_the_wait() {
    let scene = Scene::start(&[]);
    let closed = window_in(7200).0;
    let held = [("hold", "true"), ("window", &closed), ("on-change", "notify")]
        .map(|setting| scene.idle(setting.0, &[setting]));
    scene.change("debug");

    for (workload, reason) in held.iter().zip(["hold", "window", "notify"]) {
        waits(workload, reason);
        workload.set_image("app:2");
        workload.wait_for_rollouts(1);
        wait_until("the wait to end", || workload.status()["waiting"].is_null());
        workload.annotate(&format!("restamp.dev/{}", workload.name()), None);
    }
    scene.ns.settle();
    assert!(held.iter().all(|workload| workload.rollouts() == 1));
}

#[test]
fn notify_announces_each_new_value_once_and_restarts_nothing() {
    let scene = Scene::start(&[]);
    let web = scene.idle("web", &[("on-change", "notify")]);
    let announcements = || -> u64 {
        web.events().iter().filter(|event| event.reason == "ConfigChanged").map(|e| e.count).sum()
    };

    scene.change("debug");
    assert!(web.wait_for_event("ConfigChanged").message.contains("configmap/app"));
    scene.restamp.restart();
    scene.ns.settle();
    assert_eq!(announcements(), 1);

    scene.change("trace");
    wait_until("a second announcement", || announcements() == 2);
    assert_eq!(web.rollouts(), 0);
}
