//! Reviews that no API server would send, posted straight to the webhook.

use base64::{Engine, prelude::BASE64_STANDARD};
use restamp_testkit::{LEDGER, Namespace, Response, Restamp, STAMP, Value, json};

use crate::{RESTAMP, app_config, namespace, web};

fn post(body: impl Into<String>) -> Response {
    let restamp = Restamp::shared(RESTAMP);
    restamp.webhook().send("POST", &restamp.webhook_path(), "application/json", body.into())
}

fn review(ns: &Namespace, operation: &str, object: &Value, old: &Value) -> String {
    let request = json!({
        "uid": "the-uid",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "namespace": ns.name(),
        "operation": operation,
        "userInfo": {"username": "someone"},
        "object": object,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}

/// Posts a review that must be allowed, and gives its object with the answer's patch applied.
#[track_caller]
fn admitted(ns: &Namespace, operation: &str, object: &Value, old: &Value) -> Value {
    let response = post(review(ns, operation, object, old)).ok()["response"].take();
    assert_eq!(
        (&response["uid"], &response["allowed"]),
        (&json!("the-uid"), &json!(true)),
        "{object}"
    );
    let mut patched = object.clone();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut patched, &patch).unwrap_or_else(|error| panic!("{error}: {object}"));
    }
    patched
}

#[test]
fn a_review_over_7_mib_is_refused_and_one_just_under_is_answered() {
    let ns = namespace();
    let padded_to = |size: usize| {
        let body = review(&ns, "CREATE", &ns.place(web()), &Value::Null);
        " ".repeat(size - body.len()) + &body
    };

    assert_eq!(post(padded_to((7 << 20) + 1)).status, 413);
    assert_eq!(post(padded_to(7 << 20)).ok()["response"]["allowed"], true);
}

#[test]
fn a_body_that_is_too_deep_or_no_review_gets_a_400_and_the_next_write_is_stamped() {
    let ns = namespace();
    let sound = review(&ns, "CREATE", &json!("OBJECT"), &Value::Null);
    let deep = sound.replace("\"OBJECT\"", &("[".repeat(100_000) + &"]".repeat(100_000)));

    for body in [&deep, &sound[..sound.len() / 2], "", "kind: AdmissionReview", "null", "{}"] {
        assert_eq!(post(body).status, 400, "{body:.80}");
    }

    assert!(ns.create(web()).stamp().is_some());
}

#[test]
fn other_paths_and_methods_are_refused() {
    let webhook = Restamp::shared(RESTAMP).webhook();

    assert_eq!((webhook.get("/mutate").status, webhook.get("/metrics").status), (405, 404));
}

#[test]
fn an_object_that_makes_no_sense_is_allowed_unchanged_with_its_uid() {
    let ns = namespace();
    let sound = ns.place(web());

    for nonsense in [
        json!(null),
        json!("text"),
        json!([]),
        json!({}),
        json!({"metadata": 7, "spec": sound["spec"]}),
        json!({"metadata": sound["metadata"], "spec": {"template": []}}),
        json!({"metadata": sound["metadata"], "spec": {"template": {"spec": {"containers": 7}}}}),
    ] {
        assert_eq!(admitted(&ns, "CREATE", &nonsense, &Value::Null), nonsense);
        assert_eq!(admitted(&ns, "UPDATE", &nonsense, &nonsense), nonsense);
    }
    assert_eq!(admitted(&ns, "UPDATE", &sound, &Value::Null), sound);
    assert_eq!(admitted(&ns, "CONNECT", &sound, &Value::Null), sound);
}

#[test]
fn the_patch_creates_missing_maps_and_keeps_fields_that_restamp_has_never_heard_of() {
    let ns = namespace();
    app_config(&ns);
    let future = web().pod(json!({"quantum": {"qubits": [1, null]}})).container(json!({"warp": 9}));
    let sent = ns.place(future.merge(json!({"spec": {"template": {"metadata": null}}})));

    let mut patched = admitted(&ns, "CREATE", &sent, &Value::Null);

    let template = patched["spec"]["template"].as_object_mut().unwrap().remove("metadata").unwrap();
    let annotations = patched["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
    assert!(template["annotations"][STAMP].is_string() && annotations[LEDGER].is_string());
    assert_eq!(patched, sent);
}
