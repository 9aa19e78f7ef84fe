//! `restamp status`: which workloads are current, and which wait.

mod row;
mod watch;

use std::process::ExitCode;

use serde::Serialize;

pub use self::row::{Row, last_action, next_change};
use crate::{
    cli::{
        halts::{self, Halt},
        installation::Home,
        output::{Output, Report, Tone, counted},
        program,
        scope::{Cluster, Scope},
        states::States,
        survey::Survey,
        target::Target,
    },
    model::workload::Workload,
    ops::Result,
    rules::state::State,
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
    #[command(flatten)]
    home: Home,
}

/// Which rows are wanted.
struct Filter {
    only: Option<Target>,
    has_untracked: bool,
}

impl Filter {
    fn row(&self, workload: &Workload, states: &States) -> Option<Row> {
        let is_it = |only: &Target| only.is(&workload.id);
        self.only.as_ref().is_none_or(is_it).then(|| Row::new(workload, states))
    }

    fn shows(&self, row: &Row) -> bool {
        self.has_untracked || self.only.is_some() || row.state() != State::Untracked
    }

    /// The halts that touch the wanted workloads.
    async fn halts(&self, survey: &Survey, workloads: &[Workload]) -> Result<Vec<Halt>> {
        let mut halts = halts::read(survey, workloads).await?;
        if let Some(only) = &self.only {
            halts.retain(|halt| halt.touches(only));
        }
        Ok(halts)
    }
}

#[derive(Serialize)]
struct Listing {
    halts: Vec<Halt>,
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
    let states = States::read(&survey, &args.cluster, &args.home);
    if args.watch {
        return watch::run(&survey, states.await?, &filter, args.output.format).await;
    }

    let (workloads, states) = tokio::try_join!(survey.workloads(), states)?;
    if let Some(target) = &filter.only {
        survey.pick(&workloads, target)?;
    }
    let states = states.with_pods(&survey, &workloads).await?;
    let halts = filter.halts(&survey, &workloads).await?;
    let mut rows: Vec<Row> = workloads.iter().filter_map(|w| filter.row(w, &states)).collect();
    let untracked = rows.iter().filter(|row| row.state() == State::Untracked).count();
    rows.retain(|row| filter.shows(row));
    let has_namespaces = survey.namespace.is_none();
    let listing =
        Listing { halts, workloads: rows, untracked, has_namespaces, place: survey.place() };
    args.output.format.emit(&listing, &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

impl Report for Listing {
    fn text(&self, is_wide: bool) -> String {
        halts::text(&self.halts, is_wide) + &self.table(is_wide)
    }
}

impl Listing {
    fn table(&self, is_wide: bool) -> String {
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
