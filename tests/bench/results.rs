//! The raw figures: for each measure and subject, one value for each repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const RESTAMP: &str = crate::tools::Kind::Restamp.name();
pub const RELOADER: &str = crate::tools::Kind::Reloader.name();
pub const WAVE: &str = crate::tools::Kind::Wave.name();
pub const RELOADER_EAGER: &str = "Reloader, eager";
pub const RESTAMP_PINNED: &str = "restamp, pinned";
pub const REQUIRED: &str = "what the rules require";
pub const DOWNLOAD: &str = "download";
pub const JSON_DOWNLOAD: &str = "JSON download";
pub const NO_WEBHOOK: &str = "no webhook";
pub const NO_OP_WEBHOOK: &str = "no-op webhook";
pub const DUTIFUL_WEBHOOK: &str = "dutiful webhook";
pub const BARE_WATCH: &str = "bare watch";
pub const BARE: &str = "bare client";
pub const ADMITTED: &str = "bare client and webhook";
pub const DUTIFUL: &str = "dutiful client";

#[derive(Default, Deserialize, Serialize)]
pub struct Results {
    /// What the sizes were divided by.
    pub shrink: usize,
    /// The latest run of each section.
    pub runs: BTreeMap<String, Run>,
    /// The machine, the versions and the sizes.
    pub setting: BTreeMap<String, String>,
    pub series: Series,
}

#[derive(Deserialize, Serialize)]
pub struct Run {
    pub date: String,
    pub seconds: u64,
    /// The share of the machine's CPU time that went to processes outside the benchmark.
    pub foreign_cpu: f64,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Series(BTreeMap<String, BTreeMap<String, Vec<f64>>>);

impl Series {
    pub fn push(&mut self, measure: &str, subject: &str, value: f64) {
        self.0.entry(measure.into()).or_default().entry(subject.into()).or_default().push(value);
    }

    /// Records one repeat's median and 99th percentile, as `MEASURE.p50` and `MEASURE.p99`.
    pub fn push_percentiles(&mut self, measure: &str, subject: &str, samples: &[f64]) {
        self.push(&format!("{measure}.p50"), subject, percentile(samples, 50));
        self.push(&format!("{measure}.p99"), subject, percentile(samples, 99));
    }

    /// Takes the newer values of whatever was measured again.
    pub fn update(&mut self, newer: Self) {
        for (measure, subjects) in newer.0 {
            self.0.entry(measure).or_default().extend(subjects);
        }
    }

    pub fn get(&self, measure: &str, subject: &str) -> Option<Spread> {
        let values = self.0.get(measure)?.get(subject).filter(|values| !values.is_empty())?;
        let sorted = sorted(values);
        let last = sorted.len() - 1;
        let median = f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]);
        Some(Spread { min: sorted[0], median, max: sorted[last] })
    }

    /// For a subject that ran out of time, how many workloads it had left. Its figure is a lower bound.
    pub fn unfinished(&self, measure: &str, subject: &str) -> Option<f64> {
        let left = self.get(&format!("{measure}.left"), subject)?.max;
        (left > 0.0).then_some(left)
    }

    pub fn median(&self, measure: &str, subject: &str) -> Option<f64> {
        self.get(measure, subject).map(|spread| spread.median)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// By nearest rank.
fn percentile(samples: &[f64], percent: usize) -> f64 {
    sorted(samples)[(samples.len() * percent).div_ceil(100) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_sample_of_the_nearest_rank() {
        let samples: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([percentile(&samples, 50), percentile(&samples, 99)], [100.0, 198.0]);
        assert_eq!(percentile(&[7.0], 99), 7.0);
    }

    #[test]
    fn measuring_one_tool_again_replaces_its_values_and_keeps_the_others() {
        let (mut all, mut again) = (Series::default(), Series::default());
        all.push("memory", RESTAMP, 90.0);
        all.push("memory", WAVE, 500.0);
        again.push("memory", RESTAMP, 30.0);
        again.push("memory", RESTAMP, 20.0);
        all.update(again);
        assert_eq!(all.get("memory", RESTAMP), Some(Spread { min: 20.0, median: 25.0, max: 30.0 }));
        assert_eq!(all.median("memory", WAVE), Some(500.0));
    }
}
