//! The flags of `restamp serve`.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::{ArgAction, ValueEnum};
use jiff::SignedDuration;

use super::alerts::Alerts;
use super::{
    parse::{WebhookUrl, address, at_least, namespaces, webhook_url},
    receivers::Receivers,
};
use crate::{
    cluster::connection::Connection,
    model::{
        Name,
        settings::{
            Defaults, Pin,
            values::{self, dns_label},
        },
        workload::tracking::{DEFAULT_RECEIVER, Installations, Limits, Policy},
    },
    ops::{logs, notify},
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp serve                                 in a pod, installed from manifests/
  restamp serve --url https://127.0.0.1:8443    beside a local cluster; it sets itself up
  restamp serve --observe --log-format text     only say what it would do")]
pub struct Args {
    /// The webhook's TLS address [default: :8443, or the port of --url]
    #[arg(long, env = "RESTAMP_LISTEN", value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The plain address of /readyz, /livez and /metrics [default: :8080]
    #[arg(long, env = "RESTAMP_OPS_LISTEN", value_name = "ADDRESS", value_parser = address)]
    ops_listen: Option<SocketAddr>,
    /// Run outside the cluster and register the webhook at this https://HOST:PORT
    #[arg(long, env = "RESTAMP_URL", value_parser = webhook_url)]
    pub url: Option<WebhookUrl>,
    /// restamp's own namespace [default: the pod's, else restamp-system]
    #[arg(long, env = "RESTAMP_NAMESPACE", value_parser = dns_label)]
    namespace: Option<Name>,
    /// The name of its Service, Lease and webhook configuration, and the stem of its Secrets
    #[arg(long, env = "RESTAMP_NAME", default_value = "restamp", value_parser = dns_label)]
    pub name: Name,
    /// The Secret that holds the digest key [default: NAME-key]
    #[arg(long, env = "RESTAMP_KEY_SECRET", value_name = "NAME")]
    pub key_secret: Option<Name>,
    /// Write nothing and serve no webhook; log and count what would be done
    #[arg(long, env = "RESTAMP_OBSERVE", action = ArgAction::Set, num_args = 0..=1,
        default_value = "false", default_missing_value = "true", value_name = "BOOL", value_parser = values::boolean)]
    pub observe: bool,

    /// Work in these namespaces only, which needs Roles only
    #[arg(long, env = "RESTAMP_NAMESPACES", value_name = "A,B", value_parser = namespaces, help_heading = "Tracking")]
    namespaces: Vec<Box<[Name]>>,
    /// What to track in namespaces with no label
    #[arg(
        long,
        env = "RESTAMP_UNLABELLED",
        default_value = "off",
        ignore_case = true,
        help_heading = "Tracking"
    )]
    unlabelled: Unlabelled,
    /// How long config must stay unchanged before restamp acts
    #[arg(long, env = "RESTAMP_QUIET_PERIOD", default_value = "10s", value_name = "DURATION",
        value_parser = values::duration, help_heading = "Tracking")]
    quiet_period: SignedDuration,
    /// The longest wait for quiet [default: 2m, or the quiet period if that is longer]
    #[arg(long, env = "RESTAMP_MAX_WAIT", value_name = "DURATION", value_parser = values::duration,
        help_heading = "Tracking")]
    max_wait: Option<SignedDuration>,
    /// Start a rollout in a deployment tool's own apply, so that its wait sees it
    #[arg(long, env = "RESTAMP_WITH_APPLY", action = ArgAction::Set, num_args = 0..=1,
        default_value = "false", default_missing_value = "true", value_name = "BOOL", value_parser = values::boolean,
        help_heading = "Tracking")]
    with_apply: bool,

    /// More kinds of workload, as a YAML list; see docs/kinds.md
    #[arg(long, env = "RESTAMP_KINDS_FILE", value_name = "FILE", help_heading = "Tracking")]
    pub kinds_file: Option<PathBuf>,

    #[command(flatten)]
    pub pacing: Pacing,
    #[command(flatten)]
    pub alerts: Alerts,
    #[command(flatten)]
    receivers: Receivers,
    #[command(flatten)]
    pub reload: Reload,
    #[command(flatten)]
    pub pinning: Pinning,
    #[command(flatten)]
    pub tls: Tls,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pacing")]
