//! Starting and stopping `restamp serve`.

use std::process::Command;

use restamp_testkit::{ControlPlane, Restamp, Value, deployment, free_port, json, path, run};

use crate::{RESTAMP, namespace, private_namespace};

/// Runs a `serve` that must refuse to start, and gives the one line that it prints.
#[track_caller]
fn complaint(command: &mut Command) -> String {
    let output = run(command, "");
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
    output.stderr
}

fn serve(flags: &[&str]) -> Command {
    let mut command = Command::new(RESTAMP);
    command.env_clear().env("KUBECONFIG", "/nonexistent/kubeconfig").arg("serve");
    command.args(["--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0"]).args(flags);
    command
}

#[test]
fn a_bad_flag_gives_one_line_that_names_it() {
    for (flags, named) in [
        (["--quiet-period", "soon"], "--quiet-period"),
        (["--url", "http://127.0.0.1:8443"], "https://"),
        (["--unlabelled", "yes"], "opt-in"),
        (["--quiet-perod", "1s"], "--quiet-period"),
    ] {
        let line = complaint(&mut serve(&flags));
        assert!(line.contains(named), "{flags:?}: {line}");
    }
}

#[test]
fn a_switch_takes_its_value_after_a_space_too() {
    let switches = ["--allow-pin", "configmaps", "--with-apply", "--observe", "false"];
    let line = complaint(serve(&switches).args(["--kubeconfig", "/nonexistent/other"]));
    assert!(line.contains("/nonexistent/other"), "{line}");

    let line = complaint(&mut serve(&["--allow-pin", "some"]));
    assert!(line.contains("--allow-pin") && line.contains("configmaps"), "{line}");
}

#[test]
fn a_bad_variable_gives_one_line_that_names_its_setting() {
    let line = complaint(serve(&[]).env("RESTAMP_MAX_WAIT", "long"));
    assert!(line.contains("--max-wait") || line.contains("RESTAMP_MAX_WAIT"), "{line}");
}

#[test]
fn a_missing_kubeconfig_gives_one_line_that_names_the_file() {
    let line = complaint(&mut serve(&["--kubeconfig", "/nonexistent/other"]));
    assert!(line.contains("/nonexistent/other"), "{line}");
}

#[test]
fn an_unreachable_cluster_gives_one_line_that_names_the_server_and_the_flag() {
    let nowhere = format!("127.0.0.1:{}", free_port());
    let config = ControlPlane::shared().write_kubeconfig(&format!("https://{nowhere}"), &json!({}));

    let line = complaint(&mut serve(&["--kubeconfig", config.to_str().unwrap()]));

    assert!(line.contains(&nowhere) && line.contains("--kubeconfig"), "{line}");
}

#[test]
fn with_a_url_it_sets_itself_up_on_an_empty_cluster() {
    let (ns, options) = private_namespace();
    let restamp = options.kubeconfig(ns.plane().kubeconfig()).start();
    let own = |suffix| {
        path("v1", "Secret", &restamp.namespace(), &format!("{}-{suffix}", restamp.name()))
    };

    assert_eq!(ns.api().get(&own("key")).ok()["immutable"], true);
    assert!(ns.api().get(&own("tls")).is_ok());
    assert!(ns.create(deployment("web").env_from("configmap/app?")).stamp().is_some());
    assert!(restamp.ops().get("/livez").is_ok());
}

#[test]
fn sigterm_and_sigint_end_it_cleanly_and_free_the_lease() {
    let (ns, options) = private_namespace();
    let restamp = options.flag("--lease-duration", "10m").spawn();

    for signal in ["TERM", "INT"] {
        restamp.restart();
        // Only a leader rolls the sentinel, and a Lease left held would outlast the wait.
        ns.settle();
        restamp.signal(signal);
        assert_eq!(restamp.wait_for_exit().code(), Some(0), "{signal}");
    }
}

#[test]
fn every_line_of_the_log_is_json_with_a_level_and_a_message() {
    namespace().settle();
    let logs = Restamp::shared(RESTAMP).logs();
    let (whole_lines, _) = logs.rsplit_once('\n').unwrap();

    for line in whole_lines.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
    }
}
