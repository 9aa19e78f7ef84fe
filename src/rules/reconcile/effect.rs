//! What taking one step comes to.

use jiff::Timestamp;

use super::Purpose;
use crate::{
    model::{ledger::Ledger, notice::Notice, status::Status},
    rules::reload::Mode,
};

pub struct Effect {
    pub status: Status,
    /// The stamp and ledger, if pods are given the present config.
    pub delivered: Option<(Option<Box<str>>, Ledger)>,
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
            purpose: Purpose::Record,
            notices: Vec::new(),
            warnings: Vec::new(),
            in_place: None,
            wake: Timestamp::MAX,
        }
    }
}
