//! `restamp status`: which workloads are current, and which wait.

mod row;
mod watch;

use std::process::ExitCode;

use serde::Serialize;

pub use self::row::{Row, State, last_action, next_change};
use crate::{
    cli::{
        output::{Output, Report, Tone, counted},
        program,
        scope::{Cluster, Scope},
        target::Target,
        tracking::TrackingView,
    },
    model::workload::Workload,
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp status -A                  every tracked workload
  restamp status -n shop -o wide     with exact times, and the cause of each last action
  restamp status -l app=web --watch  then a line for each change")]
pub struct Args {
    /// Only this workload, such as deploy/web
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    workload: Vec<String>,
    /// Go on, and print each workload again when its state changes
    #[arg(short, long)]
    watch: bool,
    /// Also list the workloads that are not tracked, and why
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

/// Which rows are wanted.
struct Filter {
    only: Option<Target>,
    has_untracked: bool,
}

impl Filter {
    fn row(&self, workload: &Workload, view: &TrackingView) -> Option<Row> {
        let is_it = |only: &Target| only.is(&workload.id);
        self.only.as_ref().is_none_or(is_it).then(|| Row::new(workload, view.judge(workload).0))
    }

    fn shows(&self, row: &Row) -> bool {
        self.has_untracked || self.only.is_some() || row.state != State::Untracked
    }
}

#[derive(Serialize)]
struct Listing {
    workloads: Vec<Row>,
    untracked: usize,
    #[serde(skip)]
    has_namespaces: bool,
    #[serde(skip)]
    place: String,
}

pub async fn run(args: Args) -> Result {
    let survey = args.scope.survey(&args.cluster).await?;
    let only = (!args.workload.is_empty()).then(|| Target::parse(&args.workload, &survey.kinds));
    let filter = Filter { only: only.transpose()?, has_untracked: args.all };
    if let Some(Target::Source(id)) = &filter.only {
        return Err(format!("{id} is not a workload; try `{} explain {id}`", program()).into());
    }
    let view = TrackingView::read(&survey, args.cluster.name.as_deref());
    if args.watch {
        let view = view.await?;
        return watch::run(&survey, view, &filter, args.output.format).await;
    }

    let (workloads, view) = tokio::try_join!(survey.workloads(), view)?;
    if let Some(target) = &filter.only {
        survey.pick(&workloads, target)?;
    }
    let mut rows: Vec<Row> = workloads.iter().filter_map(|w| filter.row(w, &view)).collect();
    let untracked = rows.iter().filter(|row| row.state == State::Untracked).count();
    rows.retain(|row| filter.shows(row));
    let (warnings, place) = (survey.finish(), survey.place());
    let has_namespaces = survey.namespace.is_none();
    args.output
        .format
        .emit(&Listing { workloads: rows, untracked, has_namespaces, place }, &warnings)?;
    Ok(ExitCode::SUCCESS)
}

impl Report for Listing {
    fn text(&self, is_wide: bool) -> String {
        if self.workloads.is_empty() {
            let hint = match self.untracked {
                0 => String::new(),
                count => format!(" Add --all to see why, for {}.", counted(count, "workload")),
            };
            return Tone::Plain.line(format!("Nothing is tracked {}.{hint}", self.place));
        }
        let mut table = Row::table(self.has_namespaces, is_wide);
        self.workloads.iter().for_each(|row| table.row(row.cells(is_wide)));
        table.render()
    }
}
