//! From the manifests of a release that served only `/mutate` to the present ones, and back.
//!
//! `RESTAMP_OLD_BIN` names that release's binary. Without it the present one plays the old replica,
//! and only the step that cuts off the secret path shows what an old replica would be sent.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use restamp_testkit::{
    Balancer, LEDGER, Namespace, Object, Scratch, Value, deployment, free_port, json, path_of,
    repository, run, tool, wait_until,
};

use super::{callers::called_path, overlay};
use crate::{
    chart::{items, text},
    installation::Installation,
    pod::{Pod, binary, exclusive_plane, route_service},
};

const FLAGS: [&str; 2] = ["--shutdown-delay=2s", "--lease-duration=5s"];

/// Copies of the old manifests and the present ones, whose webhooks name the balancer's port.
struct Manifests {
    old: PathBuf,
    new: PathBuf,
    _scratch: Scratch,
}

impl Manifests {
    fn behind(balancer: &Balancer) -> Self {
        let scratch = Scratch::new();
        let (old, new) = (scratch.path().join("manifests"), scratch.path().join("new"));
        let archive = repository().join("tests/install/manifests-e85c874.tgz");
        run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(scratch.path()), "").ok();
        run(Command::new("cp").arg("-R").arg(repository().join("manifests")).arg(&new), "").ok();
        let port = balancer.port();
        for root in [&old, &new] {
            for file in ["base/webhook.yaml", "chart/templates/_webhook.tpl"].map(|f| root.join(f))
            {
                let routed = fs::read_to_string(&file)
                    .unwrap()
                    .replace("service: {", &format!("service: {{port: {port}, "))
                    .replace("  service:\n", &format!("  service:\n    port: {port}\n"));
                fs::write(file, routed).unwrap();
            }
        }
        Self { old, new, _scratch: scratch }
    }
}

/// A Pod of restamp's Deployment, which nothing runs.
fn pod_object(it: &Installation, revision: &str) -> Object {
    let mut pod = it.pod_template();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["name"] = revision.into();
    pod["metadata"]["labels"]["pod-template-hash"] = revision.into();
    let pod = it.plane().api().create(&it.home.place(pod)).ok();
    Object::at(it.plane(), path_of(&pod))
}

fn is_stamped(ns: &Namespace) -> bool {
    let web = ns.place(deployment("web").env_from("configmap/app?"));
    ns.api().dry_run().create(&web).ok()["metadata"]["annotations"][LEDGER].is_string()
}

/// Creates workloads for as long as `steps` run. What they return is kept
/// until the last write has ended.
fn assert_all_stamped_during<Last>(ns: &Namespace, steps: impl FnOnce() -> Last) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    let write = || {
        let mut stamped = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            stamped.push(is_stamped(ns));
            thread::sleep(Duration::from_millis(100));
        }
        stamped
    };
    let stamped = thread::scope(|scope| {
        let (writers, stop) = ([(); 2].map(|()| scope.spawn(write)), Stop(&is_over));
        let _last_replica = steps();
        drop(stop);
        writers.map(|writer| writer.join().unwrap()).concat()
    });
    let missed = stamped.iter().filter(|is_stamped| !**is_stamped).count();
    assert!(missed == 0 && !stamped.is_empty(), "{missed} of {} were unstamped", stamped.len());
}

