//! The workloads that `wait` follows in one namespace, or in all.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    progress::{Progress, Renewals},
    verdict::{Verdict, doubt},
};
use crate::{
    cli::{
        bulletins::Bulletins,
        commands::status::Row,
        halts::{self, Halt},
        output::{self, Tone, word},
        scope::Cluster,
        states::{States, UNSEEN},
        survey::{self, Survey},
        target::Target,
        tracking::TrackingState,
    },
    cluster::fetcher::pods_of,
    model::{
        Name,
        change::bulletin,
        lease::backlog::Backlog,
        source_id::{SourceId, SourceKind},
        workload::{
            Workload, WorkloadId,
            tracking::{Selection, Tracking, Untracked},
        },
    },
    ops::Result,
    rules::{
        pods::{PodCheck, Report},
        state::{Assessment, State},
    },
};

pub enum Wanted {
    All,
    /// On the command line, where a name that leads nowhere is a mistake.
    Named(Vec<Target>),
    /// In manifests, which also hold things that restamp has nothing to do with.
    Applied(Vec<Target>),
}

pub struct Gate {
    pub survey: Survey,
    states: States,
    /// By namespace.
    progress: BTreeMap<Name, Progress>,
    open: BTreeMap<WorkloadId, Followed>,
    pub delivered: usize,
    /// Why nothing is followed, if that is likely to be a mistake.
    emptiness: Option<String>,
}

/// A workload that is not yet known to hold the present config.
struct Followed {
    /// Of its sources at the call, where the caller may list them.
    versions: Vec<(SourceKind, u64)>,
    /// The command line or its manifests name it, or a source that it reads.
    is_named: bool,
    row: Row,
    verdict: Verdict,
}

impl Wanted {
    fn targets(&self) -> &[Target] {
        match self {
            Self::All => &[],
            Self::Named(targets) | Self::Applied(targets) => targets,
        }
    }
}

/// Whether a target is this workload, the Rollout that refers to it, or a source that it reads.
fn leads_to(target: &Target, workload: &Workload, tracking: &Tracking) -> bool {
    match (target, &tracking.selection) {
        (Target::Source(id), Ok(selection)) => reads(selection, id),
        (Target::Source(id), Err(_)) => workload.may_read(id),
        _ => target.is(&workload.id) || workload.referrer.iter().any(|above| target.is(&above.id)),
    }
}

fn reads(selection: &Selection, id: &SourceId) -> bool {
    selection.named.contains_key(id) || selection.has_glob_for(id)
}

impl Gate {
    pub async fn open(survey: Survey, wanted: Wanted, cluster: &Cluster) -> Result<Self> {
        let (states, workloads) = States::read(&survey, cluster, |_| false).await?;
        check(&survey, &states.bulletins)?;
        let is_all = matches!(wanted, Wanted::All);
        survey.require_listed(|kind| {
            let is_other =
                |target: &Target| matches!(target, Target::Workload(of, _) if of != kind);
            is_all || !wanted.targets().iter().all(is_other)
        })?;
        // A leader that is missing now may be back before the timeout.
        survey.finish();
        for target in wanted.targets() {
            match (target, &wanted) {
                (Target::Workload(..), _) if survey.selector.is_none() => {
                    survey.pick(&workloads, target)?;
                }
                (Target::Source(_), Wanted::Named(_)) => {
                    let leads = |w: &Workload| leads_to(target, w, &states.view.judge(w).1);
                    if !workloads.iter().any(leads) {
                        return Err(format!("no workload {} reads {target}", survey.place()).into());
                    }
                }
                _ => {}
            }
        }

        let emptiness = (is_all && workloads.is_empty())
            .then(|| format!("found no workload {}", survey.place()));
        let (progress, open) = Default::default();
        let mut gate = Self { survey, states, progress, open, delivered: 0, emptiness };
        for workload in &workloads {
            let (state, tracking) = gate.states.view.judge(workload);
            if !(is_all
                || wanted.targets().iter().any(|target| leads_to(target, workload, &tracking)))
            {
                continue;
            }
            match (&tracking.selection, state) {
                (Ok(selection), _) => gate.follow(workload, selection, !is_all),
                (Err(reason), _) if reason.is_moot() => {}
                (Err(reason), TrackingState::Untracked(why)) if !workload.references.is_empty() => {
                    let message = format!("restamp does not track {}: {why}", workload.id);
                    let is_named = matches!(&wanted, Wanted::Named(all) if all.iter().any(|target| target.is(&workload.id)));
                    if is_named
                        || *reason == Untracked::NamespaceOff && gate.survey.namespace.is_some()
                    {
                        return Err(message.into());
                    }
                    gate.survey.warn(format!("{message}, so it is not waited for"));
                    gate.emptiness = Some(message);
                }
                _ => {}
            }
        }
        Ok(gate)
    }

    /// A wrong selector or namespace must not pass for a delivery.
    pub fn require_some(gates: &[Self]) -> Result<()> {
        match gates.iter().find_map(|gate| gate.emptiness.as_ref()) {
            Some(why) if gates.iter().all(|gate| gate.open.is_empty()) => {
                Err(format!("there is nothing to wait for: {why}").into())
            }
            _ => Ok(()),
        }
    }

    fn follow(&mut self, workload: &Workload, selection: &Selection, is_named: bool) {
        let (namespace, states) = (&workload.id.namespace, &self.states);
        self.progress
            .entry(namespace.clone())
            .or_insert_with(|| Progress::new(renewals(&states.bulletins, namespace)));
        let (versions, row) = (states.versions(namespace, selection), Row::new(workload, states));
        let followed = Followed { versions, is_named, row: unseen(row), verdict: Verdict::Pending };
        self.open.insert(workload.id.clone(), followed);
    }

