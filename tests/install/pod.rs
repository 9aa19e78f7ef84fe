//! A process in the place of an installation's pod: same arguments, environment, files and account.

use std::{
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use restamp_testkit::{
    Api, AuditEntry, Authority, Balancer, ControlPlane, LEDGER, Metrics, Namespace, Process,
    Response, Scratch, Value, deployment, free_port, json, path, wait_until,
};

use crate::{
    chart::{items, text},
    installation::{Installation, plane_builder},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_restamp");

/// The server under test, which `RESTAMP_BIN` replaces.
pub fn binary() -> OsString {
    std::env::var_os("RESTAMP_BIN").unwrap_or(BINARY.into())
}

/// Signs the certificate that the API server of [`exclusive_plane`] shows to webhooks.
pub static CALLERS: LazyLock<Authority> = LazyLock::new(Authority::generate);

/// A plane for one test at a time, since an installation serves the whole cluster.
pub fn exclusive_plane() -> MutexGuard<'static, ControlPlane> {
    static PLANE: LazyLock<Mutex<ControlPlane>> = LazyLock::new(|| {
        let files = Scratch::new();
        let flag =
            format!("--admission-control-config-file={}", admission_config(&files).display());
        let controllers = "deployment,validatingadmissionpolicy-status-controller";
        Mutex::new(plane_builder().api_server_flag(flag).controllers(controllers).start())
    });
    PLANE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As in docs/install.md, but for every webhook.
fn admission_config(files: &Scratch) -> PathBuf {
    let identity = CALLERS.issue("kube-apiserver", &[]);
    let user = json!({
        "client-certificate-data": BASE64.encode(identity.certificate),
        "client-key-data": BASE64.encode(identity.key),
    });
    let users =
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let version = "apiserver.config.k8s.io/v1";
    let plugin = json!({"name": "MutatingAdmissionWebhook", "configuration": {
        "apiVersion": version,
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": files.write("webhooks.kubeconfig", users.to_string()),
    }});
    let config =
        json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": [plugin]});
    files.write("admission.json", config.to_string())
}

pub struct Pod<'a> {
    installation: &'a Installation,
    process: Process,
    ops: Api,
    pub ops_address: String,
    webhook_port: u16,
    /// Whether the webhook configuration leads to it alone, and so goes when it does.
    is_routed: bool,
    _root: Scratch,
}

impl<'a> Pod<'a> {
    /// The only replica, to which the Service leads.
    pub fn start(installation: &'a Installation) -> Self {
        let port = free_port();
        route_service(installation, port);
        let mut pod = Self::launch(installation, &binary(), port);
        pod.is_routed = true;
        pod
    }

    /// One of several replicas. The caller routes the Service to `balancer`.
    pub fn behind(balancer: &Balancer, installation: &'a Installation, binary: &OsStr) -> Self {
        let pod = Self::launch(installation, binary, free_port());
        balancer.add_address(format!("127.0.0.1:{}", pod.webhook_port), pod.ops.clone());
        pod
    }

    fn launch(installation: &'a Installation, binary: &OsStr, webhook_port: u16) -> Self {
        let (plane, home, root) = (installation.plane(), &installation.home, Scratch::new());
        let spec = installation.pod_template()["spec"].take();
        let container = &spec["containers"][0];
        let ops_address = format!("127.0.0.1:{}", free_port());
        mount_volumes(home, &spec, &root);

        let mut command = plane.command(binary);
        let account = text(&spec["serviceAccountName"]);
        command.env("KUBECONFIG", plane.kubeconfig_for_service_account(home.name(), account));
        set_environment(&mut command, home, container);
        let arguments = items(&container["args"]).iter().map(text);
        let in_root = format!("={}/", root.path().display());
        command
            .args(
                arguments
                    .filter(|arg| !arg.contains("listen="))
                    .map(|arg| arg.replace("=/", &in_root)),
            )
            .args(["--namespace", home.name(), "--ops-listen", &ops_address])
            .args(["--listen", &format!("127.0.0.1:{webhook_port}")]);

        let mut process = Process::spawn(&mut command, &root.path().join("log"));
        let ops = Api::new(&format!("http://{ops_address}"), "");
        for probe in ["readinessProbe", "livenessProbe"] {
            wait_until(probe, || {
                process.assert_running();
                ops.get(text(&container[probe]["httpGet"]["path"])).is_ok()
            });
        }
        Self {
            installation,
            process,
            ops,
            ops_address,
            webhook_port,
            is_routed: false,
            _root: root,
        }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(text(&self.ops.get("/metrics").ok()).to_owned())
    }

    /// Sends SIGTERM, and waits for it to exit.
    pub fn terminate(mut self) {
        self.process.signal("TERM");
        assert!(self.process.wait().success());
    }

    /// What another pod gets for asking this one how it would stamp a reader of `source`.
    pub fn ask(&self, path: &str, ns: &Namespace, source: &str) -> Response {
        let configuration = self.installation.webhooks().get();
        let bundle = BASE64.decode(text(&configuration["webhooks"][0]["clientConfig"]["caBundle"]));
        let (it, port) = (self.installation, self.webhook_port);
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "u", "operation": "CREATE", "namespace": ns.name(),
            "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
            "object": ns.place(deployment("web").env_from(source)),
        }});
        let host = format!("{}.{}.svc", it.name, it.home.name());
        let bundle = String::from_utf8(bundle.unwrap()).unwrap();
        Api::as_host(&format!("https://127.0.0.1:{port}"), &bundle, Some(&host)).post(path, &review)
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn is_called_for(&self, ns: &Namespace) -> bool {
        let probe = ns.place(deployment("probe").env_from("configmap/probe?"));
        ns.api().dry_run().create(&probe).ok()["metadata"]["annotations"][LEDGER].is_string()
    }

    /// The webhook stamps a new Deployment, and the controller rolls it once for a change.
    pub fn roll_a_workload_in(&self, ns: &Namespace) {
        wait_until("the API server to call restamp", || self.is_called_for(ns));
        let config = ns.config_map("app", &[("level", "info")]);
        let web = ns.create(deployment("web").replicas(0).env_from("configmap/app"));
        assert!(web.stamp().is_some());
        config.set("level", "debug");
        web.wait_for_rollouts(1);
        web.wait_for_event("RolledOut");
    }

    #[track_caller]
    pub fn assert_nothing_was_forbidden(&self) {
        let requests = self.installation.plane().requests_by(&self.installation.user());
        // The leader's self-check is a dry run that its policy has to deny.
        let is_probe =
            |request: &&AuditEntry| request.resource == "leases" && request.uri.contains("dryRun=");
        let forbidden: Vec<_> =
            requests.iter().filter(|request| request.status == 403 && !is_probe(request)).collect();
        assert!(!requests.is_empty() && forbidden.is_empty(), "{forbidden:#?}");
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        self.process.kill();
        // An observer has none.
        if self.is_routed {
            let _ = self.installation.plane().api().delete(self.installation.webhooks().path());
        }
        if std::thread::panicking() {
            eprintln!("--- restamp's log\n{}", self.process.log());
        }
    }
}

