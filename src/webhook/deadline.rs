//! How long a review may wait for its reads.

use std::time::{Duration, Instant};

use super::registration::TIMEOUT_SECONDS;

/// The longest `timeoutSeconds` that the API server allows.
const MAX_TIMEOUT_SECONDS: u64 = 30;

/// The times of one review.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub arrived: Instant,
    /// It then has to do without the reads that have not been answered.
    pub reads_by: Instant,
    /// The API server has given up by then.
    pub answer_by: Instant,
}

impl Deadline {
    /// The API server says in the `query` how long it will wait. A third is kept for answering.
    pub fn new(arrived: Instant, query: Option<&str>) -> Self {
        let mut pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        let timeout = pairs.find(|(name, _)| name == "timeout");
        let seconds = timeout.and_then(|(_, value)| value.strip_suffix('s')?.parse().ok());
        let time = Duration::from_secs(seconds.unwrap_or(TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS));
        Self { arrived, reads_by: arrived + time * 2 / 3, answer_by: arrived + time }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_get_two_thirds_of_the_time_that_the_api_server_waits() {
        let queries =
            ["timeout=3s", "timeout=1s", "a=b&timeout=9s", "timeout=999s", "timeout=", ""];
        let millis = queries.map(|query| {
            let Deadline { arrived, reads_by, .. } = Deadline::new(Instant::now(), Some(query));
            (reads_by - arrived).as_millis()
        });
        assert_eq!(millis, [2000, 666, 6000, 20000, 2000, 2000]);
    }
}