pub struct Pacing {
    /// The most rollouts in flight at once; 0 for no limit
    #[arg(long, env = "RESTAMP_MAX_ROLLOUTS", default_value_t = 10, value_name = "COUNT")]
    max_rollouts: usize,
    /// How many readers try a change before it is proven; 0 for no limit and no halts
    #[arg(long, env = "RESTAMP_CANARIES", default_value_t = 2, value_name = "COUNT")]
    canaries: usize,
    /// How long a rollout may make no progress before it has failed
    #[arg(long, env = "RESTAMP_ROLLOUT_TIMEOUT", default_value = "10m", value_name = "DURATION",
        value_parser = values::duration)]
    pub rollout_timeout: SignedDuration,
    /// How long a canary must stay healthy before the others follow
    #[arg(long, env = "RESTAMP_CANARY_SOAK", default_value = "30s", value_name = "DURATION",
        value_parser = values::duration)]
    canary_soak: SignedDuration,
    /// Try a change on one pod before its workload rolls; it needs --canaries above 0
    #[arg(long, env = "RESTAMP_FIRST_POD", action = ArgAction::Set, num_args = 0..=1,
        default_value = "true", default_missing_value = "true", value_name = "BOOL", value_parser = values::boolean)]
    first_pod: bool,
    /// The group of namespaces that name none; a group shares canaries, waves and halts for equal values
    #[arg(long, env = "RESTAMP_GROUP", value_name = "NAME", value_parser = dns_label)]
    group: Option<Name>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reloading in place")]
pub struct Reload {
    /// Honour on-change: reload and evict, where the rights for them are granted
    #[arg(long, env = "RESTAMP_ALLOW_RELOAD", action = ArgAction::Set, num_args = 0..=1,
        default_value = "false", default_missing_value = "true", value_name = "BOOL", value_parser = values::boolean)]
    allow_reload: bool,
    /// restamp's own image, to run beside containers that have no shell
    #[arg(long, env = "RESTAMP_HELPER_IMAGE", value_name = "IMAGE")]
    pub helper_image: Option<String>,
    /// The longest that a kubelet takes to refresh a volume, waited out where delivery cannot be confirmed
    #[arg(long, env = "RESTAMP_KUBELET_PERIOD", default_value = "2m", value_name = "DURATION",
        value_parser = values::duration)]
    pub kubelet_period: SignedDuration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pinning")]
pub struct Pinning {
    /// The most that may be pinned, where the rights for it are granted: off, configmaps or all
    #[arg(long, env = "RESTAMP_ALLOW_PIN", num_args = 0..=1, default_value = "off",
        default_missing_value = "all", value_name = "WHAT", value_parser = allowed_pin)]
    allow_pin: Pin,
    /// What to pin for workloads and namespaces that do not say: off, configmaps or all
    #[arg(long, env = "RESTAMP_PIN", default_value = "off", value_name = "WHAT", value_parser = Pin::parse)]
    pin: Pin,
    /// How long a copy stays once nothing names it
    #[arg(long, env = "RESTAMP_PIN_RETENTION", default_value = "1h", value_name = "DURATION",
        value_parser = values::duration)]
    pub pin_retention: SignedDuration,
    /// The keys of labels that a copy takes from its source, besides velero.io/exclude-from-backup
    #[arg(long, env = "RESTAMP_PIN_LABELS", value_delimiter = ',', value_name = "KEYS",
        value_parser = |text: &str| Ok::<_, String>(Name::from(values::trimmed(text))))]
    pub pin_labels: Vec<Name>,
}

/// It also takes a boolean, as `--allow-reload` does.
fn allowed_pin(text: &str) -> Result<Pin, String> {
    values::boolean(text)
        .map(|is_on| if is_on { Pin::All } else { Pin::Off })
        .or_else(|_| Pin::parse(text))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct Tls {
    /// Serve this certificate rather than a self-managed one; reloaded when it changes
    #[arg(long, env = "RESTAMP_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    pub tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file
    #[arg(long, env = "RESTAMP_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    pub tls_key_file: Option<PathBuf>,
    /// The CA of --tls-cert-file, to publish as the webhook's caBundle
    #[arg(long, env = "RESTAMP_TLS_CA_FILE", value_name = "FILE", requires = "tls_cert_file")]
    pub tls_ca_file: Option<PathBuf>,
    /// Answer only callers with a certificate from this CA
    #[arg(long, env = "RESTAMP_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
    /// The life of a self-managed certificate, which is renewed after two thirds of it
    #[arg(long, env = "RESTAMP_CERTIFICATE_LIFETIME", default_value = "365d", value_name = "DURATION",
        value_parser = at_least::<5>)]
    pub certificate_lifetime: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Operation")]
