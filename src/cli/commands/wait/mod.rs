//! `restamp wait`: a pipeline's gate on the config changes that it has just applied.

mod gate;
mod progress;
mod verdict;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use futures::future::try_join_all;
use jiff::SignedDuration;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

use self::{
    gate::{Gate, Wanted},
    verdict::Verdict,
};
use crate::{
    cli::{
        commands::status::Row,
        halts::{self, Halt},
        manifests::{Loader, Role},
        output::{Output, Report, Tone, counted},
        scope::{Cluster, Scope},
        states::POLL,
        survey::Survey,
        target::Target,
    },
    model::{Name, settings::values, source_id::SourceId},
    ops::Result,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 once every change made before the call has reached every pod, \
and one has soaked; \
1 on a failure, a halt, a wait that only a person can end, or the timeout; 2 on an error.

Examples:
  restamp wait -f deploy/                    after `kubectl apply -f deploy/`
  restamp wait cm/settings --timeout 30m     for all its readers
  restamp wait -n shop                       for a whole namespace"
)]
pub struct Args {
    /// Workloads, and sources whose readers to wait for [default: every workload]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<String>,
    /// The workloads and sources of these manifests: a file, a directory, or -; may be repeated
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["objects", "all_namespaces"])]
    filename: Vec<PathBuf>,
    /// Read the directories within directories
    #[arg(short = 'R', long)]
    recursive: bool,
    /// How long to wait
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = values::duration)]
    timeout: SignedDuration,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    Delivered,
    Failed,
    TimedOut,
}

#[derive(Serialize)]
struct Answer {
    outcome: Outcome,
    halts: Vec<Halt>,
    /// How many workloads hold the present config.
    delivered: usize,
    /// The others.
    workloads: Vec<Row>,
}

pub async fn run(args: Args) -> Result {
    let deadline = Instant::now() + args.timeout.unsigned_abs();
    let survey = args.scope.survey(&args.cluster).await?;
    let mut gates = if args.filename.is_empty() {
        let wanted = match Target::parse_all(&args.objects, &survey.kinds)? {
            targets if targets.is_empty() => Wanted::All,
            targets => Wanted::Named(targets),
        };
        vec![Gate::open(survey, wanted, &args.cluster).await?]
    } else {
        of_files(&survey, &args).await?
    };
    Gate::require_some(&gates)?;

    // The API server may be away for a moment, so an error counts only if it lasts.
    let mut error = None;
    let outcome = timeout_at(deadline, async {
        loop {
            error = try_join_all(gates.iter_mut().map(Gate::look)).await.err();
            match gates.iter().map(Gate::verdict).max() {
                Some(Verdict::Failed) => return Outcome::Failed,
                Some(Verdict::Pending) => sleep(POLL).await,
                Some(Verdict::Delivered) | None => return Outcome::Delivered,
            }
        }
    });
    let outcome = outcome.await.unwrap_or(Outcome::TimedOut);
    if let Some(error) = error.filter(|_| outcome == Outcome::TimedOut) {
        return Err(error);
    }

    let mut answer = Answer { outcome, halts: Vec::new(), delivered: 0, workloads: Vec::new() };
    let mut warnings = Vec::new();
    for gate in &gates {
        answer.delivered += gate.delivered;
        answer.workloads.extend(gate.rows().cloned());
        answer.halts.extend(gate.halts().await?);
        warnings.extend(gate.survey.finish());
    }
    args.output.format.emit(&answer, &warnings)?;
    Ok(ExitCode::from(u8::from(outcome != Outcome::Delivered)))
}

/// A gate for each namespace of the manifests, so that rights in those namespaces are enough.
async fn of_files(survey: &Survey, args: &Args) -> Result<Vec<Gate>> {
    let namespace = survey.namespace.as_deref().unwrap_or_default();
    let loader = Loader::new(&survey.kinds, namespace, args.recursive);
    let manifests = loader.read_some(&args.filename)?;
    if !manifests.doubts.is_empty() {
        return Err(manifests.doubts.join("; ").into());
    }
    let mut spaces: BTreeMap<&Name, Vec<Target>> = BTreeMap::new();
    for ((subject, _), manifest) in &manifests.objects {
        let target = match &manifest.role {
            Role::Namespace => continue,
            Role::Source(kind) => Target::Source(SourceId::new(*kind, &subject.name)),
            Role::Workload(kind) => Target::Workload(kind.clone(), subject.name.clone()),
            Role::Generator(generator) => {
                return Err(format!(
                    "{}: {subject} is acted on by its controller, so its change may not have been made yet; \
                     wait for that controller, then name the namespace or what the {} writes",
                    manifest.origin, generator.kind
                )
                .into());
            }
        };
        spaces.entry(&subject.namespace).or_default().push(target);
    }
    let open = async |(namespace, targets): (&Name, Vec<Target>)| {
        let mut survey = args.cluster.survey(Some(namespace.clone())).await?;
        survey.selector = args.scope.selector.clone();
        Gate::open(survey, Wanted::Applied(targets), &args.cluster).await
    };
    try_join_all(spaces.into_iter().map(open)).await
}

impl Report for Answer {
    fn text(&self, is_wide: bool) -> String {
        let (delivered, open) = (self.delivered, self.workloads.len());
        let all = counted(delivered + open, "workload");
        let summary = match self.outcome {
            Outcome::Delivered => {
                return Tone::Good.line(format!("The present config has reached {all}."));
            }
            Outcome::Failed => format!(
                "Stopped: the present config has reached {delivered} of {all}, and needs a person."
            ),
            Outcome::TimedOut => format!(
                "Timed out: the present config is known to have reached {delivered} of {all}."
            ),
        };
        let mut table = Row::table(true, is_wide);
        self.workloads.iter().for_each(|row| table.row(row.below(&self.halts).cells(is_wide)));
        format!(
            "{}{}\n{}",
            halts::text(&self.halts, is_wide),
            table.render(),
            Tone::Bad.line(summary)
        )
    }
}
