//! `restamp release`: end one workload's wait, or go on past a halt.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use jiff::Timestamp;

use super::Brake;
use crate::{
    cli::{
        bulletins::Bulletins,
        halts::{self, Statuses},
        output::{self, Tone, counted},
        scope::{Cluster, Scope},
        survey::{Catalog, Presence, Survey},
        target::{Subject, Target},
    },
    model::{
        Name,
        change::{
            brake::{Entry, Order},
            ledger::Stored,
            status::{Status, WaitReason, Waiting},
        },
        text::listed,
        workload::Workload,
    },
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "A release ends a wait for a window, an interval, a canary, a wave or a \
halt. It acts on a change that was only announced, and takes a workload that was rolled back to the present config. It does \
not lift a pause or a hold.

Examples:
  restamp release -n shop deploy/web           roll this workload now
  restamp release -n shop configmap/settings   let this source's present values through
  restamp release -A --halted                  go on with every halted change")]
pub struct Args {
    /// A workload that waits, or a source whose present values are to go to all its readers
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
        Some(target @ Target::Workload(..)) => {
            let workload = survey.pick(&workloads, target)?;
            of_workload(workload, Bulletins::read(&survey).await.status(workload))?
        }
        source => of_changes(&survey, &workloads, source.as_ref()).await?,
    };
    Brake::find(&survey, &args.cluster).await?.write(entries).await?;
    output::print_with(&Tone::Plain.line(done), &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

fn of_workload(workload: &Workload, status: Status) -> Result<(Entries, String)> {
    use WaitReason::{
        BadSetting, CannotMove, CannotStart, Hold, MissingSource, Paused, QuietPeriod, Reloading,
    };
    let subject = Subject::from(&workload.id);
    match status.waiting {
        None => Err(format!(
            "{subject} waits for nothing; to restart it anyway, use `kubectl rollout restart`"
        )
        .into()),
        Some(Waiting {
            reason:
                BadSetting | CannotMove | CannotStart | Hold | MissingSource | Paused | QuietPeriod
                | Reloading,
            message,
            ..
        }) => Err(format!("a release would not move {subject}: {message}").into()),
        Some(Waiting { reason, since, .. }) => {
            let entry = (Entry::ReleaseWorkload(&workload.id).key(), Some(since.to_string()));
            Ok(([entry].into(), format!("Released {subject} from its wait ({}).", reason.as_str())))
        }
    }
}

/// What to let through, and whom that frees.
#[derive(Default)]
struct Selected {
    /// The keys of the entries.
    releases: BTreeSet<String>,
    /// The changes, in words.
    names: BTreeSet<String>,
    waiting: usize,
}

/// Releases the present values of one source, or with `None` the halted values of all.
async fn of_changes(
    survey: &Survey,
    workloads: &[Workload],
    source: Option<&Target>,
) -> Result<(Entries, String)> {
    let halts = halts::read(survey, workloads).await?;
    let mut selected = Selected::default();
    for halt in halts.iter().filter(|halt| source.is_none_or(|source| halt.touches(source))) {
        match halt.version {
            Some(version) => {
                let entry = Entry::Source(Order::Release, &halt.namespace, &halt.source, version);
                selected.releases.insert(entry.key());
            }
            None => {
                selected.releases.extend(halt.ids.iter().map(|id| Entry::ReleaseChange(*id).key()))
            }
        }
        selected.names.insert(halt.what());
        selected.waiting += halt.waiting.len();
    }
    if let Some(Target::Source(id)) = source {
        let (name, catalog) = (id.to_string(), Catalog::read_quietly(survey).await?);
        let mut namespaces = BTreeSet::new();
        namespaces.extend(workloads.iter().filter(|w| w.may_read(id)).map(|w| &w.id.namespace));
        let mut covered = BTreeSet::new();
        for namespace in namespaces {
            if let Presence::Exists(entry) = catalog.find(namespace, id) {
                selected
                    .releases
                    .insert(Entry::Source(Order::Release, namespace, &name, entry.version).key());
                covered.insert(namespace);
            }
        }
        // Somebody who may not list the source can still release the values that workloads wait on.
        for wait in Statuses::of(workloads).waits(&[WaitReason::Canary, WaitReason::Wave]) {
            if wait.source.eq_ignore_ascii_case(&name) {
                let ids = wait.ids.iter().filter(|_| !covered.contains(wait.namespace));
                selected.releases.extend(ids.map(|id| Entry::ReleaseChange(*id).key()));
                selected.waiting += 1;
            }
        }
        if selected.names.is_empty() && !selected.releases.is_empty() {
            selected.names.insert(format!("{name} from its trials and waves"));
        }
    }
    // A rollback sticks whatever becomes of the halt, so each workload that had one needs a release of its own.
    let mut entries = Entries::new();
    for workload in workloads {
        let Stored::Ledger(ledger) = Stored::parse(workload.annotations.ledger.as_deref()) else {
            continue;
        };
        let waiting = Status::parse(workload.annotations.status.as_deref())
            .waiting
            .filter(|waiting| waiting.reason == WaitReason::RolledBack);
        let is_halted = |name: &Name| {
            halts.iter().any(|halt| halt.namespace == workload.id.namespace && halt.source == *name)
        };
        let is_meant = |name: &&Name| {
            source.map_or_else(|| is_halted(name), |source| source.to_string() == **name)
        };
        if let Some((waiting, source)) = waiting.zip(ledger.past().declined.keys().find(is_meant)) {
            entries.insert(
                Entry::ReleaseWorkload(&workload.id).key(),
                Some(waiting.since.to_string()),
            );
            selected.names.insert(format!("the rollback of {source}"));
            selected.waiting += 1;
        }
    }
    if selected.releases.is_empty() && entries.is_empty() {
        let what = source.map_or("no change".into(), |source| format!("no change to {source}"));
        return Err(format!("{what} is halted {}", survey.place()).into());
    }
    let now = format!("{:.3}", Timestamp::now());
    let waiting = counted(selected.waiting, "waiting workload");
    let done = format!("Released {}, for {waiting}.", listed(selected.names));
    entries.extend(selected.releases.into_iter().map(|key| (key, Some(now.clone()))));
    Ok((entries, done))
}
