//! `restamp history`: the recorded changes to a source, or to what a workload reads.

mod diff;
mod text;
mod workload;

use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::{
        output::Output,
        records::{self, DEFINITION},
        scope::{Cluster, Within},
        survey::{Found, Survey},
        target::Target,
    },
    model::{
        Name,
        change::{
            config_change::{ConfigChange, INSTALL_CRD, Intervention, Phase, Reader, Tally},
            status::Status,
        },
    },
    ops::Result,
};

#[derive(clap::Args)]
#[command(
    after_help = "It names keys, and shows a ConfigMap's values only under --diff, and a Secret's never. The last 10 changes of a source \
are kept for 30 days.

Examples:
  restamp history configmap/settings -n shop   who changed it, and how that went for each reader
  restamp history deploy/web -n shop           the changes that it was given, or waits for"
)]
pub struct Args {
    /// A workload, a ConfigMap or a Secret
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    /// Show how a pinned ConfigMap's values differed, from its copies
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Serialize)]
struct History {
    namespace: Name,
    /// `kind/name`.
    object: String,
    /// A workload's own.
    #[serde(flatten)]
    status: Option<Status>,
    /// Newest first.
    changes: Vec<Change>,
}

/// One ConfigChange, less what only the controller needs.
#[derive(Serialize)]
struct Change {
    record: Name,
    source: Name,
    keys: Vec<Name>,
    time: Timestamp,
    manager: Option<Name>,
    phase: Phase,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Name>,
    counts: Tally,
    /// For a source, those that the record lists. For a workload, itself if its outcome is known.
    readers: Vec<Reader>,
    interventions: Vec<Intervention>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diff: Vec<diff::KeyDiff>,
}

impl From<ConfigChange> for Change {
    fn from(ConfigChange { metadata, spec, status }: ConfigChange) -> Self {
        let mut readers = status.readers;
        for reader in &mut readers {
            reader.values.clear();
        }
        Self {
            record: metadata.name,
            source: spec.source,
            keys: spec.keys,
            time: spec.time,
            manager: (!spec.manager.is_empty()).then_some(spec.manager),
            phase: status.phase,
            message: status.message,
            group: status.group,
            counts: status.counts,
            readers,
            interventions: status.interventions,
            diff: Vec::new(),
        }
    }
}

pub async fn run(args: Args) -> Result {
    let target = Target::parse(&args.object, &args.cluster.kinds()?)?;
    let (survey, namespace) = args.within.survey(&args.cluster).await?;
    let object = target.to_string();
    let mut records = read(&survey).await?;
    let mut diffs =
        if args.diff { diff::read(&survey, &records).await? } else { Default::default() };
    let mut status = None;
    match &target {
        Target::Source(_) => {
            records.retain(|record| record.spec.source.eq_ignore_ascii_case(&object));
        }
        Target::Workload(..) => {
            let workloads = survey.workloads().await?;
            let live = workloads.iter().find(|workload| target.is(&workload.id));
            records = workload::changes(records, &object, live);
            // One that has been deleted still has a history.
            if records.is_empty() {
                survey.pick(&workloads, &target)?;
            }
            status = Some(Status::parse(live.and_then(|live| live.annotations.status.as_deref())));
        }
    }
    let change = |record: ConfigChange| Change {
        diff: diffs.remove(&record.metadata.name).unwrap_or_default(),
        ..record.into()
    };
    let changes = records.into_iter().map(change).collect();
    args.output.format.emit(&History { namespace, object, status, changes }, &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

async fn read(survey: &Survey) -> Result<Vec<ConfigChange>> {
    match records::read(survey, |_| true).await? {
        Found::Present(records) => Ok(records),
        Found::Absent => Err(format!(
            "no history is kept, because the CRD {DEFINITION} is missing; {INSTALL_CRD}"
        )
        .into()),
        Found::Unknown => {
            let why = survey.finish().join("; ").replace(", so the answer is partial", "");
            Err(format!("{why}; the view role allows it, with this release's manifests or chart")
                .into())
        }
    }
}
