//! The command line.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};

use crate::{
    Result,
    sections::Section,
    tools::{Kind, Tool},
};

/// Measures restamp, its baselines and its peers on a real API server. See tests/bench/README.md.
#[derive(Parser)]
#[command(name = "bench")]
pub struct Options {
    /// The sections to measure again, keeping the other results [default: all, afresh]
    sections: Vec<Section>,
    /// The tools to measure [default: each whose binary is named]
    #[arg(long, value_delimiter = ',')]
    tools: Vec<Kind>,
    #[arg(long, env = "RESTAMP_BIN", value_name = "PATH")]
    restamp_bin: Option<PathBuf>,
    #[arg(long, env = "RELOADER_BIN", value_name = "PATH")]
    reloader_bin: Option<PathBuf>,
    #[arg(long, env = "WAVE_BIN", value_name = "PATH")]
    wave_bin: Option<PathBuf>,
    /// The peers' versions, for the report: their binaries do not know them
    #[arg(long, env = "PEER_VERSIONS", value_name = "TEXT")]
    pub peer_versions: Option<String>,
    /// How often each figure is measured
    #[arg(long, default_value = "3", value_name = "N")]
    repeats: NonZeroUsize,
    /// The most repeats of a peer, and of the paged download, in `tenfold` and `large`
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub peer_repeats: usize,
    /// How long a peer may take over a fan-out before it is reported as unfinished
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    patience: u64,
    /// Divide sizes and sample counts by this, to try the benchmark itself
    #[arg(long, default_value = "1", value_name = "N")]
    shrink: NonZeroUsize,
    /// Start from the clusters that an earlier run filled
    #[arg(long)]
    pub reuse: bool,
    /// Measure nothing; report the results that are there
    #[arg(long, conflicts_with = "sections")]
    pub report_only: bool,
    /// Put the tables into tests/bench/README.md and docs/performance.md
    #[arg(long, conflicts_with = "shrink")]
    pub write_doc: bool,
    /// Where results, logs and filled clusters go [default: target/bench]
    #[arg(long, value_name = "DIRECTORY")]
    out: Option<PathBuf>,
}

impl Options {
    pub fn is_fresh_run(&self) -> bool {
        self.sections.is_empty() && !self.report_only
    }

    pub fn sections(&self) -> &[Section] {
        if self.is_fresh_run() { Section::value_variants() } else { &self.sections }
    }

    pub fn repeats(&self) -> usize {
        self.repeats.get()
    }

    pub fn shrink(&self) -> usize {
        self.shrink.get()
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.patience)
    }

    /// A shrunk run has a directory of its own, so that its figures never mix with real ones.
    pub fn out(&self) -> Result<PathBuf> {
        let default = || restamp_testkit::repository().join("target/bench");
        let out = std::path::absolute(self.out.clone().unwrap_or_else(default))?;
        Ok(if self.shrink() == 1 { out } else { out.join(format!("shrunk-{}", self.shrink)) })
    }

    /// The peers first.
    pub fn tools(&self) -> Result<Vec<Tool>> {
        let named = [
            (Kind::Reloader, &self.reloader_bin),
            (Kind::Wave, &self.wave_bin),
            (Kind::Restamp, &self.restamp_bin),
        ];
        let mut tools = Vec::new();
        for (kind, binary) in named {
            let is_wanted = match self.tools.is_empty() {
                true => binary.is_some() || kind == Kind::Restamp,
                false => self.tools.contains(&kind),
            };
            if is_wanted {
                let variable = format!("{}_BIN", kind.id().to_uppercase());
                let binary =
                    binary.as_ref().ok_or(format!("set {variable} to {}'s binary", kind.name()))?;
                let found = binary.canonicalize();
                let binary =
                    found.map_err(|error| format!("{variable}={}: {error}", binary.display()))?;
                tools.push(Tool { kind, binary });
            }
        }
        Ok(tools)
    }
}
