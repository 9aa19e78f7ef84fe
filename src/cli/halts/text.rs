//! Halts, as the block that leads an answer.

use super::Halt;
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
    let mut title = format!("Halted: {} in {}", halt.what(), halt.namespace);
    title.extend(halt.time.map(|time| format!(", written {}", when(time, is_wide))));
    title.extend(halt.manager.as_ref().map(|manager| format!(" by {manager}")));

    let mut lines = Table::default().indented();
    let mut line =
        |label: &str, value: &str| lines.row([Tone::Strong.cell(label), Cell::from(value)]);
    let mut broke: Vec<String> = Vec::new();
    for victim in &halt.victims {
        let mut text = victim.workload.to_string();
        if victim.namespace != halt.namespace {
            text += &format!(" in {}", victim.namespace);
        }
        text.extend(victim.reason.as_ref().map(|reason| format!(": {reason}")));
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
        line(if at == 0 { "Broke:" } else { "" }, text);
    }
    if !halt.waiting.is_empty() {
        let waiting = if is_wide { halt.waiting.join(", ") } else { listed(&halt.waiting) };
        line("Waiting behind it:", &waiting);
    }
    if !others.is_empty() {
        let namespaces = listed(others.iter().map(|other| &other.namespace));
        line("Also halted in:", &format!("{namespaces}, of the same group"));
    }
    line("Fix or revert it:", halt.commands.fix.as_deref().unwrap_or("change the config again"));
    let is_named = halt.named_source().is_some();
    line(
        if is_named { "Or roll it anyway:" } else { "Or roll every halt:" },
        &halt.commands.release,
    );
    if let Some(history) = &halt.commands.history {
        line("See what happened:", history);
    }
    format!("{}{}\n", Tone::Bad.line(title), lines.render())
}
