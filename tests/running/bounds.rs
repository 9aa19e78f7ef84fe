//! Callers that are too many, too large or too slow, and callers other than the API server.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use restamp_testkit::{Namespace, PATIENCE, Restamp, Value, deployment, json};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{
    BINARY,
    scene::{app, namespace, own_secret, wait_for_metric},
};

const MAX_CONNECTIONS: usize = 512;
const MAX_REVIEW: usize = 7 << 20;
const DROPPED: &str = "restamp_connections_dropped_total";

fn connect(restamp: &Restamp) -> TcpStream {
    let stream = TcpStream::connect(restamp.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Connects, and sends `text` and no more.
fn begin(restamp: &Restamp, text: &str) -> StreamOwned<ClientConnection, TcpStream> {
    let secret = own_secret(restamp, "tls").get();
    let ca = BASE64_STANDARD.decode(secret["data"]["ca.crt"].as_str().unwrap()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&ca).unwrap()).unwrap();
    #[allow(deprecated, reason = "loopback connections need no post-quantum key exchange")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(tls, connect(restamp));
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn announcing(path: &str, bytes: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: restamp\r\ncontent-length: {bytes}\r\n\r\n{{")
}

/// All that restamp sends before it hangs up.
fn last_words(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    let error = stream.read_to_end(&mut bytes).err();
    assert!(error.is_none_or(|error| error.kind() != ErrorKind::WouldBlock), "it never hung up");
    String::from_utf8_lossy(&bytes).into()
}

fn review(ns: &Namespace) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u", "operation": "CREATE", "namespace": ns.name(),
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "object": ns.place(deployment("web").env_from("secret/db")),
    }})
}

#[test]
fn callers_that_dawdle_are_cut_off_at_every_stage() {
    let (_ns, options) = namespace();
    let restamp = options.start();
    let before_handshake = connect(&restamp);
    let in_head = begin(&restamp, "POST /mutate HTTP/1.1\r\n");
    let in_body = begin(&restamp, &announcing(&restamp.webhook_path(), 100));

    assert!(last_words(in_body).starts_with("HTTP/1.1 408"));
    assert_eq!(last_words(before_handshake) + &last_words(in_head), "");
    wait_for_metric(&restamp, DROPPED, &[("reason", "too-slow")], 2.0);
}

#[test]
fn idle_connections_are_bounded_and_cannot_lock_out_the_api_server() {
    let (ns, options) = namespace();
    let restamp = options.start();
    let oldest = begin(&restamp, "GET / HTTP/1.1\r\nhost: restamp\r\n\r\n");
    restamp.webhook().post(&restamp.webhook_path(), &review(&ns)).ok();

    let _crowd: Vec<_> = (0..MAX_CONNECTIONS + 8).map(|_| connect(&restamp)).collect();
    restamp.webhook().post(&restamp.webhook_path(), &review(&ns)).ok();
    assert!(app(&ns, "web").1.stamp().is_some());

    wait_for_metric(&restamp, DROPPED, &[("reason", "too-many")], 9.0);
    assert!(last_words(oldest).starts_with("HTTP/1.1 404"));
}

#[test]
fn a_review_past_the_size_limit_is_refused_before_it_is_read() {
    let (ns, options) = namespace();
    let restamp = options.start();
    assert!(
        last_words(begin(&restamp, &announcing(&restamp.webhook_path(), MAX_REVIEW + 1)))
            .starts_with("HTTP/1.1 413")
    );

    let path = restamp.webhook_path();
    let head =
        format!("POST {path} HTTP/1.1\r\nhost: restamp\r\ntransfer-encoding: chunked\r\n\r\n");
    let unannounced = format!("{head}{:x}\r\n{}", 2 * MAX_REVIEW, " ".repeat(MAX_REVIEW + 1));
    assert!(last_words(begin(&restamp, &unannounced)).starts_with("HTTP/1.1 413"));

    let mut largest = review(&ns).to_string();
    largest += &" ".repeat(MAX_REVIEW - largest.len());
    restamp.webhook().send("POST", &restamp.webhook_path(), "application/json", largest).ok();
}

#[test]
fn a_caller_without_the_secret_path_is_refused_before_its_review_is_read() {
    let (_ns, options) = namespace();
    let restamp = options.start();
    assert!(last_words(begin(&restamp, &announcing("/mutate", 100))).starts_with("HTTP/1.1 404"));

    // Under --url the path is part of an address, which doctor shows.
    let (secret, doctor) = (restamp.webhook_path(), restamp.run(&["doctor"]).stdout);
    assert!(doctor.contains(&restamp.url()) && !doctor.contains(&secret), "{doctor}");
}

#[test]
fn slow_large_reviews_do_not_keep_usual_ones_waiting() {
    let (ns, options) = namespace();
    let (restamp, refused) = (options.start(), [("outcome", "refused")]);
    let (webhook, head) = (restamp.webhook(), announcing(&restamp.webhook_path(), MAX_REVIEW));
    let refusals = || restamp.metrics().sum("restamp_admissions_total", &refused);
    // On a busy machine the slow ones may time out first, which shows nothing.
    let overtook = (0..5).any(|_| {
        let mut slow: Vec<_> = (0..5).map(|_| begin(&restamp, &head[..1])).collect();
        let before = refusals();
        slow.iter_mut().for_each(|stream| _ = stream.write_all(&head.as_bytes()[1..]));
        let overtook =
            webhook.post(&restamp.webhook_path(), &review(&ns)).is_ok() && refusals() == before;
        if !overtook {
            slow.into_iter().for_each(|stream| _ = last_words(stream));
        }
        overtook
    });
    assert!(overtook);
}

#[test]
fn the_webhook_reads_and_tells_nothing_of_a_namespace_that_is_not_its_business() {
    let (enabled, _) = namespace();
    let plane = enabled.plane();
    let [unlabelled, disabled, foreign] =
        [None, Some("false"), Some("true")].map(|label| plane.namespace_labelled(label));
    let restamp = Restamp::builder(BINARY, plane).only(&[&enabled, &unlabelled, &disabled]).start();
    let answer = |ns: &Namespace| {
        ns.secret("db", &[("password", "hunter2")]);
        restamp.webhook().post(&restamp.webhook_path(), &review(ns)).ok()["response"].take()
    };

    for ns in [&unlabelled, &disabled, &foreign] {
        assert_eq!(answer(ns), json!({"uid": "u", "allowed": true}), "{}", ns.name());
    }
    assert!(answer(&enabled)["patch"].is_string());
    let reads = restamp.requests().into_iter().filter(|request| request.name == "db");
    assert!(reads.map(|read| read.namespace).all(|namespace| namespace == enabled.name()));
}
