//! The plain HTTP routes: `/readyz`, `/livez` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, routing::get};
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
    let ready = move || async move {
        if readiness.0.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
        }
    };
    let scrape = move || async move {
        (
            [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            metrics.encode(),
        )
    };
    Router::new()
        .route("/readyz", get(ready))
        // Always 200: watches reconnect by themselves, and a restart would not fix the API server.
        .route("/livez", get(|| async { "ok\n" }))
        .route("/metrics", get(scrape))
}
