//! Why a job failed.

use crate::{
    cluster::{api, copier},
    model::{
        change::fit::Shortfall,
        notice::{Notice, Reason},
        source_id::SourceId,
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
    #[error("cannot copy {0}: {1}")]
    Copy(SourceId, copier::Error),
    #[error("cannot delete the pod that blocks its rollout: {0}")]
    StuckPod(api::Error),
}

impl Failure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Pods(_) | Self::StuckPod(_) => "pods",
            Self::Copy(..) => "copy",
            Self::Write(_) | Self::Undone | Self::NoRoom(_) => "write",
        }
    }

    /// What to tell the workload's owner. A refusal is told at once, and anything else once it
    /// `has_lasted`, since most other failures pass in a moment.
    pub fn notice(&self, has_lasted: bool) -> Option<Notice> {
        let is_refusal =
            |error: &api::Error| matches!(error, api::Error::Status { code: 400..=428, .. });
        let refused = || Notice::new(Reason::WriteRefused, format!("{self}; retrying"));
        match self {
            Self::StuckPod(error) => (has_lasted || is_refusal(error))
                .then(|| Notice::new(Reason::PodStuck, format!("{self}; delete it"))),
            Self::Undone | Self::NoRoom(_) => Some(refused()),
            Self::Write(error) if is_refusal(error) => Some(refused()),
            Self::Write(_) | Self::Read(_) | Self::Pods(_) | Self::Copy(..) => {
                has_lasted.then(refused)
            }
        }
    }
}
