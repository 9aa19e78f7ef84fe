//! `restamp plan` between two sets of files, in which each reader takes one key of a shared source.

use std::{process::Command, time::Instant};

use restamp_testkit::{Scratch, run as run_command};
use serde_json::Value;

use super::millis;
use crate::{
    Bench, Result, objects,
    population::SHARED,
    results::{RESTAMP, Series},
};

pub async fn run(bench: &Bench) -> Result<Series> {
    let (mut series, scratch) = (Series::default(), Scratch::new());
    for (measure, readers) in [("plan.few", 200_usize), ("plan.many", 2000)] {
        let readers = readers.div_ceil(bench.options.shrink());
        let [old, new] = [objects::ORIGINAL, "debug"].map(|value| {
            let workloads = (0..readers).map(|number| objects::key_reader(SHARED, number));
            let all = workloads.chain([objects::wide_source(SHARED, readers, value)]);
            let documents: Vec<String> = all.map(|object| object.to_string()).collect();
            scratch.write(&format!("{value}.yaml"), documents.join("\n---\n"))
        });
        for _ in 0..bench.options.repeats() {
            let mut command = Command::new(&bench.restamp()?.binary);
            command.args(["plan", "-o", "json", "-f"]).arg(&new).arg("--from").arg(&old);
            let started = Instant::now();
            let output = run_command(&mut command, "");
            series.push(measure, RESTAMP, millis(started.elapsed()));
            let plan: Value = serde_json::from_str(&output.stdout)?;
            if plan["workloads"].as_array().map(Vec::len) != Some(readers) {
                return Err(format!("plan left some readers out: {}", output.stderr).into());
            }
        }
    }
    Ok(series)
}
