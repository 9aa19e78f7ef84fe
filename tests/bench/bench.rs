//! The benchmark: restamp, its baselines and its peers, on the same data on a real API server.
//!
//! README.md gives the method. `sections` measures, `results` keeps the raw figures, and
//! `report` turns them into tables and verdicts.

mod api;
mod audit;
mod baselines;
mod cluster;
mod cpu;
mod machine;
mod objects;
mod options;
mod population;
mod process;
mod report;
mod results;
mod sections;
mod tools;
mod webhooks;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::LazyLock,
    time::Instant,
};

use clap::Parser;

use self::{
    baselines::Brief,
    machine::Ticks,
    options::Options,
    results::{Results, Run},
    tools::{Kind, Tool},
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

struct Bench {
    options: Options,
    tools: Vec<Tool>,
    /// etcd's data for each filled cluster.
    fills: PathBuf,
    logs: PathBuf,
}

impl Bench {
    /// For the sections that measure no peer.
    fn restamp(&self) -> Result<&Tool> {
        let found = self.tools.iter().find(|tool| tool.kind == Kind::Restamp);
        Ok(found.ok_or("this section measures only restamp; add it to --tools")?)
    }
}

fn main() -> ExitCode {
    match Brief::given().map_or_else(|| run(Options::parse()), Brief::follow) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let (out, write_doc, shrink) = (options.out()?, options.write_doc, options.shrink());
    if write_doc && !options.report_only && cfg!(debug_assertions) {
        return Err("--write-doc needs a release build: the baselines run in this program".into());
    }
    let mut results = match fs::read(out.join("results.json")) {
        Ok(json) if !options.is_fresh_run() => serde_json::from_slice(&json)?,
        Err(error) if options.report_only => {
            return Err(format!("no results in {}: {error}", out.display()).into());
        }
        _ => Results { shrink, ..Results::default() },
    };
    if options.report_only {
        print!("{}", report::markdown(&results, None));
    } else {
        let tools = options.tools()?;
        // The peers listen on every address.
        restamp_testkit::isolate(&["prometheus"]);
        let bench = Bench { options, tools, fills: out.join("fills"), logs: out.join("logs") };
        measure(&bench, &mut results, &out)?;
    }
    report::save(&results, &out)?;
    if write_doc { report::write_doc(&results) } else { Ok(()) }
}

/// A section that fails costs only its own figures.
fn measure(bench: &Bench, results: &mut Results, out: &Path) -> Result<()> {
    _ = fs::remove_dir_all(&bench.logs);
    fs::create_dir_all(&bench.logs)?;
    fs::create_dir_all(&bench.fills)?;
    if !bench.options.reuse {
        for size in bench.options.sections().iter().filter_map(|section| section.size()) {
            size.discard_fills(&bench.fills)?;
        }
    }
    results.setting.extend(machine::describe(bench)?);

    let mut failed = Vec::new();
    for &section in bench.options.sections() {
        progress(&format!("== {}", section.id()));
        let (started, ticks) = (Instant::now(), Ticks::now()?);
        // One thread, so that no timing includes a hand-over between the client's own threads.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match runtime.block_on(section.run(bench)) {
            Ok(series) => {
                let run = Run {
                    date: jiff::Timestamp::now().strftime("%F").to_string(),
                    seconds: started.elapsed().as_secs(),
                    foreign_cpu: Ticks::now()?.foreign_share_since(&ticks),
                };
                results.runs.insert(section.id(), run);
                results.series.update(series);
                report::save(results, out)?;
                print!("{}", report::markdown(results, Some(section)));
            }
            Err(error) => {
                progress(&format!("{} failed: {error}", section.id()));
                failed.push(section.id());
            }
        }
    }
    progress(&format!("report.md and results.json are in {}", out.display()));
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

fn progress(message: &str) {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("[{:4.0} s] {message}", STARTED.elapsed().as_secs_f64());
}
