//! Halts, as the block that leads an answer.

use super::{Commands, Halt};
use crate::{
    cli::output::{Cell, Table, Tone, when},
    model::text::listed,
};

/// Empty if there are none. A value that is halted throughout a group is told of once.
pub fn text(halts: &[Halt], is_wide: bool) -> String {
    let mut text = String::new();
    for (at, halt) in halts.iter().enumerate() {
        let is_same = |other: &&Halt| {
            halt.group.is_some()
                && !halt.shared.is_empty()
                && (&halt.group, &halt.shared) == (&other.group, &other.shared)
        };
        if !halts[..at].iter().any(|earlier| is_same(&earlier)) {
            let others: Vec<&Halt> = halts[at + 1..].iter().filter(is_same).collect();
            text += &block(halt, &others, is_wide);
        }
    }
    text
}

fn block(halt: &Halt, others: &[&Halt], is_wide: bool) -> String {
    let is_all_seen = !halt.may_have_hidden_victims
        && halt.victims.iter().all(|victim| victim.namespace == halt.namespace);
    let damage = match (halt.down.is_empty(), is_all_seen) {
        (false, _) => "pods are down",
        (true, true) => "nothing is down",
        (true, false) => "nothing here is down",
    };
    let mut title = format!("Halted, and {damage}: {} in {}", halt.what(), halt.namespace);
    title.extend(halt.time.map(|time| format!(", written {}", when(time, is_wide))));
    title.extend(halt.manager.as_ref().map(|manager| format!(" by {manager}")));

    let mut lines = Table::default().indented();
    let mut line =
        |label: &str, value: &str| lines.row([Tone::Strong.cell(label), Cell::from(value)]);
    if !halt.down.is_empty() {
        line("Down now:", &if is_wide { halt.down.join(", ") } else { listed(&halt.down) });
    }
    let mut broke: Vec<String> = Vec::new();
    for victim in &halt.victims {
        let mut text = victim.workload.to_string();
        if victim.namespace != halt.namespace {
            text += &format!(" in {}", victim.namespace);
        }
        text.extend(victim.reason.as_ref().map(|reason| format!(": {reason}")));
        if victim.is_failing == Some(false) {
            text += "; all the pods that it has now are ready";
        }
        broke.push(text);
    }
    if let Some(group) = &halt.group
        && halt.may_have_hidden_victims
    {
        broke.push(format!(
            "the group {group} shares this halt, so victims may be in namespaces that you cannot see"
        ));
    }
    if broke.is_empty() {
        broke.push("none of the workloads shown here".into());
    }
    for (at, text) in broke.iter().enumerate() {
        line(if at == 0 { "Failed on:" } else { "" }, text);
    }
    if !halt.waiting.is_empty() {
        let waiting = if is_wide { halt.waiting.join(", ") } else { listed(&halt.waiting) };
        line("Waiting behind it:", &waiting);
    }
    if !others.is_empty() {
        let namespaces = listed(others.iter().map(|other| &other.namespace));
        line("Also halted in:", &format!("{namespaces}, of the same group"));
    }
    let Commands { logs, history, rollback, .. } = &halt.commands;
    for (label, command) in
        [("See the crash:", logs), ("See what changed:", history), ("Roll it back:", rollback)]
    {
        command.iter().for_each(|command| line(label, command));
    }
    line("Fix or revert it:", halt.commands.fix.as_deref().unwrap_or("change the config again"));
    let is_named = halt.named_source().is_some();
    line(
        if is_named { "Or roll it anyway:" } else { "Or roll every halt:" },
        &halt.commands.release,
    );
    format!("{}{}\n", Tone::Bad.line(title), lines.render())
}
