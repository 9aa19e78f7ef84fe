//! The admission webhook, which every replica serves. It never denies, and its only side effect is to make copies.

mod admit;
mod deadline;
mod managers;
mod patch;
pub mod paths;
mod pods;
pub mod registration;
pub mod review;
pub mod tls;

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::{Body, HttpBody, to_bytes},
    extract::State,
    response::{IntoResponse, Response},
    routing::post,
};
use http::{StatusCode, Uri, header::CONTENT_TYPE};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout_at,
};

use self::{
    deadline::Deadline,
    paths::{OPEN_PATH, Paths},
    review::{MAX_BYTES, Refusal, Review},
};
use crate::{
    cluster::{copier::Copier, fetcher::Fetcher, index::Index},
    model::{
        Name,
        digest::Key,
        workload::{kinds::Kinds, tracking::Policy},
    },
    ops::metrics::Metrics,
    rules::rename::Offers,
};

/// Up to this a review never queues behind large ones; the limit on connections bounds them.
const USUAL_BYTES: u32 = 64 << 10;
/// Room for four of the largest reviews.
const BYTES_IN_FLIGHT: usize = 4 * MAX_BYTES;

/// What a replica needs to answer admission reviews.
pub struct Webhook {
    /// The installation's name.
    pub name: Name,
    /// The user name under which the controller writes.
    pub own_user: String,
    pub paths: Paths,
    pub index: Arc<Index>,
    pub fetcher: Fetcher,
    pub copier: Copier,
    pub offers: Mutex<Offers>,
    pub key: watch::Receiver<Key>,
    pub kinds: Kinds,
    pub policy: Policy,
    pub metrics: Arc<Metrics>,
}

struct Shared {
    webhook: Webhook,
    room: Semaphore,
}

impl Webhook {
    pub fn routes(self) -> Router {
        let shared = Shared { webhook: self, room: Semaphore::new(BYTES_IN_FLIGHT) };
        Router::new()
            .route(OPEN_PATH, post(mutate))
            .route(&format!("{OPEN_PATH}/{{secret}}"), post(mutate))
            .with_state(Arc::new(shared))
    }
}

async fn mutate(State(shared): State<Arc<Shared>>, uri: Uri, body: Body) -> Response {
    let started = Instant::now();
    let deadline = Deadline::new(started, uri.query());
    let (outcome, response) = match receive(&shared, uri.path(), body, deadline).await {
        Ok(review) => {
            let uid = review.uid.clone();
            let reply = shared.webhook.admit(review, deadline).await;
            let body = review::response(&uid, &reply.patch, &reply.warnings);
            (reply.outcome, ([(CONTENT_TYPE, "application/json")], body).into_response())
        }
        Err(refusal) => {
            tracing::debug!(%refusal, "refused a review");
            let status = match refusal {
                Refusal::WrongPath => StatusCode::NOT_FOUND,
                Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
                Refusal::TooComplex | Refusal::Malformed => StatusCode::BAD_REQUEST,
            };
            ("refused", (status, format!("{refusal}\n")).into_response())
        }
    };
    let (metrics, labels) = (&shared.webhook.metrics, [("outcome", outcome)]);
    metrics.admissions.get_or_create(&labels).inc();
    metrics.admission_seconds.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    response
}

async fn receive(
    shared: &Shared,
    path: &str,
    body: Body,
    deadline: Deadline,
) -> Result<Review, Refusal> {
    if !shared.webhook.paths.include(path).await {
        return Err(Refusal::WrongPath);
    }
    let announced = body.size_hint().exact().unwrap_or(MAX_BYTES as u64);
    if announced > MAX_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let size = announced as u32;
    let read = async {
        let _room =
            if size > USUAL_BYTES { Some(shared.room.acquire_many(size).await) } else { None };
        let bytes = to_bytes(body, MAX_BYTES).await.map_err(|_| Refusal::TooLarge)?;
        Review::parse(&bytes, &shared.webhook.kinds)
    };
    timeout_at(deadline.answer_by.into(), read).await.map_err(|_| Refusal::TooSlow)?
}