/// Rolls an installation of the old manifests forward and back, while workloads are written. None of
/// them may roll for that.
fn upgrade_and_go_back(
    it: &Installation,
    balancer: &Balancer,
    upgrade: impl FnOnce(),
    apply_again: impl FnOnce(),
    go_back: impl FnOnce(),
) {
    let (plane, ns) = (it.plane(), it.plane().namespace());
    ns.object().annotate("restamp.dev/quiet-period", "200ms");
    let old_binary = std::env::var_os("RESTAMP_OLD_BIN").unwrap_or_else(binary);
    wait_until("its rights", || it.may("create", "secrets", it.home.name(), ""));
    route_service(it, balancer.port());
    let (old, old_object) = (Pod::behind(balancer, it, &old_binary), pod_object(it, "old"));
    wait_until("the API server to call restamp", || is_stamped(&ns));
    let config = ns.config_map("db", &[("level", "info")]);
    let reader = |name| deployment(name).replicas(0).env_from("configmap/db");
    let rolled = ns.create(reader("rolled"));
    let held = ns.create(reader("held").annotation("restamp.dev/hold", "true"));
    config.set("level", "debug");
    rolled.wait_for_rollouts(1);
    held.wait_for_status("the hold", |status| status["waiting"]["reason"] == "hold");
    let route_secret_path = |port: u16| {
        let entries = it.webhooks().get()["webhooks"].take();
        let usual =
            items(&entries).iter().filter(|hook| !text(&hook["name"]).contains("-upgrade."));
        let routed = usual
            .map(|hook| json!({"name": hook["name"], "clientConfig": {"service": {"port": port}}}));
        let patch = json!({"webhooks": Value::from_iter(routed)});
        plane.api().strategic_patch(it.webhooks().path(), &patch).ok();
    };

    assert_all_stamped_during(&ns, || {
        let _new_object = pod_object(it, "new");
        upgrade();
        let new = Pod::behind(balancer, it, &binary());
        let secret_path = called_path(it);
        // An old replica answers nothing on the secret path.
        route_secret_path(free_port());
        old.terminate();
        assert!(is_stamped(&ns));
        route_secret_path(balancer.port());

        old_object.delete();
        wait_until("the open path to close", || new.ask("/mutate", &ns, "secret/db").status == 404);
        ns.expect_rollouts(&[(&rolled, 1), (&held, 0)]);
        assert_eq!(held.status()["waiting"]["reason"], "hold");
        let closed = it.webhooks().get()["webhooks"].take();
        apply_again();
        assert_eq!(it.webhooks().get()["webhooks"][0], closed[0]);
        assert_eq!(called_path(it), secret_path);
        assert_eq!(new.ask("/mutate", &ns, "secret/db").status, 404);

        go_back();
        assert_eq!(called_path(it), "/mutate");
        let old = Pod::behind(balancer, it, &old_binary);
        new.terminate();
        assert!(is_stamped(&ns));
        old
    });
    it.webhooks().delete();
}

#[test]
fn helm_upgrades_and_rolls_back_with_every_write_stamped() {
    let (plane, balancer) = (exclusive_plane(), Balancer::start());
    let (manifests, name) = (Manifests::behind(&balancer), plane.scratch().unique("restamp"));
    let it = Installation { name, home: plane.namespace_labelled(None) };
    let helm = |words: &[&str], input: &str| {
        run(plane.command(tool("helm")).args(words).args(["--namespace", it.home.name()]), input)
            .ok();
    };
    let install = |root: &Path| {
        let values = json!({"fullnameOverride": it.name, "extraArgs": FLAGS}).to_string();
        let chart = root.join("chart");
        helm(&["upgrade", "--install", &it.name, chart.to_str().unwrap(), "--values=-"], &values);
    };
    install(&manifests.old);
    upgrade_and_go_back(
        &it,
        &balancer,
        || install(&manifests.new),
        || install(&manifests.new),
        || helm(&["rollback", &it.name, "1"], ""),
    );
}

#[test]
fn kubectl_upgrades_applies_again_with_no_drift_and_goes_back() {
    let (plane, balancer) = (exclusive_plane(), Balancer::start());
    let manifests = Manifests::behind(&balancer);
    let [old, new] = [&manifests.old, &manifests.new].map(|root| overlay(root, json!({}), &FLAGS));
    let it = Installation {
        name: "restamp".into(),
        home: plane.namespace_named("restamp-system", None),
    };
    let kubectl = |words: &[&str], objects: &str| {
        plane.kubectl_with_input(&[words, &["--filename=-"]].concat(), objects).ok()
    };
    kubectl(&["apply"], &old);
    let upgrade = || {
        // The step in docs/upgrade.md. With no `lookup`, a new entry would at first have no caBundle.
        let mut copy = it.webhooks().get()["webhooks"][0].take();
        copy["name"] = "workloads-upgrade.restamp.dev".into();
        let patch = json!([{"op": "add", "path": "/webhooks/-", "value": copy}]).to_string();
        plane
            .kubectl(&[
                "patch",
                "mutatingwebhookconfiguration/restamp",
                "--type=json",
                "--patch",
                &patch,
            ])
            .ok();
        kubectl(&["apply"], &new);
    };
    let apply_again = || {
        for side in ["--server-side=false", "--server-side=true"] {
            kubectl(&["apply", side], &new);
            assert_eq!(kubectl(&["diff", side], &new), "");
        }
    };
    let go_back = || drop(kubectl(&["apply", "--server-side"], &old));
    upgrade_and_go_back(&it, &balancer, upgrade, apply_again, go_back);
    kubectl(&["delete", "--ignore-not-found"], &new);
}
