//! A `restamp serve` process, outside the cluster (`--url`) on loopback ports.

mod balancer;
mod builder;
mod metrics;
mod pair;
mod rights;

use std::{
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::OnceLock,
    thread,
};

pub use balancer::Balancer;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
pub use builder::RestampBuilder;
use jiff::{SignedDuration, Timestamp};
pub use metrics::Metrics;
pub use pair::{Pair, Replica};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Api, AuditEntry, ControlPlane, ENABLED, LEDGER, Namespace, Output, PATIENCE, Process, STATUS,
    Workload, deployment, free_port, path,
    process::{read_log, tail},
    run, wait_for, wait_within,
};

/// Killed on drop.
pub struct Restamp {
    process: Mutex<Option<Process>>,
    options: RestampBuilder,
    kubeconfig: PathBuf,
    log: PathBuf,
    webhook_port: u16,
    ops_port: u16,
    ops: Api,
}

impl Restamp {
    /// A restamp named `restamp` over the whole of `plane`, with pacing off, a quiet period of
    /// 300 ms and debug logs. `RESTAMP_BIN`, if it is set, replaces `binary`.
    pub fn builder(binary: impl Into<PathBuf>, plane: &ControlPlane) -> RestampBuilder {
        let binary = std::env::var_os("RESTAMP_BIN").map_or(binary.into(), PathBuf::from);
        RestampBuilder::new(binary, plane)
    }

    /// A new namespace on [`ControlPlane::shared`], and the options of a restamp for it alone.
    pub fn private(binary: impl Into<PathBuf>) -> (Namespace, RestampBuilder) {
        let ns = ControlPlane::shared().namespace();
        let options = Self::builder(binary, ns.plane()).only(&[&ns]);
        (ns, options)
    }

