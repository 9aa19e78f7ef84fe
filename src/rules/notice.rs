//! One vocabulary for what restamp tells people, in Events, logs and metrics.

/// An Event's `reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    RolledOut,
    SourceMissing,
    BadSetting,
    ImmutableReplaced,
    NewerLedger,
    TemplateWouldChange,
    WriteRefused,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        self != Self::RolledOut
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub reason: Reason,
    pub message: String,
}

impl Notice {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn newer_ledger(version: u64) -> Self {
        let message = format!(
            "restamp.dev/state has format {version}, from a newer restamp, so this workload is left alone; upgrade restamp"
        );
        Self::new(Reason::NewerLedger, message)
    }
}
