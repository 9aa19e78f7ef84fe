use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use super::{
    batch::{Availability, BatchPod, Standing},
    checkpoint::Checkpoint,
    files::{Sums, Volume, parse_listing},
    helper::Helper,
};
use crate::model::{
    change::{ledger::Change, status::Run},
    digest::Digest,
    fixtures::{at, id},
    workload::{
        pod::Pod,
        reload_action::{ReloadAction, ReloadActions},
    },
};

const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// One ready container, `app`, that mounts all of `configmap/a` as the volume `v`.
fn pod(action: &str) -> Value {
    json!({
        "metadata": {"annotations": {"restamp.dev/reload": action}},
        "spec": {
            "volumes": [{"name": "v", "configMap": {"name": "a"}}],
            "containers": [{
                "name": "app",
                "ports": [{"name": "web", "containerPort": 81}],
                "volumeMounts": [{"name": "v", "mountPath": "/etc/app"}],
            }],
        },
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "app", "restartCount": 0}],
        },
    })
}

fn patched(mut pod: Value, patch: Value) -> Value {
    json_patch::merge(&mut pod, &patch);
    pod
}

fn change(source: &str, keys: &[&str]) -> [Change; 1] {
    let keys = keys.iter().map(|key| (*key).into()).collect();
    [Change { source: source.into(), keys, ..Change::default() }]
}

fn run() -> Run {
    Run::continued(None, Digest::of(["b"]), at(0))
}

#[test]
fn actions_are_read_as_people_type_them() {
    for (typed, meant) in [
        ("\u{feff} Signal  sighup\r\n", "signal HUP"),
        ("'signal -1'", "signal HUP"),
        ("exec: nginx \\\r\n -s reload\r\n", "exec nginx -s reload"),
        ("HTTP post :9090/-/reload", "http POST :9090/-/reload"),
        ("http :Web", "http POST :web/"),
    ] {
        assert_eq!(typed.parse::<ReloadAction>().unwrap(), meant.parse().unwrap(), "{typed}");
    }
    let words = ["sh", "-c", "a && b $X"].map(String::from);
    assert_eq!("exec sh -c 'a && b $X'".parse(), Ok(ReloadAction::Exec(words.into())));
}

#[test]
fn a_bad_action_is_named_with_its_fix() {
    for (action, fix) in [
        ("", "write `signal HUP`"),
        ("nginx -s reload", "\"nginx\" is not an action"),
        ("signal HUB", "use one of HUP"),
        ("signal KILL", "use TERM"),
        ("exec", "names no program"),
        ("exec echo 'a", "unclosed quote"),
        ("exec nginx -t && nginx -s reload", "exec sh -c"),
        ("http POST http://example.test/", "goes to the pod itself"),
        ("http POST :80@example.test/", "neither a port's number nor its name"),
        ("http POST :0/", "neither"),
        ("http POST :65536/", "neither"),
        ("http CONNECT :80", "not a method"),
        ("http POST :80/é", "percent-encode"),
        (&"exec a".repeat(1000), "longer than"),
    ] {
        let error =
            ReloadActions::parse([("restamp.dev/reload.app", action)].into_iter()).unwrap_err();
        assert!(error.starts_with("restamp.dev/reload.app: ") && error.contains(fix), "{error}");
    }
}

#[test]
fn an_action_is_shown_without_its_arguments_or_query() {
    for action in ["exec redis-cli -a hunter2", "http :80/reload?token=hunter2"] {
        assert!(!action.parse::<ReloadAction>().unwrap().to_string().contains("hunter2"));
    }
}

