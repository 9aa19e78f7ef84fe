//! `restamp rollback`: returns workloads to their previous pinned config, and leaves their images alone.

mod revisions;
mod write;

use std::process::ExitCode;

use futures::{StreamExt, stream};
use serde::Serialize;

use self::{revisions::Revisions, write::Restored};
use crate::{
    cli::{
        commands::brake::Brake,
        output::{Output, Report, Table, Tone, counted},
        program, records,
        scope::{Cluster, Within},
        survey::{Found, Survey},
        target::{Subject, Target},
    },
    model::{
        change::{
            config_change::{ANY_KEY, ConfigChange},
            ledger::Stored,
            status::Status,
        },
        source::copy::keys_read,
        source_id::SourceId,
        text::listed,
        workload::Workload,
    },
    ops::Result,
};

const WRITES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "It changes only the pins on the pod template, at once and whatever the holds and \
windows. Given a source, it first halts its latest change for every reader. The rollback sticks until that key changes again, or `restamp release`. Exit status: 0, or 1 \
if some workload could not be rolled back, or 2 on an error.

Examples:
  restamp rollback -n shop deploy/web                     its config before its last change
  restamp rollback -n shop configmap/settings --dry-run   every reader that took the latest change"
)]
pub struct Args {
    /// A pinned workload, or a ConfigMap or Secret that pinned workloads read
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    /// Write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    is_dry_run: bool,
    rolled_back: Vec<Done>,
    not_rolled_back: Vec<Refused>,
    /// Readers of the source that have yet to take its latest change.
    behind: usize,
}

#[derive(Serialize)]
struct Done {
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    restored: Restored,
}

#[derive(Serialize)]
struct Refused {
    #[serde(flatten)]
    subject: Subject,
    why: String,
}

pub async fn run(args: Args) -> Result {
    let target = Target::parse(&args.object, &args.cluster.kinds()?)?;
    let (survey, _) = args.within.survey(&args.cluster).await?;
    let (workloads, revisions) = tokio::try_join!(survey.workloads(), Revisions::read(&survey))?;
    let mut summary = Summary { is_dry_run: args.dry_run, ..Summary::default() };
    let (chosen, source) = match &target {
        Target::Workload(..) => (vec![survey.pick(&workloads, &target)?], None),
        Target::Source(source) => {
            let change = latest_change(&survey, source).await?;
            let readers = workloads
                .iter()
                .filter_map(|workload| Some((workload, has_taken(workload, source, &change)?)));
            let (took, behind): (Vec<_>, Vec<_>) = readers.partition(|(_, has_taken)| *has_taken);
            if took.is_empty() && behind.is_empty() {
                return Err(format!(
                    "no workload holds the latest change to {source}, or is to take it"
                )
                .into());
            }
            if !args.dry_run {
                Brake::halt(&survey, &args.cluster, &change).await?;
            }
            summary.behind = behind.len();
            (took.into_iter().map(|(workload, _)| workload).collect(), Some(source))
        }
    };
    let roll_back = async |workload: &&Workload| {
        (
            Subject::from(&workload.id),
            write::roll_back(&survey.api, workload, &revisions.of(workload), source, args.dry_run)
                .await,
        )
    };
    let mut results = stream::iter(&chosen).map(roll_back).buffered(WRITES_AT_ONCE);
    while let Some((subject, result)) = results.next().await {
        match result {
            Ok(restored) => summary.rolled_back.push(Done { subject, restored }),
            Err(why) => summary.not_rolled_back.push(Refused { subject, why }),
        }
    }
    args.output.format.emit(&summary, &survey.finish())?;
    Ok(ExitCode::from(u8::from(!summary.not_rolled_back.is_empty())))
}

async fn latest_change(survey: &Survey, source: &SourceId) -> Result<ConfigChange> {
    let name = source.to_string();
    let Found::Present(records) =
        records::read(survey, |record| record.spec.source == name).await?
    else {
        return Err(
            "cannot read ConfigChanges, which say who took a change; name each workload instead"
                .into(),
        );
    };
    let latest = records
        .into_iter()
        .next()
        .ok_or(format!("no change to {source} is recorded {}", survey.place()))?;
    if latest.status.values.iter().all(|value| value.superseded) {
        return Err(format!("{source} has changed again, and no workload has taken that yet; to keep it so, run `{} pause`", program()).into());
    }
    Ok(latest)
}

/// `None` if the change is nothing to this workload, or it has been rolled back from it.
fn has_taken(workload: &Workload, source: &SourceId, change: &ConfigChange) -> Option<bool> {
    let Stored::Ledger(ledger) = Stored::parse(workload.annotations.ledger.as_deref()) else {
        return None;
    };
    let (read, past) = (keys_read(&workload.references, source), ledger.past());
    let is_reader = workload.references.iter().any(|reference| reference.source == *source)
        && change.spec.keys.iter().any(|key| key == ANY_KEY || read.contains(key));
    // An undo leaves a ledger that has seen the change, and whose pods lack it.
    let mut held =
        change.status.values.iter().filter_map(|value| ledger.holds(&change.spec.source, value.id));
    let is_lacking = held.clone().next().is_some() && !held.any(|is_held| is_held);
    let was_waiting = Status::parse(workload.annotations.status.as_deref()).waiting.is_some();
    (is_reader && !past.declined.contains_key(&change.spec.source))
        .then_some(past.seen >= change.spec.source_version && !(is_lacking && was_waiting))
}

impl Report for Summary {
    fn text(&self, _: bool) -> String {
        let mut text = String::new();
        if !self.rolled_back.is_empty() {
            let verb = if self.is_dry_run { "Would roll back" } else { "Rolled back" };
            let mut table = Table::default().indented();
            for Done { subject, restored } in &self.rolled_back {
                let mut what = listed(
                    restored.pins.iter().map(|(source, copy)| format!("{source} to {copy}")),
                );
                if !restored.live.is_empty() {
                    what += &format!(
                        "; it is not pinned to {}, and reads the present content",
                        listed(&restored.live)
                    );
                }
                table.row([subject.to_string().into(), what.into()]);
            }
            text += &Tone::Plain
                .line(format!("{verb} {}:", counted(self.rolled_back.len(), "workload")));
            text += &table.render();
        }
        if !self.not_rolled_back.is_empty() {
            let mut table = Table::default().indented();
            for Refused { subject, why } in &self.not_rolled_back {
                table.row([subject.to_string().into(), why.as_str().into()]);
            }
            text += &(Tone::Bad.line("Cannot roll back:") + &table.render());
        }
        if self.behind > 0 {
            let behind = counted(self.behind, "reader");
            let verb = if self.is_dry_run { "would be" } else { "is" };
            text += &Tone::Plain.line(format!("The change {verb} halted for {behind} more."));
        }
        if !self.rolled_back.is_empty() {
            text += &Tone::Warning.line("The source, and Git, still have the bad value, and the next release takes it again. Fix or revert it there.");
        }
        text
    }
}
