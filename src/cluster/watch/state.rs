//! The states of a watch, and the choice of the next one when a watch request ends.
//!
//! A watch resumes only while its resource version is known to mean what it did. After etcd is
//! restored it does not: the API server accepts a version from the lost history, and sends nothing
//! until the new history passes it. From then on no request can tell the two apart. But a restore
//! takes every API server down, so a list follows every outage.

use std::time::Duration;

use crate::cluster::api::Error;

/// The longest that a healthy watch stays at one resource version. Even on an idle resource,
/// etcd's progress reports bring a bookmark within two of their intervals, 10 minutes by default.
const NO_PROGRESS: Duration = Duration::from_secs(25 * 60);

/// What a watch does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Read every object.
    Listing(Cause),
    /// Follow the changes after the last resource version seen.
    Watching,
    /// The watch was cut short. Ask for the cluster's resource version, and resume if the API
    /// server answers and the version has not gone backwards.
    Checking,
    /// Wait, and then list again. The cluster lacks the resource, and may get it later.
    Absent,
}

/// Why a list is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There has been no list yet.
    Start,
    /// The API server no longer has the changes after the last version seen.
    Expired,
    /// The API server could not be reached, or refused a request.
    Failed,
    /// The watch did not end on time, or its version has not moved for [`NO_PROGRESS`].
    Stalled,
    /// The cluster's resource version is lower than the last one seen.
    Backwards,
    /// The resync period has passed.
    Resync,
}

impl Cause {
    /// The causes of every list after the first.
    pub const RELISTS: [Self; 5] =
        [Self::Expired, Self::Failed, Self::Stalled, Self::Backwards, Self::Resync];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Expired => "expired",
            Self::Failed => "failed",
            Self::Stalled => "stalled",
            Self::Backwards => "backwards",
            Self::Resync => "resync",
        }
    }

    /// Whether the list may come from the API server's cache, which the other causes put in doubt.
    pub fn trusts_cache(self) -> bool {
        matches!(self, Self::Start | Self::Expired)
    }
}

/// How a watch request ended.
pub struct Ending {
    pub result: Result<(), Error>,
    pub lasted: Duration,
    /// The time since the resource version last moved.
    pub unmoved_for: Duration,
    pub is_resync_due: bool,
}

impl State {
    /// The state after a watch request that the server was asked to end after `timeout`.
    pub fn after_watch(ending: &Ending, timeout: Duration) -> Self {
        let is_cut_short = match &ending.result {
            Ok(()) => ending.lasted < timeout,
            Err(Error::Unreachable(_) | Error::Status { code: 429, .. }) => true,
            Err(Error::Timeout) => return Self::Listing(Cause::Stalled),
            Err(Error::Status { code: 410, .. }) => return Self::Listing(Cause::Expired),
            Err(_) => return Self::Listing(Cause::Failed),
        };
        // A process that was suspended past the end of its watch may have slept through an outage.
        if ending.lasted > stall_timeout(timeout) || ending.unmoved_for > NO_PROGRESS {
            Self::Listing(Cause::Stalled)
        } else if ending.is_resync_due {
            Self::Listing(Cause::Resync)
        } else if is_cut_short {
            Self::Checking
        } else {
            Self::Watching
        }
    }

    /// Whether the sink may be missing changes in this state.
    pub fn is_stale(self) -> bool {
        !matches!(self, Self::Watching | Self::Absent | Self::Listing(Cause::Resync))
    }
}

/// When a watch that should have ended after `timeout` counts as stalled.
pub fn stall_timeout(timeout: Duration) -> Duration {
    timeout + timeout / 4 + Duration::from_secs(1)
}

/// Whether `version` is lower than `than`. An aggregated API may use versions that have no order.
pub fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

#[cfg(test)]
mod tests {
    use super::*;
    use super::{Cause::*, State::*};

    const MINUTE: Duration = Duration::from_secs(60);

    fn on_time() -> Ending {
        Ending { result: Ok(()), lasted: MINUTE, unmoved_for: MINUTE, is_resync_due: false }
    }

    fn failed(error: Error) -> Ending {
        Ending { result: Err(error), lasted: MINUTE / 2, ..on_time() }
    }

    fn status(code: u16) -> Error {
        Error::Status { code, message: String::new() }
    }

    fn next(ending: Ending) -> State {
        State::after_watch(&ending, MINUTE)
    }

    #[test]
    fn an_idle_watch_is_renewed_with_no_other_request() {
        assert_eq!(next(Ending { unmoved_for: 21 * MINUTE, ..on_time() }), Watching);
    }

    #[test]
    fn a_watch_that_is_cut_short_checks_the_version_before_it_resumes() {
        assert_eq!(next(Ending { lasted: MINUTE / 2, ..on_time() }), Checking);
        assert_eq!(next(failed(Error::Unreachable(String::new()))), Checking);
        assert_eq!(next(failed(status(429))), Checking);
    }

    #[test]
    fn a_watch_that_is_silent_overdue_or_stuck_at_one_version_lists_again() {
        let reset = || failed(Error::Unreachable(String::new()));
        for ending in [
            failed(Error::Timeout),
            Ending { lasted: 5 * MINUTE, ..on_time() },
            Ending { lasted: 5 * MINUTE, ..reset() },
            Ending { unmoved_for: 26 * MINUTE, ..on_time() },
            Ending { unmoved_for: 26 * MINUTE, ..reset() },
        ] {
            assert_eq!(next(ending), Listing(Stalled));
        }
    }

    #[test]
    fn a_refused_watch_lists_again() {
        assert_eq!(next(failed(status(410))), Listing(Expired));
        assert_eq!(next(failed(status(504))), Listing(Failed));
    }

    #[test]
    fn a_proxy_that_cuts_every_watch_short_does_not_put_off_the_resync() {
        let ending = Ending { is_resync_due: true, ..failed(Error::Unreachable(String::new())) };
        assert_eq!(next(ending), Listing(Resync));
    }

    #[test]
    fn versions_are_compared_as_numbers_or_not_at_all() {
        assert!(is_older("999", "1000"));
        assert!(!is_older("1000", "1000") && !is_older("a", "b") && !is_older("1", ""));
    }
}
