//! The controller's one kind of write: stamp, pins, ledger and status, on the version that was reasoned about.

use serde_json::{Value, json};

use super::{Controller, assumed::Assumed, failure::Failure};
use crate::{
    cluster::{api, resource::Resource},
    model::{
        change::{bulletin::UNRECORDED, fit::Shortfall},
        names::{FIELD_MANAGER, LEDGER, PINS, STAMP, STATUS},
        notice::{Notice, Reason},
        workload::{Annotations, Workload},
    },
    ops::metrics::RESULTS,
    rules::reconcile::Write,
};

/// How the shipped ValidatingAdmissionPolicy refuses a write that another webhook would make a rollout.
const POLICY_REFUSAL: &str = "restamp may change only its own annotations";
/// The end of the name of each shipped guard, a webhook that judges restamp's write before others see it.
const GUARD_SUFFIX: &str = ".guard.restamp.dev";

impl Controller {
    /// Returns the annotations to assume, if they were not stored.
    pub(super) async fn write(
        &self,
        workload: &Workload,
        write: &Write,
        is_rehearsed: bool,
    ) -> Result<Option<Box<Assumed>>, Failure> {
        let (fitted, shortfall) =
            workload.fit(write.annotations.clone(), Some(&workload.annotations));
        if let Some(shortfall @ Shortfall::Stamp) = shortfall {
            return Err(Failure::NoRoom(shortfall));
        }
        let stored =
            if self.observe { None } else { self.store(workload, &fitted, is_rehearsed).await? };
        let is_stored = stored.is_some();
        if let Some(shortfall) = shortfall {
            self.report(workload, &Notice::new(Reason::NoRoom, shortfall.to_string()));
        }
        let (action, reason) = write.purpose.labels();
        if is_stored || self.observe {
            let counter =
                if self.observe { &self.metrics.observed_actions } else { &self.metrics.actions };
            counter.get_or_create(&[("action", action), ("reason", reason)]).inc();
            tracing::debug!(workload = %workload.id, action, reason, observe = self.observe.then_some(true), "wrote");
        } else {
            self.metrics.count_failure("template-would-change");
            self.report(workload, &Notice::new(Reason::TemplateWouldChange, UNRECORDED));
        }
        if let Some(outcome) = write.outcome.filter(|it| !self.observe && RESULTS.contains(it)) {
            self.metrics.rollout_results.get_or_create(&[("result", outcome.as_str())]).inc();
        }
        for notice in &write.notices {
            self.report(workload, notice);
        }
        Ok(match stored {
            Some(written) => {
                shortfall.map(|_| Assumed::beyond(&written, write.annotations.clone()))
            }
            None => Some(Assumed::new(workload, write.annotations.clone())),
        })
    }

    /// The workload as written, or `None` if the write was meant to restart nothing, and would have.
    async fn store(
        &self,
        workload: &Workload,
        annotations: &Annotations,
        is_rehearsed: bool,
    ) -> Result<Option<Workload>, Failure> {
        let patch = patch(workload, annotations);
        let send = async |is_dry_run| {
            let sent = self.api.patch_workload(&workload.id, FIELD_MANAGER, &patch, is_dry_run);
            sent.await.map_err(explain_guard)
        };
        let reduce = |object: &Value| {
            Workload::reduce(&workload.id.kind, object).map_err(|_| Failure::Undone)
        };
        if annotations.stamp == workload.annotations.stamp && !is_rehearsed {
            match send(true).await {
                Ok(rehearsed) if reduce(&rehearsed)?.template == workload.template => {}
                Err(error) if !error.to_string().contains(POLICY_REFUSAL) => {
                    return Err(Failure::Write(error));
                }
                _ => return Ok(None),
            }
        }
        let written = reduce(&send(false).await.map_err(Failure::Write)?)?;
        self.index.advance_workload(workload, Some(written.clone()));
        if written.annotations == *annotations { Ok(Some(written)) } else { Err(Failure::Undone) }
    }

    /// Reads it uncached, and tells the index.
    pub(super) async fn reread(
        &self,
        workload: &Workload,
    ) -> Result<Option<(Value, Workload)>, api::Error> {
        let object: Option<Value> = self.api.get(&path(workload)).await?;
        let fresh =
            object.as_ref().and_then(|object| Workload::reduce(&workload.id.kind, object).ok());
        self.index.advance_workload(workload, fresh.clone());
        Ok(object.zip(fresh))
    }
}

pub(super) fn path(workload: &Workload) -> String {
    Resource::of_workload(&workload.id.kind).object(Some(&workload.id.namespace), &workload.id.name)
}

/// The API server reports a guard's refusal as an outage of that webhook, which names no cause.
fn explain_guard(error: api::Error) -> api::Error {
    if !error.to_string().contains(GUARD_SUFFIX) {
        return error;
    }
    let message = "a MutatingAdmissionPolicy, or a webhook whose configuration sorts before restamp's `0--` one, \
                   changes the write, so restamp's policy refuses it; exempt restamp's account there";
    api::Error::Status { code: 403, message: message.into() }
}

fn patch(workload: &Workload, annotations: &Annotations) -> Value {
    let mut patch = json!({"metadata": {
        "resourceVersion": workload.resource_version,
        "annotations": {LEDGER: annotations.ledger, STATUS: annotations.status},
    }});
    if annotations.stamp != workload.annotations.stamp {
        let template = workload
            .id
            .kind
            .template
            .iter()
            .fold(&mut patch, |value, step| &mut value[step.as_str()]);
        *template = json!({"metadata": {"annotations": {STAMP: annotations.stamp, PINS: annotations.pins}}});
    }
    patch
}
