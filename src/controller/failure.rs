//! Why a job failed.

use crate::{
    cluster::api,
    model::{
        notice::{Notice, Reason},
        room::Shortfall,
    },
};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot read the config: {0}")]
    Read(api::Error),
    #[error("cannot act on its pods: {0}")]
    Pods(api::Error),
    #[error("cannot write: {0}")]
    Write(api::Error),
    #[error("cannot write: a webhook or the schema undid restamp's annotations")]
    Undone,
    #[error("cannot write: {0}")]
    NoRoom(Shortfall),
}

impl Failure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Pods(_) => "pods",
            Self::Write(_) | Self::Undone | Self::NoRoom(_) => "write",
        }
    }

    /// Only a refusal is the user's to fix. An outage would fail the Event too.
    pub fn notice(&self) -> Option<Notice> {
        let is_refusal = matches!(
            self,
            Self::Undone
                | Self::NoRoom(_)
                | Self::Write(api::Error::Status { code: 400..=428, .. })
        );
        is_refusal.then(|| Notice::new(Reason::WriteRefused, format!("{self}; retrying")))
    }
}
