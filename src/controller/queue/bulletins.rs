//! Drafts the bulletin of each namespace that has a tracked workload.

use std::collections::{BTreeSet, HashMap};

use super::{Memory, Now, Queue};
use crate::{
    cluster::index::State,
    model::{
        Name,
        change::bulletin::{Bulletin, Draft, Unwritten, kind_name},
        lease::{backlog::Backlog, self_check::SelfCheck},
        notice::Reason,
        source_id::SourceKind,
    },
};

/// A namespace's bulletin as it stands now.
pub struct Edition {
    pub bulletin: Bulletin,
    /// Moves with each write in the namespace that somebody may be waiting to see accounted for.
    pub writes: u64,
}

/// How far the watches of one namespace have got.
struct Reached {
    writes: u64,
    config_maps: u64,
    secrets: u64,
    is_following: bool,
    unlisted: BTreeSet<String>,
}

impl Queue {
    /// Takes in all that the watches have brought, and says for each namespace whose annotations are
    /// still behind that.
    pub fn bulletins(&mut self, self_check: &SelfCheck, now: Now) -> HashMap<Name, Edition> {
        // The watches are asked first, so that what is said of the workloads is no older.
        let state = self.inputs.index.lock();
        let (mut reached, brakes) = (reached(&state), state.brakes());
        drop(state);
        self.advance(now);

        let mut drafts = HashMap::<&Name, Draft>::new();
        for (id, memory) in self.memory.iter().filter(|(_, memory)| memory.protection.is_some()) {
            let (draft, why) = (drafts.entry(&id.namespace).or_default(), memory.unwritten());
            if why.is_some() || memory.is_behind || !memory.updates.is_empty() {
                draft.add(memory.uid, why);
            }
        }
        let policy = &self.inputs.policy;
        let edition = |(name, draft): (&Name, Draft)| {
            let Reached { writes, config_maps, secrets, is_following, unlisted } =
                reached.remove(name)?;
            let mut bulletin = draft.finish();
            let workloads = bulletin.backlog.workloads.filter(|_| is_following && brakes.is_some());
            bulletin.backlog = Backlog { at: now.time, workloads, config_maps, secrets };
            bulletin.installation = policy.installation.clone();
            bulletin.home = policy.own_namespace.clone();
            bulletin.self_check = self_check.clone();
            bulletin.unlisted = unlisted;
            bulletin.soak = Some(policy.pacing.soak * i32::from(policy.pacing.follows_rollouts()));
            bulletin.first_pod = (policy.pacing.canaries > 0).then_some(policy.defaults.first_pod);
            bulletin.pauses.extend(brakes.iter().flat_map(|brakes| brakes.central_pauses(name)));
            Some((name.clone(), Edition { bulletin, writes }))
        };
        drafts.into_iter().filter_map(edition).collect()
    }
}

fn reached(state: &State) -> HashMap<Name, Reached> {
    let with_workloads = state.spaces(None).filter(|(_, space)| !space.workloads.is_empty());
    let of_namespace = |name: &Name, writes| Reached {
        writes,
        config_maps: state.version_in(name, SourceKind::ConfigMap),
        secrets: state.version_in(name, SourceKind::Secret),
        is_following: state.is_following_sources_in(name),
        unlisted: state.unlisted_kinds(name).map(kind_name).collect(),
    };
    with_workloads.map(|(name, space)| (name.clone(), of_namespace(name, space.writes))).collect()
}

impl Memory {
    fn unwritten(&self) -> Option<Unwritten> {
        let failure = self.failing.iter().flat_map(|failing| &failing.reported);
        let mut reported = failure.map(|(notice, _)| notice).chain(&self.reported);
        match (reported.find(|notice| notice.reason == Reason::WriteRefused), &self.quiet_period) {
            (Some(notice), _) => Some(Unwritten::WriteRefused { message: notice.message.clone() }),
            (_, Some(quiet_period)) => Some((**quiet_period).clone()),
            _ => self.is_unrecorded.then_some(Unwritten::Unrecorded),
        }
    }
}