    /// Reads the Leases, and after a renewal the workloads.
    pub async fn look(&mut self) -> Result<()> {
        self.states.bulletins.refresh(&self.survey.api).await;
        check(&self.survey, &self.states.bulletins)?;
        let mut is_renewed = false;
        for (namespace, progress) in &mut self.progress {
            is_renewed |= progress.note(renewals(&self.states.bulletins, namespace));
        }
        if !is_renewed || self.open.is_empty() {
            return Ok(());
        }
        let workloads = self.survey.workloads().await?;
        self.survey.require_listed(|kind| self.open.keys().any(|id| id.kind == *kind))?;
        for (id, followed) in &mut self.open {
            if workloads.binary_search_by(|found| found.id.cmp(id)).is_err() {
                followed.row.assessment =
                    State::Failed.because("deleted", "it was deleted before it had the config");
                followed.verdict = Verdict::Failed;
            }
        }
        for workload in &workloads {
            let Some(followed) = self.open.get_mut(&workload.id) else { continue };
            let mut row = Row::new(workload, &self.states);
            let (bulletins, namespace) = (&self.states.bulletins, &workload.id.namespace);
            let progress = &self.progress[namespace];
            let own = bulletins.live(namespace).map(|bulletin| &bulletin.backlog);
            let leaders = bulletins.leader(namespace).and_then(|lease| lease.backlog.as_ref());
            let covers = |backlog: &Backlog| {
                progress.is_since_call(backlog) && backlog.covers(&workload.uid, &followed.versions)
            };
            // A workload that cannot be written never catches up, and the bulletin speaks for it.
            let is_spoken_for = bulletins.unwritten(workload).is_some()
                && own.is_some_and(|backlog| progress.is_since_call(backlog));
            let is_covered = row.state() == State::Untracked
                || is_spoken_for
                || own.into_iter().chain(leaders).any(covers);
            if is_covered && row.state() == State::Current {
                let found =
                    ask_pods(&self.survey, &self.states, workload, followed.is_named).await?;
                row.assessment = found.unwrap_or(row.assessment);
            }
            followed.verdict = if is_covered { Verdict::of(&row) } else { Verdict::Pending };
            if followed.verdict == Verdict::Delivered {
                self.open.remove(&workload.id);
                self.delivered += 1;
                continue;
            }
            let row = if is_covered { row } else { unseen(row) };
            if is_covered
                && followed.verdict == Verdict::Pending
                && row.assessment != followed.row.assessment
            {
                let why = row.why().unwrap_or_default();
                output::complain(
                    Tone::Faint,
                    &format!("{}:", word(&row.state())),
                    &format!("{}: {why}", workload.id),
                );
            }
            followed.row = row;
        }
        Ok(())
    }

    pub fn verdict(&self) -> Verdict {
        self.open.values().map(|followed| followed.verdict).max().unwrap_or(Verdict::Delivered)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.open.values().map(|followed| &followed.row)
    }

    /// Those that touch a workload which is still open.
    pub async fn halts(&self) -> Result<Vec<Halt>> {
        if self.open.is_empty() {
            return Ok(Vec::new());
        }
        let mut halts = halts::read(&self.survey, &self.survey.workloads().await?).await?;
        let as_target = |id: &WorkloadId| Target::Workload(id.kind.clone(), id.name.clone());
        halts.retain(|halt| self.open.keys().any(|id| halt.touches(&as_target(id))));
        Ok(halts)
    }
}

/// The state of a workload whose annotations say `current`, if its pods say otherwise.
async fn ask_pods(
    survey: &Survey,
    states: &States,
    workload: &Workload,
    is_named: bool,
) -> Result<Option<Assessment>> {
    let (check, now) = (PodCheck::default(), Timestamp::now());
    let mut report = Report::new(&check, now);
    let listed =
        pods_of(&survey.api, workload, true, |pod| report.add(workload, &check, &pod, now)).await;
    let what = format!("list the pods of {}", workload.id);
    listed.map_err(|error| survey::failure(&survey.api, &what, &error))?;
    let bulletin = states.bulletins.live(&workload.id.namespace);
    let soak = states.view.settings(workload, bulletin.unwrap_or(&Default::default())).canary_soak;
    Ok(doubt(&report, is_named, soak, now))
}

/// A row whose annotations may be behind its sources.
fn unseen(mut row: Row) -> Row {
    if row.state() == State::Current {
        row.assessment = State::Unknown.because("unseen", UNSEEN);
    }
    row
}

/// When a namespace's Lease, and the leader's own, were last renewed.
fn renewals(bulletins: &Bulletins, namespace: &str) -> Renewals {
    let leases =
        [bulletins.posted(namespace).map(|posted| &posted.lease), bulletins.leader(namespace)];
    leases.map(|lease| lease?.renewed)
}

/// Fails if the bulletins could not be read.
fn check(survey: &Survey, bulletins: &Bulletins) -> Result<()> {
    let Some(error) = &bulletins.error else { return Ok(()) };
    let what = format!("list the Lease {} {}", bulletin::LEASE, survey.place());
    let fix = "; ask for the role view, to which restamp's manifests add that right";
    Err((survey::failure(&survey.api, &what, error) + if error.is(403) { fix } else { "" }).into())
}
