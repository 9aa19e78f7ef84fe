//! Certificates that something else supplies: the served one, and the callers' CA.

use std::{fs, path::PathBuf};

use restamp_testkit::{
    Api, Authority, ControlPlane, Pair, Restamp, RestampBuilder, Scratch, json, wait_until,
};

use crate::{
    BINARY,
    certificates::is_trusted,
    scene::{app, namespace, own_secret, wait_for_metric},
    traffic::Traffic,
};

/// A directory that changes all at once, as a mounted Secret does.
struct Mount(Scratch);

impl Mount {
    fn new(authority: &Authority) -> Self {
        let mount = Self(Scratch::new());
        mount.renew(authority);
        mount
    }

    fn renew(&self, authority: &Authority) {
        let (version, identity) = (self.0.unique("version"), authority.issue("", &["127.0.0.1"]));
        fs::create_dir(self.0.path().join(&version)).unwrap();
        // As an editor on Windows would leave it.
        let certificate = format!("\u{feff}{}", identity.certificate.replace('\n', "\r\n"));
        for (file, text) in
            [("tls.crt", certificate), ("tls.key", identity.key), ("ca.crt", authority.pem())]
        {
            self.0.write(&format!("{version}/{file}"), text);
        }
        let [next, data] = ["next", "data"].map(|link| self.0.path().join(link));
        std::os::unix::fs::symlink(version, &next).unwrap();
        fs::rename(next, data).unwrap();
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join("data").join(name)
    }

    fn serve(&self, options: RestampBuilder) -> RestampBuilder {
        [("--tls-cert-file", "tls.crt"), ("--tls-key-file", "tls.key"), ("--tls-ca-file", "ca.crt")]
            .iter()
            .fold(options, |options, (flag, name)| {
                options.flag(flag, self.file(name).to_str().unwrap())
            })
    }
}

fn serves_from(restamp: &Restamp, authority: &Authority) -> bool {
    Api::new(&restamp.url(), &authority.pem()).get("/").status != 0
}

#[test]
fn files_with_a_new_ca_reach_the_replicas_one_by_one_with_no_failed_admission() {
    let (ns, options) = namespace();
    let (old, new) = (Authority::generate(), Authority::generate());
    let mounts = [Mount::new(&old), Mount::new(&old)];
    let pair = Pair::start(ns.plane(), |number| mounts[number].serve(options.clone()));
    let replicas = pair.replicas.each_ref().map(|replica| &replica.restamp);
    let publications = || {
        let requests = replicas[0].requests().into_iter();
        requests.filter(|r| r.is_write() && r.resource == "mutatingwebhookconfigurations").count()
    };
    let (traffic, before) = (Traffic::start(&ns), publications());

    for (mount, restamp) in mounts.iter().zip(replicas) {
        mount.renew(&new);
        wait_until("the new certificate", || serves_from(restamp, &new));
        assert!(replicas.iter().all(|restamp| is_trusted(restamp)));
    }

    traffic.assert_none_missed();
    assert_eq!(publications() - before, 1);
    assert_eq!(ns.api().get(own_secret(replicas[0], "tls").path()).status, 404);
}

#[test]
fn a_key_file_that_does_not_fit_leaves_the_old_certificate_in_use_and_stops_a_start() {
    let (_ns, options) = namespace();
    let authority = Authority::generate();
    let mount = Mount::new(&authority);
    let restamp = mount.serve(options).start();
    let stray = authority.issue("", &[]).key;

    fs::write(mount.file("tls.key"), &stray).unwrap();
    wait_for_metric(&restamp, "restamp_failures_total", &[("reason", "certificate")], 1.0);
    assert!(is_trusted(&restamp));

    mount.renew(&authority);
    wait_until("the next certificate", || restamp.logged("serving a certificate").len() == 2);

    fs::write(mount.file("tls.key"), &stray).unwrap();
    restamp.respawn();
    assert!(!restamp.wait_for_exit().success());
    let logs = restamp.logs();
    assert!(logs.lines().last().unwrap().contains("--tls-key-file"), "{logs}");
    assert!(!logs.contains(stray.lines().nth(1).unwrap()));
}

#[test]
fn with_a_client_ca_only_an_api_server_that_has_its_certificate_is_answered() {
    let (files, authority) = (Scratch::new(), Authority::generate());
    let identity = authority.issue("kube-apiserver", &[]);
    let user = json!({
        "client-certificate": files.write("client.crt", identity.certificate),
        "client-key": files.write("client.key", identity.key),
    });
    let users =
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let plugin = json!({"name": "MutatingAdmissionWebhook", "configuration": {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": files.write("users.json", users.to_string()),
    }});
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [plugin],
    });
    let admission = files.write("admission.json", admission.to_string());
    let plane = ControlPlane::builder()
        .without_controller_manager()
        .api_server_flag(format!("--admission-control-config-file={}", admission.display()))
        .start();
    let trusting = |name: &str, authority: &Authority| {
        let file = files.write(name, authority.pem());
        Restamp::builder(BINARY, &plane).name(name).flag("--client-ca", file.to_str().unwrap())
    };

    let restamp = trusting("restamp", &authority).start();
    assert!(app(&plane.namespace(), "web").1.stamp().is_some());
    assert_eq!(restamp.webhook().post("/mutate", &json!({})).status, 0);

    let wary = trusting("wary", &Authority::generate()).spawn();
    wait_until("it to listen", || !wary.logged("listening").is_empty());
    wait_for_metric(&wary, "restamp_connections_dropped_total", &[("reason", "handshake")], 1.0);
    assert_eq!(wary.metrics().sum("restamp_admissions_total", &[]), 0.0);
}
