//! The flags that say where the team's alerts come from.

use std::path::PathBuf;

use http::{HeaderValue, Uri};

use crate::{
    model::change::alert::Gate,
    ops::prometheus::{Options, Prometheus},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Alerts as evidence")]
pub struct Alerts {
    /// Prometheus, Thanos, Mimir or VictoriaMetrics, with any path before /api/v1
    // It is parsed later, since clap would quote a password in its error.
    #[arg(long, env = "RESTAMP_PROMETHEUS_URL", hide_env_values = true, value_name = "URL")]
    prometheus_url: Option<String>,
    /// The labels of the alerts that count against a change
    #[arg(
        long,
        env = "RESTAMP_GATE_ALERTS",
        default_value = r#"restamp="gate""#,
        value_name = "LABELS"
    )]
    gate_alerts: Gate,
    /// Its private CA
    #[arg(long, env = "RESTAMP_PROMETHEUS_CA_FILE", value_name = "FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// A bearer token, which is read for each request
    #[arg(
        long,
        env = "RESTAMP_PROMETHEUS_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "prometheus_user"
    )]
    prometheus_token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(
        long,
        env = "RESTAMP_PROMETHEUS_USER",
        value_name = "NAME",
        requires = "prometheus_password_file"
    )]
    prometheus_user: Option<String>,
    /// That user's password, which is read for each request
    #[arg(
        long,
        env = "RESTAMP_PROMETHEUS_PASSWORD_FILE",
        value_name = "FILE",
        requires = "prometheus_user"
    )]
    prometheus_password_file: Option<PathBuf>,
    /// The value of the header X-Scope-OrgID
    #[arg(long, env = "RESTAMP_PROMETHEUS_TENANT", value_name = "NAME")]
    prometheus_tenant: Option<HeaderValue>,
}

impl Alerts {
    fn url(&self) -> Option<&str> {
        self.prometheus_url.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub fn is_on(&self) -> bool {
        self.url().is_some()
    }

    pub fn connect(&self) -> Result<Option<Prometheus>, String> {
        let Some(url) = self.url() else { return Ok(None) };
        let is_fit =
            |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
        let url = url.parse().ok().filter(is_fit).ok_or(
            "--prometheus-url must be an http or https URL with no query, such as http://prometheus.monitoring:9090",
        )?;
        Prometheus::new(Options {
            url,
            gate: self.gate_alerts.clone(),
            ca_file: self.prometheus_ca_file.clone(),
            token_file: self.prometheus_token_file.clone(),
            login: self.prometheus_user.clone().zip(self.prometheus_password_file.clone()),
            tenant: self.prometheus_tenant.clone(),
        })
        .map(Some)
    }
}
