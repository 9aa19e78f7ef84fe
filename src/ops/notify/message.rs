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
    pub fn body(&self, format: Format) -> Value {
        let Self { first: Notice { reason, message, change }, workloads, .. } = self;
        match format {
            Format::Json => json!({
                "event": format!("{reason:?}"),
                "change": change,
                "message": message,
                "count": workloads.len(),
                "workloads": Vec::from_iter(workloads.iter().take(MAX_WORKLOADS)),
            }),
            Format::Slack => {
                let text = format!(
                    "{}: {}\n{}",
                    headline(*reason).unwrap_or_default(),
                    listed(workloads),
                    one_line(message)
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
        let message = Message {
            first: Notice::new(Reason::Halted, "<!channel> & *x*"),
            workloads: ["a/deployment/b".into()].into(),
            receipts: Vec::new(),
        };
        let expected =
            json!({"text": "Halted: a/deployment/b\n&lt;!channel&gt; &amp; *x*", "mrkdwn": false});
        assert_eq!(message.body(Format::Slack), expected);
    }
}
