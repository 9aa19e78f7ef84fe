//! The targets, each with a verdict computed from the medians.

use super::number;
use crate::{
    results::{
        BARE, DOWNLOAD, DUTIFUL, DUTIFUL_WEBHOOK, JSON_DOWNLOAD, NO_OP_WEBHOOK, RELOADER, REQUIRED,
        RESTAMP, Series, WAVE,
    },
    sections::Section,
};

const MISSED: &str = "**missed**";

/// What restamp's figure may be at most.
#[derive(Clone, Copy)]
enum Limit {
    Absolute(f64),
    /// In every repeat.
    Zero,
    Times(f64, &'static str),
    TimesBetterPeer(f64),
    /// A multiple of restamp's own figure for a measure at a smaller size.
    TimesSmaller(f64, &'static str),
}

/// The section that measures it, its title, its measure, its unit and its limit.
struct Target(Section, &'static str, &'static str, &'static str, Limit);

#[rustfmt::skip]
const TARGETS: &[Target] = {
    use Limit::{Absolute, Times, TimesBetterPeer, TimesSmaller, Zero};
    use Section::{Admission, Commands, FanOut, Huge, Keys, Large, Paced, Pinning, Plan, Reaction, Tenfold, Unrelated, Usual};
    &[
        Target(Large, "peak memory, large size", "large.peak", "MiB", Absolute(60.0)),
        Target(Large, "peak memory, large size", "large.peak", "MiB", TimesBetterPeer(0.1)),
        Target(Tenfold, "peak memory, values ten times larger", "tenfold.peak", "MiB", TimesSmaller(1.2, "usual.peak")),
        Target(Admission, "no-op UPDATE, p50", "update.p50", "ms", Times(1.0, NO_OP_WEBHOOK)),
        Target(Admission, "no-op UPDATE, p99", "update.p99", "ms", Times(1.1, NO_OP_WEBHOOK)),
        Target(Admission, "CREATE that reads three sources, p50", "create.p50", "ms", Times(1.5, NO_OP_WEBHOOK)),
        Target(Pinning, "CREATE of a pinned pod, p50", "pod.p50", "ms", Times(1.2, DUTIFUL_WEBHOOK)),
        Target(Pinning, "peak memory with pins, values ten times larger", "pinned.tenfold", "MiB", TimesSmaller(1.2, "pinned.peak")),
        Target(Reaction, "source write to workload write, p50", "reaction.p50", "ms", Times(0.5, RELOADER)),
        Target(Reaction, "source write to workload write, p99", "reaction.p99", "ms", Times(0.5, RELOADER)),
        Target(Reaction, "source write to workload write, p50", "reaction.p50", "ms", Times(1.2, DUTIFUL)),
        Target(FanOut, "one change that every workload reads", "fan-out.seconds", "s", TimesBetterPeer(1.0)),
        Target(FanOut, "one change that every workload reads", "fan-out.seconds", "s", Times(1.4, BARE)),
        Target(Usual, "start to caught up, usual size", "usual.start", "s", Times(1.5, DOWNLOAD)),
        Target(Large, "start to caught up, large size", "large.start", "s", Times(1.5, DOWNLOAD)),
        Target(Usual, "start to caught up, usual size", "usual.start", "s", Times(1.5, JSON_DOWNLOAD)),
        Target(Large, "start to caught up, large size", "large.start", "s", Times(1.5, JSON_DOWNLOAD)),
        Target(Large, "writes at start and relist, large size", "large.writes", "", Zero),
        Target(Unrelated, "CPU per unrelated update", "unrelated.cpu", "µs", TimesBetterPeer(0.2)),
        Target(Unrelated, "requests per unrelated update", "unrelated.requests", "", Zero),
        Target(Large, "ten times the objects: memory", "large.peak", "MiB", TimesSmaller(10.0, "usual.peak")),
        Target(Large, "ten times the objects: CPU to start", "large.cpu", "s", TimesSmaller(10.0, "usual.cpu")),
        Target(Large, "ten times the objects: time to start", "large.start", "s", TimesSmaller(10.0, "usual.start")),
        Target(Huge, "peak memory, huge size", "huge.peak", "MiB", Absolute(256.0)),
        Target(Huge, "huge against light size: time to start", "huge.start", "s", TimesSmaller(10.0, "light.start")),
        Target(Keys, "an unread key of 10,000, CPU", "keys.unread", "ms", Absolute(20.0)),
        Target(Plan, "`plan` at ten times the size", "plan.many", "ms", TimesSmaller(10.0, "plan.few")),
        Target(Paced, "default pacing, 250 readers", "paced.few.seconds", "s", Times(1.3, REQUIRED)),
        Target(Paced, "default pacing, 2,500 readers", "paced.many.seconds", "s", Times(1.3, REQUIRED)),
        Target(Paced, "default pacing, 100 unrelated changes", "paced.unrelated.seconds", "s", Times(1.3, REQUIRED)),
        Target(Paced, "default pacing, requests for each of 2,500", "paced.many.requests", "", TimesSmaller(1.1, "paced.few.requests")),
        Target(Commands, "`status -A`, large size", "status.seconds", "s", Times(2.0, DOWNLOAD)),
        Target(Commands, "`audit -A`, large size", "audit.seconds", "s", Times(2.0, DOWNLOAD)),
    ]
};

pub fn table(series: &Series, only: Option<Section>) -> String {
    let wanted = TARGETS.iter().filter(|target| only.is_none_or(|only| target.0 == only));
    let rows: Vec<_> = wanted.map(|target| target.row(series)).collect();
    match rows.is_empty() {
        true => String::new(),
        false => super::table(&["measure", "at most", "restamp", "verdict"], rows),
    }
}

pub fn missed(series: &Series) -> String {
    let rows = TARGETS.iter().map(|target| target.row(series)).filter(|row| row[3] == MISSED);
    super::table(&["measure", "at most", "restamp"], rows.map(|row| row[..3].to_vec()))
}

impl Target {
    fn row(&self, series: &Series) -> Vec<String> {
        let &Self(_, title, _, unit, limit) = self;
        let wording = match limit {
            Limit::Absolute(most) => format!("{most} {unit}"),
            Limit::Zero => "0".into(),
            Limit::Times(times, subject) => format!("{times} × {subject}"),
            Limit::TimesBetterPeer(times) => format!("{times} × the better peer"),
            Limit::TimesSmaller(times, _) => format!("{times} × the smaller size"),
        };
        let (figure, verdict) = self.judge(series).unwrap_or(("–".into(), "not measured"));
        vec![title.into(), wording, figure, verdict.into()]
    }

    fn judge(&self, series: &Series) -> Option<(String, &'static str)> {
        let &Self(_, _, measure, unit, limit) = self;
        let own = series.get(measure, RESTAMP)?;
        let verdict = |is_met| if is_met { "met" } else { MISSED };
        let of = |subject| Some((series.median(measure, subject)?, subject));
        let (times, (other, subject)) = match limit {
            Limit::Absolute(most) => {
                return Some((
                    format!("{} {unit}", number(own.median)),
                    verdict(own.median <= most),
                ));
            }
            Limit::Zero => return Some((number(own.max), verdict(own.max == 0.0))),
            Limit::Times(times, subject) => (times, of(subject)?),
            // With one peer unmeasured, the better one is not known.
            Limit::TimesBetterPeer(times) => {
                let (reloader, wave) = (of(RELOADER)?, of(WAVE)?);
                (times, if reloader.0 < wave.0 { reloader } else { wave })
            }
            Limit::TimesSmaller(times, smaller) => {
                (times, (series.median(smaller, RESTAMP)?, RESTAMP))
            }
        };
        let ratio = own.median / other;
        let peer = if matches!(limit, Limit::TimesBetterPeer(_)) { subject } else { "" };
        let figure = format!("{} × {peer}", number(ratio)).trim_end().to_owned();
        let [own_left, other_left] = [RESTAMP, subject].map(|who| series.unfinished(measure, who));
        Some(match (own_left, other_left) {
            (Some(_), _) => ("unfinished".into(), verdict(false)),
            (None, Some(_)) if ratio <= times => (format!("under {figure}"), verdict(true)),
            (None, Some(_)) => (format!("under {figure}"), "undecided: raise `--patience`"),
            (None, None) => (figure, verdict(ratio <= times)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(figures: &[(&str, f64)]) -> Vec<String> {
        let mut series = Series::default();
        for (subject, value) in figures {
            series.push("large.peak", subject, *value);
        }
        TARGETS[..2].iter().map(|target| target.row(&series)[2..].join(": ")).collect()
    }

    #[test]
    fn restamp_is_held_against_the_better_peer() {
        let judged = verdicts(&[(RESTAMP, 60.0), (RELOADER, 900.0), (WAVE, 500.0)]);
        assert_eq!(judged, ["60 MiB: met", "0.120 × Wave: **missed**"]);
    }

    #[test]
    fn a_peer_that_was_stopped_early_cannot_win() {
        let fan_out = TARGETS.iter().find(|target| target.0 == Section::FanOut).unwrap();
        let mut series = Series::default();
        for (subject, seconds, left) in
            [(RESTAMP, 40.0, 0.0), (RELOADER, 30.0, 9.0), (WAVE, 30.0, 1.0)]
        {
            series.push("fan-out.seconds", subject, seconds);
            series.push("fan-out.seconds.left", subject, left);
        }
        assert!(fan_out.row(&series)[3].starts_with("undecided"));
    }

    #[test]
    fn a_target_that_needs_an_absent_peer_gets_no_verdict() {
        let judged = verdicts(&[(RESTAMP, 70.0), (RELOADER, 900.0)]);
        assert_eq!(judged, ["70 MiB: **missed**", "–: not measured"]);
    }
}
