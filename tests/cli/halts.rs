//! What `status`, `explain` and `doctor` say during a halt, and what `release` then lets through.

use restamp_testkit::{ControlPlane, Restamp, Workload, deployment, json, wait_for, wait_until};

use crate::{scene::*, support::*};

fn rollouts(workloads: &[&Workload]) -> Vec<u64> {
    workloads.iter().map(|workload| workload.rollouts()).collect()
}

#[test]
fn status_explain_and_doctor_lead_with_a_halt() {
    let scene = Scene::start("leading");
    let readers = scene.readers("web", 3, &["configmap/a", "configmap/b"]);
    scene.readers("bystander", 1, &["configmap/a"]);

    scene.b.set("b", BAD);

    let (victim, waiting) = wait_for_halt(&readers);
    let halt = wait_for("the halt's record", || {
        Some(scene.json("status")["halts"][0].clone()).filter(|halt| halt["manager"] == "test")
    });
    assert!(halt["victims"][0]["reason"].as_str().unwrap().contains("CrashLoopBackOff"), "{halt}");
    assert_eq!(halt["source"], "configmap/b");
    assert_eq!(halt["victims"][0]["workload"], named(victim));
    assert_eq!(halt["waiting"], json!(waiting.iter().map(|w| named(w)).collect::<Vec<_>>()));
    let (of_victim, of_waiter) = (named(victim), named(waiting[0]));
    for line in [
        "status",
        &format!("status {of_waiter}"),
        &format!("explain {of_victim}"),
        &format!("explain {of_waiter}"),
        "explain cm/b",
        "doctor",
    ] {
        let text = scene.team.run(&format!("{line} -n leading")).stdout;
        let title = "Halted, and nothing is down: configmap/b (key b) in leading";
        assert!(text.starts_with(title), "{line}:\n{text}");
        for part in [
            &of_victim,
            &of_waiter,
            "exit code 1",
            "kubectl logs -n leading web-",
            "kubectl edit -n leading configmap/b",
            "restamp release -n leading configmap/b",
        ] {
            assert!(text.split("\n\n").next().unwrap().contains(part), "{line}:\n{text}");
        }
    }
    assert_eq!(scene.run("status").matches("behind configmap/b (key b); see above").count(), 2);
    for line in ["status deploy/bystander-0", "explain deploy/bystander-0", "explain cm/a"] {
        assert_eq!(scene.json(line)["halts"], json!([]), "{line}");
    }
    let first = Cli::admin(scene.ns.plane()).json("doctor --name leading")["checks"][0].clone();
    assert_eq!(first["detail"], "configmap/b (key b) in leading");
    assert_eq!(first["result"], "warning");
}

#[test]
fn of_two_halts_an_events_command_releases_only_its_own() {
    let scene = Scene::start("two-halts");
    let of_a = scene.readers("a", 2, &["configmap/a"]);
    let of_b = scene.readers("b", 2, &["configmap/b"]);
    scene.a.set("a", BAD);
    scene.b.set("b", BAD);
    let (behind_a, behind_b) = (wait_for_halt(&of_a).1, wait_for_halt(&of_b).1);

    let event = behind_a[0].wait_for_event("Halted").message;
    let done = scene.paste(event.split_once("or run ").unwrap().1);

    assert_eq!(done, "Released configmap/a (key a), for 1 waiting workload.\n");
    scene.ns.expect_rollouts(&[(behind_a[0], 1), (behind_b[0], 0)]);
    assert_eq!(
        scene.run("release --halted"),
        "Released configmap/b (key b), for 1 waiting workload.\n"
    );
    behind_b[0].wait_for_rollouts(1);
}

#[test]
fn releasing_another_source_leaves_a_halt_in_force() {
    let scene = Scene::start("behind");
    let readers = scene.readers("web", 3, &["configmap/a", "configmap/b"]);
    scene.b.set("b", BAD);
    let (_, waiting) = wait_for_halt(&readers);
    scene.a.set("a", "better");
    waiting[0].wait_for_status("configmap/a", |status| {
        status["waiting"].to_string().contains("configmap/a")
    });

    let answer = scene.team.run("release -n behind configmap/a").ok();

    assert!(answer.contains("for 0 waiting workloads"), "{answer}");
    scene.ns.settle();
    assert_eq!(rollouts(&waiting), [0, 0]);
    let halts = scene.json("status")["halts"].take();
    assert_eq!((halts.as_array().unwrap().len(), &halts[0]["source"]), (1, &json!("configmap/b")));
    assert!(halts[0]["waiting"].as_array().unwrap().contains(&json!(named(waiting[0]))));
}

