//! A stand-in for a HorizontalPodAutoscaler, whose real controller would need a metrics server.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::json;

use crate::Workload;

/// Scales a workload through its `scale` subresource, which admission webhooks on the workload do not
/// see. Stops on drop.
pub struct Autoscaler(Option<(Sender<()>, JoinHandle<()>)>);

impl Autoscaler {
    /// Sets the first of `replicas` now and the next after each `period`, round and round.
    #[track_caller]
    pub fn start(workload: &Workload, replicas: &[u32], period: Duration) -> Self {
        assert!(!replicas.is_empty(), "an autoscaler needs at least one count of replicas");
        let api = workload.api().manager("kube-controller-manager");
        let url = format!("{}/scale", workload.path());
        let scale = move |count: u32| api.patch(&url, &json!({"spec": {"replicas": count}}));
        scale(replicas[0]).ok();
        let ((stop, stopped), replicas) = (mpsc::channel(), replicas.to_vec());
        let thread = thread::spawn(move || {
            for count in replicas.into_iter().cycle().skip(1) {
                if stopped.recv_timeout(period) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                // As the real one, it skips a step while the API server is away.
                let _ = scale(count);
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
