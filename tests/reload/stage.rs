//! Pods that run nothing, each with a loopback address at which the test answers for it.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, LazyLock},
    thread,
};

use parking_lot::Mutex;
use restamp_testkit::{
    ControlPlane, FakeKubelet, Manifest, Namespace, Restamp, RestampBuilder, Source, Value,
    Workload, deployment, free_port, json, path_of, wait_for, wait_until, wait_until_clearly_later,
};

pub const ON_CHANGE: &str = "restamp.dev/on-change";
pub const RELOAD: &str = "restamp.dev/reload";

/// With no kubelet to ask, every delivery ends as unverified, after this period.
pub fn allowing_reload(builder: RestampBuilder) -> RestampBuilder {
    builder.switch("--allow-reload").flag("--kubelet-period", "1s")
}

/// For tests that leave restamp running.
pub fn shared() -> &'static Restamp {
    static SHARED: LazyLock<Restamp> = LazyLock::new(|| {
        // A lease lost on a busy machine would repeat an action, as a failover may.
        let builder = Restamp::builder(crate::BINARY, &ControlPlane::start());
        allowing_reload(builder.flag("--lease-duration", "2m")).start()
    });
    &SHARED
}

/// An HTTP server on one port of several addresses, which notes each request.
#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The caller's name for the address, and the request line.
    calls: Vec<(String, String)>,
    /// Gives a status line's code and any headers, from the number of earlier calls.
    answer: Box<dyn FnMut(usize) -> String + Send>,
}

impl Endpoint {
    pub fn new() -> Self {
        let state = State { calls: Vec::new(), answer: Box::new(|_| "200 OK".into()) };
        Self { port: free_port(), state: Arc::new(Mutex::new(state)) }
    }

    pub fn action(&self) -> String {
        format!("http POST :{}/-/reload", self.port)
    }

    pub fn answer(&self, answer: impl FnMut(usize) -> String + Send + 'static) {
        self.state.lock().answer = Box::new(answer);
    }

    pub fn listen(&self, address: Ipv4Addr, name: &str) {
        let listener = TcpListener::bind((address, self.port)).unwrap();
        let (state, name) = (self.state.clone(), name.to_owned());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let mut state = state.lock();
                let earlier = state.calls.len();
                let answer = (state.answer)(earlier);
                state.calls.push((name.clone(), head.first().cloned().unwrap_or_default()));
                let _ = write!(stream, "HTTP/1.1 {answer}\r\ncontent-length: 7\r\n\r\nhunter2");
            }
        });
    }

    /// Who was called, in order.
    pub fn called(&self) -> Vec<String> {
        self.state.lock().calls.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().calls.iter().map(|(_, line)| line.clone()).collect()
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) -> Vec<String> {
        wait_for("calls to the endpoint", || Some(self.called()).filter(|all| all.len() >= count))
    }
}

/// A workload named `web` that mounts `configmap/app`, with its pods ready.
pub struct Stage {
    pub config: Source,
    pub web: Workload,
    pub endpoint: Endpoint,
    pub ns: Namespace,
    _kubelet: FakeKubelet,
}

impl Stage {
    /// `adjust` gets a Deployment that reloads by calling the endpoint.
    pub fn new(ns: Namespace, adjust: impl FnOnce(Manifest) -> Manifest) -> Self {
        let (endpoint, kubelet) = (Endpoint::new(), FakeKubelet::ready(&ns));
        let config = ns.config_map("app", &[("level", "info")]);
        let manifest = deployment("web").volume("configmap/app").annotation(ON_CHANGE, "reload");
        let web = ns.create(adjust(manifest.template_annotation(RELOAD, &endpoint.action())));
        let stage = Self { config, web, endpoint, ns, _kubelet: kubelet };
        for (host, pod) in (2..).zip(stage.wait_for_pods()) {
            stage.give_address(&pod, host);
        }
        // A pod from the first second of a run may hold its config already.
        wait_until_clearly_later();
        stage
    }

    pub fn shared(adjust: impl FnOnce(Manifest) -> Manifest) -> Self {
        Self::new(shared().plane().namespace(), adjust)
    }

    pub fn wait_for_pods(&self) -> Vec<Value> {
        wait_until("the pods to be ready", || {
            let live = self.web.get();
            live["status"]["readyReplicas"] == live["spec"]["replicas"]
        });
        self.web.pods()
    }

    pub fn give_address(&self, pod: &Value, host: u8) {
        let address = Ipv4Addr::new(127, 0, 0, host);
        self.endpoint.listen(address, name(pod));
        self.set_status(name(pod), json!({"podIP": address, "podIPs": [{"ip": address}]}));
    }

    pub fn set_status(&self, pod: &str, status: Value) {
        let path = self.pod_path(pod) + "/status";
        self.ns.api().patch(&path, &json!({"status": status})).ok();
    }

    pub fn set_ready(&self, pod: &str, ready: &str) {
        self.set_status(pod, json!({"conditions": [{"type": "Ready", "status": ready}]}));
    }

    pub fn pod_path(&self, pod: &str) -> String {
        path_of(
            &self.ns.place(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}})),
        )
    }

    #[track_caller]
    pub fn wait_until_done(&self, action: &str) {
        self.web
            .wait_for_status(action, |s| s["waiting"].is_null() && s["last"]["action"] == action);
    }

    /// Expects one rollout, and an Event that gives `reason` for it.
    #[track_caller]
    pub fn assert_rolls_because(&self, reason: &str) {
        self.web.wait_for_rollouts(1);
        restamp_testkit::wait_within(restamp_testkit::PATIENCE, reason, || {
            let events = self.web.events();
            let is_given = events.iter().any(|event| event.message.contains(reason));
            if is_given { Ok(()) } else { Err(format!("{events:?}")) }
        });
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
