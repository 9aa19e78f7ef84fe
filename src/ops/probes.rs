//! The plain HTTP routes: `/readyz`, `/readyz/watches`, `/livez` and `/metrics`.
//!
//! Stale watches fail `/readyz/watches` but not `/readyz`. Their usual causes, an outage or a lost
//! right, reach all replicas together, so the webhook's Service would lose every endpoint. Each full
//! replace of a workload would then drop its stamp and restart it. A stale replica prevents that,
//! since an admission reads config uncached, and carries the stamp over even if the read fails.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use super::metrics::Metrics;

/// Whether this replica should be sent admissions.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

pub fn routes(readiness: Readiness, metrics: Arc<Metrics>) -> Router {
    Router::new()
        .route("/readyz", get(ready))
        .route("/readyz/watches", get(watches))
        // Always 200: watches reconnect by themselves, and a restart would not fix the API server.
        .route("/livez", get(|| async { "ok\n" }))
        .route("/metrics", get(scrape))
        .with_state(Probed { readiness, metrics })
}

#[derive(Clone)]
struct Probed {
    readiness: Readiness,
    metrics: Arc<Metrics>,
}

async fn ready(State(Probed { readiness, metrics }): State<Probed>) -> (StatusCode, String) {
    if !readiness.0.load(Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n".into());
    }
    match metrics.stale_watches.get() {
        0 => (StatusCode::OK, "ok\n".into()),
        count => (StatusCode::OK, format!("ok\nstale watches: {count}\n")),
    }
}

async fn watches(State(probed): State<Probed>) -> (StatusCode, String) {
    match probed.metrics.stale_watches.get() {
        0 => ready(State(probed)).await,
        count => (StatusCode::SERVICE_UNAVAILABLE, format!("stale watches: {count}\n")),
    }
}

async fn scrape(State(probed): State<Probed>) -> impl IntoResponse {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, content_type)], probed.metrics.encode())
}
