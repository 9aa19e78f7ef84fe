//! One notification: the notices of one reason about one change, and its body in each format.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::model::{
    notice::{Notice, Reason},
    text::{listed, one_line},
};

const MAX_WORKLOADS: usize = 100;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

pub struct Message {
    pub first: Notice,
    pub workloads: BTreeSet<String>,
    pub receipts: Vec<Receipt>,
    /// For a halt: the workloads whose failure led to it, and those that were rolled back.
    pub failed: BTreeSet<String>,
    pub rolled_back: BTreeSet<String>,
}

/// Travels with a notice, so that its sender learns when the notifier is done with it.
#[derive(Clone)]
pub struct Receipt {
    _done: Arc<DropGuard>,
}

impl Receipt {
    /// The future ends when every copy of the receipt has been dropped.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let token = CancellationToken::new();
        (Self { _done: Arc::new(token.clone().drop_guard()) }, token.cancelled_owned())
    }
}

/// Whether receivers hear of this notice.
pub fn is_wanted(notice: &Notice) -> bool {
    // Without its change, a halt would be a message for each workload that waits behind it.
    let is_bare_halt = notice.reason == Reason::Halted && notice.change.is_none();
    headline(notice.reason).is_some() && !is_bare_halt
}

fn headline(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::RolledOut => "Rolling out",
        Reason::Reloaded => "Updated in place",
        Reason::ConfigChanged => "Not restarted",
        Reason::RolloutFailed | Reason::ReloadFailed => "Failed",
        Reason::FirstPodFailed => "Failed on one pod",
        Reason::RolledBack => "Rolled back",
        Reason::PodStuck => "Stuck",
        Reason::CannotStart => "Cannot start",
        Reason::Halted => "Halted",
        Reason::HaltEnded => "No longer halted",
        Reason::CertificateExpiring => "Certificate about to expire",
        _ => return None,
    })
}

impl Message {
    pub fn new(first: Notice, workloads: BTreeSet<String>, receipts: Vec<Receipt>) -> Self {
        Self { first, workloads, receipts, failed: BTreeSet::new(), rolled_back: BTreeSet::new() }
    }

    /// Whether it tells of something that a halt of its change would tell of too.
    pub fn is_part_of_halt(&self) -> bool {
        use Reason::{FirstPodFailed, ReloadFailed, RolledBack, RolloutFailed};
        matches!(self.first.reason, FirstPodFailed | ReloadFailed | RolledBack | RolloutFailed)
    }

    /// Takes in a message of the same reason, or a part of this halt.
    pub fn absorb(&mut self, other: Self) {
        match other.first.reason {
            reason if reason == self.first.reason => &mut self.workloads,
            Reason::RolledBack => &mut self.rolled_back,
            _ => &mut self.failed,
        }
        .extend(other.workloads);
        self.receipts.extend(other.receipts);
    }

    pub fn body(&self, format: Format) -> Value {
        let Self { first: Notice { reason, message, change }, workloads, .. } = self;
        let mut message = message.clone();
        if !self.rolled_back.is_empty() {
            message += &format!("; restamp rolled back {}", listed(&self.rolled_back));
        }
        let shown =
            |names: &BTreeSet<String>| json!(Vec::from_iter(names.iter().take(MAX_WORKLOADS)));
        match format {
            Format::Json => {
                let mut body = json!({
                    "event": format!("{reason:?}"),
                    "change": change,
                    "message": message,
                    "count": workloads.len(),
                    "workloads": shown(workloads),
                });
                if *reason == Reason::Halted {
                    (body["failed"], body["rolledBack"]) =
                        (shown(&self.failed), shown(&self.rolled_back));
                }
                body
            }
            Format::Slack => {
                let text = format!(
                    "{}: {}\n{}",
                    headline(*reason).unwrap_or_default(),
                    listed(workloads),
                    one_line(&message)
                );
                // Escaped and with markup off, a name can neither mention anybody nor become a link.
                json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_halt_is_sent_only_with_its_change() {
        let halt = Notice::new(Reason::Halted, "halted");
        assert!(!is_wanted(&halt));
        assert!(is_wanted(&halt.about("secret/db")));
    }

    #[test]
    fn users_text_stays_text_in_slack() {
        let notice = Notice::new(Reason::Halted, "<!channel> & *x*");
        let message = Message::new(notice, ["a/deployment/b".into()].into(), Vec::new());
        let expected =
            json!({"text": "Halted: a/deployment/b\n&lt;!channel&gt; &amp; *x*", "mrkdwn": false});
        assert_eq!(message.body(Format::Slack), expected);
    }
}
