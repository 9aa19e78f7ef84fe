//! Whether a process would notice a signal. `kill` succeeds even when the kernel discards it.

use crate::model::workload::reload_action::Signal;

/// Put before the content of `/proc/PID/wchan`, after that of `/proc/PID/status`.
pub const WCHAN: &str = "Wchan:";
/// Init programs that wait for signals in `sigtimedwait`, for kernels that hide `wchan`.
const WAITING_INITS: [&str; 4] = ["tini", "tini-static", "docker-init", "dumb-init"];
/// SIGSEGV in a mask. Only a process that blocks every signal blocks this one.
const SEGV: u64 = 1 << 10;

/// Whether `state` shows that the signal would have no effect. With no masks in it, it does not.
///
/// A container's first process gets only the signals that it handles, blocks or waits for.
pub fn is_discarded(signal: Signal, state: &str, is_first_process: bool) -> bool {
    let field = |name: &str| state.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let mask = |name: &str| u64::from_str_radix(field(name)?, 16).ok();
    let [Some(caught), Some(blocked), Some(ignored)] = ["SigCgt:", "SigBlk:", "SigIgn:"].map(mask)
    else {
        return false;
    };
    // Shells and libc block every signal while they start a child. One that comes then is
    // discarded a moment later.
    let is_asleep = field("State:").is_some_and(|state| state.starts_with('S'));
    let blocked = if blocked & SEGV != 0 && !is_asleep { 0 } else { blocked };
    let [caught, blocked, ignored] =
        [caught, blocked, ignored].map(|mask| mask >> (signal.number() - 1) & 1 == 1);
    // While a process waits for signals, its status does not show them as blocked.
    let waits = field(WCHAN).is_some_and(|place| place.contains("sigtimedwait"))
        || field("Name:").is_some_and(|name| WAITING_INITS.contains(&name));
    !(caught || blocked || waits) && (is_first_process || ignored || signal == Signal::Winch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_needs_a_handler_only_in_the_first_process() {
        for ([blocked, ignored, caught], rest, expected) in [
            ([0, 0, 0], "Wchan: hrtimer_nanosleep", [true, false]),
            ([0, 0, 0x4002], "", [true, false]),
            ([0, 1, 0], "", [true, true]),
            ([0, 0, 1], "", [false, false]),
            ([1, 0, 0], "", [false, false]),
            ([1, 1, 0], "State:\tR (running)", [false, false]),
            ([u64::MAX, 0, 0], "State:\tS (sleeping)", [false, false]),
            ([u64::MAX, 0, 0], "State:\tD (disk sleep)", [true, false]),
            ([u64::MAX, 1, 0], "State:\tR (running)", [true, true]),
            ([0, 0, 0], "Wchan: do_sigtimedwait.isra.0", [false, false]),
            ([0, 0, 0], "Name:\ttini\nWchan: 0", [false, false]),
        ] {
            let state = format!(
                "SigBlk:\t{blocked:016x}\nSigIgn:\t{ignored:016x}\nSigCgt:\t{caught:016x}\n{rest}"
            );
            assert_eq!(
                [true, false].map(|first| is_discarded(Signal::Hup, &state, first)),
                expected,
                "{state}"
            );
        }
        assert!(!is_discarded(Signal::Hup, "", true));
    }
}
