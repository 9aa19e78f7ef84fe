//! The table of scenarios: the rollouts that each tool caused, against the right number.

use crate::{
    results::{RELOADER, RELOADER_EAGER, RESTAMP, Series, WAVE},
    sections::scenarios::{
        cases::{CASES, Case},
        measure,
    },
};

pub fn table(series: &Series) -> String {
    let count = |case: &Case, tool| series.median(&measure(case.title), tool);
    let tools = [RESTAMP, RELOADER, RELOADER_EAGER, WAVE].into_iter();
    let tools: Vec<_> =
        tools.filter(|tool| CASES.iter().all(|case| count(case, tool).is_some())).collect();
    let excess = |case: &Case, tool| count(case, tool).unwrap_or_default() - case.rollouts as f64;
    let row = |title: &str, right: String, cell: &dyn Fn(&'static str) -> String| {
        [title.to_owned(), right].into_iter().chain(tools.iter().map(|tool| cell(tool))).collect()
    };

    let mut rows = Vec::new();
    for case in CASES.iter().filter(|_| !tools.is_empty()) {
        rows.push(row(case.title, case.rollouts.to_string(), &|tool| {
            let made = count(case, tool).unwrap_or_default();
            if excess(case, tool) == 0.0 { made.to_string() } else { format!("**{made}**") }
        }));
    }
    for (title, sign) in
        [("**missed**", -1.0), ("**spurious**", 1.0)].into_iter().filter(|_| !tools.is_empty())
    {
        rows.push(row(title, String::new(), &|tool| {
            let wrong = CASES.iter().map(|case| sign * excess(case, tool)).filter(|by| *by > 0.0);
            format!("**{}**", wrong.sum::<f64>().abs())
        }));
    }
    super::table(&[&["situation", "right"], &tools[..]].concat(), rows)
}
