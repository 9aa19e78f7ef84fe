//! Where a kind, or the controller behind it, does not behave as a Deployment does.

use restamp_testkit::{ENABLED, Manifest, Namespace, STAMP, Value, Workload, deployment, json};

use crate::{
    cluster::{prepare, start, template_changes, wait_for_template_changes},
    samples::{self, owned_by},
};

/// Creates it, and checks that the writer and `kubectl describe` are both told about `word`.
#[track_caller]
fn create_with_a_warning(ns: &Namespace, manifest: Manifest, word: &str) -> Workload {
    let warnings = ns.api().create(&ns.place(&manifest)).warnings;
    assert!(warnings.iter().any(|text| text.contains(word)), "no {word} in {warnings:?}");
    let workload = ns.workload(manifest);
    let event = workload.wait_for_event("Ineffective");
    assert!(event.is_warning && event.message.contains(word), "{event:?}");
    workload
}

#[test]
fn a_rollout_with_a_workload_ref_is_left_alone_and_its_deployment_is_stamped() {
    let (ns, _restamp) = start();
    let config = ns.config_map("app", &[("level", "info")]);
    let referenced = ns.create(deployment("web").replicas(0).env_from("configmap/app"));
    referenced.wait_for_rollouts(0);
    // Clients written in Go send the empty template.
    let templates = [("absent", Value::Null), ("empty", json!({"metadata": {}}))];
    let created = templates.map(|(name, template)| {
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let rollout = samples::rollout().merge(json!({"spec": {"template": null}})).merge(json!({
            "metadata": {"name": name},
            "spec": {"workloadRef": reference, "template": template},
        }));
        let created = ns.api().create(&ns.place(rollout)).ok();
        assert_eq!(created["spec"]["template"], template);
        created
    });

    config.set("level", "debug");
    referenced.wait_for_rollouts(1);
    ns.settle();
    for rollout in created {
        assert_eq!(ns.workload(rollout.clone()).get(), rollout);
    }
}

#[test]
fn an_opt_in_on_a_rollout_counts_for_the_deployment_that_it_refers_to() {
    let (ns, restamp) = prepare("opt-in");
    let _restamp = restamp.start();
    let config = ns.config_map("app", &[("level", "info")]);
    let referenced = ns.create(deployment("web").replicas(0).env_from("configmap/app"));
    referenced.wait_for_rollouts(0);
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"workloadRef": reference, "template": null}});
    ns.create(samples::rollout().merge(spec).annotation(ENABLED, "true"));
    referenced.wait_for_ledger();

    config.set("level", "debug");
    referenced.wait_for_rollouts(1);
}

#[test]
fn a_knative_service_is_stamped_and_the_deployment_that_inherits_its_opt_in_is_not() {
    let (ns, restamp) = prepare("opt-in");
    let _restamp = restamp.start();
    let config = ns.config_map("app", &[("level", "info")]);
    let service = ns.create(samples::knative_service().template_annotation(ENABLED, "true"));
    // Knative copies the template's annotations to both places.
    let stamp = service.stamp().unwrap();
    let child = [(ENABLED, "true"), (STAMP, &stamp)]
        .into_iter()
        .fold(deployment("knative-00001").env_from("configmap/app"), |child, (key, value)| {
            child.annotation(key, value).template_annotation(key, value)
        });
    let child = ns.create(owned_by("serving.knative.dev/v1", "Revision", child));

    config.set("level", "debug");
    wait_for_template_changes(&service, 1);
    ns.settle();
    assert_eq!((child.rollouts(), child.stamp(), child.ledger()), (0, Some(stamp), None));
}

#[test]
fn a_knative_service_that_names_its_revision_gets_a_warning_instead_of_a_stamp() {
    let (ns, _restamp) = start();
    let config = ns.config_map("app", &[("level", "info")]);
    let named = |name| json!({"spec": {"template": {"metadata": {"name": name}}}});
    let manifest = samples::knative_service().merge(named("knative-blue"));
    let service = create_with_a_warning(&ns, manifest, "revision");

    config.set("level", "debug");
    ns.settle();
    assert_eq!(template_changes(&service), 0);

    // The next revision reads the new config, which leaves nothing to do.
    service.patch(named("knative-green"));
    ns.settle();
    assert_eq!((template_changes(&service), &service.status()["waiting"]), (1, &Value::Null));
}

