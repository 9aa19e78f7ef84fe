//! The sizing guide: what each measured size needs.

use super::{number, table};
use crate::{
    population::Size,
    results::{RESTAMP, Results},
};

/// For bursts of large admission reviews, which the benchmark does not send.
const HEADROOM_MIB: f64 = 64.0;

pub fn guide(results: &Results) -> String {
    let row = |size: Size| {
        let [peak, start, cpu] = ["peak", "start", "cpu"]
            .map(|measure| results.series.median(&format!("{}.{measure}", size.id()), RESTAMP));
        let round_up = |mib: f64, step: f64| format!("{}Mi", (mib / step).ceil() * step);
        Some(vec![
            size.id().into(),
            number(size.population(results.shrink.max(1)).workloads as f64),
            number(peak?),
            round_up(peak?, 16.0),
            round_up(2.0 * peak? + HEADROOM_MIB, 64.0),
            number(start?),
            number(cpu?),
        ])
    };
    let header =
        ["size", "workloads", "peak (MiB)", "request", "limit", "start-up (s)", "CPU to start (s)"];
    table(&header, [Size::Usual, Size::Large, Size::Light, Size::Huge].into_iter().filter_map(row))
}
