//! The workloads that `wait` follows in one namespace, or in all.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{progress::Progress, verdict::Verdict};
use crate::{
    cli::{
        commands::status::Row,
        events::LatestEvents,
        halts::{self, Halt},
        installation::Lease,
        output::{self, Tone, word},
        program,
        scope::Cluster,
        states::States,
        survey::{self, Catalog, Presence, Survey},
        target::Target,
        tracking::TrackingState,
    },
    model::{
        Name,
        source_id::{SourceId, SourceKind},
        tracking::{Selection, Tracking, Untracked},
        workload::{Workload, WorkloadId},
    },
    ops::Result,
    rules::state::State,
};

/// The namespace and name of a Lease.
type LeaseId = (Name, Name);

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
    leases: BTreeMap<LeaseId, Progress>,
    open: BTreeMap<WorkloadId, Followed>,
    pub delivered: usize,
    /// Why nothing is followed, if that is likely to be a mistake.
    emptiness: Option<String>,
}

/// A workload that is not yet known to hold the present config.
struct Followed {
    lease: LeaseId,
    /// Of its sources at the call, where the caller may list them.
    versions: Vec<(SourceKind, u64)>,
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
        let (workloads, states, catalog) = tokio::try_join!(
            survey.workloads(),
            States::read(&survey, cluster),
            Catalog::read(&survey)
        )?;
        let is_all = matches!(wanted, Wanted::All);
        survey.require_listed(|kind| {
            let is_other =
                |target: &Target| matches!(target, Target::Workload(of, _) if of != kind);
            is_all || !wanted.targets().iter().all(is_other)
        })?;
        // The view role cannot list Secrets, and that is all that this command asks for.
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
        let (leases, open) = Default::default();
        let mut gate = Self { survey, states, leases, open, delivered: 0, emptiness };
        for workload in &workloads {
            let (state, tracking) = gate.states.view.judge(workload);
            if !(is_all
                || wanted.targets().iter().any(|target| leads_to(target, workload, &tracking)))
            {
                continue;
            }
            match (&tracking.selection, state) {
                (Ok(selection), _) => gate.follow(workload, selection, &catalog).await?,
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

    async fn follow(
        &mut self,
        workload: &Workload,
        selection: &Selection,
        catalog: &Catalog,
    ) -> Result<()> {
        let namespace = &workload.id.namespace;
        let lease = self.states.leaders.lease_for(namespace, self.states.view.namespace(namespace));
        let lease = lease
            .ok_or_else(|| format!("no restamp serves {namespace}; run `{} doctor`", program()))?;
        if let Entry::Vacant(entry) = self.leases.entry(lease.clone()) {
            entry.insert(Progress::new(
                read_lease(&self.survey, &lease).await?.and_then(|lease| lease.renewed),
            ));
        }
        let version = |id: &SourceId| match catalog.find(namespace, id) {
            Presence::Exists(entry) => Some((id.kind, entry.version)),
            _ => None,
        };
        let versions =
            catalog.within(namespace).filter(|id| reads(selection, id)).filter_map(version);
        let row = unseen(Row::new(workload, &self.states));
        let followed =
            Followed { lease, versions: versions.collect(), row, verdict: Verdict::Pending };
        self.open.insert(workload.id.clone(), followed);
        Ok(())
    }

    /// Reads the Leases, and after a renewal the workloads.
    pub async fn look(&mut self) -> Result<()> {
        let mut is_renewed = false;
        for (id, progress) in &mut self.leases {
            if let Some(Lease { renewed, backlog, .. }) = read_lease(&self.survey, id).await? {
                is_renewed |= progress.note(renewed, backlog.unwrap_or_default());
            }
        }
        if !is_renewed || self.open.is_empty() {
            return Ok(());
        }
        let (workloads, events, ()) = tokio::join!(
            self.survey.workloads(),
            LatestEvents::read(&self.survey),
            self.states.leaders.refresh(&self.survey.api)
        );
        let workloads = workloads?;
        self.survey.require_listed(|kind| self.open.keys().any(|id| id.kind == *kind))?;
        self.states.events = events?;
        self.open.retain(|id, _| workloads.binary_search_by(|found| found.id.cmp(id)).is_ok());
        for workload in &workloads {
            let Some(followed) = self.open.get_mut(&workload.id) else { continue };
            let row = Row::new(workload, &self.states);
            // A workload whose writes are refused never catches up.
            let is_covered = matches!(row.state(), State::Refused | State::Untracked)
                || self.leases[&followed.lease].covers(&workload.uid, &followed.versions);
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
                let why = row.why().unwrap_or("its new pods are being watched".into());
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

/// A row whose records may be behind its sources.
fn unseen(mut row: Row) -> Row {
    if row.state() == State::Current {
        let why = "restamp has yet to show that it has seen the latest changes";
        row.assessment = State::Unknown.because("unseen", why);
    }
    row
}

async fn read_lease(survey: &Survey, (namespace, name): &LeaseId) -> Result<Option<Lease>> {
    Lease::get(&survey.api, namespace, name).await.map_err(|error| {
        let message = survey::failure(&survey.api, &format!("get the Lease {name} in {namespace}"), &error);
        let fix = "; pass --name and --restamp-namespace if restamp is elsewhere, or have yourself added to the chart's statusReaders";
        (message + if error.is(403) { fix } else { "" }).into()
    })
}
