//! The scopes whose stored records the API server has refused to list so far.
//!
//! Such a record may hold a halt. So nothing is written there, and for a while a change that was
//! already waiting under the last leader gets no turn. After that, halts are as the statuses tell them.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;

use crate::{
    model::Name,
    rules::pacing::{Members, Stage},
};

/// By namespace, or `None` for all: until when earlier changes wait.
#[derive(Default)]
pub struct Unread(pub BTreeMap<Option<Name>, Timestamp>);

impl Unread {
    pub fn covers(&self, namespace: &Name) -> bool {
        self.deadline(namespace).is_some()
    }

    /// When the next wait for records ends.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.values().copied().filter(|deadline| *deadline > now).min()
    }

    /// The members, with those that wait for records shown as not ready. `began` is the start of
    /// this term. A repair, or what a person has released, does not wait.
    pub fn hold_back<'a>(
        &self,
        members: &'a Members,
        began: Timestamp,
        now: Timestamp,
    ) -> Cow<'a, Members> {
        if self.next_deadline(now).is_none() {
            return Cow::Borrowed(members);
        }
        let mut members = members.clone();
        for (id, member) in &mut members {
            if let Some(pending) = &mut member.pending
                && self.deadline(&id.namespace) > Some(now)
                && pending.stage == Stage::Ready
                && pending.since < began
                && !pending.is_urgent()
            {
                pending.stage = Stage::Settling;
            }
        }
        Cow::Owned(members)
    }

    fn deadline(&self, namespace: &Name) -> Option<Timestamp> {
        self.0.get(&None).or_else(|| self.0.get(&Some(namespace.clone()))).copied()
    }
}