#[test]
fn a_source_with_no_halt_is_released_from_its_waves_and_another_is_not() {
    let scene = Scene::start("waves");
    let [late_a, late_b] = ["a", "b"].map(|name| {
        let reader = |stem: &str| {
            deployment(&format!("{stem}-{name}")).env_from(&format!("configmap/{name}"))
        };
        scene.ns.create(reader("held").annotation("restamp.dev/hold", "true")).wait_until_healthy();
        scene.ns.create(reader("late").annotation("restamp.dev/wave", "1"))
    });
    for (source, late) in [(&scene.a, &late_a), (&scene.b, &late_b)] {
        late.wait_until_healthy();
        source.set(source.name(), "better");
    }
    wait_for_reason(&late_a, "wave");
    wait_for_reason(&late_b, "wave");

    let done = scene.run("release configmap/a");

    assert_eq!(done, "Released configmap/a from its trials and waves, for 1 waiting workload.\n");
    scene.ns.expect_rollouts(&[(&late_a, 1), (&late_b, 0)]);
}

#[test]
fn a_team_is_told_that_its_groups_victims_may_be_elsewhere_and_an_administrator_sees_them() {
    let plane = ControlPlane::shared();
    let [staging, live] = ["staging", "live"].map(|name| plane.namespace_named(name, Some("true")));
    live.object().annotate("restamp.dev/wave", "1");
    let options = Restamp::builder(RESTAMP, plane).only(&[&staging, &live]).name("grouped");
    let options = options.paced().flag("--canaries", "1").flag("--group", "fleet");
    let _restamp = options.flag("--quiet-period", "2s").start();
    let _kubelet = crashing_on_bad(&[&staging, &live]);
    let secrets = [&staging, &live].map(|ns| ns.secret("db", &[("password", PASSWORD)]));
    let readers = [&staging, &live].map(|ns| ns.create(deployment("web").env_from("secret/db")));
    readers.iter().for_each(Workload::wait_until_healthy);
    let team = Cli::editor(&live, "live-team").of("grouped");

    for secret in &secrets {
        secret.set("password", BAD);
    }

    let halt = wait_for("the halt's record", || {
        Some(team.json("status -n live")["halts"][0].clone())
            .filter(|halt| halt["group"] == "fleet")
    });
    assert_eq!((&halt["victims"], &halt["mayHaveHiddenVictims"]), (&json!([]), &json!(true)));
    assert!(team.run("status -n live").ok().contains("namespaces that you cannot see"));
    let admin = Cli::admin(plane).of("grouped");
    wait_until("the victim to show", || {
        admin.run("status -n live").ok().contains("deployment/web in staging: pod web-")
    });
    let text = admin.run("doctor").stdout;
    assert_eq!(text.matches("is down: secret/db").count(), 1, "{text}");
    assert!(text.contains("staging, of the same group"), "{text}");
}

#[test]
fn without_the_definition_writes_pass_and_changes_wait_and_each_command_names_the_fix() {
    let plane = ControlPlane::start();
    let (ns, options) = namespace_on(&plane, "bare");
    let scene = Scene::of((ns, options.without_crd()));
    let web = scene.readers("web", 1, &["configmap/b"]).remove(0);
    let admin = Cli::admin(&plane);
    let records = || {
        let checks = admin.json("doctor")["checks"].take();
        checks.as_array().unwrap().iter().find(|check| check["check"] == "records").unwrap().clone()
    };

    scene.b.set("b", "new");

    let names_the_fix = |text: &str| text.contains("is missing") && text.contains("helm upgrade");
    assert!(names_the_fix(&web.wait_for_event("WriteRefused").message));
    wait_until("status to say why", || names_the_fix(&scene.json("status").to_string()));
    assert!(names_the_fix(&error(scene.team.run("history -n bare cm/b"))));
    let check = records();
    assert!(
        check["result"] == "failed" && check["fix"].to_string().contains("helm upgrade"),
        "{check}"
    );
    assert_eq!(web.rollouts(), 0);

    plane
        .kubectl_with_input(&["create", "-f", "-"], include_str!("../../manifests/base/crd.yaml"))
        .ok();
    web.wait_until_holding("b", &["new"]);
    assert_eq!((web.rollouts(), &records()["result"]), (1, &json!("ok")));
    plane.kubectl(&["delete", "clusterrole", "bare-view"]).ok();
    wait_until("the view role to be missed", || {
        records()["detail"].to_string().contains("view role")
    });
    wait_until("history to be refused", || {
        !scene.team.run("history -n bare cm/b").status.success()
    });
    assert!(
        error(scene.team.run("history -n bare cm/b")).starts_with("you may not list configchanges")
    );
    plane.kubectl(&["delete", "clusterrolebinding", "bare"]).ok();
    wait_until("restamp's rights to be missed", || {
        records()["detail"].to_string().contains("restamp may not list configchanges")
    });
}
