//! A second mutating webhook, which the API server calls before or after restamp.

use restamp_testkit::{Mutator, Order, Value, json};

use crate::{app_config, namespace, records, web, with_long_quiet_period};

/// Rewrites the image and injects a sidecar that reads a Secret of its own.
fn mesh(object: &mut Value) {
    if object["metadata"]["name"] != "web" {
        return;
    }
    let containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    let image = containers[0]["image"].as_str().unwrap().trim_start_matches("mirror/");
    containers[0]["image"] = json!(format!("mirror/{image}"));
    if containers.iter().all(|container| container["name"] != "proxy") {
        let reads = json!([{"secretRef": {"name": "mesh"}}]);
        containers.push(json!({"name": "proxy", "image": "proxy:1", "envFrom": reads}));
    }
}

fn a_reapply_rolls_nothing_and_either_source_rolls_once(order: Order) {
    let ns = namespace();
    let _mesh = Mutator::start(&ns, order, mesh);
    let (config, mesh_secret) = (app_config(&ns), ns.secret("mesh", &[("key", "1")]));
    let live = ns.create(web());
    assert_eq!(live.get()["spec"]["template"]["spec"]["containers"][1]["name"], "proxy");
    let reapply = || {
        live.wait_until_confirmed();
        let before = records(&live);
        ns.api().replace(&ns.place(web())).ok();
        ns.api().manager("gitops").force_apply(&ns.place(web())).ok();
        assert_eq!(records(&live), before);
    };

    reapply();
    ns.expect_rollouts(&[(&live, 0)]);
    for (count, source) in (1..).zip([config, mesh_secret]) {
        source.set("key", "2");
        live.wait_for_rollouts(count);
        reapply();
        ns.expect_rollouts(&[(&live, count)]);
    }
}

#[test]
fn with_a_sidecar_injected_before_restamp_a_reapply_rolls_nothing() {
    a_reapply_rolls_nothing_and_either_source_rolls_once(Order::BeforeRestamp);
}

#[test]
fn with_a_sidecar_injected_after_restamp_a_reapply_rolls_nothing() {
    a_reapply_rolls_nothing_and_either_source_rolls_once(Order::AfterRestamp);
}

/// To restamp, called first, the re-apply looks like a release that drops the sidecar.
#[test]
fn a_reapply_during_the_quiet_period_does_not_lose_a_change_to_the_sidecars_source() {
    for order in [Order::BeforeRestamp, Order::AfterRestamp] {
        let ns = namespace();
        let _mesh = Mutator::start(&ns, order, mesh);
        app_config(&ns);
        let mesh_secret = ns.secret("mesh", &[("key", "1")]);
        let live = ns.create(with_long_quiet_period(web()));
        assert_eq!(live.rollouts(), 0);

        mesh_secret.set("key", "2");
        ns.api().replace(&ns.place(web())).ok();

        ns.expect_rollouts(&[(&live, 1)]);
    }
}
