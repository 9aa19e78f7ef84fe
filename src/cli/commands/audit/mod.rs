//! `restamp audit`: what is stale or broken now. It needs no restamp in the cluster.

mod checksums;
mod findings;
mod peers;
mod pods;
mod self_reload;

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    sync::Arc,
};

use serde::Serialize;

use self::{
    checksums::Checksum,
    findings::{MissingSource, Stale},
    peers::Difference,
    pods::PodReads,
    self_reload::{SelfReloader, Signs},
};
use crate::{
    cli::{
        commands::status::Row,
        output::{Cell, Output, Report, Table, Tone, counted, when},
        scope::{Cluster, Scope},
        states::States,
        survey::{Catalog, Survey, with_referrers},
        target::Subject,
        unseen,
    },
    cluster::{api::JSON, resource::Resource},
    model::{
        json::{Lenient, parse_object},
        names::ENABLED,
        text::listed,
        workload::{Workload, WorkloadId, kinds::Kind, pod::Pod},
    },
    ops::Result,
    rules::state::State,
};

const JOBS: Resource = Resource::known("batch/v1", "jobs");
const CRON_JOBS: Resource = Resource::known("batch/v1", "cronjobs");

#[derive(clap::Args)]
#[command(after_help = "Timestamps are only evidence: a write that changed nothing that a pod \
reads can look like one that did, and a removed key can leave no trace.

Examples:
  restamp audit -A          before installing: what is stale, missing, or set up for another tool
  restamp audit -o json     for a script")]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Audit {
    workloads: usize,
    pods: usize,
    /// By restamp's own annotations, where there are any.
    not_current: Vec<Row>,
    possibly_stale: Vec<Stale>,
    missing: Vec<MissingSource>,
    differences: Vec<Difference>,
    self_reloading: Vec<SelfReloader>,
    checksums: Vec<Checksum>,
    #[serde(skip)]
    has_namespaces: bool,
}

