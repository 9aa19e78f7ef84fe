//! The messages that wait for one receiver: how notices are merged, and which message goes next.

use std::time::{Duration, Instant};

use super::message::Message;
use crate::model::{Name, notice::Reason};

/// A message is ready after this much silence, or at the latest after `LONGEST_BATCH`.
const SILENCE: Duration = Duration::from_secs(3);
const LONGEST_BATCH: Duration = Duration::from_secs(30);
/// How many messages of each priority one namespace may have waiting.
const PER_NAMESPACE: usize = 20;
/// So that a receiver which comes back is not told of a whole day.
const LIFETIME: Duration = Duration::from_secs(3600);

/// In the order of sending.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Halt,
    Routine,
}

struct Entry {
    message: Message,
    /// The namespace of its first notice, against whose share it counts.
    owner: Name,
    priority: Priority,
    /// A namespace sends one message in each round, so a long backlog delays only its owner.
    round: u64,
    opened: Instant,
    joined: Instant,
    /// It takes no more notices, and is ready.
    is_closed: bool,
}

impl Entry {
    fn is_ready(&self, now: Instant) -> bool {
        // A failure waits for the halt that may follow, so that one message tells of both.
        let is_silent = now >= self.joined + SILENCE && !self.message.is_part_of_halt();
        self.is_closed || is_silent || now >= self.opened + LONGEST_BATCH
    }

    fn can_take(&self, message: &Message) -> bool {
        let (own, other) = (&self.message.first, &message.first);
        let is_part = own.reason == Reason::Halted && message.is_part_of_halt();
        own.change == other.change && (own.reason == other.reason || is_part) && !self.is_closed
    }
}

#[derive(Default)]
pub struct Backlog {
    /// Oldest first.
    entries: Vec<Entry>,
    round: u64,
}

impl Backlog {
    /// `false` if it can join no other message and its namespace has too many waiting.
    pub fn add(&mut self, namespace: &Name, message: Message, now: Instant) -> bool {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.can_take(&message)) {
            entry.message.absorb(message);
            entry.joined = now;
            return true;
        }
        let notice = &message.first;
        let priority = match notice.reason {
            Reason::Halted | Reason::HaltEnded => Priority::Halt,
            _ => Priority::Routine,
        };
        let (mut round, mut waiting) = (self.round, 0);
        for entry in self.entries.iter_mut().filter(|entry| entry.priority == priority) {
            // A halt and its end have to arrive in the order in which they happened.
            if priority == Priority::Halt && entry.message.first.change == notice.change {
                entry.is_closed = true;
                round = round.max(entry.round);
            }
            if entry.owner == *namespace {
                waiting += 1;
                round = round.max(entry.round + 1);
            }
        }
        if waiting >= PER_NAMESPACE {
            return false;
        }
        let owner = namespace.clone();
        let mut new =
            Entry { message, owner, priority, round, opened: now, joined: now, is_closed: false };
        let is_part =
            |entry: &mut Entry| new.can_take(&entry.message) && entry.priority != priority;
        let parts: Vec<Entry> = self.entries.extract_if(.., is_part).collect();
        parts.into_iter().for_each(|part| new.message.absorb(part.message));
        self.entries.push(new);
        true
    }

    /// The next message that is ready.
    pub fn take(&mut self, now: Instant) -> Option<Message> {
        let ready = self.entries.iter().enumerate().filter(|(_, entry)| entry.is_ready(now));
        let (position, _) = ready.min_by_key(|(_, entry)| (entry.priority, entry.round))?;
        let entry = self.entries.remove(position);
        self.round = self.round.max(entry.round);
        Some(entry.message)
    }

    /// Drops the messages that are too old to send, and counts them.
    pub fn expire(&mut self, now: Instant) -> usize {
        self.entries.extract_if(.., |entry| now >= entry.opened + LIFETIME).count()
    }

    /// Makes every message ready, for shutdown.
    pub fn close(&mut self) {
        for entry in &mut self.entries {
            entry.is_closed = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::notice::Notice, ops::notify::Format};

    struct Rig {
        backlog: Backlog,
        now: Instant,
    }

    impl Rig {
        fn new() -> Self {
            Self { backlog: Backlog::default(), now: Instant::now() }
        }

        fn add(&mut self, namespace: &str, reason: Reason, change: &str) -> bool {
            let (notice, web) =
                (Notice::new(reason, "").about(change), format!("{namespace}/deployment/web"));
            let message = Message::new(notice, [web].into(), Vec::new());
            self.backlog.add(&namespace.into(), message, self.now)
        }

        /// `REASON CHANGE WORKLOADS` of each message that is ready after a silence.
        fn drain(&mut self) -> Vec<String> {
            self.now += SILENCE;
            let line = |Message { first, workloads, .. }| {
                format!("{:?} {} {}", first.reason, first.change.unwrap(), workloads.len())
            };
            std::iter::from_fn(|| self.backlog.take(self.now)).map(line).collect()
        }
    }

    #[test]
    fn a_halt_in_200_namespaces_is_one_message_and_so_is_its_end() {
        let mut rig = Rig::new();
        for reason in [Reason::Halted, Reason::HaltEnded, Reason::Halted] {
            for n in 0..200 {
                assert!(rig.add(&format!("ns-{n}"), reason, "db"));
            }
        }
        assert_eq!(rig.drain(), ["Halted db 200", "HaltEnded db 200", "Halted db 200"]);
    }

    #[test]
    fn failures_and_rollbacks_join_their_halt_and_go_alone_if_none_comes() {
        let mut rig = Rig::new();
        rig.add("a", Reason::RolloutFailed, "db");
        rig.add("a", Reason::FirstPodFailed, "app");
        assert!(rig.drain().is_empty());
        rig.add("b", Reason::Halted, "db");
        rig.add("c", Reason::RolledBack, "db");

        let halt = rig.backlog.take(rig.now + SILENCE).unwrap().body(Format::Json);
        let names = ["workloads", "failed", "rolledBack"].map(|list| halt[list][0].clone());
        assert_eq!(names, ["b/deployment/web", "a/deployment/web", "c/deployment/web"]);
        assert!(rig.drain().is_empty());
        rig.now += LONGEST_BATCH;
        assert_eq!(rig.drain(), ["FirstPodFailed app 1"]);
    }

    #[test]
    fn a_noisy_namespace_loses_only_its_own_messages_and_never_a_halt_to_them() {
        let mut rig = Rig::new();
        let taken = (0..100).filter(|n| rig.add("noisy", Reason::RolledOut, &n.to_string()));
        assert_eq!(taken.count(), PER_NAMESPACE);
        assert!(
            rig.add("quiet", Reason::RolledOut, "app") && rig.add("noisy", Reason::Halted, "db")
        );
        assert_eq!(rig.drain()[..3], ["Halted db 1", "RolledOut 0 1", "RolledOut app 1"]);
    }

    #[test]
    fn a_change_that_never_falls_silent_is_sent_twice_a_minute() {
        let mut rig = Rig::new();
        let sent = (0..65).filter(|_| {
            rig.add("shop", Reason::ConfigChanged, "app");
            rig.now += Duration::from_secs(1);
            rig.backlog.take(rig.now).is_some()
        });
        assert_eq!(sent.count(), 2);
        assert_eq!(rig.backlog.expire(rig.now + LIFETIME), 1);
    }
}
