//! One case played for one tool, in a namespace of its own.

use std::time::Duration;

use http::Method;
use restamp_testkit::{Workload, wait_until};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    QUIET_PERIOD,
    cases::{Case, Object, Step},
};
use crate::{
    Result,
    api::{path, text},
    cluster::Cluster,
    objects,
    process::blocking,
    tools::Kind,
    webhooks,
};

const APP: &str = "app";

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub tool: Kind,
    pub case: &'static Case,
    pub namespace: String,
}

impl Stage<'_> {
    pub async fn set(&self) -> Result<()> {
        let labels = match self.tool {
            Kind::Restamp => json!({"restamp.dev/enabled": "opt-in"}),
            peer => webhooks::labels(&[peer.id()]),
        };
        self.cluster.api.create("", &objects::namespace(&self.namespace, &labels)).await
    }

    pub async fn create_sources(&self) -> Result<()> {
        self.create_given(|object| matches!(object, Object::Source(..) | Object::Immutable(..)))
            .await
    }

    pub async fn create_workloads(&self) -> Result<()> {
        self.create_given(|object| !matches!(object, Object::Source(..) | Object::Immutable(..)))
            .await
    }

    async fn create_given(&self, is_due: impl Fn(&Object) -> bool) -> Result<()> {
        for object in self.case.given.iter().filter(|object| is_due(object)) {
            self.take(Step::Create(*object)).await?;
        }
        Ok(())
    }

    /// The steps between one [`Step::Settle`] and the next.
    pub async fn play(&self, act: usize) -> Result<()> {
        let mut acts = self.case.steps.split(|step| matches!(step, Step::Settle));
        for step in acts.nth(act).unwrap_or_default() {
            self.take(*step).await?;
        }
        Ok(())
    }

    /// As Kubernetes counts them: the Deployment's revisions after the first.
    pub async fn rollouts(&self) -> Result<usize> {
        let api = &self.cluster.api;
        if self.case.given.iter().any(|object| matches!(object, Object::CronJob(_))) {
            return Ok(api.items("Job", &self.namespace).await?.len());
        }
        let Some(app) = api.items("Deployment", &self.namespace).await?.pop() else { return Ok(0) };
        let revision = text(&app["metadata"]["annotations"]["deployment.kubernetes.io/revision"]);
        let revision: usize =
            revision.parse().map_err(|_| format!("{}: no revision", self.namespace))?;
        Ok(revision - 1)
    }

    /// Whether a running pod holds other values than one that started now would be given.
    pub async fn has_stale_pod(&self) -> Result<bool> {
        if self.cluster.api.items("Deployment", &self.namespace).await?.is_empty() {
            return Ok(false);
        }
        let app = self.app();
        blocking(move || app.stale_pods() > 0).await
    }

    fn app(&self) -> Workload {
        let path = path("Deployment", &self.namespace, APP);
        Workload(restamp_testkit::Object::at(&self.cluster.plane, path))
    }

    async fn take(&self, step: Step) -> Result<()> {
        let (api, namespace) = (&self.cluster.api, self.namespace.as_str());
        let at = |(kind, name)| path(kind, namespace, name);
        let app = at(("Deployment", APP));
        match step {
            Step::Create(object) => api.create(namespace, &self.manifest(object)).await,
            Step::Delete(source) => api.delete(&at(source)).await,
            Step::Change(source, value) => {
                api.patch(&at(source), &objects::change(source.0, value)).await
            }
            Step::ChangeKey(source, key) => {
                api.patch(&at(source), &json!({"data": objects::data(source.0, &[(key, "new")])}))
                    .await
            }
            Step::Label(source) => {
                api.patch(&at(source), &json!({"metadata": {"labels": {"chart": "2"}}})).await
            }
            Step::Busy(source) => {
                for turn in 0..60 {
                    if turn == 5 {
                        api.patch(&at(source), &objects::change(source.0, "debug")).await?;
                    }
                    api.patch(&app, &json!({"metadata": {"labels": {"turn": turn.to_string()}}}))
                        .await?;
                    sleep(Duration::from_millis(40)).await;
                }
                Ok(())
            }
            Step::Edit(patch) => api.patch(&app, &serde_json::from_str(patch)?).await,
            Step::Replace(reads) => {
                let manifest = self.manifest(Object::App(reads)).to_string();
                api.send(Method::PUT, &app, manifest.into()).await.map(drop)
            }
            Step::OptIn => {
                api.patch(&app, &json!({"metadata": {"annotations": self.opt_in()}})).await
            }
            // A tool that missed the change has left nothing to undo.
            Step::Undo if self.rollouts().await? == 0 => Ok(()),
            Step::Undo => {
                let (plane, namespace) = (self.cluster.plane.clone(), self.namespace.clone());
                let undo = move || {
                    plane.kubectl(&["-n", &namespace, "rollout", "undo", "deploy/app"]).ok()
                };
                blocking(undo).await.map(drop)
            }
            Step::Pause(millis) => {
                sleep(Duration::from_millis(millis)).await;
                Ok(())
            }
            Step::Started => {
                let app = self.app();
                blocking(move || wait_until("a running pod", || !app.running_pods().is_empty()))
                    .await
            }
            Step::Settle => unreachable!("it ends an act"),
        }
    }

    fn opt_in(&self) -> Value {
        match self.tool {
            Kind::Restamp => json!({"restamp.dev/enabled": "true"}),
            // A pause is how Reloader gathers changes that come close together.
            Kind::Reloader => json!({
                "reloader.stakater.com/auto": "true",
                "deployment.reloader.stakater.com/pause-period": QUIET_PERIOD,
            }),
            Kind::Wave => json!({"wave.pusher.com/update-on-config-change": "true"}),
        }
    }

    fn manifest(&self, object: Object) -> Value {
        match object {
            Object::Source((kind, name), value) | Object::Immutable((kind, name), value) => {
                let mut source = objects::source(kind, name, 0, 0);
                source["data"][objects::KEY] =
                    objects::change(kind, value)["data"][objects::KEY].take();
                source["immutable"] = matches!(object, Object::Immutable(..)).into();
                source
            }
            Object::App(reads) => objects::deployment(APP, reads, &self.opt_in()),
            Object::UntrackedApp(reads) => objects::deployment(APP, reads, &json!({})),
            Object::CronJob(reads) => {
                let mut template = objects::pod_template(APP, reads);
                template["spec"]["restartPolicy"] = "Never".into();
                json!({
                    "apiVersion": "batch/v1",
                    "kind": "CronJob",
                    "metadata": {"name": APP, "annotations": self.opt_in()},
                    "spec": {"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}},
                })
            }
        }
    }
}
