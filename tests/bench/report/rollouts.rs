//! The scenarios that some tool got wrong: the rollouts that each caused, against the right number,
//! and the changes that its pods never got.

use crate::{
    results::{RELOADER, RELOADER_EAGER, RESTAMP, Series, WAVE},
    sections::scenarios::{
        cases::{CASES, Case},
        measure, missed_measure,
    },
};

pub fn table(series: &Series) -> String {
    let count = |case: &Case, tool| series.median(&measure(case.title), tool);
    let missed = |case: &Case, tool| series.median(&missed_measure(case.title), tool);
    let tools = [RESTAMP, RELOADER, RELOADER_EAGER, WAVE].into_iter();
    let tools: Vec<_> =
        tools.filter(|tool| CASES.iter().all(|case| missed(case, tool).is_some())).collect();
    let excess = |case: &Case, tool| count(case, tool).unwrap_or_default() - case.rollouts as f64;
    let row = |title: &str, right: String, cell: &dyn Fn(&'static str) -> String| {
        [title.to_owned(), right].into_iter().chain(tools.iter().map(|tool| cell(tool))).collect()
    };

    let missed = |case: &Case, tool| missed(case, tool).unwrap_or_default();

    let mut rows = Vec::new();
    let is_wrong = |case: &&Case| {
        tools.iter().any(|tool| missed(case, tool) > 0.0 || excess(case, tool) != 0.0)
    };
    for case in CASES.iter().filter(is_wrong) {
        rows.push(row(case.title, case.rollouts.to_string(), &|tool| {
            let made = count(case, tool).unwrap_or_default();
            if missed(case, tool) > 0.0 {
                format!("**{made}, missed**")
            } else if excess(case, tool) == 0.0 {
                made.to_string()
            } else {
                format!("**{made}**")
            }
        }));
    }
    let total = |of: &dyn Fn(&Case) -> f64| format!("**{}**", CASES.iter().map(of).sum::<f64>());
    rows.push(row("**missed**", String::new(), &|tool| total(&|case| missed(case, tool))));
    rows.push(row("**spurious**", String::new(), &|tool| {
        total(&|case| excess(case, tool).max(0.0))
    }));
    if tools.is_empty() {
        rows.clear();
    }
    super::table(&[&["situation", "right"], &tools[..]].concat(), rows)
}
