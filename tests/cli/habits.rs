//! What people expect of anything that sits beside kubectl.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::symlink,
    process::Stdio,
    sync::mpsc,
    thread,
};

use restamp_testkit::{deployment, free_port, json, tool};

use crate::support::*;

const COMMANDS: [&str; 12] = [
    "status",
    "explain",
    "history",
    "plan",
    "audit",
    "graph",
    "pause",
    "resume",
    "release",
    "doctor",
    "uninstall",
    "completion",
];

#[test]
fn kubectl_runs_it_as_a_plugin_and_its_help_follows_the_name() {
    let desk = Desk::default();
    symlink(RESTAMP, desk.path().join("kubectl-restamp")).unwrap();
    let help =
        |line: &str| execute(desk.command(tool("kubectl")).env("PATH", desk.path()), line, "").ok();
    insta::assert_snapshot!("help", help("restamp --help"));
    for command in COMMANDS {
        let text = help(&format!("restamp {command} --help"));
        assert!(text.contains(&format!("Usage: kubectl restamp {command}")), "{text}");
        assert!(text.contains(&format!("Examples:\n  kubectl restamp {command}")), "{text}");
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Desk::default().run(&format!("completion {shell}")).ok();
        assert!(COMMANDS.iter().all(|command| script.contains(command)), "{shell}");
    }
}

#[test]
fn colour_is_for_terminals_unless_it_is_forced() {
    let desk = Desk::default();
    desk.write("shop.yaml", SHOP);
    let forced =
        execute(desk.command(RESTAMP).env("CLICOLOR_FORCE", "1"), "graph -f shop.yaml", "");
    assert!(forced.ok().contains("\u{1b}[1mconfigmap/settings"));
    assert!(!desk.run("graph -f shop.yaml").ok().contains('\u{1b}'));
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let desk = Desk::default();
    let many: String = (0..3000)
        .map(|n| format!("{}\n", *deployment(&format!("web-{n}")).env_from("secret/a")))
        .collect();
    desk.write("many.json", many);
    let mut command = desk.command(RESTAMP);
    let mut child =
        command.args(["graph", "-f", "many.json"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_context_gives_the_namespace_and_flags_may_come_first() {
    let ns = namespace("habits");
    ns.create(deployment("web").env_from("configmap/a?"));
    let desk = Desk::default();
    desk.write("config", std::fs::read(ns.plane().kubeconfig()).unwrap());
    let kubectl = |line: &str| {
        execute(
            &mut desk.command(tool("kubectl")),
            &format!("--kubeconfig config config {line}"),
            "",
        )
        .ok()
    };
    kubectl("set-context --current --namespace habits");
    kubectl(&format!("rename-context {} work", kubectl("current-context")));
    let found = document(
        &desk.run("--kubeconfig config --context=work status Deployments.apps web -ojson"),
    );
    assert_eq!(found["workloads"][0]["namespace"], "habits");
    assert!(error(desk.run("status --kubeconfig config --context play")).contains("play"));
}

#[test]
fn a_cluster_that_is_absent_down_or_unwilling_gets_one_line() {
    let ns = namespace("errors");
    let (plane, desk) = (ns.plane(), Desk::default());
    assert!(error(desk.run("status")).starts_with("no usable cluster configuration"));
    for (server, expected) in [
        (format!("https://127.0.0.1:{}", free_port()), "cannot reach the cluster at"),
        (plane.url().to_owned(), "refuses your credentials"),
    ] {
        let kubeconfig = plane.write_kubeconfig(&server, &json!({"token": "expired"}));
        for command in ["status", "audit -A", "doctor", "uninstall", "pause -A"] {
            let said = error(desk.run(&format!("{command} --kubeconfig {}", kubeconfig.display())));
            assert!(said.contains(expected), "{command}: {said}");
        }
    }
    let lines = [
        "status -n errrors",
        "status -n errors deploy/absent",
        "explain -n errors web",
        "status -n a/b",
        "status -o xml",
    ];
    insta::assert_snapshot!(
        "errors",
        lines.map(|line| error(Cli::admin(plane).run(line))).join("\n")
    );
    assert!(error(Cli::admin(plane).run("status -n errors -l ==")).contains("HTTP 400"));
}

/// An HTTP proxy to `server` alone. Returns its URL, and the request lines that it gets.
fn tunnel_to(server: String) -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            _ = sender.send(head.first().cloned().unwrap_or_default());
            _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let server = TcpStream::connect(&server).unwrap();
            for ends in [[&client, &server], [&server, &client]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, requests)
}

#[test]
fn https_proxy_is_used_as_kubectl_uses_it() {
    let ns = namespace("proxied");
    ns.create(deployment("web").env_from("configmap/a?"));
    let server = ns.plane().url().trim_start_matches("https://").to_owned();
    let (proxy, requests) = tunnel_to(server);
    let status = |kubeconfig: &std::path::Path| {
        let mut command = Cli::admin(ns.plane()).command();
        command
            .env("HTTPS_PROXY", proxy.trim_start_matches("http://"))
            .env("NO_PROXY", "other.example");
        execute(command.env("KUBECONFIG", kubeconfig), "status -n proxied", "").ok()
    };
    assert!(status(ns.plane().kubeconfig()).contains("deployment/web"));
    assert_eq!(requests.try_recv().ok(), None, "loopback is never proxied");

    // Only the proxy is told this name.
    let mut config =
        restamp_testkit::documents(&std::fs::read_to_string(ns.plane().kubeconfig()).unwrap())
            .remove(0);
    config["clusters"][0]["cluster"]["server"] = "https://cluster.test".into();
    config["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1".into();
    assert!(
        status(&ns.plane().scratch().write("proxied.json", config.to_string()))
            .contains("deployment/web")
    );
    assert_eq!(requests.try_recv().unwrap(), "CONNECT cluster.test:443 HTTP/1.1");
}
