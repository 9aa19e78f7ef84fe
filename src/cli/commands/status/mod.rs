//! `restamp status`: which workloads are current, and which wait.

mod row;
mod watch;

use std::{collections::BTreeMap, process::ExitCode};

use serde::Serialize;

pub use self::row::{Row, last_action, next_change};
use crate::{
    cli::{
        halts::{self, Halt},
        output::{Cell, Format, Report, Table, Tone, counted},
        program,
        scope::{Cluster, Scope},
        states::States,
        survey::Survey,
        target::{Subject, Target},
    },
    model::{text::listed, workload::Workload},
    ops::Result,
    rules::state::State,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp status -A                  every tracked workload
  restamp status -n shop -o wide     with exact times, and the cause of each last action
  restamp status -l app=web --watch  then a line for each change")]
pub struct Args {
    /// Only these workloads, such as deploy/web
    #[arg(value_name = "KIND/NAME")]
    workloads: Vec<String>,
    /// Go on, and print each workload again when its state changes
    #[arg(short, long)]
    watch: bool,
    /// Also list the workloads that are not tracked, and why
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    /// The form of the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: StatusFormat,
    /// Print the rows of the table, and nothing else
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum StatusFormat {
    Text,
    Wide,
    Json,
    Yaml,
    Name,
}

/// How rows are printed.
#[derive(Clone, Copy, Default)]
struct Layout {
    is_names: bool,
    has_headers: bool,
    has_namespaces: bool,
}

impl Layout {
    fn table(self, is_wide: bool) -> Table {
        let table =
            if self.is_names { Table::default() } else { Row::table(self.has_namespaces, is_wide) };
        if self.has_headers { table } else { table.without_headings() }
    }

    fn cells(self, row: &Row, is_wide: bool) -> Vec<Cell> {
        if self.is_names { vec![row.full_name.as_str().into()] } else { row.cells(is_wide).into() }
    }
}

/// Which rows are wanted.
struct Filter {
    /// Empty for all.
    only: Vec<Target>,
    has_untracked: bool,
}

impl Filter {
    fn row(&self, workload: &Workload, states: &States) -> Option<Row> {
        self.wants(workload).then(|| Row::new(workload, states))
    }

    fn wants(&self, workload: &Workload) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only.is(&workload.id))
    }

    fn shows(&self, row: &Row) -> bool {
        self.has_untracked || !self.only.is_empty() || row.state() != State::Untracked
    }

    /// The halts that touch the wanted workloads.
    async fn halts(&self, survey: &Survey, workloads: &[Workload]) -> Result<Vec<Halt>> {
        let mut halts = halts::read(survey, workloads).await?;
        halts
            .retain(|halt| self.only.is_empty() || self.only.iter().any(|only| halt.touches(only)));
        Ok(halts)
    }
}

#[derive(Serialize)]
struct Listing {
    halts: Vec<Halt>,
    workloads: Vec<Row>,
    untracked: usize,
    #[serde(skip)]
    layout: Layout,
    #[serde(skip)]
    place: String,
}

pub async fn run(args: Args) -> Result {
    let survey = args.scope.survey(&args.cluster).await?;
    let only = Target::parse_all(&args.workloads, &survey.kinds)?;
    let filter = Filter { only, has_untracked: args.all };
    let is_names = args.output == StatusFormat::Name;
    let layout = Layout {
        is_names,
        has_headers: !(args.no_headers || is_names),
        has_namespaces: survey.namespace.is_none(),
    };
    let format = match args.output {
        StatusFormat::Text | StatusFormat::Name => Format::Text,
        StatusFormat::Wide => Format::Wide,
        StatusFormat::Json => Format::Json,
        StatusFormat::Yaml => Format::Yaml,
    };
    if let Some(id) = filter.only.iter().find(|target| matches!(target, Target::Source(_))) {
        return Err(format!("{id} is not a workload; try `{} explain {id}`", program()).into());
    }
    let (states, workloads) = States::read(&survey, &args.cluster, |w| filter.wants(w)).await?;
    if args.watch {
        return watch::run(&survey, states, &filter, format, layout).await;
    }

    for target in &filter.only {
        survey.pick(&workloads, target)?;
    }
    let states = states.with_pods(&survey, &workloads).await?;
    let halts = filter.halts(&survey, &workloads).await?;
    let mut rows: Vec<Row> = workloads.iter().filter_map(|w| filter.row(w, &states)).collect();
    let untracked = rows.iter().filter(|row| row.state() == State::Untracked).count();
    rows.retain(|row| filter.shows(row));
    let listing = Listing { halts, workloads: rows, untracked, layout, place: survey.place() };
    format.emit(&listing, &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

impl Report for Listing {
    fn text(&self, is_wide: bool) -> String {
        if !self.layout.has_headers {
            return self.table(is_wide);
        }
        halts::text(&self.halts, is_wide) + &self.table(is_wide) + &self.unprotected()
    }
}

impl Listing {
    fn table(&self, is_wide: bool) -> String {
        if self.workloads.is_empty() && self.layout.has_headers {
            let hint = match self.untracked {
                0 => String::new(),
                count => format!(" Add --all to see why, for {}.", counted(count, "workload")),
            };
            return Tone::Plain.line(format!("Nothing is tracked {}.{hint}", self.place));
        }
        let mut table = self.layout.table(is_wide);
        let halts = if self.layout.has_headers { &self.halts[..] } else { &[] };
        for row in &self.workloads {
            table.row(self.layout.cells(&row.below(halts), is_wide));
        }
        table.render()
    }

    /// One line for each reason why nothing protects some workloads.
    fn unprotected(&self) -> String {
        let bare = self.workloads.iter().filter(|row| row.protection.as_deref() == Some(&[]));
        let mut by_reason: BTreeMap<&str, Vec<&Subject>> = BTreeMap::new();
        for row in bare {
            by_reason.entry(row.no_first_pod.unwrap_or_default()).or_default().push(&row.subject);
        }
        let lines = by_reason.into_iter().map(|(why, names)| {
            Tone::Faint.line(format!("No pins and no first pod for {}: {why}.", listed(names)))
        });
        let lines: String = lines.collect();
        if lines.is_empty() { lines } else { format!("\n{lines}") }
    }
}
