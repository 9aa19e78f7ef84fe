//! The admission decision: which stamp, ledger and status a write should end up with.
//!
//! It comes in two steps, so that the caller reads the present config only for the rows that need it.

mod apply;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::apply::Applied;
use super::gates::certificate_deadline;
use crate::model::{
    Name,
    change::{
        config::{Config, Reading},
        ledger::{Carried, Change, Ledger, Stored, Vantage, stamp_of},
        status::{Revision, Status},
    },
    digest::Tag,
    json::Lenient,
    names::{FIELD_MANAGER, ROLLBACK_MANAGER, TEMPLATE_HASH},
    notice::Notice,
    settings::{OnChange, Settings},
    text::{clipped, listed},
    workload::{
        Annotations, Owner, Workload, kinds::Stall, pins::Repin, pod::Pod, template::containers,
        tracking::Untracked,
    },
};

/// The most sources, and values of each, that a ledger lists as carried.
const MAX_CARRIED: usize = 16;

/// One write to a workload, as the rules see it.
pub struct Request<'a> {
    /// The user name is restamp's own.
    pub from_own_user: bool,
    /// As the client named itself in the request, not as guessed from its user agent.
    pub field_manager: Option<&'a str>,
    /// The manager to which the API server credits the stamp that was sent.
    pub stamp_manager: Option<&'a str>,
    pub sent: &'a Workload,
    /// `None` on CREATE.
    pub live: Option<&'a Workload>,
    pub template_changes: bool,
    /// It comes from a deployment tool, and has the whole manifest.
    pub is_apply: bool,
    pub now: Timestamp,
    /// The controller follows rollouts, and so wants to know what this write carries.
    pub is_followed: bool,
}

/// The rows of the table in docs/how-it-works.md. The first match wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    Own,
    Terraform,
    Restore,
    Create,
    Rollback,
    TemplateChange,
    Apply,
    Other,
}

impl Row {
    pub fn of(request: &Request) -> Self {
        let sent = &request.sent.annotations;
        match (request.field_manager, request.live) {
            (Some(FIELD_MANAGER), _) if request.from_own_user => Self::Own,
            (Some("Terraform"), _) => Self::Terraform,
            (_, None) if sent.ledger.is_some() => Self::Restore,
            (_, None) => Self::Create,
            // A saved plan of Terraform's typed resources sends an old stamp too, and means nothing by it.
            (None | Some("kubectl-rollout"), Some(live))
                if is_other_revision(sent, &live.annotations)
                    && request.stamp_manager != Some("HashiCorp") =>
            {
                Self::Rollback
            }
            (Some(ROLLBACK_MANAGER), Some(_)) => Self::Rollback,
            // Ansible's `k8s_rollback` sends a ReplicaSet's template whole, with the label that only those have.
            (None, Some(live))
                if is_from_replica_set(request.sent)
                    && sent.stamp != live.annotations.stamp
                    && request.template_changes =>
            {
                Self::Rollback
            }
            // `kubectl argo rollouts undo` replaces the template and nothing else, so the live ledger comes along.
            (None, Some(live))
                if live.referrer.as_deref().unwrap_or(live).id.kind.is_argo_rollout()
                    && live.owner == Owner::None
                    && sent.stamp != live.annotations.stamp
                    && sent.ledger.is_some() =>
            {
                Self::Rollback
            }
            _ if request.template_changes => Self::TemplateChange,
            _ if request.is_apply && request.sent.owner == Owner::None => Self::Apply,
            _ => Self::Other,
        }
    }

    /// Whether pods are about to start, and so to be given the present config.
    pub fn starts_pods(self) -> bool {
        matches!(self, Self::Restore | Self::Create | Self::Rollback | Self::TemplateChange)
    }
}

/// Whether the answer depends on the present config.
pub fn needs_config(row: Row, sent: &Workload, settings: &Settings) -> bool {
    if row == Row::Apply {
        return settings.with_apply && settings.on_change == OnChange::Rollout;
    }
    // Where a new template replaces no pod, what is to be reloaded or evicted stays pending.
    let keeps_pods = sent.health.stall.is_some_and(|stall| stall != Stall::NoReplicas);
    let is_in_place = matches!(settings.on_change, OnChange::Reload | OnChange::Evict);
    row.starts_pods() && !(row == Row::TemplateChange && keeps_pods && is_in_place)
}

