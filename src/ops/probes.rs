//! The plain HTTP routes: `/readyz`, `/livez` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use super::metrics::Metrics;

#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

pub fn routes(readiness: Readiness, metrics: Arc<Metrics>) -> Router {
    let ready = move || async move {
        match readiness.0.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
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
        // Watches heal themselves and a restart cures no API server, so answering is being alive.
        .route("/livez", get(|| async { "ok\n" }))
        .route("/metrics", get(scrape))
}
