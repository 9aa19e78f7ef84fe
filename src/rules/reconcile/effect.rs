//! What taking one step comes to.

use jiff::Timestamp;

use super::Purpose;
use crate::{
    model::{
        change::{ledger::Ledger, status::Status},
        notice::Notice,
        workload::pins::Repin,
    },
    rules::reload::Mode,
};

pub struct Delivery {
    pub stamp: Option<Box<str>>,
    pub pins: Option<Box<str>>,
    pub ledger: Ledger,
}

pub struct Effect {
    pub status: Status,
    /// Set if pods are given other config than they had.
    pub delivered: Option<Delivery>,
    /// Otherwise, other pins for one revision.
    pub repin: Option<Repin>,
    pub purpose: Purpose,
    /// To be reported once the status is stored.
    pub notices: Vec<Notice>,
    /// Standing problems.
    pub warnings: Vec<Notice>,
    /// The reload or eviction that has a step to take.
    pub in_place: Option<Mode>,
    pub wake: Timestamp,
}

impl Effect {
    /// It changes the status at most.
    pub fn of(status: Status) -> Self {
        Self {
            status,
            delivered: None,
            repin: None,
            purpose: Purpose::Annotate,
            notices: Vec::new(),
            warnings: Vec::new(),
            in_place: None,
            wake: Timestamp::MAX,
        }
    }
}
