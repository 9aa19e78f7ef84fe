//! The programs that the scenes run. All meet the restricted profile, which the namespace enforces.

use restamp_testkit::{Manifest, Value, deployment, json};

pub const ON_CHANGE: &str = "restamp.dev/on-change";
pub const FIRST_POD: &str = "restamp.dev/first-pod";
pub const RELOAD: &str = "restamp.dev/reload";

fn restricted() -> Value {
    json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// Debian's nginx with a shell, reading the ConfigMap `name`. Only the image says who it runs as.
pub fn nginx(name: &str, tag: &str) -> Manifest {
    let volumes =
        json!([{"name": "config", "configMap": {"name": name}}, {"name": "tmp", "emptyDir": {}}]);
    // The rollout is its trial, which spares each scene a soak.
    deployment(name).annotation(FIRST_POD, "false").pod(json!({"volumes": volumes, "terminationGracePeriodSeconds": 2})).container(json!({
        "image": format!("restamp-e2e-nginx:{tag}"),
        "imagePullPolicy": "Never",
        "securityContext": restricted(),
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 1},
    }))
}

/// Answers with `text`, which nginx learns only by loading this. Each request is a new connection.
pub fn nginx_conf(text: &str) -> String {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = paths.map(|name| format!("{name}_temp_path /tmp/{name};")).join(" ");
    format!(
        "daemon off; pid /tmp/nginx.pid; error_log stderr; events {{}}
         http {{ access_log off; keepalive_timeout 0; {paths}
                 server {{ listen 8080; return 200 '{text}'; }} }}"
    )
}

pub fn reloading(manifest: Manifest, action: &str) -> Manifest {
    manifest.annotation(ON_CHANGE, "reload").template_annotation(RELOAD, action)
}

/// busybox's httpd, serving the copy of `text` that it made at its start or on `/cgi-bin/reload`.
pub fn httpd(name: &str, tag: &str) -> Manifest {
    let script = r"mkdir -p /tmp/cgi-bin && cd /tmp
        printf '#!/bin/sh\ncat /etc/app/text >/tmp/index.html; echo Status: 200; echo\n' >cgi-bin/reload
        chmod +x cgi-bin/reload && cgi-bin/reload && exec httpd -f -p 8080";
    let ports = json!([{"name": "web", "containerPort": 8080}]);
    nginx(name, tag).container(json!({"command": ["sh", "-c", script], "ports": ports}))
}

/// nginx beside `restamp sidecar`, with no token, and with the controller told to keep off.
pub fn with_sidecar(name: &str, tag: &str) -> Manifest {
    let unprobed = nginx(name, tag).container(json!({"readinessProbe": null}));
    let mut manifest = unprobed.annotation("restamp.dev/enabled", "false").pod(json!({
        "shareProcessNamespace": true,
        "automountServiceAccountToken": false,
        "securityContext": {"runAsUser": 101},
    }));
    manifest.0["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(json!({
        "name": "reloader",
        "image": concat!("restamp:", env!("CARGO_PKG_VERSION")),
        "imagePullPolicy": "Never",
        "args": ["sidecar", "/etc/app", "--reload=signal HUP", "--process=nginx", "--debounce=0s"],
        "securityContext": restricted(),
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }));
    manifest
}
