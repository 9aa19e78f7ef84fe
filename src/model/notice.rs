//! One vocabulary for what restamp tells people, in Events, logs and metrics.

/// An Event's `reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    RolledOut,
    Reloaded,
    ConfigChanged,
    QuietPeriod,
    FirstPod,
    FirstPodFailed,
    NoSignal,
    Crashing,
    CannotStart,
    RolloutFailed,
    ReloadFailed,
    PodStuck,
    PodDeleted,
    Halted,
    HaltEnded,
    CertificateExpiring,
    SourceMissing,
    BadSetting,
    Ineffective,
    ImmutableReplaced,
    NewerLedger,
    TemplateWouldChange,
    WriteRefused,
    WriteResumed,
    NoRoom,
    RolloutLoop,
    RolledBack,
    NotPinned,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::WriteResumed
                | Self::RolledOut
                | Self::PodDeleted
                | Self::QuietPeriod
                | Self::FirstPod
                | Self::Reloaded
                | Self::ConfigChanged
                | Self::HaltEnded
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub reason: Reason,
    pub message: String,
    /// The sources and keys whose change it is about, by which notifications are grouped.
    pub change: Option<String>,
}

impl Notice {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), change: None }
    }

    pub fn about(self, change: &str) -> Self {
        Self { change: Some(change.into()), ..self }
    }

    pub fn quiet_period(cause: &str, until: jiff::Timestamp) -> Self {
        Self::new(
            Reason::QuietPeriod,
            format!("{cause} changed, but its quiet period lasts until {until:.0}"),
        )
    }

    pub fn no_signal() -> Self {
        Self::new(
            Reason::NoSignal,
            "Prometheus did not answer within the rollout timeout, so the change was judged by its pods alone; see restamp doctor",
        )
    }

    pub fn newer_ledger(version: u64) -> Self {
        let message = format!(
            "restamp.dev/state has format {version}, from a newer restamp, so this workload is left alone; upgrade restamp"
        );
        Self::new(Reason::NewerLedger, message)
    }
}