#[test]
fn only_the_containers_that_see_a_changed_key_are_reloaded_each_by_its_own_action() {
    let mut pod = pod("http :web");
    pod["metadata"]["annotations"]["restamp.dev/reload.proxy"] = json!("signal USR1");
    let items = json!({"name": "a", "items": [{"key": "y", "path": "y"}]});
    let volume = json!({"name": "w", "projected": {"sources": [{"configMap": items}]}});
    pod["spec"]["volumes"].as_array_mut().unwrap().push(volume);
    pod["spec"]["initContainers"] =
        json!([{"name": "proxy", "restartPolicy": "Always", "volumeMounts": [{"name": "w"}]}]);
    let actions = |keys| {
        let plan = plan(&pod, &change("configmap/a", keys)).unwrap();
        let line = |(name, action)| format!("{name} {:?} {action}", plan.targets[name]);
        plan.actions.iter().map(line).collect::<Vec<_>>()
    };
    let both = [r#"app {"v"} http POST :81/"#, r#"proxy {"w"} signal USR1"#];
    assert_eq!(actions(&["x"]), both[..1]);
    assert_eq!(actions(&["y"]), both);
    assert_eq!(actions(&[]), both);
}

#[test]
fn whatever_a_running_container_cannot_take_rolls_with_its_reason() {
    let init = |container| json!({"spec": {"initContainers": [container]}});
    let from_env = json!([{"valueFrom": {"configMapKeyRef": {"name": "a", "key": "x"}}}]);
    let env = init(json!({"name": "i", "restartPolicy": "Always", "env": from_env}));
    let items = json!({"name": "a", "items": [{"key": "y", "path": "y"}]});
    for (action, patch, reason) in [
        ("signal HUP", env.clone(), "through env"),
        ("signal HUP", init(json!({"volumeMounts": [{"name": "v", "subPath": "x"}]})), "subPath"),
        (
            "signal HUP",
            init(json!({"name": "i", "volumeMounts": [{"name": "v"}]})),
            "init container i",
        ),
        (
            "signal HUP",
            json!({"spec": {"volumes": [{"name": "v", "configMap": items}]}}),
            "no container mounts",
        ),
        ("signal HUP", json!({"metadata": null}), "restamp.dev/reload.app"),
        ("signal HUP", json!({"spec": {"hostPID": true}}), "hostPID"),
        ("signal HUP", json!({"spec": {"shareProcessNamespace": true}}), "shareProcessNamespace"),
        ("http :80", json!({"spec": {"hostNetwork": true}}), "hostNetwork"),
        ("http :admin", json!({}), "no port named admin"),
        ("sing HUP", json!({}), "not an action"),
    ] {
        let why = plan(&patched(pod(action), patch), &change("configmap/a", &["x"])).unwrap_err();
        assert!(why.to_string().contains(reason), "{why}");
    }
    let pod = patched(pod("signal HUP"), env);
    assert!(plan(&pod, &change("configmap/a", &["y"])).is_ok());
    assert!(plan(&pod, &change("configmap/a", &[])).is_err(), "unknown keys could be any");
    assert!(plan(&pod, &change("secret/tls-*", &[])).is_err());
    let [live] = change("configmap/a", &["y"]);
    assert!(plan(&pod, &[Change { was_immutable: true, ..live }]).is_err());
}

#[test]
fn a_volume_has_arrived_only_when_it_holds_exactly_the_present_keys() {
    let sums = |text: &str| -> Sums {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(path, sum)| (path.into(), sum.into())).collect()
    };
    let parts = json!([
        {"configMap": {"name": "a"}},
        {"secret": {"name": "s", "items": [{"key": "k", "path": "./tls/k"}]}},
        {"secret": {"name": "absent", "optional": true}},
        {"serviceAccountToken": {"path": "token"}},
        {"downwardAPI": {"items": [{"path": "labels"}]}},
    ]);
    let volumes = json!([{"name": "v", "projected": {"sources": parts}}]);
    let pod = Pod(patched(pod("signal HUP"), json!({"spec": {"volumes": volumes}})));
    let volume = Volume::all(&pod, "app").next().unwrap();
    let sources =
        BTreeMap::from([(id("configmap/a"), sums("x=1")), (id("secret/s"), sums("k=2 j=3"))]);
    assert_eq!(Vec::from_iter(volume.nested_paths()), ["tls/k"]);
    assert!(volume.holds(&sources, sums("x=1 tls/k=2 token=9 labels=9")));
    for behind in ["x=0 tls/k=2", "x=1", "x=1 tls/k=2 removed=1"] {
        assert!(!volume.holds(&sources, sums(behind)), "{behind}");
    }
}

