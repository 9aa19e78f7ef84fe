//! Why a job failed.

use crate::{
    cluster::{api, copier},
    model::{
        notice::{Notice, Reason},
        room::Shortfall,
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
    #[error("cannot delete the pod that blocks its rollback: {0}")]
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

    /// Only a refusal is the user's to fix. An outage would fail the Event too.
    pub fn notice(&self) -> Option<Notice> {
        match self {
            Self::Copy(source, error) if !error.is_passing() => return Some(error.notice(source)),
            Self::StuckPod(api::Error::Status { code: 400..=428, .. }) => {
                return Some(Notice::new(Reason::PodStuck, format!("{self}; delete it")));
            }
            _ => {}
        }
        let is_refusal = matches!(
            self,
            Self::Undone
                | Self::NoRoom(_)
                | Self::Write(api::Error::Status { code: 400..=428, .. })
        );
        is_refusal.then(|| Notice::new(Reason::WriteRefused, format!("{self}; retrying")))
    }
}
