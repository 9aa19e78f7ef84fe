//! A planted Secret value must appear in nothing that restamp puts out.

use base64::{Engine, prelude::BASE64_STANDARD};
use restamp_testkit::{
    ControlPlane, Fault, Proxy, Restamp, deployment, json, path, secret, wait_until,
};

use crate::BINARY;

/// Every value in the soak's Secrets starts with this. Its length is a multiple of three.
pub const PLANTED: &str = "planted-hunter2-value";

/// As text, as Rust prints bytes, in hex, and in base64 wherever in a longer text it starts.
fn spellings() -> Vec<String> {
    let base64 = (0..3).map(|skipped| {
        let rest = &PLANTED[skipped..];
        BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3])
    });
    let bytes = format!("{:?}", PLANTED.as_bytes()).replace(['[', ']'], "");
    let hex = PLANTED.bytes().map(|byte| format!("{byte:02x}")).collect();
    base64.chain([PLANTED.to_owned(), bytes, hex]).collect()
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    for spelling in spellings() {
        let line = text.lines().find(|line| line.contains(&spelling));
        assert!(line.is_none(), "a Secret's value is in {place}: {:.2000}", line.unwrap_or(""));
    }
}

pub fn assert_none(plane: &ControlPlane, replicas: &[&Restamp]) {
    let all = |version, kind| plane.api().list(&path(version, kind, "", ""));
    assert!(
        json!(all("v1", "Secret")).to_string().contains(&spellings()[0]),
        "nothing was planted"
    );
    for restamp in replicas {
        assert!(!restamp.logged("request").is_empty(), "the log level is not trace");
        assert_clean("the log", &restamp.logs());
        assert_clean("the metrics", &restamp.metrics().0);
    }
    assert_clean("an Event", &json!(all("v1", "Event")).to_string());
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        assert_clean(kind, &json!(all("apps/v1", kind)).to_string());
    }
}

/// Each makes a Secret undecodable in a way that a parser's error would quote the value for.
const DAMAGE: [(&str, &str); 4] = [
    (r#""data":{"password":"#, r#""data":{"password":"not base64 planted-hunter2-value","x":"#),
    (r#""data":{"password":"#, r#""data":"planted-hunter2-value","x":{"password":"#),
    (r#""data":{"password":"#, r#""immutable":"planted-hunter2-value","data":{"password":"#),
    (r#""data":{"password":"#, r#""data":{"password" "#),
];

#[test]
fn a_secret_that_cannot_be_decoded_is_not_quoted() {
    let plane = ControlPlane::builder().without_controller_manager().start();
    let (ns, proxy) = (plane.namespace(), Proxy::start(&plane));
    proxy.speak_only_json();
    let options = Restamp::builder(BINARY, &plane).via(proxy.url()).flag("--log-level", "trace");
    let restamp = options.start();
    let db = ns.secret("db", &[("password", PLANTED)]);
    let manifest = |name| ns.place(deployment(name).env_from("secret/db"));
    let web = ns.create(manifest("web"));
    let failures = || {
        let metrics = restamp.metrics();
        metrics.sum("restamp_failures_total", &[]) + metrics.sum("restamp_watch_errors_total", &[])
    };

    for (round, (from, to)) in DAMAGE.into_iter().enumerate() {
        let (stamp, before) = (web.stamp(), failures());
        let damage =
            proxy.inject(Fault::Rewrite(from, to), |request| request.resource == "secrets");
        db.set("password", &format!("{PLANTED}{round}"));
        wait_until("a watch to fail", || failures() > before);
        let before = failures();
        proxy.expire_watches();
        let admission = ns.api().dry_run().create(&manifest("new"));
        assert!(admission.is_ok());
        assert_clean("an admission's answer", &format!("{admission:?}"));
        wait_until("more failures", || failures() > before);
        assert_eq!(web.stamp(), stamp, "what cannot be read has not changed");
        damage.lift();
        restamp.restart();
        wait_until("the rollout", || web.stamp() != stamp);
    }

    let object =
        ns.place(secret("db", &[("password", PLANTED)]).annotation("restamp.dev/ignroe", "true"));
    let warned = ns.api().replace(&object);
    assert!(warned.is_ok() && !warned.warnings.is_empty());
    assert_clean("a warning", &warned.warnings.concat());
    let review =
        json!({"request": {"uid": "u", "operation": "CREATE", "object": object}}).to_string();
    let wrong_type = json!({"request": PLANTED}).to_string();
    for body in [&review[..review.len() - 1], &wrong_type, &format!("{PLANTED:?}")] {
        let answer = restamp.webhook().send(
            "POST",
            &restamp.webhook_path(),
            "application/json",
            body.to_owned(),
        );
        assert_eq!(answer.status, 400);
        assert_clean("a refusal", &answer.body.to_string());
    }
    assert_none(&plane, &[&restamp]);
}
