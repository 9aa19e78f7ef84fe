//! Whatever cannot be reloaded rolls, and says why.

use restamp_testkit::{ControlPlane, Manifest, Restamp, deployment, json};

use crate::stage::{RELOAD, Stage, allowing_reload, shared};

#[track_caller]
fn rolls(reason: &str, adjust: impl FnOnce(Manifest) -> Manifest) {
    let stage = Stage::shared(adjust);
    stage.config.set("level", "debug");
    stage.assert_rolls_because(reason);
    assert_eq!(stage.endpoint.called(), [""; 0]);
}

#[test]
fn a_key_read_through_env_rolls() {
    rolls("through env", |web| web.env_key("configmap/app", "level"));
}

#[test]
fn a_key_mounted_with_sub_path_rolls() {
    rolls("subPath", |web| web.volume_with("configmap/app", &[], json!({"subPath": "level"})));
}

#[test]
fn a_key_that_an_init_container_reads_rolls() {
    let mounts = json!([{"name": "volume-0", "mountPath": "/in"}]);
    let init = json!([{"name": "render", "image": "render", "volumeMounts": mounts}]);
    rolls("init container render", |web| web.pod(json!({"initContainers": init})));
}

#[test]
fn an_http_action_on_the_host_network_rolls() {
    rolls("hostNetwork", |web| web.pod(json!({"hostNetwork": true})));
}

#[test]
fn a_bad_action_is_named_in_a_warning_and_rolls() {
    let web = deployment("web").volume("configmap/app?").template_annotation(RELOAD, "signal HUB");
    let ns = shared().plane().namespace();
    let warnings = ns.api().dry_run().create(&ns.place(web)).warnings;
    assert!(warnings.iter().any(|warning| warning.contains("HUB")), "{warnings:?}");
    rolls("HUB", |web| web.template_annotation(RELOAD, "signal HUB"));
}

#[test]
fn a_change_to_a_mounted_key_reloads_although_another_key_is_read_through_env() {
    let stage = Stage::shared(|web| web.env_key("configmap/app", "level"));
    stage.config.set("added", "1");
    stage.wait_until_done("reload");
    assert_eq!((stage.endpoint.called().len(), stage.web.rollouts()), (1, 0));
}

#[test]
fn the_action_comes_from_the_pod_and_not_from_the_template() {
    let stage = Stage::shared(|web| web);
    let pod = stage.pod_path(crate::stage::name(&stage.web.pods()[0]));
    let own = stage.endpoint.action().replace("/-/reload", "/own");
    stage.ns.api().patch(&pod, &json!({"metadata": {"annotations": {RELOAD: own}}})).ok();

    stage.config.set("level", "debug");
    stage.wait_until_done("reload");
    assert_eq!(stage.endpoint.requests(), ["POST /own HTTP/1.1"]);
}

#[test]
fn without_allow_reload_it_rolls_and_touches_no_pod() {
    let ns = ControlPlane::shared().namespace();
    let restamp = Restamp::builder(crate::BINARY, ns.plane()).only(&[&ns]).as_admin().start();
    let stage = Stage::new(ns, |web| web);

    stage.config.set("level", "debug");
    stage.assert_rolls_because("--allow-reload");
    assert_eq!(stage.endpoint.called(), [""; 0]);
    assert!(!format!("{:?}", restamp.requests()).contains("/pods/web-"));
}

#[test]
fn in_a_namespace_that_granted_no_rights_it_rolls() {
    let ns = ControlPlane::shared().namespace();
    // The kit grants the shipped rights unless it sees the flag.
    let builder = allowing_reload(Restamp::builder(crate::BINARY, ns.plane()).only(&[&ns]));
    let _restamp = builder.without("--allow-reload").env("RESTAMP_ALLOW_RELOAD", "true").start();
    let stage = Stage::new(ns, |web| web);

    stage.config.set("level", "debug");
    stage.assert_rolls_because("grant it the reload rights");
    assert_eq!(stage.endpoint.called(), [""; 0]);
}
