//! The command lines of etcd, kube-apiserver and kube-controller-manager.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
    process::Command,
};

use crate::{
    Authority, ControlPlane, Process, Scratch, audit, free_port, pki, tool, tools::FRUGAL_GO,
};

/// Those that workloads need. Without the node lifecycle controller, a made-up Node stays Ready.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,replicationcontroller,job,\
    cronjob,disruption,garbagecollector,namespace,serviceaccount,clusterrole-aggregation,\
    root-ca-cert-publisher";

/// Turns off what nothing uses without a kubelet. Each API group is a cost to the API server's
/// start, and to the discovery of every tool.
const FRUGAL_API_SERVER: [&str; 2] = [
    "--runtime-config=certificates.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false,\
     node.k8s.io/v1=false,resource.k8s.io/v1=false,storage.k8s.io/v1=false",
    "--disable-admission-plugins=DefaultStorageClass,PersistentVolumeClaimResize,RuntimeClass",
];

/// With one worker each, the controllers merge their updates of a status, and lose fewer to conflicts.
const FRUGAL_CONTROLLERS: [&str; 2] =
    ["--concurrent-deployment-syncs=1", "--concurrent-replicaset-syncs=1"];

pub(super) struct EtcdUrls {
    pub clients: String,
    pub peers: String,
}

impl EtcdUrls {
    pub fn free() -> Self {
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        Self { clients, peers }
    }
}

pub struct ControlPlaneBuilder {
    pub(super) address: IpAddr,
    pub(super) controllers: Option<String>,
    etcd_flags: Vec<String>,
    api_server_flags: Vec<String>,
    is_for_load: bool,
}

impl Default for ControlPlaneBuilder {
    fn default() -> Self {
        Self {
            address: Ipv4Addr::LOCALHOST.into(),
            controllers: Some(CONTROLLERS.to_owned()),
            etcd_flags: Vec::new(),
            api_server_flags: Vec::new(),
            is_for_load: false,
        }
    }
}

impl ControlPlaneBuilder {
    /// Where the API server listens. Anything but loopback belongs in a network namespace.
    pub fn bind_address(mut self, address: IpAddr) -> Self {
        self.address = address;
        self
    }

    /// For a benchmark or a large cluster: the servers use every core, and the API server queues
    /// requests by priority as it does in production. Other planes are tuned to run many at once.
    pub fn for_load(mut self) -> Self {
        self.is_for_load = true;
        self
    }

    pub fn without_controller_manager(mut self) -> Self {
        self.controllers = None;
        self
    }

    /// The controller manager's `--controllers`, such as `*`.
    pub fn controllers(mut self, list: &str) -> Self {
        self.controllers = Some(list.to_owned());
        self
    }

    pub fn etcd_flag(mut self, flag: impl Into<String>) -> Self {
        self.etcd_flags.push(flag.into());
        self
    }

    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    pub fn start(self) -> ControlPlane {
        ControlPlane::launch(self)
    }

    /// A webhook registered by Service must not make a plane on loopback dial another machine.
    fn service_network(&self) -> &'static str {
        if self.address.is_loopback() { "127.96" } else { "10.96" }
    }

    pub(super) fn etcd(&self, scratch: &Scratch, urls: &EtcdUrls) -> Process {
        let EtcdUrls { clients, peers } = urls;
        let mut command = self.server("etcd", scratch);
        command
            .env("ETCD_UNSUPPORTED_ARCH", "arm64") // Read only on Arm, where 3.4 asks for it.
            .arg("--data-dir=etcd")
            .arg(format!("--listen-client-urls={clients}"))
            .arg(format!("--advertise-client-urls={clients}"))
            .arg(format!("--listen-peer-urls={peers}"))
            .arg(format!("--initial-advertise-peer-urls={peers}"))
            .arg(format!("--initial-cluster=default={peers}"))
            .args(&self.etcd_flags);
        Process::spawn(&mut command, &scratch.path().join("etcd.log"))
    }

    pub(super) fn write_credentials(&self, scratch: &Scratch, authority: &Authority, token: &str) {
        let (address, service) =
            (self.address.to_string(), format!("{}.0.1", self.service_network()));
        let hosts = [&address, &service, "localhost", "kubernetes.default.svc"];
        let serving = authority.issue("kube-apiserver", &hosts);
        scratch.write("ca.crt", authority.pem());
        scratch.write("apiserver.crt", serving.certificate);
        scratch.write("apiserver.key", serving.key);
        let signing = pki::new_key();
        scratch.write("accounts.key", signing.serialize_pem());
        scratch.write("accounts.pub", signing.public_key_pem());
        scratch.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        scratch.write("audit-policy.json", audit::policy().to_string());
    }

    pub(super) fn api_server(&self, scratch: &Scratch, etcd: &str, port: u16) -> Process {
        let mut command = self.server("kube-apiserver", scratch);
        command
            .arg(format!("--etcd-servers={etcd}"))
            .arg(format!("--bind-address={}", self.address))
            .arg(format!("--advertise-address={}", self.address))
            .arg(format!("--secure-port={port}"))
            .arg(format!("--enable-priority-and-fairness={}", self.is_for_load))
            .arg(format!("--service-cluster-ip-range={}.0.0/16", self.service_network()))
            .args([
                "--tls-cert-file=apiserver.crt",
                "--tls-private-key-file=apiserver.key",
                "--client-ca-file=ca.crt",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--allow-privileged",
                // The default reconciler refuses a loopback address.
                "--endpoint-reconciler-type=none",
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=10000",
            ])
            .args(FRUGAL_API_SERVER.iter().filter(|_| !self.is_for_load))
            .args(&self.api_server_flags);
        Process::spawn(&mut command, &scratch.path().join("kube-apiserver.log"))
    }

    pub(super) fn controller_manager(&self, scratch: &Scratch, config: &Path) -> Option<Process> {
        let controllers = self.controllers.as_ref()?;
        let mut command = self.server("kube-controller-manager", scratch);
        command
            .arg("--kubeconfig")
            .arg(config)
            .arg(format!("--controllers={controllers}"))
            .args(["--secure-port=0", "--leader-elect=false", "--root-ca-file=ca.crt"])
            .args(["--kube-api-qps=1000", "--kube-api-burst=2000"])
            .args(FRUGAL_CONTROLLERS.iter().filter(|_| !self.is_for_load));
        Some(Process::spawn(&mut command, &scratch.path().join("kube-controller-manager.log")))
    }

    fn server(&self, name: &str, scratch: &Scratch) -> Command {
        let mut command = Command::new(tool(name));
        // No proxy or ETCD_* setting of the user's applies.
        command.current_dir(scratch.path()).env_clear();
        match self.is_for_load {
            true => command.env("GOGC", "300"), // Fewer collections trade memory for time.
            false => command.envs(FRUGAL_GO),
        };
        command
    }
}