/// A full replace also sends no stamp, but with it no ledger, or the live one.
fn is_other_revision(sent: &Annotations, live: &Annotations) -> bool {
    let has_other_ledger = sent.ledger.is_some() && sent.ledger != live.ledger;
    // An undo of an image keeps the stamp, and must not take a waiting change into pinned pods.
    (sent.stamp != live.stamp && (sent.stamp.is_some() || has_other_ledger))
        || ((sent.pins != live.pins || has_other_ledger) && !sent.present_pins().is_empty())
}

fn is_from_replica_set(sent: &Workload) -> bool {
    sent.id.is_deployment() && sent.pod_labels.iter().any(|(key, _)| key == TEMPLATE_HASH)
}

/// The pods that a workload will take over when it is created: orphans, or restored from a backup.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survivors {
    /// How many have each stamp and pins, or none.
    stamps: BTreeMap<[Option<Box<str>>; 2], usize>,
    /// Some lack one of its images. They are replaced anyway, so their pins are of no use.
    are_outdated: bool,
}

impl Survivors {
    /// `images` are those of the workload's template.
    pub fn add(&mut self, workload: &Workload, images: &[Name], pod: &Pod) {
        if !pod.is_leaving() && (pod.owner().is_none() || pod.belongs_to(workload)) {
            // Another webhook may have added containers, or sent them to a mirror.
            let runs = |image: &Name| {
                let name = image.rsplit('/').next().unwrap_or_default();
                containers(pod.spec()).any(|it| it["image"].text().ends_with(name))
            };
            self.are_outdated |= !images.iter().all(runs);
            *self
                .stamps
                .entry([pod.stamp(), pod.pins()].map(|text| text.map(Box::from)))
                .or_default() += 1;
        }
    }

    /// The stamp and pins, or lack of them, that keep the most of them. `None` if there are none.
    fn revision(&self) -> Option<&[Option<Box<str>>; 2]> {
        self.stamps.iter().max_by_key(|(_, count)| **count).map(|(stamp, _)| stamp)
    }
}

/// What the caller found out about the present config.
#[derive(Clone, Copy)]
pub enum Present<'a> {
    Read(&'a Config),
    /// Not needed, or not to be had in time.
    Unread,
    Untracked(Untracked),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    pub annotations: Annotations,
    pub warnings: Vec<String>,
}

pub fn decide(row: Row, request: &Request, present: Present) -> Answer {
    decide_over(row, request, present, &Survivors::default())
}

