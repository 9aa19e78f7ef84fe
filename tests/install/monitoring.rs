//! The alert rules and the dashboard, by promtool and a real Prometheus.

use std::{collections::BTreeSet, path::Path, process::Command};

use regex_lite::Regex;
use restamp_testkit::{
    Prometheus, Scratch, Value, documents, json, repository, run, wait_for_eq, wait_until,
};

use crate::{
    chart::{find, items, render, text},
    installation::Installation,
    pod::{Pod, exclusive_plane},
};

const ALERTS: &str = include_str!("../../manifests/chart/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../manifests/chart/files/dashboard.json");
const MANUAL: &str = include_str!("../../docs/operate.md");

fn promtool(arguments: [&str; 2], file: &Path) -> String {
    let promtool = run(&mut Command::new(repository().join("tests/install/promtool.sh")), "").ok();
    run(Command::new(promtool.trim_end()).args(arguments).arg(file), "").ok()
}

fn rules_of(file: &Value) -> Vec<Value> {
    items(&file["groups"]).iter().flat_map(|group| items(&group["rules"])).cloned().collect()
}

fn alerts() -> Vec<Value> {
    rules_of(&documents(ALERTS)[0])
}

/// The first group of each match.
fn captures(pattern: &str, haystack: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(haystack).map(|found| found[1].to_owned()).collect()
}

#[test]
fn each_alert_fires_when_it_should_and_has_a_runbook_entry() {
    promtool(["test", "rules"], &repository().join("tests/install/alerts.test.yaml"));
    for alert in alerts() {
        let name = text(&alert["alert"]);
        assert!(include_str!("alerts.test.yaml").contains(name), "{name} has no test");
        assert!(MANUAL.contains(&format!("\n### {name}\n")), "{name} has no runbook entry");
        let anchor = format!("docs/operate.md#{}", name.to_lowercase());
        assert_eq!(alert["annotations"]["runbook"], anchor);
    }
}

#[test]
fn the_chart_points_the_rules_at_its_own_service() {
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    let mut values =
        json!({"fullnameOverride": "edge", "alerts": on, "serviceMonitor": on, "dashboard": on});
    let objects = render(&values);

    // The operator names the job after the Service.
    let (service, monitor) = (find(&objects, "Service"), &find(&objects, "ServiceMonitor")["spec"]);
    assert_eq!(service["metadata"]["name"], "edge");
    assert_eq!(monitor["selector"]["matchLabels"]["app.kubernetes.io/part-of"], "edge");
    let ports = items(&service["spec"]["ports"]);
    assert!(ports.iter().any(|port| port["name"] == monitor["endpoints"][0]["port"]));

    let rules = &find(&objects, "PrometheusRule")["spec"];
    let scratch = Scratch::new();
    let report = promtool(["check", "rules"], &scratch.write("rules.json", rules.to_string()));
    assert!(report.contains(&format!("{} rules found", alerts().len())), "{report}");
    assert_eq!(captures(r#"job=\\"(\w+)"#, &rules.to_string()), ["edge".to_owned()].into());
    assert_eq!(find(&objects, "ConfigMap")["data"]["restamp.json"], DASHBOARD);

    values["observe"] = true.into();
    let rules = rules_of(&find(&render(&values), "PrometheusRule")["spec"]);
    let names: Vec<_> = rules.iter().map(|rule| text(&rule["alert"])).collect();
    assert_eq!(names, ["RestampDown", "RestampWatchStale"]);
}

#[test]
fn the_manuals_example_rules_are_valid() {
    let page = include_str!("../../docs/alerts.md");
    let rules = page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let scratch = Scratch::new();
    assert!(promtool(["check", "rules"], &scratch.write("rules.yaml", rules)).contains("2 rules"));
}

#[test]
fn prometheus_finds_all_that_the_rules_and_the_dashboard_name() {
    let plane = exclusive_plane();
    let ns = plane.namespace();
    let it = Installation::new(
        &plane,
        &json!({"pacing": {"quietPeriod": "200ms"}, "metrics": {"namespaces": 10}}),
    );
    let pod = Pod::start(&it);
    let prometheus = Prometheus::scraping(&pod.ops_address, ALERTS);
    pod.roll_a_workload_in(&ns);
    wait_until("a scrape", || !prometheus.query("restamp_actions_total > 0").is_empty());

    let named = captures(r"\b(restamp_\w+)", &[ALERTS, DASHBOARD].concat());
    let reasons = captures(r#"reason=~?"([^"]+)""#, ALERTS);
    let reasons: BTreeSet<_> = reasons.iter().flat_map(|reasons| reasons.split('|')).collect();
    let by_reason = reasons.iter().map(|r| format!("restamp_oldest_wait_seconds{{reason='{r}'}}"));
    let selectors: Vec<_> = named.into_iter().chain(by_reason).collect();
    wait_for_eq("the series that are missing", Vec::<&String>::new(), || {
        selectors
            .iter()
            .filter(|selector| prometheus.query(selector).is_empty())
            .collect::<Vec<_>>()
    });

    // The other way round: no wait goes without an alert, and no metric without its documentation.
    for series in prometheus.query("restamp_oldest_wait_seconds") {
        let reason = text(&series["metric"]["reason"]);
        assert!(reasons.contains(reason) || reason == "halted", "no alert covers {reason}");
    }
    for family in captures(r"# TYPE (\w+)", &pod.metrics().0) {
        assert!(MANUAL.contains(&format!("| `{family}")), "docs/operate.md lacks {family}");
    }

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    for panel in items(&dashboard["panels"]) {
        let query = text(&panel["targets"][0]["expr"]).replace("$job", "restamp");
        // Some panels hide zeros.
        let query = query.replace("$__rate_interval", "1m").replace(" > 0", "");
        wait_until(text(&panel["title"]), || !prometheus.query(&query).is_empty());
    }
    wait_for_eq("the alerts of a healthy restamp", Vec::<Value>::new(), || {
        prometheus.query("ALERTS")
    });

    // One rule reads the API server's metrics instead.
    let mut configuration = it.webhooks().get();
    drop(pod);
    wait_until("RestampDown", || !prometheus.query("ALERTS{alertname='RestampDown'}").is_empty());
    configuration["metadata"] = json!({"name": it.name});
    plane.api().create(&configuration).ok();
    let metric = captures(r"\b(apiserver_\w+)", ALERTS).pop_first().unwrap();
    wait_until("the API server to count a failed call", || {
        ns.api().dry_run().create(&ns.place(restamp_testkit::deployment("unstamped"))).ok();
        let page = restamp_testkit::Metrics(text(&plane.api().get("/metrics").ok()).to_owned());
        page.sum(&metric, &[("name", "workloads.restamp.dev")]) > 0.0
    });
    it.webhooks().delete();
}