pub async fn run(args: Args) -> Result {
    let survey = args.scope.survey(&args.cluster).await?;
    let (
        Manifests { workloads, signs, unmounted, checksums },
        mut pods,
        catalog,
        namespaces,
        jobs,
        cron_jobs,
    ) = tokio::try_join!(
        workloads(&survey),
        running_pods(&survey),
        Catalog::read(&survey),
        survey.namespaces(),
        launched_by_reloader(&survey, JOBS, "Job"),
        launched_by_reloader(&survey, CRON_JOBS, "CronJob"),
    )?;
    let mut differences: Vec<_> = workloads
        .iter()
        .flat_map(peers::of_workload)
        .chain(unmounted)
        .chain(jobs)
        .chain(cron_jobs)
        .collect();
    differences.sort();
    let of_peers: BTreeSet<&str> = workloads
        .iter()
        .filter(|w| peers::is_opted_in(w))
        .map(|w| w.id.namespace.as_str())
        .collect();
    let unlabelled = namespaces
        .iter()
        .map(|namespace| &namespace["metadata"])
        .filter(|own| own["labels"][ENABLED].is_null());
    let unlabelled: Vec<&str> =
        unlabelled.map(|own| own["name"].text()).filter(|name| of_peers.contains(name)).collect();
    if !unlabelled.is_empty() {
        survey.warn(format!(
            "restamp honours Reloader's and Wave's annotations in {} only under the label {ENABLED}=opt-in, or --unlabelled opt-in",
            listed(unlabelled)
        ));
    }

    let self_reloading = workloads
        .iter()
        .filter_map(|w| self_reload::of_workload(w, &signs[&w.id], &catalog))
        .collect();
    let not_current = not_current(&survey, &args, &workloads).await?;
    let workloads: findings::Workloads =
        workloads.into_iter().map(|w| (Subject::from(&w.id), w)).collect();
    if survey.selector.is_some() {
        pods.retain(|pod| workloads.contains_key(&pod.owner));
    }
    let audit = Audit {
        workloads: workloads.len(),
        pods: pods.len(),
        not_current,
        possibly_stale: findings::stale(&pods, &workloads, &catalog),
        missing: findings::missing(&workloads, &catalog),
        differences,
        self_reloading,
        checksums,
        has_namespaces: survey.namespace.is_none(),
    };
    args.output.format.emit(&audit, &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

/// The workloads in order, with what only their whole manifests tell.
#[derive(Default)]
struct Manifests {
    workloads: Vec<Workload>,
    signs: BTreeMap<WorkloadId, Signs>,
    unmounted: Vec<Difference>,
    checksums: Vec<Checksum>,
}

async fn workloads(survey: &Survey) -> Result<Manifests> {
    let reduce = |kind: &Arc<Kind>, json: &[u8]| {
        let object = parse_object(json)?;
        let workload = Workload::reduce(kind, &object).ok()?;
        let (signs, unmounted) =
            (Signs::of(&workload, &object), unseen::unmounted(&workload, &object));
        Some((signs, unmounted, checksums::of_workload(&workload, &object), workload))
    };
    let mut all = survey.workloads_in(survey.namespace.as_deref(), reduce).await?.0;
    all.sort_unstable_by(|a, b| a.3.id.cmp(&b.3.id));
    let mut found = Manifests::default();
    for (signs, unmounted, checksum, workload) in all {
        let about = |difference| Difference { subject: (&workload.id).into(), difference };
        found.unmounted.extend(unmounted.into_iter().map(about));
        found.checksums.extend(checksum);
        found.signs.insert(workload.id.clone(), signs);
        found.workloads.push(workload);
    }
    Ok(Manifests { workloads: with_referrers(found.workloads), ..found })
}

/// Nothing is read where restamp has never been, so that an audit needs no installation.
async fn not_current(survey: &Survey, args: &Args, workloads: &[Workload]) -> Result<Vec<Row>> {
    if workloads.iter().all(|workload| workload.annotations == Default::default()) {
        return Ok(Vec::new());
    }
    let (states, workloads) = States::read(survey, &args.cluster, |_| true).await?;
    let rows = workloads.iter().map(|workload| Row::new(workload, &states));
    Ok(rows.filter(|row| !matches!(row.state(), State::Current | State::Untracked)).collect())
}

async fn running_pods(survey: &Survey) -> Result<Vec<PodReads>> {
    let query = Some("fieldSelector=status.phase%3DRunning".into());
    let reduce = |json: &[u8]| parse_object(json).and_then(|json| PodReads::of(&Pod(json)));
    Ok(survey.reduced(&Resource::PODS, survey.namespace.as_deref(), query, reduce).await?.1)
}

async fn launched_by_reloader(
    survey: &Survey,
    resource: Resource,
    kind: &str,
) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    let take =
        |json: &[u8]| found.extend(parse_object(json).and_then(|job| peers::of_job(kind, &job)));
    survey.list(&resource, survey.namespace.as_deref(), survey.label_query(), JSON, take).await?;
    Ok(found)
}

impl Audit {
    fn section<'a, const N: usize>(
        &self,
        title: &str,
        headings: [&str; N],
        rows: impl Iterator<Item = (&'a Subject, [Cell; N])>,
    ) -> String {
        let table = Table::new(&[&["NAMESPACE", "WORKLOAD"], &headings[..]].concat());
        let (mut table, mut is_empty) =
            (table.showing("NAMESPACE", self.has_namespaces).indented(), true);
        for (subject, cells) in rows {
            table.row(
                [subject.namespace.as_str().into(), subject.to_string().into()]
                    .into_iter()
                    .chain(cells),
            );
            is_empty = false;
        }
        if is_empty { String::new() } else { Tone::Warning.line(title) + &table.render() + "\n" }
    }
}

impl Report for Audit {
    fn text(&self, is_wide: bool) -> String {
        let stale = self.possibly_stale.iter().map(|stale| {
            let cells = [
                format!("{}/{}", stale.stale_pods, stale.pods),
                stale.source.clone(),
                stale.read_as.iter().copied().collect::<Vec<_>>().join(", "),
                when(stale.written, is_wide),
                when(stale.oldest_start, is_wide),
            ];
            (&stale.subject, cells.map(Cell::from))
        });
        let missing =
            self.missing.iter().map(|found| (&found.subject, [found.source.as_str().into()]));
        let differences = self
            .differences
            .iter()
            .map(|found| (&found.subject, [found.difference.as_str().into()]));
        let not_current = self
            .not_current
            .iter()
            .map(|row| (&row.subject, [row.state_cell(), row.why().unwrap_or_default().into()]));
        [
            self.section("Not current, by restamp's annotations", ["STATE", "WHY"], not_current),
            self.section(
                "Possibly stale: these pods started before the last write to config that they read",
                ["PODS", "SOURCE", "READ AS", "WRITTEN", "STARTED"],
                stale,
            ),
            self.section("Missing: new pods cannot start without these", ["SOURCE"], missing),
            self.section(
                "Set up for Reloader or Wave, and restamp would differ",
                ["HOW"],
                differences,
            ),
            self.section(
                "These probably reload by themselves, and restamp would restart them as well",
                ["WHY", "TO PREVENT IT, ANNOTATE"],
                self.self_reloading
                    .iter()
                    .map(|found| (&found.subject, [&found.why, &found.annotation].map(Cell::from))),
            ),
            self.section(
                "A checksum rolls these in the release itself, past the first pod and the canaries",
                ["TO PREVENT IT, REMOVE FROM THE POD TEMPLATE"],
                self.checksums.iter().map(|it| (&it.subject, [listed(&it.annotations).into()])),
            ),
            Tone::Plain.line(format!(
                "Read {} and {}: {} possibly stale, {} missing, {}.",
                counted(self.workloads, "workload"),
                counted(self.pods, "running pod"),
                self.possibly_stale.len(),
                self.missing.len(),
                counted(self.differences.len(), "difference"),
            )),
        ]
        .concat()
    }
}
