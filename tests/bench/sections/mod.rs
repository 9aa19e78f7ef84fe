//! The sections of the benchmark. Each has a cluster of its own, so each can be run alone.

mod admission;
mod commands;
mod incidents;
mod keys;
mod paced;
mod pinning;
mod plan;
mod reaction;
pub mod scenarios;
mod start_up;
mod unrelated;

use std::time::Duration;

use crate::{Bench, Result, population::Size, results::Series};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Section {
    /// Memory and start-up at the usual size
    Usual,
    /// The same with values ten times larger
    Tenfold,
    /// The same at the large size
    Large,
    /// The same with small sources
    Light,
    /// The same with 50,000 workloads
    Huge,
    /// `status -A` and `audit -A` at the large size
    Commands,
    /// CPU and requests for a source that nothing reads
    Unrelated,
    /// CPU for one key of a ConfigMap that has 10,000
    Keys,
    /// `plan` at two sizes
    Plan,
    /// A no-op UPDATE and a CREATE, as the client sees them
    Admission,
    /// Admitting a pinned pod, and memory while values are copied
    Pinning,
    /// From a source's write to its one reader's write
    Reaction,
    /// One change with 1,000 consumers
    FanOut,
    /// One change with 250 and with 2,500 readers, on default settings
    Paced,
    /// Missed and spurious rollouts
    Scenarios,
    /// Bad configs, with each tool on its default pacing
    Incidents,
}

impl Section {
    pub fn id(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("none is hidden").get_name().into()
    }

    /// The filled cluster that it starts from, if any.
    pub fn size(self) -> Option<Size> {
        match self {
            Self::Usual | Self::Unrelated => Some(Size::Usual),
            Self::Tenfold => Some(Size::Tenfold),
            Self::Large | Self::Commands => Some(Size::Large),
            Self::Reaction | Self::FanOut => Some(Size::Crowd),
            Self::Light => Some(Size::Light),
            Self::Huge => Some(Size::Huge),
            _ => None,
        }
    }

    pub async fn run(self, bench: &Bench) -> Result<Series> {
        match self {
            Self::Usual => start_up::run(bench, Size::Usual).await,
            Self::Tenfold => start_up::run(bench, Size::Tenfold).await,
            Self::Large => start_up::run(bench, Size::Large).await,
            Self::Commands => commands::run(bench).await,
            Self::Unrelated => unrelated::run(bench).await,
            Self::Admission => admission::run(bench).await,
            Self::Pinning => pinning::run(bench).await,
            Self::Reaction => reaction::run(bench, reaction::Change::OneReader).await,
            Self::FanOut => reaction::run(bench, reaction::Change::EveryReader).await,
            Self::Scenarios => scenarios::run(bench).await,
            Self::Light => start_up::run(bench, Size::Light).await,
            Self::Huge => start_up::run(bench, Size::Huge).await,
            Self::Keys => keys::run(bench).await,
            Self::Plan => plan::run(bench).await,
            Self::Paced => paced::run(bench).await,
            Self::Incidents => incidents::run(bench).await,
        }
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
