//! What a halted change has left broken now, and the commands that show or mend it.

use super::Halt;
use crate::{
    cli::survey::Survey,
    cluster::fetcher::pods_of,
    model::{
        Name,
        change::status::Status,
        json::Lenient,
        source_id::SourceKind,
        workload::{Workload, pod::Pod},
    },
    rules::state::shortage,
};

/// Each costs a list of pods.
const VICTIMS_INSPECTED: usize = 3;

pub async fn add(survey: &Survey, workloads: &[Workload], halt: &mut Halt) {
    let find = |namespace: &Name, name: &Name| {
        workloads.iter().find(|it| it.id.namespace == *namespace && it.id.local_name() == *name)
    };
    let victims: Vec<_> = halt.victims.iter().map(|it| find(&it.namespace, &it.workload)).collect();
    let waiting = halt.waiting.iter().filter_map(|name| find(&halt.namespace, name));
    let mut readers: Vec<&Workload> = victims.iter().flatten().copied().chain(waiting).collect();
    readers.sort_by_key(|it| &it.id);
    readers.dedup_by_key(|it| &it.id);
    halt.down = readers.iter().filter_map(|it| shortage(it)).collect();

    let (flags, namespace, source) = (&survey.flags, halt.namespace.as_str(), halt.source.as_str());
    let is_pinned = |workload: &&&Workload| workload.annotations.present_pins().has(source);
    let mut pinned = readers.iter().filter(is_pinned).peekable();
    let is_config_map = halt.named_source().is_some_and(|it| it.1 == SourceKind::ConfigMap);
    if is_config_map && pinned.peek().is_some() && halt.commands.history.is_some() {
        halt.commands.history =
            Some(flags.restamp(&["history", "-n", namespace, source, "--diff"]));
    }
    let is_down_on_it = |workload: &&Workload| {
        let last = Status::parse(workload.annotations.status.as_deref()).last;
        last.is_some_and(|last| last.is_failing() && !last.rolled_back && last.names(source))
    };
    halt.commands.rollback =
        pinned.any(is_down_on_it).then(|| flags.restamp(&["rollback", "-n", namespace, source]));

    for (victim, workload) in halt.victims.iter_mut().zip(victims).take(VICTIMS_INSPECTED) {
        let Some(workload) = workload else { continue };
        let (mut is_failing, logs) = (false, &mut halt.commands.logs);
        let inspect = |pod: Pod| {
            if !pod.belongs_to(workload) || pod.is_leaving() {
                return;
            }
            let is_named = victim.reason.iter().any(|it| it.split(' ').any(|it| it == pod.name()));
            let crashed = crashed_container(&pod);
            is_failing |= !pod.is_ready() || (is_named && crashed.is_some());
            if let Some(container) =
                crashed.filter(|_| logs.is_none() && (is_named || !pod.is_ready()))
            {
                let words =
                    ["logs", "-n", pod.namespace(), pod.name(), "-c", container, "--previous"];
                *logs = Some(flags.kubectl(&words));
            }
        };
        // The rest of the answer stands without the right to list pods.
        let listed = pods_of(&survey.api, workload, true, inspect).await;
        victim.is_failing = listed.is_ok().then_some(is_failing);
    }
}

fn crashed_container(pod: &Pod) -> Option<&str> {
    let lists = ["initContainerStatuses", "containerStatuses"];
    let mut statuses = lists.into_iter().flat_map(|list| pod.0["status"][list].items());
    Some(statuses.find(|it| it["lastState"]["terminated"].is_object())?["name"].text())
}