pub struct Tuning {
    /// How long a replica waits for a silent leader
    #[arg(long, env = "RESTAMP_LEASE_DURATION", default_value = "15s", value_name = "DURATION",
        value_parser = at_least::<1>)]
    pub lease_duration: Duration,
    /// How often watches are renewed, which bounds how long one can stall unnoticed
    #[arg(long, env = "RESTAMP_WATCH_TIMEOUT", default_value = "60s", value_name = "DURATION",
        value_parser = at_least::<1>)]
    pub watch_timeout: Duration,
    /// How often everything is listed again, in case a watch lost a change; 0s for never
    #[arg(long, env = "RESTAMP_RESYNC_PERIOD", default_value = "1h", value_name = "DURATION",
        value_parser = at_least::<0>)]
    pub resync_period: Duration,
    /// How long to keep answering after SIGTERM [default: 5s, or none with --url or --observe]
    #[arg(long, env = "RESTAMP_SHUTDOWN_DELAY", value_name = "DURATION", value_parser = at_least::<0>)]
    shutdown_delay: Option<Duration>,
    /// Give up to this many namespaces series of their own in the restamp_namespace_* metrics; 0 for none
    #[arg(long, env = "RESTAMP_METRICS_NAMESPACES", default_value_t = 0, value_name = "COUNT")]
    pub metrics_namespaces: usize,
    /// error, warn, info, debug or trace
    #[arg(long, env = "RESTAMP_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: tracing::Level,
    /// The form of the logs on standard error
    #[arg(
        long,
        env = "RESTAMP_LOG_FORMAT",
        default_value = "json",
        value_name = "FORMAT",
        ignore_case = true
    )]
    pub log_format: logs::Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Unlabelled {
    Off,
    OptIn,
}

impl Args {
    pub fn policy(&self, receivers: &[notify::Receiver]) -> Policy {
        let mut own_namespace = self.namespace.clone();
        if own_namespace.is_none() && self.url.is_none() {
            let of_pod = std::fs::read_to_string(POD_NAMESPACE_FILE).unwrap_or_default();
            own_namespace = dns_label(&of_pod).ok();
        }
        let mut namespaces: Vec<Name> = self.namespaces.concat();
        namespaces.sort();
        namespaces.dedup();
        let max_wait = self.max_wait.unwrap_or(Defaults::default().max_wait.max(self.quiet_period));
        let names = receivers.iter().map(|receiver| receiver.name.clone());
        let named = names.filter(|name| name != DEFAULT_RECEIVER).collect();
        Policy {
            defaults: Defaults {
                quiet_period: self.quiet_period,
                max_wait,
                group: self.pacing.group.clone().filter(|name| name != "none"),
                pin: self.pinning.pin,
                with_apply: self.with_apply,
                first_pod: self.pacing.first_pod && !self.observe,
            },
            pacing: Limits {
                max_rollouts: self.pacing.max_rollouts,
                canaries: self.pacing.canaries,
                timeout: self.pacing.rollout_timeout,
                soak: self.pacing.canary_soak,
                reports_outcomes: !receivers.is_empty(),
                has_alerts: self.alerts.is_on() && !self.observe,
            },
            allow_reload: self.reload.allow_reload,
            allow_pin: self.pinning.allow_pin,
            receivers: (!self.observe).then_some(named),
            unlabelled_opt_in: self.unlabelled == Unlabelled::OptIn,
            own_namespace: own_namespace.unwrap_or("restamp-system".into()),
            namespaces,
            installation: self.name.clone(),
            installations: Installations::default(),
        }
    }

    /// An observer notifies nobody.
    pub fn receivers(&self) -> Result<Vec<notify::Receiver>, String> {
        if self.observe {
            return Ok(Vec::new());
        }
        self.receivers.parse(|key| std::env::var(key).ok())
    }

    pub fn listen(&self) -> SocketAddr {
        let port = self.url.as_ref().map_or(8443, |url| url.port);
        self.listen.unwrap_or(SocketAddr::new(self.default_ip(), port))
    }

    pub fn ops_listen(&self) -> SocketAddr {
        self.ops_listen.unwrap_or(SocketAddr::new(self.default_ip(), 8080))
    }

    /// Loopback if `--url` is on loopback, so that other hosts cannot connect. Otherwise any address.
    fn default_ip(&self) -> IpAddr {
        match self.url.as_ref().map(|url| (url.host.as_str(), url.host.parse::<IpAddr>())) {
            Some(("localhost", _)) => Ipv4Addr::LOCALHOST.into(),
            Some((_, Ok(ip))) if ip.is_loopback() => ip,
            _ => Ipv6Addr::UNSPECIFIED.into(),
        }
    }

    /// Long enough for the Service's endpoints to drop this pod.
    pub fn shutdown_delay(&self) -> Duration {
        let is_behind_service = self.url.is_none() && !self.observe;
        self.tuning.shutdown_delay.unwrap_or(Duration::from_secs(if is_behind_service {
            5
        } else {
            0
        }))
    }
}
