//! Waiting on conditions.

use std::{
    fmt::Debug,
    thread::sleep,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::Output;

/// How long a wait lasts. Only a failing test spends it, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives `Ok`. On a timeout, panics with the last `Err`.
#[track_caller]
pub fn wait_within<T>(
    patience: Duration,
    what: &str,
    probe: impl FnMut() -> Result<T, String>,
) -> T {
    match try_wait_within(patience, probe) {
        Ok(found) => found,
        Err(seen) => panic!("waited {patience:?} for {what}; last saw: {seen}"),
    }
}

/// Polls until `probe` gives `Ok`. On a timeout, returns the last `Err`.
pub fn try_wait_within<T>(
    patience: Duration,
    mut probe: impl FnMut() -> Result<T, String>,
) -> Result<T, String> {
    let started = Instant::now();
    loop {
        match probe() {
            Err(_) if started.elapsed() <= patience => sleep(pause_after(started.elapsed())),
            outcome => return outcome,
        }
    }
}

/// Short waits end promptly, and long ones leave the processor to what they wait for.
fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_millis(70), Duration::from_millis(400))
}

/// For a test that is about a time: a deadline, an expiry or an age.
pub fn wait_for_the_clock(time: Timestamp) {
    wait_until(&format!("the clock to reach {time}"), || Timestamp::now() >= time);
}

/// Lets the clock move on so far that, by Kubernetes' whole seconds, what comes next is clearly
/// later than what came before.
pub fn wait_until_clearly_later() {
    let later = Timestamp::now().as_second() + 2;
    wait_for_the_clock(Timestamp::from_second(later).expect("it is near the present"));
}

/// Polls until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, || probe().ok_or_else(|| "nothing".to_owned()))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn wait_for_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    expected: E,
    mut probe: impl FnMut() -> T,
) {
    wait_within(PATIENCE, &format!("{what} to be {expected:?}"), || {
        let seen = probe();
        if seen == expected { Ok(()) } else { Err(format!("{seen:?}")) }
    });
}

/// Runs a tool until no other write overtakes it. To replace an object, a tool first reads its
/// version, and the API server refuses it if any controller has written since.
#[track_caller]
pub fn until_not_overtaken(mut write: impl FnMut() -> Output) -> Output {
    wait_for("a write that no other overtook", || {
        Some(write()).filter(|output| !output.stderr.contains("the object has been modified"))
    })
}
