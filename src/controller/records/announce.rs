//! Tells the notifier of a halt that has begun or ended.

use crate::{
    controller::Controller,
    model::{
        change::config_change::Metadata,
        notice::{Notice, Reason},
        text::listed,
    },
    ops::notify::Receipt,
    rules::{pacing::Halt, reconcile::release_command, state::shortage},
};

impl Controller {
    /// Posts it at once. The future gives its record once it has been sent, or never will be.
    pub(in crate::controller) fn announce(
        &self,
        halt: Halt,
    ) -> impl Future<Output = Metadata> + use<> {
        let (receipt, done) = Receipt::new();
        let (notice, namespace) = (notice(&halt, &self.shortages(&halt)), &halt.record.namespace);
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

    /// Those of its readers that lack ready pods, in words.
    fn shortages(&self, halt: &Halt) -> Vec<String> {
        let state = self.index.lock();
        let all =
            state.space(&halt.record.namespace).into_iter().flat_map(|it| it.workloads.values());
        let readers =
            all.filter(|seen| halt.readers.binary_search(&seen.workload.id.local_name()).is_ok());
        readers.filter_map(|seen| shortage(&seen.workload)).collect()
    }
}

fn notice(Halt { record, source, cause, why, has_ended, .. }: &Halt, down: &[String]) -> Notice {
    let notice = if *has_ended {
        Notice::new(Reason::HaltEnded, format!("the change to {cause} is no longer halted: {why}"))
    } else {
        let cure = release_command(&record.namespace, source)
            .map_or(String::new(), |command| format!(", or run {command}"));
        let down = match down {
            [] => format!("nothing is down in {}", record.namespace),
            _ => listed(down),
        };
        let message =
            format!("{down}; the change to {cause} is halted: {why}; fix or revert it{cure}");
        Notice::new(Reason::Halted, message)
    };
    notice.about(cause)
}
