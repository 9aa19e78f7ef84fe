//! The metrics of one watch.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};

use super::{Feed, state::Cause};
use crate::ops::metrics::Metrics;

/// Reports the health of one watch. Dropping it takes the watch out of the count of stale ones.
pub struct Health {
    metrics: Arc<Metrics>,
    contact: Gauge,
    errors: Counter,
    is_stale: bool,
}

impl Health {
    pub fn new(metrics: &Arc<Metrics>, feed: &Feed) -> Self {
        let labels =
            [("resource", feed.resource.plural.to_string()), ("scope", feed.scope().into())];
        for cause in Cause::RELISTS {
            metrics.relists.get_or_create(&[("cause", cause.as_str())]).get();
        }
        let health = Self {
            metrics: metrics.clone(),
            contact: metrics.watch_contact.get_or_create_owned(&labels),
            errors: metrics.watch_errors.get_or_create_owned(&labels),
            is_stale: false,
        };
        // Counted from the start, so that a feed that never syncs raises the alert too.
        health.note_contact();
        health
    }

    pub fn note_contact(&self) {
        self.contact.set(Timestamp::now().as_second());
    }

    pub fn count_error(&self) {
        self.errors.inc();
    }

    pub fn count_relist(&self, cause: Cause) {
        self.metrics.relists.get_or_create(&[("cause", cause.as_str())]).inc();
    }

    pub fn set_stale(&mut self, is_stale: bool) {
        self.metrics.stale_watches.inc_by(i64::from(is_stale) - i64::from(self.is_stale));
        self.is_stale = is_stale;
    }
}

impl Drop for Health {
    fn drop(&mut self) {
        self.set_stale(false);
    }
}
