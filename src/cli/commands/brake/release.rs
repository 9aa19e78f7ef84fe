//! `restamp release`: end one workload's wait, or go on past a halt.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use jiff::Timestamp;

use super::Brake;
use crate::{
    cli::{
        installation::Home,
        output::{self, Tone, counted},
        scope::{Cluster, Scope},
        target::{Subject, Target},
    },
    model::{
        brake::Entry,
        digest::Tag,
        source_id::SourceId,
        status::{Status, WaitReason, Waiting},
        text::listed,
        workload::Workload,
    },
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "A release ends a wait for a window, an interval, a canary or a halt, and \
acts on a change that was only announced. It does not lift a pause or a hold.

Examples:
  restamp release -n shop deploy/web           roll this workload now
  restamp release -n shop configmap/settings   go on with this source's halted change
  restamp release -A --halted                  go on with every halted change")]
pub struct Args {
    /// A workload that waits, or the source of a halted change
    #[arg(value_name = "KIND/NAME", num_args = 0..=2, required_unless_present = "halted",
        conflicts_with_all = ["halted", "selector"])]
    object: Vec<String>,
    /// Every halted change
    #[arg(long)]
    halted: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    home: Home,
}

type Entries = BTreeMap<String, Option<String>>;

pub async fn run(args: Args) -> Result {
    let survey = args.scope.survey(&args.cluster).await?;
    let target = (!args.halted).then(|| Target::parse(&args.object, &survey.kinds)).transpose()?;
    if matches!(target, Some(Target::Workload(..))) && survey.namespace.is_none() {
        return Err("a workload is in one namespace; give -n NAMESPACE in place of -A".into());
    }
    let workloads = survey.workloads().await?;
    let (entries, done) = match &target {
        Some(target @ Target::Workload(..)) => of_workload(survey.pick(&workloads, target)?)?,
        Some(Target::Source(id)) => of_changes(&workloads, Some(id), &survey.place())?,
        None => of_changes(&workloads, None, &survey.place())?,
    };
    Brake::find(&survey, &args.cluster, &args.home).await?.write(entries).await?;
    output::print_with(&Tone::Plain.line(done), &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

fn of_workload(workload: &Workload) -> Result<(Entries, String)> {
    use WaitReason::{BadSetting, CannotMove, Hold, MissingSource, Paused, Reloading};
    let subject = Subject::from(&workload.id);
    match Status::parse(workload.records.status.as_deref()).waiting {
        None => Err(format!(
            "{subject} waits for nothing; to restart it anyway, use `kubectl rollout restart`"
        )
        .into()),
        Some(Waiting {
            reason: BadSetting | CannotMove | Hold | MissingSource | Paused | Reloading,
            message,
            ..
        }) => Err(format!("a release would not move {subject}: {message}").into()),
        Some(Waiting { reason, since, .. }) => {
            let entry = (Entry::ReleaseWorkload(&workload.id).key(), Some(since.to_string()));
            Ok(([entry].into(), format!("Released {subject} from its wait ({}).", reason.as_str())))
        }
    }
}

/// With a source, also ends the wait for its canaries.
fn of_changes(
    workloads: &[Workload],
    source: Option<&SourceId>,
    place: &str,
) -> Result<(Entries, String)> {
    let statuses: Vec<Status> =
        workloads.iter().map(|w| Status::parse(w.records.status.as_deref())).collect();
    let is_meant = |waiting: &&Waiting| match source.map(SourceId::to_string) {
        None => waiting.reason == WaitReason::Halted,
        Some(source) => {
            matches!(waiting.reason, WaitReason::Halted | WaitReason::Canary)
                && waiting.message.split([' ', ',']).any(|word| word == source)
        }
    };
    let waits: Vec<&Waiting> =
        statuses.iter().filter_map(|status| status.waiting.as_ref()).filter(is_meant).collect();
    let named: BTreeSet<Tag> = waits.iter().filter_map(|waiting| waiting.change).collect();
    if named.is_empty() {
        let what = source.map_or("no change".into(), |source| format!("no change to {source}"));
        return Err(format!("{what} is halted {place}").into());
    }
    // A status names one id, and an edit of several keys has several, which were tried together.
    let tries = statuses.iter().filter_map(|status| status.last.as_ref());
    let tries: Vec<_> =
        tries.filter(|last| last.changes.iter().any(|id| named.contains(id))).collect();
    let ids = named.iter().chain(tries.iter().flat_map(|last| &last.changes));
    let now = format!("{:.0}", Timestamp::now());
    let entries = ids.map(|id| (Entry::ReleaseChange(*id).key(), Some(now.clone()))).collect();

    let causes: BTreeSet<&str> = tries.iter().map(|last| last.cause.as_str()).collect();
    let what = if causes.is_empty() { "the change".into() } else { listed(causes) };
    Ok((entries, format!("Released {what}, for {}.", counted(waits.len(), "waiting workload"))))
}
