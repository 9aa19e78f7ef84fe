//! etcd, kube-apiserver and kube-controller-manager. There is no node, so pods stay Pending.

mod launch;
mod leftovers;
mod restore;

use std::{
    collections::HashMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
pub use launch::ControlPlaneBuilder;
use launch::EtcdUrls;
use leftovers::{InUse, Namespaces};
use parking_lot::Mutex;
pub use restore::Snapshot;
use serde_json::{Value, json};

use crate::{
    Api, AuditEntry, Authority, Namespace, Output, PATIENCE, Process, Scratch, Values, audit,
    free_port, path, run, tool, tools::FRUGAL_GO, wait_until, wait_within,
};

/// A handle on a running control plane, which stops when the last handle is dropped.
#[derive(Clone)]
pub struct ControlPlane(Arc<Inner>, #[expect(dead_code, reason = "it is only held")] Option<InUse>);

struct Inner {
    controller_manager: Mutex<Option<Process>>,
    api_server: Mutex<Process>,
    etcd: Mutex<Process>,
    etcd_urls: EtcdUrls,
    address: SocketAddr,
    options: ControlPlaneBuilder,
    authority: Authority,
    api: Api,
    kubeconfig: PathBuf,
    /// Of every restamp that was started here.
    logs: Mutex<Vec<PathBuf>>,
    given: Mutex<Given>,
    namespaces: Namespaces,
    scratch: Scratch,
}

/// What fake kubelets gave to containers, by the pod's uid and then the container's name.
type Given = HashMap<String, Vec<(String, Values)>>;

impl ControlPlane {
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    pub fn start() -> Self {
        Self::builder().start()
    }

    /// One plane for all of a binary's tests that bring a restamp of their own, each confined by
    /// [`only`](crate::RestampBuilder::only). It is not the plane of [`crate::Restamp::shared`].
    pub fn shared() -> &'static Self {
        static PLANE: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
        &PLANE
    }

    fn launch(options: ControlPlaneBuilder) -> Self {
        let (scratch, authority) = (Scratch::new(), Authority::generate());
        let token = BASE64.encode(crate::pki::new_key().public_key_raw());
        options.write_credentials(&scratch, &authority, &token);
        let etcd_urls = EtcdUrls::free();
        let etcd = options.etcd(&scratch, &etcd_urls);
        let address = SocketAddr::new(options.address, free_port());
        let url = format!("https://{address}");
        let admin = kubeconfig(&url, &authority, &json!({"token": token}));
        let inner = Inner {
            controller_manager: Mutex::new(None),
            api_server: Mutex::new(options.api_server(
                &scratch,
                &etcd_urls.clients,
                address.port(),
            )),
            etcd: Mutex::new(etcd),
            api: Api::new(&url, &authority.pem()).with_token(&token),
            kubeconfig: scratch.write("admin.kubeconfig", admin),
            logs: Mutex::default(),
            given: Mutex::default(),
            namespaces: Namespaces::default(),
            etcd_urls,
            address,
            options,
            authority,
            scratch,
        };
        let plane = Self(Arc::new(inner), None);
        plane.wait_ready();
        plane.start_controller_manager();
        plane
    }

    fn start_controller_manager(&self) {
        let started = self.0.options.controller_manager(self.scratch(), self.kubeconfig());
        *self.0.controller_manager.lock() = started;
    }

    fn wait_ready(&self) {
        wait_within(2 * PATIENCE, "kube-apiserver to be ready", || {
            self.0.api_server.lock().assert_running();
            let answer = self.api().get("/readyz");
            if answer.is_ok() { Ok(()) } else { Err(answer.body.to_string()) }
        });
        wait_until("the default namespace", || {
            self.api().get("/api/v1/namespaces/default").is_ok()
        });
    }

    /// `kill -9`.
    pub fn stop_api_server(&self) {
        self.0.api_server.lock().kill();
    }

    /// Starts it again on the same port and data, and waits until it is ready.
    pub fn restart_api_server(&self) {
        self.stop_api_server();
        let Inner { options, scratch, etcd_urls, address, .. } = &*self.0;
        *self.0.api_server.lock() = options.api_server(scratch, &etcd_urls.clients, address.port());
        self.wait_ready();
        // A new one is at work sooner than the old one would stop backing off.
        self.start_controller_manager();
    }

    /// The process ids of the API server and of etcd.
    pub fn server_ids(&self) -> [u32; 2] {
        [&self.0.api_server, &self.0.etcd].map(|server| server.lock().id())
    }

    /// A client with every right.
    pub fn api(&self) -> &Api {
        &self.0.api
    }

    pub fn url(&self) -> &str {
        &self.0.api.url
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    pub fn etcd_url(&self) -> &str {
        &self.0.etcd_urls.clients
    }

    /// Signs the API server's certificate, and is trusted for clients'.
    pub fn authority(&self) -> &Authority {
        &self.0.authority
    }

    /// Holds the servers' logs and data, and is free for tests' files.
    pub fn scratch(&self) -> &Scratch {
        &self.0.scratch
    }

    /// The administrator's.
    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// A kubeconfig for a user who has no rights until some are bound.
    pub fn kubeconfig_for_user(&self, name: &str) -> PathBuf {
        let identity = self.authority().issue(name, &[]);
        let user = json!({
            "client-certificate-data": BASE64.encode(identity.certificate),
            "client-key-data": BASE64.encode(identity.key),
        });
        self.write_kubeconfig(self.url(), &user)
    }

    pub fn kubeconfig_for_service_account(&self, namespace: &str, name: &str) -> PathBuf {
        self.write_kubeconfig(self.url(), &json!({"token": self.token(namespace, name)}))
    }

    /// A kubeconfig for `server`, with `user` as its credentials.
    pub fn write_kubeconfig(&self, server: &str, user: &Value) -> PathBuf {
        let name = self.scratch().unique("kubeconfig");
        self.scratch().write(&name, kubeconfig(server, self.authority(), user))
    }

    /// A token of a ServiceAccount, which is created if it is absent.
    pub fn token(&self, namespace: &str, name: &str) -> String {
        let metadata = json!({"namespace": namespace, "name": name});
        self.ensure(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        let path = path("v1", "ServiceAccount", namespace, name) + "/token";
        let issued = self.api().post(&path, &json!({"spec": {"expirationSeconds": 7 * 86_400}}));
        issued.ok()["status"]["token"].as_str().expect("a token").to_owned()
    }

    /// Creates `object` unless it exists.
    #[track_caller]
    pub fn ensure(&self, object: &Value) {
        let answer = self.api().create(object);
        if answer.status != 409 {
            answer.ok();
        }
    }

    /// Every request that `user` has made. The administrator's are not recorded.
    pub fn requests_by(&self, user: &str) -> Vec<AuditEntry> {
        audit::read(&self.scratch().path().join("audit.log"), user)
    }

    /// A command with the administrator's kubeconfig and nothing of the user's own.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.scratch().path());
        command.envs(FRUGAL_GO);
        command
    }

    /// Waits until every CRD is served. `kubectl wait` fails on one that has no conditions yet.
    pub fn wait_for_crds(&self) {
        let is_established = |definition: &Value| {
            let mut conditions =
                definition["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|found| found["type"] == "Established" && found["status"] == "True")
        };
        crate::wait_until("every CRD to be served", || {
            self.api()
                .list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
                .iter()
                .all(is_established)
        });
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Output {
        run(self.command(tool("kubectl")).args(arguments), input)
    }

    /// A new namespace, labelled `restamp.dev/enabled=true`.
    pub fn namespace(&self) -> Namespace {
        self.namespace_labelled(Some("true"))
    }

    /// A new namespace with this value of `restamp.dev/enabled`, or none.
    ///
    /// Once it and every handle made from it are dropped, a restamp that served only such
    /// namespaces loses its webhooks and policy bindings.
    pub fn namespace_labelled(&self, enabled: Option<&str>) -> Namespace {
        self.0.namespaces.remove_leftovers(self.api());
        // The suffix keeps one name from being the start of another.
        let name = format!("{}-ns", self.scratch().unique("test"));
        Self(self.0.clone(), Some(self.0.namespaces.add(&name))).namespace_named(&name, enabled)
    }

    pub fn namespace_named(&self, name: &str, enabled: Option<&str>) -> Namespace {
        Namespace::create_in(self, name, enabled)
    }

    pub(crate) fn restamp_logs(&self) -> &Mutex<Vec<PathBuf>> {
        &self.0.logs
    }

    pub(crate) fn given(&self) -> &Mutex<Given> {
        &self.0.given
    }

    /// Whether a controller runs here that makes revisions of this workload.
    pub(crate) fn makes_revisions(&self, workload: &Value) -> bool {
        let kind = workload["kind"].as_str().unwrap_or_default().to_lowercase();
        let controllers = self.0.options.controllers.as_deref().unwrap_or_default();
        workload["apiVersion"] == "apps/v1"
            && matches!(&*kind, "deployment" | "statefulset" | "daemonset")
            && controllers.split(',').any(|name| name == "*" || name == kind)
    }
}

fn kubeconfig(server: &str, authority: &Authority, user: &Value) -> String {
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64.encode(authority.pem())});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    });
    config.to_string()
}
