//! Markdown from the raw figures.

mod rollouts;
mod sizing;
mod tables;
mod targets;

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    Result,
    results::{Results, Spread},
    sections::Section,
};

/// Above this share of the machine's CPU time in other hands, timings are not to be trusted.
const QUIET_MACHINE: f64 = 0.1;

/// Each generated part of the document: its marker, the sections that it draws on, and its text.
fn parts(results: &Results) -> Vec<(&'static str, &'static [Section], String)> {
    let series = &results.series;
    let tables =
        tables::ALL.iter().map(|table| (table.marker, table.sections, table.render(series)));
    let others: [(_, &[Section], _); 3] = [
        ("rollouts", &[Section::Scenarios], rollouts::table(series)),
        ("sizing", &[], sizing::guide(results)),
        ("setting", &[], setting(results)),
    ];
    [("missed", &[][..], targets::missed(series))].into_iter().chain(tables).chain(others).collect()
}

/// All the figures, or one section's.
pub fn markdown(results: &Results, only: Option<Section>) -> String {
    let wanted = parts(results).into_iter();
    let wanted = wanted.filter(|(_, sections, _)| only.is_none_or(|only| sections.contains(&only)));
    let mut text: String =
        wanted.map(|(marker, _, text)| format!("\n## {marker}\n\n{text}")).collect();
    if let Some(section) = only {
        text += &format!("\n{}", targets::table(&results.series, only));
        let foreign = results.runs.get(&section.id()).map_or(0.0, |run| run.foreign_cpu);
        if foreign > QUIET_MACHINE {
            text += &format!(
                "\nOther processes took {:.0}% of the CPU: distrust the timings.\n",
                foreign * 100.0
            );
        }
    }
    text
}

pub fn save(results: &Results, out: &Path) -> Result<()> {
    fs::write(out.join("results.json"), serde_json::to_vec_pretty(results)?)?;
    let targets = targets::table(&results.series, None);
    Ok(fs::write(
        out.join("report.md"),
        format!("## targets\n\n{targets}{}", markdown(results, None)),
    )?)
}

pub fn write_doc(results: &Results) -> Result<()> {
    for (marker, _, text) in parts(results) {
        let path = page_of(marker);
        fs::write(&path, between_markers(&fs::read_to_string(&path)?, marker, &text)?)?;
    }
    Ok(())
}

fn page_of(marker: &str) -> PathBuf {
    let page = if marker == "sizing" { "docs/performance.md" } else { "tests/bench/README.md" };
    restamp_testkit::repository().join(page)
}

fn between_markers(page: &str, marker: &str, text: &str) -> Result<String> {
    let (open, close) = (format!("<!-- bench:{marker} -->"), format!("<!-- /bench:{marker} -->"));
    let lacking = || format!("{} lacks {open} followed by {close}", page_of(marker).display());
    let (before, rest) = page.split_once(&open).ok_or_else(lacking)?;
    let (_, after) = rest.split_once(&close).ok_or_else(lacking)?;
    Ok(format!("{before}{open}\n\n{text}\n{close}{after}"))
}

fn setting(results: &Results) -> String {
    let mut rows: Vec<_> =
        results.setting.iter().map(|(key, value)| vec![key.clone(), value.clone()]).collect();
    let runs = results.runs.values();
    if let Some(date) = runs.clone().map(|run| &run.date).max() {
        let minutes = runs.clone().map(|run| run.seconds).sum::<u64>().div_ceil(60);
        let foreign = runs.map(|run| run.foreign_cpu).fold(0.0, f64::max) * 100.0;
        let run = format!(
            "{date}, in {minutes} min; other processes took at most {foreign:.0}% of the CPU in any section"
        );
        rows.push(vec!["run".into(), run]);
    }
    table(&["setting", "value"], rows)
}

fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    match rows.is_empty() {
        true => "Not measured.\n".into(),
        false => format!("| {} |\n|{}\n{rows}", header.join(" | "), " --- |".repeat(header.len())),
    }
}

/// Three significant digits, or all those before the point.
pub fn number(value: f64) -> String {
    if value.fract() != 0.0 && value.abs() < 99.95 {
        let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for comma in
        (1..=(digits.len() - 1) / 3).map(|group| digits.len() - 3 * group).collect::<Vec<_>>()
    {
        digits.insert(comma, ',');
    }
    digits
}

fn with_range(spread: Spread) -> String {
    let [min, median, max] = [spread.min, spread.median, spread.max].map(number);
    if min == max { median } else { format!("{median} ({min}–{max})") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let printed = [0.0, 0.012_34, 1.5, 64.0, 99.99, 123.4, 1_234_567.8].map(number);
        assert_eq!(printed, ["0", "0.0123", "1.50", "64", "100", "123", "1,234,568"]);
    }

    #[test]
    fn filling_a_marker_twice_keeps_the_last_text_and_all_around_it() {
        let page = "a\n<!-- bench:x -->\n<!-- /bench:x -->\nb\n";
        let twice = between_markers(&between_markers(page, "x", "1\n").unwrap(), "x", "2\n");
        assert_eq!(twice.unwrap(), "a\n<!-- bench:x -->\n\n2\n\n<!-- /bench:x -->\nb\n");
    }

    #[test]
    fn the_document_has_a_place_for_every_part() {
        for (marker, _, text) in parts(&Results::default()) {
            let page = fs::read_to_string(page_of(marker)).unwrap();
            between_markers(&page, marker, &text).unwrap();
        }
    }
}
