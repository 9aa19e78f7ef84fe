//! Tells the notifier of a halt that has begun or ended.

use crate::{
    controller::Controller,
    model::{
        change::config_change::Metadata,
        notice::{Notice, Reason},
    },
    ops::notify::Receipt,
    rules::{pacing::Halt, reconcile::release_command},
};

impl Controller {
    /// Posts it at once. The future gives its record once it has been sent, or never will be.
    pub(in crate::controller) fn announce(
        &self,
        halt: Halt,
    ) -> impl Future<Output = Metadata> + use<> {
        let (receipt, done) = Receipt::new();
        let (notice, namespace) = (notice(&halt), &halt.record.namespace);
        if let Some(notifier) = &self.notifier
            && !notifier.post_all(namespace, &halt.readers, &notice, Some(&receipt))
        {
            self.metrics.count_failure("notification");
        }
        async move {
            done.await;
            halt.record
        }
    }
}

fn notice(Halt { record, source, cause, why, has_ended, .. }: &Halt) -> Notice {
    let notice = if *has_ended {
        Notice::new(Reason::HaltEnded, format!("the change to {cause} is no longer halted: {why}"))
    } else {
        let cure = release_command(&record.namespace, source)
            .map_or(String::new(), |command| format!(", or run {command}"));
        let message = format!("the change to {cause} is halted: {why}; fix or revert it{cure}");
        Notice::new(Reason::Halted, message)
    };
    notice.about(cause)
}
