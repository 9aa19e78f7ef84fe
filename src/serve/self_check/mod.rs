//! The leader's checks of its own installation, which it repeats for as long as it leads.
//!
//! One dry run serves the checks of the webhook and the policy: it creates a Lease that the webhook answers with a warning, and
//! that the policy then denies. That needs no workload, and no right beyond those of the election.

mod policy;
mod webhook;

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};

use crate::{
    cluster::api::Api,
    model::{
        Name,
        lease::self_check::{Finding, SelfCheck},
        workload::tracking::Policy,
    },
    ops::{metrics::Metrics, prometheus::Prometheus},
    webhook::registration,
};

/// How many attempts in a row must not pass before that is believed. One can be slow, and a new
/// pod is not yet behind its Service.
const ATTEMPTS: u8 = 3;

/// Runs the checks, and reports them in a channel, the log and a metric.
pub struct Checker {
    pub api: Api,
    pub policy: Policy,
    /// The user name of restamp's requests.
    pub user: String,
    /// The `--url`, if restamp runs outside the cluster.
    pub url: Option<String>,
    /// Sets the pace of the checks, as it does that of a failover.
    pub lease_duration: Duration,
    pub metrics: Arc<Metrics>,
    pub prometheus: Option<Arc<Prometheus>>,
    /// Holds the default while this process does not lead.
    pub found: watch::Sender<SelfCheck>,
}

impl Checker {
    /// Checks until it is dropped, which withdraws the findings.
    pub async fn run(&self) -> Infallible {
        let _withdraw = Withdraw(self);
        let Some(prometheus) = &self.prometheus else { return self.check_cluster().await };
        tokio::select! {
            never = self.check_cluster() => never,
            never = self.check_alerts(prometheus) => never,
            never = prometheus.run() => never,
        }
    }

    async fn check_alerts(&self, prometheus: &Prometheus) -> Infallible {
        loop {
            let alerts = prometheus.check().await;
            let rest = if alerts.finding == Finding::Passed { 20 } else { 1 };
            let found = self.found.borrow().clone();
            self.report(SelfCheck { alerts: Some(alerts), ..found });
            sleep(self.lease_duration * rest).await;
        }
    }

    async fn check_cluster(&self) -> Infallible {
        let (mut webhook, mut policy) = (Belief::default(), Belief::default());
        loop {
            let probe = registration::probe_with_lease(&self.api, self.namespace(), self.name());
            let probe = probe.await;
            webhook.note(self.check_webhook(&probe).await);
            match self.url {
                Some(_) => policy.finding = Finding::Unknown("--url installs no policy".into()),
                None => policy.note(self.check_policy(&probe).await),
            }
            let alerts = self.found.borrow().alerts.clone();
            self.report(SelfCheck {
                alerts,
                webhook: webhook.finding.clone(),
                policy: policy.finding.clone(),
            });
            sleep(webhook.rest(self.lease_duration).min(policy.rest(self.lease_duration))).await;
        }
    }

    fn name(&self) -> &Name {
        &self.policy.installation
    }

    fn namespace(&self) -> &Name {
        &self.policy.own_namespace
    }

    fn report(&self, now: SelfCheck) {
        let before = self.found.borrow().clone();
        for (check, finding) in now.findings() {
            if before.findings().any(|was| was == (check, finding)) {
                continue;
            }
            let (gauges, labels) = (&self.metrics.self_check, [("check", check)]);
            match finding {
                Finding::Passed => {
                    tracing::info!(check, "a self-check passed");
                    gauges.get_or_create(&labels).set(1);
                }
                Finding::Failed(reason) => {
                    tracing::warn!(check, reason, "a self-check failed");
                    gauges.get_or_create(&labels).set(0);
                }
                Finding::Unknown(reason) => {
                    tracing::info!(check, reason, "a self-check is inconclusive");
                    gauges.remove(&labels);
                }
            }
        }
        if now != before {
            self.found.send_replace(now);
        }
    }
}

/// Clears the findings when a term ends, so that only the leader's are seen.
struct Withdraw<'a>(&'a Checker);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.metrics.self_check.clear();
        self.0.found.send_replace(SelfCheck::default());
    }
}

/// The finding of one check, which follows a pass at once and anything else only when it lasts.
#[derive(Default)]
struct Belief {
    finding: Finding,
    /// Attempts since the last pass, up to [`ATTEMPTS`].
    misses: u8,
}

impl Belief {
    fn note(&mut self, attempt: Finding) {
        self.misses = if attempt == Finding::Passed { 0 } else { ATTEMPTS.min(self.misses + 1) };
        // A request that got no answer does not show that a fault has gone.
        let hides_fault =
            matches!((&self.finding, &attempt), (Finding::Failed(_), Finding::Unknown(_)));
        if matches!(self.misses, 0 | ATTEMPTS) && !hides_fault {
            self.finding = attempt;
        }
    }

    /// The time until the next attempt.
    fn rest(&self, lease_duration: Duration) -> Duration {
        match self.misses {
            0 => lease_duration * 4,
            ATTEMPTS => lease_duration,
            _ => lease_duration / 3,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The findings after each attempt, both written as `p`assed, `f`ailed or `u`nknown.
    fn believed(attempts: &str) -> String {
        let mut belief = Belief::default();
        let note = |attempt| {
            belief.note(match attempt {
                'p' => Finding::Passed,
                'f' => Finding::Failed(String::new()),
                _ => Finding::Unknown(String::new()),
            });
            match belief.finding {
                Finding::Passed => 'p',
                Finding::Failed(_) => 'f',
                Finding::Unknown(_) => 'u',
            }
        };
        attempts.chars().map(note).collect()
    }

    #[test]
    fn a_failure_is_believed_on_its_third_attempt_and_a_pass_on_its_first() {
        assert_eq!(believed("ffpffpffffp"), "uuppppppffp");
    }

    #[test]
    fn attempts_with_no_answer_end_a_pass_but_not_a_failure() {
        assert_eq!(believed("puuu"), "pppu");
        assert_eq!(believed("fffuuu"), "uuffff");
    }
}
