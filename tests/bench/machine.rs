//! What to say about the machine.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use restamp_testkit::{run, tool};

use crate::{Bench, Result, population::Size, tools::Kind};

pub fn describe(bench: &Bench) -> Result<BTreeMap<String, String>> {
    let field = |file, name: &str| -> Result<String> {
        let text = fs::read_to_string(file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
        Ok(value.map_or("unknown", |(_, value)| value.trim()).to_owned())
    };
    let version = |program: &Path| {
        let printed = run(Command::new(program).arg("--version"), "").stdout;
        printed.lines().next().unwrap_or("unknown").replace(" Version:", "")
    };
    let kib: f64 = field("/proc/meminfo", "MemTotal")?.trim_end_matches(" kB").parse()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let machine = format!(
        "{} cores ({}), {:.0} GiB, Linux {}",
        std::thread::available_parallelism()?,
        field("/proc/cpuinfo", "model name")?,
        kib / f64::from(1 << 20),
        kernel.trim().split('-').next().unwrap_or_default(),
    );
    let servers = ["kube-apiserver", "etcd"].map(|name| version(&tool(name))).join(", ");
    let mut setting = BTreeMap::from([("machine".into(), machine), ("servers".into(), servers)]);
    for measured in &bench.tools {
        let (key, value) = match (measured.kind, &bench.options.peer_versions) {
            (Kind::Restamp, _) => ("restamp", version(&measured.binary)),
            (_, Some(versions)) => ("peers", versions.clone()),
            (_, None) => continue,
        };
        setting.insert(key.into(), value);
    }
    for size in [Size::Usual, Size::Large, Size::Light, Size::Huge] {
        let population = size.population(bench.options.shrink());
        let [workloads, sources] = [population.workloads, population.sources()]
            .map(|count| crate::report::number(count as f64));
        setting.insert(
            format!("{} size", size.id()),
            format!("{workloads} workloads, {sources} sources"),
        );
    }
    Ok(setting)
}

/// The machine's CPU time so far, in clock ticks.
pub struct Ticks {
    all: f64,
    foreign: f64,
}

impl Ticks {
    /// A child counts as the benchmark's own once it has ended.
    pub fn now() -> Result<Self> {
        let numbers = |text: &str, skip, take| -> Vec<f64> {
            text.split_whitespace().skip(skip).take(take).flat_map(str::parse).collect()
        };
        // user, nice, system, idle, iowait, irq, softirq, steal
        let machine = numbers(&fs::read_to_string("/proc/stat")?, 1, 8);
        let stat = fs::read_to_string("/proc/self/stat")?;
        // utime, stime, cutime, cstime
        let own: f64 = numbers(stat.rsplit(')').next().unwrap_or_default(), 11, 4).iter().sum();
        let all: f64 = machine.iter().sum();
        Ok(Self { all, foreign: all - machine[3] - machine[4] - own })
    }

    pub fn foreign_share_since(&self, earlier: &Self) -> f64 {
        ((self.foreign - earlier.foreign) / (self.all - earlier.all).max(1.0)).max(0.0)
    }
}
