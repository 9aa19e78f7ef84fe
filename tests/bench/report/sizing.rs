//! The sizing guide: a straight line through the usual and the large size, drawn further.

use super::{number, table};
use crate::{
    population::Size,
    results::{RESTAMP, Results},
};

const BEYOND: [f64; 3] = [10_000.0, 25_000.0, 50_000.0];
/// For bursts of large admission reviews, which the benchmark does not send.
const HEADROOM_MIB: f64 = 64.0;
const SLOW_START_SECONDS: f64 = 60.0;

/// A cost as a function of the number of workloads.
struct Line {
    fixed: f64,
    each: f64,
}

impl Line {
    fn at(&self, workloads: f64) -> f64 {
        self.fixed + self.each * workloads
    }
}

pub fn guide(results: &Results) -> String {
    extend(results).unwrap_or_else(|| table(&[], []))
}

fn extend(results: &Results) -> Option<String> {
    let sizes = [Size::Usual, Size::Large];
    let [few, many] = sizes.map(|size| size.population(results.shrink.max(1)).workloads as f64);
    let line = |measure| {
        let [usual, large] =
            sizes.map(|size| results.series.median(&format!("{}.{measure}", size.id()), RESTAMP));
        let each = (large? - usual?) / (many - few);
        Some(Line { fixed: usual? - each * few, each })
    };
    let (peak, start, cpu) = (line("peak")?, line("start")?, line("cpu")?);
    let rows = [few, many].into_iter().chain(BEYOND).map(|workloads| {
        let mib = peak.at(workloads);
        let round_up = |mib: f64, step: f64| format!("{}Mi", (mib / step).ceil() * step);
        vec![
            number(workloads),
            if workloads > many { "on paper" } else { "measured" }.into(),
            number(mib),
            round_up(mib, 16.0),
            round_up(2.0 * mib + HEADROOM_MIB, 64.0),
            number(start.at(workloads)),
            number(cpu.at(workloads)),
        ]
    });
    let header = [
        "workloads",
        "basis",
        "peak (MiB)",
        "request",
        "limit",
        "start-up (s)",
        "CPU to start (s)",
    ];
    let slow = ((SLOW_START_SECONDS - start.fixed) / start.each / 1000.0).floor() * 1000.0;
    Some(format!(
        "{}\nThat is {} MiB, plus {} KiB for each workload with its four sources. Start-up reaches a \
         minute at about {} workloads.\n",
        table(&header, rows),
        number(peak.fixed),
        number(peak.each * 1024.0),
        number(slow),
    ))
}
