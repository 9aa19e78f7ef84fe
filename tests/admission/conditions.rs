//! Which UPDATEs the API server sends to restamp, and which its `matchConditions` keep away.

use restamp_testkit::{Response, Restamp, deployment, json};

use crate::{RESTAMP, app_config, records, web};

#[test]
fn an_update_arrives_only_if_restamp_may_have_something_to_say() {
    let (ns, options) = Restamp::private(RESTAMP);
    let restamp = options.start();
    let config = app_config(&ns);
    let live = ns.create(web());
    live.wait_until_confirmed();
    let (api, path) = (ns.api(), live.path());
    // Kubernetes' controllers and restamp write too, so each write is told by its field manager.
    let arrives = |manager: &str, write: &dyn Fn(&restamp_testkit::Api) -> Response| {
        let seen = || restamp.logs().matches(&format!(r#""field_manager":"{manager}""#)).count();
        let before = seen();
        write(&api.manager(manager)).ok();
        seen() > before
    };
    let patched = |patch| arrives("editor", &|api| api.patch(path, &patch));
    let before = records(&live);

    for patch in [
        json!({}),
        json!({"metadata": {"labels": {"team": "shop"}}}),
        json!({"spec": {"replicas": 3}}),
        json!({"spec": {"revisionHistoryLimit": 3}}),
    ] {
        assert!(!patched(patch.clone()), "{patch}");
    }
    for patch in [
        json!({"metadata": {"annotations": {"restamp.dev/state": null}}}),
        json!({"metadata": {"annotations": {"restamp.dev/quiet-period": "0s"}}}),
        json!({"spec": {"template": {"metadata": {"annotations": null}}}}),
        json!({"metadata": {"labels": {"restamp.dev/hold": "true"}}}),
    ] {
        assert!(patched(patch.clone()), "{patch}");
    }
    assert!(!patched(json!({"metadata": {"labels": {"restamp.dev/hold": null}}})));
    assert_eq!(records(&live), before);

    // These change nothing, and `with-apply` has to see them.
    assert!(arrives("helm", &|api| api.patch(path, &json!({}))));
    for _ in 0..2 {
        assert!(arrives("gitops", &|api| api.force_apply(&ns.place(web()))));
    }

    live.annotate("restamp.dev/hold", "true");
    config.set("key", "2");
    live.wait_for_status("that it waits", |status| status["waiting"]["reason"] == "hold");
    assert!(patched(json!({"metadata": {"labels": {"team": "sales"}}})));
    assert!(arrives("author", &|api| api
        .create(&ns.place(deployment("new").env_from("configmap/app")))));
}