#[test]
fn a_deployment_config_with_no_config_change_trigger_gets_a_warning() {
    let (ns, _restamp) = start();
    ns.config_map("app", &[]);
    let with = |name, triggers| {
        let patch = json!({"metadata": {"name": name}, "spec": {"triggers": triggers}});
        samples::deployment_config().merge(patch)
    };
    create_with_a_warning(&ns, with("manual", json!([])), "ConfigChange");
    create_with_a_warning(&ns, with("images", json!([{"type": "ImageChange"}])), "ConfigChange");

    // OpenShift adds the trigger where the list is absent.
    let defaulted = ns.api().create(&ns.place(with("defaulted", Value::Null)));
    assert_eq!((defaulted.status, defaulted.warnings), (201, vec![]));
}

#[test]
fn a_clone_set_that_updates_in_place_gets_a_warning_and_no_pins_in_either_version() {
    let (ns, options) = prepare("true");
    let _restamp = options.allow_pin().flag("--pin", "all").start();
    ns.config_map("app", &[]);
    for (version, strategy) in [
        ("v1alpha1", json!({"type": "InPlaceOnly"})),
        ("v1beta1", json!({"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"}})),
    ] {
        let patch = json!({"spec": {"updateStrategy": strategy}});
        let manifest = ns.place(samples::clone_set(version).merge(patch));
        let warnings = ns.api().create(&manifest).warnings;
        for words in ["restarts nothing", "configmap/app is not pinned"] {
            assert!(warnings.concat().contains(words), "{version}: {warnings:?}");
        }
        assert_eq!(ns.workload(manifest).pin("configmap/app"), None);
    }
}

#[test]
fn flaggers_target_is_stamped_unless_flagger_tracks_its_config_and_its_primary_never_is() {
    let (ns, _restamp) = start();
    let config = ns.config_map("app", &[("level", "info")]);
    ns.config_map("app-primary", &[("level", "info")]);
    let [[target, primary], [tracked, its_primary]] =
        [("web", "configmap/app"), ("api", "configmap/app-primary")].map(
            |(name, read_by_primary)| {
                let target = ns.create(
                    deployment(name)
                        .replicas(0)
                        .env_from("configmap/app")
                        .template_annotation(ENABLED, "true"),
                );
                let copy = deployment(&format!("{name}-primary"))
                    .env_from(read_by_primary)
                    .template_annotation(ENABLED, "true");
                let copy = copy.template_annotation(STAMP, &target.stamp().unwrap());
                [target, ns.create(owned_by("flagger.app/v1beta1", "Canary", copy))]
            },
        );
    ns.settle();

    config.set("level", "debug");
    ns.expect_rollouts(&[(&target, 1), (&primary, 0), (&tracked, 0), (&its_primary, 0)]);
}

#[test]
fn a_knative_service_whose_traffic_goes_to_a_named_revision_gets_a_warning() {
    let (ns, _restamp) = start();
    ns.config_map("app", &[]);
    let traffic = json!({"spec": {"traffic": [{"revisionName": "knative-00001", "percent": 100}]}});
    create_with_a_warning(&ns, samples::knative_service().merge(traffic), "latestRevision");
}

#[test]
fn a_clone_set_is_rolled_through_its_newer_version() {
    let (ns, restamp) = start();
    let config = ns.config_map("app", &[]);
    let set = ns.create(samples::clone_set("v1beta1"));
    config.set("level", "debug");
    wait_for_template_changes(&set, 1);
    restamp.wait_for_writes_to(set.name(), 1);
    assert!(restamp.writes_to(set.name()).iter().all(|write| write.uri.contains("/v1beta1/")));
}
