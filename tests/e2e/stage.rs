//! One scene's objects in the cluster.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use restamp_testkit::{Api, STATUS, Value, config_map, is_ready, json, path, wait_within};

use crate::cluster::{CLUSTER, NAMESPACE, PATIENCE, name, placed};

/// Scenes take turns, so that none slows another, and each deletes what it made.
pub struct Scene {
    pub api: &'static Api,
    pub tag: &'static str,
    made: Mutex<Vec<String>>,
}

pub struct Turn(Scene, #[expect(dead_code, reason = "held, not read")] MutexGuard<'static, ()>);

impl std::ops::Deref for Turn {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

pub fn scene() -> Turn {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Turn(Scene { api: &CLUSTER.api, tag: &CLUSTER.tag, made: Mutex::default() }, turn)
}

impl Scene {
    /// Gives the object's path.
    pub fn create(&self, object: impl Into<Value>) -> String {
        let path = restamp_testkit::path_of(&self.api.create(&placed(object.into())).ok());
        self.made.lock().unwrap().push(path.clone());
        path
    }

    /// Creates a ConfigMap and a workload, both `name`, and waits until its pods are ready.
    pub fn deploy(&self, workload: impl Into<Value>, data: &[(&str, &str)]) -> App<'_> {
        let app = self.launch(workload, data);
        app.wait_for_pods();
        app
    }

    pub fn launch(&self, workload: impl Into<Value>, data: &[(&str, &str)]) -> App<'_> {
        let workload = workload.into();
        let (name, config) =
            (name(&workload).to_owned(), self.create(config_map(name(&workload), data)));
        App { scene: self, name, config, path: self.create(workload) }
    }

    pub fn exec(&self, pod: &Value, command: &[&str]) -> String {
        CLUSTER.kubectl(NAMESPACE, &[&["exec", name(pod), "--"], command].concat()).ok()
    }

    /// The body of `GET /` on the pod's port 8080.
    pub fn fetch(&self, pod: &Value) -> Result<String, String> {
        let answer =
            self.api.get(&format!("{}:8080/proxy/", path("v1", "Pod", NAMESPACE, name(pod))));
        let body = answer.body.as_str().filter(|_| answer.is_ok());
        body.map(str::to_owned).ok_or_else(|| format!("{}: {}", answer.status, answer.body))
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", CLUSTER.report(NAMESPACE));
        }
        for path in self.made.get_mut().unwrap_or_else(PoisonError::into_inner).iter().rev() {
            let _ = self.api.delete(path);
        }
        if !thread::panicking() {
            wait_within(PATIENCE, "the scene's pods to go", || {
                let pods = self.api.list(&path("v1", "Pod", NAMESPACE, ""));
                pods.first().map_or(Ok(()), |pod| Err(name(pod).to_owned()))
            });
        }
    }
}

/// A workload and its ConfigMap.
pub struct App<'a> {
    scene: &'a Scene,
    name: String,
    config: String,
    path: String,
}

impl App<'_> {
    pub fn get(&self) -> Value {
        self.scene.api.get(&self.path).ok()
    }

    pub fn patch(&self, patch: Value) {
        self.scene.api.patch(&self.path, &patch).ok();
    }

    pub fn status(&self) -> Value {
        let status = &self.get()["metadata"]["annotations"][STATUS];
        serde_json::from_str(status.as_str().unwrap_or("null")).unwrap()
    }

    pub fn configure(&self, data: Value) {
        self.scene.api.patch(&self.config, &json!({"data": data})).ok();
    }

    /// Those that are not being deleted.
    pub fn pods(&self) -> Vec<Value> {
        let all = path("v1", "Pod", NAMESPACE, "");
        let mut pods = self.scene.api.list(&format!("{all}?labelSelector=app={}", self.name));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    pub fn wait_for_pods(&self) -> Vec<Value> {
        self.wait_for_all("be ready", |_| Ok(()))
    }

    pub fn wait_to_serve(&self, text: &str) -> Vec<Value> {
        self.wait_for_all(&format!("serve {text}"), |pod| match self.scene.fetch(pod)? {
            body if body == text => Ok(()),
            body => Err(body),
        })
    }

    /// Waits until it has just its replicas, all ready and all passing `check`.
    pub fn wait_for_all(
        &self,
        what: &str,
        check: impl Fn(&Value) -> Result<(), String>,
    ) -> Vec<Value> {
        let replicas = self.get()["spec"]["replicas"].clone();
        wait_within(PATIENCE, &format!("the pods of {} to {what}", self.name), || {
            let pods = self.pods();
            if replicas != pods.len() || !pods.iter().all(is_ready) {
                return Err(
                    Value::from_iter(pods.iter().map(|pod| pod["status"].clone())).to_string()
                );
            }
            pods.iter().try_for_each(&check).map(|()| pods)
        })
    }

    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        wait_within(PATIENCE, what, || {
            let status = self.status();
            if holds(&status) { Ok(()) } else { Err(status.to_string()) }
        });
    }

    /// Waits until restamp has finished, having done `action`.
    pub fn wait_until_done(&self, action: &str) {
        self.wait_for_status(action, |s| s["waiting"].is_null() && s["last"]["action"] == action);
    }

    /// The messages of restamp's Events about it.
    pub fn events(&self) -> String {
        let uid = self.get()["metadata"]["uid"].as_str().unwrap().to_owned();
        let all = path("v1", "Event", NAMESPACE, "");
        let events = self
            .scene
            .api
            .list(&format!("{all}?fieldSelector=source=restamp,involvedObject.uid={uid}"));
        events.iter().map(|event| format!("{}: {}\n", event["reason"], event["message"])).collect()
    }
}