/// In place of kube-proxy. The API server still checks the certificate against the Service's name.
pub fn route_service(installation: &Installation, port: u16) {
    let api = installation.plane().api();
    let service = path("v1", "Service", installation.home.name(), &installation.name);
    api.patch(&service, &json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}))
        .ok();
    let configuration = installation.webhooks();
    if let Some(entries) = api.get(configuration.path()).body["webhooks"].as_array() {
        let routed = entries.iter().map(
            |entry| json!({"name": entry["name"], "clientConfig": {"service": {"port": port}}}),
        );
        api.strategic_patch(configuration.path(), &json!({"webhooks": routed.collect::<Vec<_>>()}))
            .ok();
    }
}

fn mount_volumes(home: &Namespace, spec: &Value, root: &Scratch) {
    for mount in spec["containers"][0]["volumeMounts"].as_array().into_iter().flatten() {
        let volume = items(&spec["volumes"]).iter().find(|v| v["name"] == mount["name"]).unwrap();
        let files = match volume["secret"]["secretName"].as_str() {
            Some(name) => read(home, "Secret", name),
            None => read(home, "ConfigMap", text(&volume["configMap"]["name"])),
        };
        let directory = root.path().join(text(&mount["mountPath"]).trim_start_matches('/'));
        fs::create_dir_all(&directory).unwrap();
        for (name, contents) in files {
            fs::write(directory.join(name), contents).unwrap();
        }
    }
}

fn set_environment(command: &mut Command, home: &Namespace, container: &Value) {
    for variable in container["env"].as_array().into_iter().flatten() {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let value = match variable["value"].as_str() {
            Some(value) => value.to_owned(),
            None => read(home, "Secret", text(&from["name"]))[text(&from["key"])].clone(),
        };
        command.env(text(&variable["name"]), value);
    }
}

fn read(home: &Namespace, kind: &str, name: &str) -> std::collections::BTreeMap<String, String> {
    let source = home.api().get(&path("v1", kind, home.name(), name)).ok();
    let decode = |value: &str| match kind {
        "Secret" => String::from_utf8(BASE64.decode(value).unwrap()).unwrap(),
        _ => value.to_owned(),
    };
    let data = source["data"].as_object().unwrap();
    data.iter().map(|(key, value)| (key.clone(), decode(text(value)))).collect()
}