#[test]
fn a_listing_that_was_cut_short_is_no_listing() {
    let line = format!("{}  ./x\n", "a".repeat(64));
    assert!(parse_listing(&format!("{line}end\n")).unwrap().contains_key("x"));
    assert_eq!(parse_listing("end\n"), Some(Sums::new()));
    assert_eq!(parse_listing(&line), None);
}

/// Where a pod stands `second`s after its action succeeded, once `patch` has happened to it.
fn standing(before: &Value, is_first: bool, patch: Value, second: i64) -> Standing {
    let (pod, plan) = (Pod(before.clone()), plan(before, &change("configmap/a", &[])).unwrap());
    let mut checkpoint = Checkpoint::new(&pod, &run(), at(0));
    checkpoint.attempt(&pod, &plan, is_first, true);
    checkpoint.acting.as_mut().unwrap().done.insert("app".into());
    checkpoint.standing(&Pod(patched(before.clone(), patch)), &plan, PATIENCE, at(second))
}

fn status(ready: &str, restarts: u32) -> Value {
    json!({"status": {
        "conditions": [{"type": "Ready", "status": ready}],
        "containerStatuses": [{"name": "app", "restartCount": restarts}],
    }})
}

#[test]
fn the_first_pod_is_watched_for_as_long_as_its_probe_needs_to_notice() {
    let mut pod = pod("signal HUP");
    pod["spec"]["containers"][0]["readinessProbe"] = json!({"periodSeconds": 5});
    assert_eq!(standing(&pod, true, json!({}), 17), Standing::Settling);
    assert_eq!(standing(&pod, true, json!({}), 18), Standing::Proven);
    assert_eq!(standing(&pod, false, json!({}), 2), Standing::Proven);
}

#[test]
fn only_a_pod_that_was_ready_and_stays_unready_is_broken() {
    let pod = pod("signal HUP");
    assert_eq!(standing(&pod, true, status("False", 0), 5), Standing::Settling);
    assert_eq!(standing(&pod, true, status("False", 0), 11), Standing::Broken);
    assert_eq!(standing(&patched(pod, status("False", 0)), true, json!({}), 99), Standing::Skipped);
}

#[test]
fn a_terminated_container_has_to_come_back() {
    let pod = pod("signal TERM");
    for (ready, restarts, second, expected) in [
        ("True", 0, 50, Standing::Settling),
        ("True", 0, 61, Standing::NotStopped),
        ("False", 1, 61, Standing::Settling),
        ("True", 1, 61, Standing::Proven),
        ("False", 3, 61, Standing::Broken),
        ("False", 1, 601, Standing::Broken),
    ] {
        assert_eq!(standing(&pod, true, status(ready, restarts), second), expected);
    }
}

#[test]
fn a_checkpoint_that_is_unreadable_another_runs_or_from_the_future_is_none() {
    let read = |checkpoint: Value| {
        let annotations = json!({"annotations": {checkpoint::PROGRESS: checkpoint.to_string()}});
        Checkpoint::of(&Pod(json!({"metadata": annotations})), &run(), at(5))
    };
    let good = json!(Checkpoint::new(&Pod(pod("")), &run(), at(1)));
    assert!(read(good.clone()).is_some());
    let end = Timestamp::MAX;
    for damage in [
        json!({"at": 7}),
        json!({"run": {"since": at(3)}}),
        json!({"at": end}),
        json!({"looked": end}),
    ] {
        assert_eq!(read(patched(good.clone(), damage)), None);
    }
    assert_eq!(Run { since: end, ..run() }.fresh_from(), end);
}