    /// One restamp as [`Restamp::builder`] makes it, on a plane of its own, for all of a binary's
    /// tests. None of them may stop it.
    pub fn shared(binary: impl Into<PathBuf>) -> &'static Self {
        static SHARED: OnceLock<Restamp> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder(binary, &ControlPlane::start()).start())
    }

    fn launch(options: RestampBuilder, kubeconfig: PathBuf) -> Self {
        let scratch = options.plane.scratch();
        let log = scratch.path().join(scratch.unique(&options.name) + ".log");
        options.plane.restamp_logs().lock().push(log.clone());
        let (webhook_port, ops_port) = (free_port(), free_port());
        let ops = Api::new(&format!("http://127.0.0.1:{ops_port}"), "");
        let process = Mutex::new(None);
        let restamp = Self { process, options, kubeconfig, log, webhook_port, ops_port, ops };
        restamp.respawn();
        restamp
    }

    /// Options for another replica of this installation. The API server calls whichever replica
    /// registered its URL last.
    pub fn replica(&self) -> RestampBuilder {
        self.options.clone()
    }

    /// Kills it if it runs, and starts it on the same ports without waiting.
    pub fn respawn(&self) {
        self.kill();
        let mut command = self.plane().command(&self.options.binary);
        command
            .arg("serve")
            .env_remove("KUBECONFIG")
            .envs(self.options.environment.iter().cloned());
        let defaults = [
            ("--kubeconfig", self.kubeconfig.display().to_string()),
            ("--name", self.name().to_owned()),
            ("--namespace", self.namespace()),
            ("--url", self.url()),
            ("--listen", format!("127.0.0.1:{}", self.webhook_port)),
            ("--ops-listen", format!("127.0.0.1:{}", self.ops_port)),
        ];
        for (flag, value) in defaults.iter().filter(|(flag, _)| !self.options.has(flag)) {
            command.args([flag, value.as_str()]);
        }
        for (flag, value) in &self.options.flags {
            command.arg(flag).args(value);
        }
        *self.process.lock() = Some(Process::spawn(&mut command, &self.log));
    }

    /// Kills it if it runs, starts it on the same ports, and waits until it is ready.
    pub fn restart(&self) {
        self.respawn();
        self.wait_ready();
    }

    /// `kill -9`.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Sends SIGTERM and waits for it to exit.
    pub fn terminate(&self) -> ExitStatus {
        self.signal("TERM");
        self.wait_for_exit()
    }

    pub fn signal(&self, name: &str) {
        self.with_process(|process| process.signal(name));
    }

    pub fn wait_for_exit(&self) -> ExitStatus {
        wait_for("restamp to exit", || self.with_process(Process::exited))
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_mut().is_some_and(|process| process.exited().is_none())
    }

    pub fn id(&self) -> u32 {
        self.with_process(|process| process.id())
    }

    fn with_process<T>(&self, action: impl FnOnce(&mut Process) -> T) -> T {
        action(self.process.lock().as_mut().expect("restamp was killed and not restarted"))
    }

    pub fn is_ready(&self) -> bool {
        self.ops.get("/readyz").is_ok()
    }

    /// Waits for `/readyz`, and then until the API server calls the webhook.
    pub fn wait_ready(&self) {
        wait_within(PATIENCE, "restamp to be ready", || {
            self.with_process(Process::assert_running);
            if self.is_ready() { Ok(()) } else { Err(tail(&self.logs(), 20)) }
        });
        if self.options.has("--observe") {
            return;
        }
        if !self.options.keeps_timeout {
            self.lengthen_timeout();
        }
        if let Some(namespace) = self.namespace_to_probe() {
            self.wait_admitting(&namespace);
        }
    }

    fn lengthen_timeout(&self) {
        let (api, path) = (self.plane().api(), self.registration());
        let configuration = api.get(&path).body;
        // Where manifests have registered the webhook, it is theirs.
        if configuration["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "restamp" {
            let entries = configuration["webhooks"].as_array().expect("entries").iter();
            let longer = entries.map(|entry| json!({"name": entry["name"], "timeoutSeconds": 9}));
            api.strategic_patch(&path, &json!({"webhooks": Value::from_iter(longer)})).ok();
        }
    }

    fn namespace_to_probe(&self) -> Option<String> {
        if !self.options.has("--namespaces") {
            return Some(self.plane().namespace_named("probe", Some("true")).name().to_owned());
        }
        let is_labelled = |name: &&String| {
            let namespace = self.plane().api().get(&path("v1", "Namespace", "", name)).body;
            namespace["metadata"]["labels"][ENABLED].is_string()
        };
        self.options.namespaces.iter().find(is_labelled).cloned()
    }

    /// Waits until a dry run in `namespace` comes back with a ledger.
    pub fn wait_admitting(&self, namespace: &str) {
        let probe = deployment("probe").env_from("configmap/probe?").annotation(ENABLED, "true");
        let probe = probe.merge(json!({"metadata": {"namespace": namespace}}));
        wait_within(PATIENCE, "the API server to call restamp", || {
            let answer = self.plane().api().dry_run().create(&probe).body;
            let is_admitted = answer["metadata"]["annotations"][LEDGER].is_string();
            if is_admitted { Ok(()) } else { Err(format!("{answer}\n{}", tail(&self.logs(), 20))) }
        });
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.options.plane
    }

    pub fn binary(&self) -> &Path {
        &self.options.binary
    }

    pub fn name(&self) -> &str {
        &self.options.name
    }

    /// Where its key, certificate and lease are.
    pub fn namespace(&self) -> String {
        self.options.own_namespace()
    }

    /// Moves the times that a workload's retry counts from a quarter of an hour back, as if it had passed.
    /// Only restamp's own user may write a status. Returns false if the workload changed meanwhile.
    pub fn bring_retry_forward(&self, workload: &Workload) -> bool {
        let live = workload.get();
        let text = live["metadata"]["annotations"][STATUS].as_str().unwrap_or("{}");
        let mut status: Value = serde_json::from_str(text).expect("the status is JSON");
        for pointer in ["/firstPod/ended", "/last/wentBack", "/waiting/since"] {
            if let Some(time) = status.pointer_mut(pointer) {
                let then: Timestamp = time.as_str().expect("a time").parse().expect("a time");
                *time = json!((then - SignedDuration::from_mins(15)).to_string());
            }
        }
        let metadata = json!({
            "resourceVersion": live["metadata"]["resourceVersion"],
            "annotations": {STATUS: status.to_string()},
        });
        let own = self.own_api().manager("restamp");
        own.patch(workload.path(), &json!({"metadata": metadata})).is_ok()
    }

    /// A client with its ServiceAccount's token.
    pub fn own_api(&self) -> Api {
        self.plane().api().with_token(&self.plane().token(&self.namespace(), self.name()))
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace(), self.name())
    }

    /// The webhook's, without a path.
    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    /// The webhook's host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.webhook_port)
    }

    /// A client of `/readyz`, `/livez` and `/metrics`.
    pub fn ops(&self) -> &Api {
        &self.ops
    }

    /// A client of the webhook, trusting what the API server is told to trust.
    pub fn webhook(&self) -> Api {
        let client = self.client_config();
        let bundle = BASE64.decode(client["caBundle"].as_str().expect("a CA bundle"));
        Api::new(&self.url(), &String::from_utf8_lossy(&bundle.expect("base64")))
    }

    /// The secret path on which the API server calls the webhook.
    pub fn webhook_path(&self) -> String {
        let client = self.client_config();
        let url = client["url"].as_str().expect("a URL");
        url[url.find("/mutate").expect("a path")..].to_owned()
    }

    fn client_config(&self) -> Value {
        self.plane().api().get(&self.registration()).ok()["webhooks"][0]["clientConfig"].take()
    }

    fn registration(&self) -> String {
        path("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", self.name())
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.ops.get("/metrics").ok().as_str().expect("metrics are text").to_owned())
    }

    /// Its requests to the API server, over all restarts and replicas.
    pub fn requests(&self) -> Vec<AuditEntry> {
        self.plane().requests_by(&self.user())
    }

    /// Those of its requests that asked to change the object called `name`.
    pub fn writes_to(&self, name: &str) -> Vec<AuditEntry> {
        let mut requests = self.requests();
        requests.retain(|request| request.is_write() && request.name == name);
        requests
    }

    /// Waits until the API server has logged `count` accepted writes to the object called `name`,
    /// and returns how many it has.
    #[track_caller]
    pub fn wait_for_writes_to(&self, name: &str, count: usize) -> usize {
        wait_for(&format!("{count} writes to {name}"), || {
            let accepted = self.writes_to(name).iter().filter(|write| write.status == 200).count();
            (accepted >= count).then_some(accepted)
        })
    }

    /// Runs another of its binary's commands against this installation, as the administrator.
    pub fn run(&self, words: &[&str]) -> Output {
        run(self.plane().command(self.binary()).args(words).args(["--name", self.name()]), "")
    }

    /// All that it has printed, over all restarts.
    pub fn logs(&self) -> String {
        read_log(&self.log)
    }

    pub fn log_file(&self) -> &Path {
        &self.log
    }

    /// The log lines with this message, parsed.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        let logs = self.logs();
        let lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }
}

impl Drop for Restamp {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- the end of {}\n{}", self.log.display(), tail(&self.logs(), 40));
        }
    }
}