/// Like [`decide`], for a write that may find pods already there.
pub fn decide_over(row: Row, request: &Request, present: Present, survivors: &Survivors) -> Answer {
    let sent = &request.sent.annotations;
    let live = request.live.map(|live| live.annotations.clone()).unwrap_or_default();
    let as_sent = Annotations { status: live.status.clone(), ..sent.clone() };
    // What the write ends with if the ledger cannot be brought up to date.
    let carried = match row {
        Row::Own => return Answer { annotations: sent.clone(), warnings: Vec::new() },
        Row::Terraform => return Answer { annotations: as_sent, warnings: Vec::new() },
        Row::Restore | Row::Rollback => {
            Annotations { stamp: sent.stamp.clone(), pins: sent.pins.clone(), ..live.clone() }
        }
        Row::Create | Row::TemplateChange | Row::Apply | Row::Other => live.clone(),
    };

    let stored =
        Stored::parse(if row == Row::Restore { &sent.ledger } else { &live.ledger }.as_deref());
    if let Stored::Newer(version) = stored {
        let annotations = if row == Row::Restore { as_sent } else { carried };
        return Answer { annotations, warnings: vec![Notice::newer_ledger(version).message] };
    }

    let mut warnings = Vec::new();
    let annotations = match present {
        Present::Untracked(why) if why.is_moot() => sent.clone(),
        Present::Untracked(_) if request.live.is_none() => sent.clone(),
        // Its owner may be a stamped workload that hands its template down.
        Present::Untracked(Untracked::Owned) if live.ledger.is_none() && sent.stamp.is_some() => {
            as_sent
        }
        // Pods are about to be given config that nobody records, so the ledger would be a lie.
        Present::Untracked(_) if row == Row::TemplateChange => {
            Annotations { ledger: None, pins: None, ..carried }
        }
        Present::Untracked(_) if row.starts_pods() => Annotations { ledger: None, ..carried },
        Present::Read(config) if row.starts_pods() => {
            warnings.extend(undoing_rollback(row, sent, &live));
            warnings.extend(warnings_about(row, config));
            let vantage = Vantage::watching(request.now.as_second());
            let ledger = stored.under(config.key_id).filter(|_| request.live.is_some());
            let waiting: Vec<Tag> = ledger
                .iter()
                .flat_map(|ledger| ledger.changes(config))
                .flat_map(|change| change.ids)
                .collect();
            let (stamp, ledger) = match ledger {
                Some(ledger) => {
                    warnings.extend(overtaking(row, request, &ledger, config));
                    advance(
                        row,
                        request,
                        config,
                        &ledger.with_present(config, vantage),
                        carried.stamp,
                    )
                }
                None => begin(row, config, carried.stamp, survivors),
            };
            let (pins, ledger) = match (row, survivors.revision()) {
                (Row::Rollback, _) => {
                    let [restored, left] = [sent, &live].map(Annotations::present_pins);
                    let older = restored
                        .differing(&left)
                        .filter(|source| config.pinning.held.contains_key(&*source.to_string()));
                    let (stamp, over) = (sent.stamp.clone(), sent.pins.clone());
                    let repin = Repin { stamp, over, pins: restored.encode() };
                    // The pods that it replaces hold what it turns down, whatever is written next.
                    let ledger =
                        ledger.repinned(repin).with_pins_of(config).with_present(config, vantage);
                    // A change that was only waiting is not what is turned down.
                    let undone = ledger.changes(config).into_iter().flat_map(|change| change.ids);
                    let undone: Vec<Tag> = undone.filter(|id| !waiting.contains(id)).collect();
                    (carried.pins, ledger.declining(config, older, &undone))
                }
                (Row::Restore, _) => (carried.pins, ledger.with_pins_of(config)),
                (_, Some([_, pins])) if !survivors.are_outdated => (pins.clone(), ledger),
                _ => {
                    let pins = config.pinning.next_pins();
                    let repin =
                        Repin { stamp: stamp.clone(), over: pins.clone(), pins: pins.clone() };
                    (pins, ledger.repinned(repin))
                }
            };
            Annotations {
                stamp,
                pins,
                ledger: Some(ledger.encode_over(live.ledger.as_deref())),
                status: live.status,
            }
        }
        _ => carried,
    };
    Answer { annotations, warnings }
}

/// The stamp and ledger of a workload that has no ledger to go on.
fn begin(
    row: Row,
    config: &Config,
    stamp: Option<Box<str>>,
    survivors: &Survivors,
) -> (Option<Box<str>>, Ledger) {
    let present = Some(stamp_of(config));
    let surviving = survivors.revision().map(|[stamp, _]| stamp);
    let stamp = if row == Row::Create { surviving.unwrap_or(&present).clone() } else { stamp };
    let mut ledger = Ledger::new(config, stamp.as_deref());
    if surviving.is_some_and(|stamp| *stamp != present) {
        ledger = ledger.doubting(config, i64::MIN);
    }
    (stamp, ledger)
}

fn advance(
    row: Row,
    request: &Request,
    config: &Config,
    ledger: &Ledger,
    stamp: Option<Box<str>>,
) -> (Option<Box<str>>, Ledger) {
    let mut changes = ledger.changes(config);
    if row == Row::Rollback {
        // Its new pods get the changes that were waiting, unless those are pinned.
        changes.retain(|change| !config.pinning.held.contains_key(&change.source));
        let carried = carried(request, ledger, changes, None);
        let ledger = ledger.rolled_back(config, stamp.as_deref());
        return (stamp, if carried.is_some() { ledger.carrying(carried) } else { ledger });
    }
    // Another webhook may yet undo the template change, so the stamp moves only if data did.
    if changes.is_empty() {
        let ledger = ledger.renewed(config, stamp.as_deref());
        return (stamp, ledger);
    }
    let before = way_back(request, config, &changes);
    let carried = carried(request, ledger, changes, before);
    let (stamp, ledger) = ledger.rolled(config, stamp.as_deref());
    (stamp, ledger.carrying(carried))
}

