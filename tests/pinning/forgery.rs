//! A forged pins annotation or copy gives a pod nothing that it does not name already.

use restamp_testkit::{Manifest, PINS, Value, deployment, json};

use crate::scene::{APP, NEW, OLD, Scene, reader};

/// The first `envFrom` of a pod with these pins, as it is admitted.
fn admitted(scene: &Scene, workload: Manifest, pins: &str) -> Value {
    let metadata = json!({"name": "forged", "annotations": {PINS: pins}});
    let spec = &workload["spec"]["template"]["spec"];
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let pod = scene.ns.api().dry_run().create(&scene.ns.place(pod)).ok();
    pod["spec"]["containers"][0]["envFrom"][0].as_object().unwrap().values().next().unwrap()["name"]
        .clone()
}

#[test]
fn a_pin_is_used_only_for_restamps_copy_of_that_source_and_of_those_keys() {
    let scene = Scene::start();
    scene.ns.config_map("other", &[("level", "theirs")]);
    scene.ns.secret("app", &[("level", "theirs")]);
    let pin =
        |manifest: Manifest, source| scene.ns.create(manifest.replicas(0)).pin(source).unwrap();
    let genuine = pin(reader("web"), APP);
    let of_other = pin(deployment("other").env_from("configmap/other"), "configmap/other");
    let of_secret = pin(deployment("secret").env_from("secret/app"), "secret/app");
    let of_one_key = pin(deployment("key").env_key(APP, "level"), APP);
    let mut forged = scene.ns.source(restamp_testkit::config_map(&genuine, &[])).export();
    forged["metadata"]["name"] = "app-0123456789".into();
    forged["data"]["level"] = "forged".into();
    scene.ns.api().create(&forged).ok();

    let read = |copy: &str| admitted(&scene, reader("x"), &format!("{APP}={copy}"));
    assert_eq!(read(&genuine), genuine);
    for copy in [
        &of_other,
        &of_secret,
        &of_one_key,
        "app-0123456789",
        "app-aaaaaaaaaa",
        "other",
        "../x",
        "",
    ] {
        assert_eq!(read(copy), "app", "{copy}");
    }
    assert_eq!(admitted(&scene, reader("x"), &format!("secret/app={of_secret}")), "app");
}

#[test]
fn an_object_that_has_taken_a_copys_name_is_neither_read_nor_replaced() {
    let scene = Scene::start();
    let manifest = scene.ns.place(reader("web"));
    let rehearsed = scene.ns.api().dry_run().create(&manifest).ok();
    let pins = rehearsed["spec"]["template"]["metadata"]["annotations"][PINS].as_str().unwrap();
    let squatter = scene.ns.config_map(pins.split_once('=').unwrap().1, &[("level", "forged")]);

    let answer = scene.ns.api().create(&manifest);

    assert!(answer.warnings.concat().contains("delete that object"), "{answer:?}");
    scene.expect(&scene.ns.workload(manifest), &[OLD], 0);
    assert_eq!(squatter.get()["data"]["level"], "forged");
}

#[test]
fn pins_that_a_user_writes_on_a_template_do_not_take_effect() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    let old = web.pin(APP).unwrap();
    scene.change(NEW);
    scene.expect(&web, &[NEW], 1);

    web.patch(Manifest(json!({})).template_annotation(PINS, &format!("{APP}={old}")).0);

    scene.expect(&web, &[NEW], 1);
}