#[test]
fn max_unavailable_is_read_and_rounded_as_each_kind_does() {
    let rolling = |limit| json!({"rollingUpdate": {"maxUnavailable": limit}});
    let daemons = json!({"desiredNumberScheduled": 11});
    for (workload, expected) in [
        (json!({"spec": {"replicas": 11, "strategy": rolling(json!("25%"))}}), 2),
        (json!({"spec": {"updateStrategy": rolling(json!("25%"))}, "status": daemons}), 3),
        (json!({"spec": {"replicas": 9, "strategy": {"canary": {"maxUnavailable": 4}}}}), 4),
        (json!({"spec": {"replicas": 9, "strategy": rolling(json!(0))}}), 1),
        (json!({"spec": {"replicas": 9, "updateStrategy": {"type": "OnDelete"}}}), 1),
    ] {
        assert_eq!(Availability::of(&workload).max_unavailable, expected, "{workload}");
    }
}

#[test]
fn an_eviction_that_is_undone_replaces_only_the_pods_that_it_made() {
    let undo = Run::continued(Some(run()), Digest::of(["a"]), at(60));
    let standings = [-1, 30, 60, 61].map(|second| {
        let pod = Pod(patched(pod(""), json!({"metadata": {"creationTimestamp": at(second)}})));
        Availability::of(&json!({})).evicting(&pod, &undo, true, PATIENCE, at(90))
    });
    assert_eq!(standings, [Standing::Skipped, Standing::Stale, Standing::Stale, Standing::Proven]);
}

#[test]
fn a_helper_is_never_root_and_is_reused_while_it_runs() {
    let helper = |pod| Helper { pod, container: "app", signals: true };
    let as_user =
        |user: u32| patched(pod(""), json!({"spec": {"securityContext": {"runAsUser": user}}}));
    let (root, plain) = (Pod(as_user(0)), Pod(as_user(101)));
    assert_eq!(helper(&root).spec("restamp", None).unwrap()["securityContext"]["runAsUser"], 65532);
    let spec = helper(&plain).spec("restamp", None).unwrap();
    assert_eq!(spec["securityContext"]["runAsUser"], 101);

    let helped = Pod(patched(as_user(101), json!({"spec": {"ephemeralContainers": [spec]}})));
    assert_eq!(helper(&helped).existing(), Some("restamp-helper-1"));
    let ended = json!([{"name": "restamp-helper-1", "state": {"terminated": {}}}]);
    let ended =
        Pod(patched(helped.0.clone(), json!({"status": {"ephemeralContainerStatuses": ended}})));
    assert_eq!(helper(&ended).existing(), None);
    assert_eq!(helper(&ended).spec("restamp", None).unwrap()["name"], "restamp-helper-2");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each turn starts whatever may start, then lets one pod that is down recover.
    #[test]
    fn batches_start_with_one_stay_within_the_budget_and_finish(
        pods in 1_usize..30,
        max_unavailable in 1_usize..8,
        luck in proptest::collection::vec(0_usize..30, 30),
    ) {
        let availability = Availability { desired: pods, max_unavailable, min_ready: SignedDuration::ZERO };
        let mut members = vec![BatchPod { standing: Standing::Stale, ready: true }; pods];
        for (turn, luck) in luck.iter().take(pods).enumerate() {
            for position in availability.next(&members, true) {
                members[position] = BatchPod { standing: Standing::Settling, ready: false };
            }
            let down: Vec<usize> = (0..pods).filter(|&position| !members[position].ready).collect();
            let most = if turn == 0 { 1 } else { max_unavailable };
            prop_assert!((1..=most).contains(&down.len()));
            members[down[luck % down.len()]] = BatchPod { standing: Standing::Proven, ready: true };
        }
        prop_assert!(members.iter().all(|member| member.standing == Standing::Proven));
    }

    #[test]
    fn no_text_makes_the_parser_panic(text in "(signal |exec |http |http GET :)?\\PC{0,20}") {
        let _ = text.parse::<ReloadAction>().map(|action| action.to_string());
    }
}

#[test]
fn a_pod_that_is_down_for_another_reason_holds_up_restarts_but_not_reloads() {
    let availability =
        Availability { desired: 2, max_unavailable: 1, min_ready: SignedDuration::ZERO };
    let members = [(Standing::Skipped, false), (Standing::Stale, true)]
        .map(|(standing, ready)| BatchPod { standing, ready });
    assert_eq!(
        (availability.next(&members, true), availability.next(&members, false)),
        (vec![], vec![1])
    );
}