/// What the controller needs to follow a user's rollout as a trial of `changes`.
fn carried(
    request: &Request,
    ledger: &Ledger,
    changes: Vec<Change>,
    before: Option<Box<Revision>>,
) -> Option<Carried> {
    let ids = |change: Change| {
        let known = if change.is_per_key { change.ids.len().min(MAX_CARRIED) } else { 0 };
        (change.source, change.ids[..known].to_vec())
    };
    (request.is_followed && !changes.is_empty()).then(|| Carried {
        before,
        values: changes.into_iter().take(MAX_CARRIED).map(ids).collect(),
        since: ledger.past().seen,
        sound: request.live.is_some_and(|Workload { health, .. }| {
            health.is_complete || health.has_new_ready_pod()
        }),
        alone: !request.template_changes,
    })
}

/// What a release of config alone can go back to: a write that leaves the pod spec as it was, such
/// as one that bumps a chart's label or checksum, and whose changes were all pinned.
fn way_back(request: &Request, config: &Config, changes: &[Change]) -> Option<Box<Revision>> {
    let live = request.live.filter(|live| live.has_pod_spec_of(request.sent))?;
    let pins = live.annotations.present_pins();
    let is_pinned = |change: &Change| {
        pins.has(&change.source)
            && config.pinning.next.iter().any(|copy| copy.source.to_string() == change.source)
    };
    Some(Box::new(Revision {
        stamp: live.annotations.stamp.clone(),
        pins: pins.encode().filter(|_| changes.iter().all(is_pinned))?,
        release: request.sent.release,
        until: certificate_deadline(changes),
        unproven: false,
    }))
}

/// A warning for a write whose pods get a change that restamp was keeping from them.
fn overtaking(row: Row, request: &Request, ledger: &Ledger, config: &Config) -> Option<String> {
    let changes = ledger.changes(config);
    if row != Row::TemplateChange || changes.is_empty() {
        return None;
    }
    let why =
        Status::parse(request.live?.annotations.status.as_deref()).waiting?.reason.caution()?;
    Some(format!("this rollout also takes the change to {}, which {why}", listed(&changes)))
}

/// A warning for an undo that returns to the revision which was rolled back.
fn undoing_rollback(row: Row, sent: &Annotations, live: &Annotations) -> Option<String> {
    let last = (row == Row::Rollback).then(|| Status::parse(live.status.as_deref()).last)??;
    (last.rolled_back && last.stamp == sent.stamp && last.stamp != live.stamp).then(|| {
        let cause = clipped(&last.cause, 100);
        format!("this undo returns to the change to {cause} that was rolled back; undo again to leave it")
    })
}

fn warnings_about(row: Row, config: &Config) -> impl Iterator<Item = String> {
    let missing = (!config.missing.is_empty() && !config.may_await_csi())
        .then(|| format!("new pods cannot start until this exists: {}", listed(&config.missing)));
    let is_live = |(source, reading): &(&Name, &Reading)| {
        matches!(reading, Reading::Data(_)) && !config.pinning.held.contains_key(*source)
    };
    let live: Vec<&Name> =
        config.readings.iter().filter(is_live).map(|(source, _)| source).collect();
    let rollback = match row {
        Row::Rollback if config.pinning.held.is_empty() => Some("a rollback restores the pod template, not ConfigMaps or Secrets: new pods read the present config, and surviving pods keep the old".to_owned()),
        Row::Rollback if !live.is_empty() => Some(format!("this rollback restores only what is pinned: new pods read the present {}", listed(live))),
        _ => None,
    };
    missing.into_iter().chain(rollback).chain(config.warnings().map(|notice| notice.message))
}

#[cfg(test)]
mod tests;
