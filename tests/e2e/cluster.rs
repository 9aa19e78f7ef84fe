//! The cluster under test, with restamp installed from its chart.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use restamp_testkit::{
    Api, ENABLED, Output, Process, STAMP, Scratch, Value, free_port, json, repository, run, tool,
    wait_until, wait_within,
};

use crate::node::{self, Node};

/// The node is emulated, and may share its processor.
pub const PATIENCE: Duration = Duration::from_secs(240);
pub const NAMESPACE: &str = "restamp-e2e";
const SYSTEM: &str = "restamp-e2e-system";

pub struct Cluster {
    kubeconfig: PathBuf,
    pub tag: String,
    pub api: Api,
    _proxy: Process,
    _node: Option<Node>,
    scratch: Scratch,
}

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

impl Cluster {
    fn start() -> Self {
        let given = env::var_os("RESTAMP_E2E_KUBECONFIG").map(PathBuf::from);
        run(node::build().arg("fetch"), "").ok();
        if given.is_none() {
            node::isolate();
        }
        let (scratch, tag) = (Scratch::new(), format!("e2e-{:08x}", fastrand::u32(..)));
        let image =
            env::var_os("RESTAMP_IMAGE").expect("RESTAMP_IMAGE names what make image wrote");
        run(node::build().arg("images").arg(scratch.path()).arg(image).arg(&tag), "").ok();
        let (kubeconfig, node) = match given {
            Some(kubeconfig) => {
                load_images(&scratch, &kubeconfig);
                (kubeconfig, None)
            }
            None => {
                let node = Node::start(scratch.path());
                (node.plane.kubeconfig().to_owned(), Some(node))
            }
        };

        // kubectl knows every kind of credential. The prefix keeps other local users out.
        let (port, prefix) = (free_port(), format!("/{:032x}", fastrand::u128(..)));
        let mut proxy = Command::new(tool("kubectl"));
        proxy.arg("--kubeconfig").arg(&kubeconfig).arg("proxy");
        proxy.args([format!("--port={port}"), format!("--api-prefix={prefix}/")]);
        let proxy = Process::spawn(&mut proxy, &scratch.path().join("proxy.log"));
        let api = Api::new(&format!("http://127.0.0.1:{port}{prefix}"), "");
        wait_until("the cluster to answer", || api.get("/version").is_ok());

        // With no kube-proxy, the `kubernetes` Service leads nowhere.
        let direct = node.as_ref().map(|node| node.plane.address()).map(|address| {
            json!([
                {"name": "KUBERNETES_SERVICE_HOST", "value": address.ip()},
                {"name": "KUBERNETES_SERVICE_PORT", "value": address.port().to_string()},
            ])
        });
        let cluster = Self { kubeconfig, tag, api, _proxy: proxy, _node: node, scratch };
        cluster.install(direct.unwrap_or(json!([])));
        cluster
    }

    fn install(&self, environment: Value) {
        for name in [NAMESPACE, SYSTEM] {
            let labels = json!({
                ENABLED: (name == NAMESPACE).to_string(),
                "pod-security.kubernetes.io/enforce": "restricted",
            });
            let metadata = json!({"name": name, "labels": labels});
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            self.api.force_apply(&namespace).ok();
        }
        let values = json!({
            "fullnameOverride": "restamp-e2e",
            "replicas": 1,
            "image": {"pullPolicy": "Never"},
            // The image keeps its tag from one build to the next, and an earlier run's pod must go.
            "podAnnotations": {"run": self.tag},
            "namespaces": [NAMESPACE],
            "reload": {"namespaces": [NAMESPACE]},
            "pin": {"allow": "all"},
            "pacing": {"quietPeriod": "0s"},
            "extraArgs": ["--lease-duration=1m"],
            "extraEnv": environment,
        });
        let mut helm = self.command("helm");
        helm.args(["upgrade", "--install", "restamp-e2e"])
            .arg(repository().join("manifests/chart"));
        helm.args(["--namespace", SYSTEM, "--values", "-", "--wait", "--timeout", "400s"]);
        let installed = run(&mut helm, &values.to_string());
        assert!(installed.status.success(), "{}\n{}", installed.stderr, self.report(SYSTEM));

        let probe = crate::apps::nginx("probe", &self.tag).0;
        wait_within(PATIENCE, "the API server to call restamp", || {
            let answer = self.api.dry_run().create(&placed(probe.clone())).body;
            stamp(&answer).map(drop).ok_or_else(|| answer.to_string())
        });
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(tool(program));
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command.env("KUBECACHEDIR", self.scratch.path());
        command
    }

    pub fn kubectl(&self, namespace: &str, arguments: &[&str]) -> Output {
        run(self.command("kubectl").args(["--namespace", namespace]).args(arguments), "")
    }

    pub fn report(&self, namespace: &str) -> String {
        let logs = ["logs", "--selector=app.kubernetes.io/name=restamp", "--tail=40"];
        let outputs =
            [self.kubectl(namespace, &["get", "pods,events"]), self.kubectl(SYSTEM, &logs)];
        outputs.map(|output| output.stdout + &output.stderr).join("\n")
    }
}

fn load_images(scratch: &Scratch, kubeconfig: &Path) {
    let load = env::var("RESTAMP_E2E_LOAD").expect(
        "set RESTAMP_E2E_LOAD to a command that loads an image archive into that cluster's nodes, \
         such as `kind load image-archive`",
    );
    for archive in std::fs::read_dir(scratch.path().join("images")).unwrap() {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{load} \"$0\"")]).arg(archive.unwrap().path());
        run(command.env("KUBECONFIG", kubeconfig), "").ok();
    }
}

pub fn placed(mut object: Value) -> Value {
    object["metadata"]["namespace"] = NAMESPACE.into();
    object
}

pub fn stamp(workload: &Value) -> Option<&str> {
    workload["spec"]["template"]["metadata"]["annotations"][STAMP].as_str()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
