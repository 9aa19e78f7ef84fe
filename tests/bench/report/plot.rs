//! One SVG of small bar charts. A bar is a median, and its whisker the range of the repeats.

use super::number;
use crate::results::{BARE, BARE_WATCH, DOWNLOAD, NO_OP_WEBHOOK, RELOADER, RESTAMP, Series, WAVE};

/// A measure, its title, and its baseline.
const PANELS: [(&str, &str, &str); 6] = [
    ("large.peak", "Peak memory, large size (MiB)", ""),
    ("large.start", "Start to caught up, large size (s)", DOWNLOAD),
    ("reaction.p50", "Source write to workload write, p50 (ms)", BARE),
    ("fan-out.seconds", "One change that every workload reads (s)", BARE),
    ("update.p50", "No-op UPDATE, p50 (ms)", NO_OP_WEBHOOK),
    ("unrelated.cpu", "CPU per unrelated update (µs)", BARE_WATCH),
];
const PANEL: (usize, usize) = (430, 140);
const MARGIN: usize = 16;
const LABEL_WIDTH: f64 = 105.0;
const LONGEST_BAR: f64 = 240.0;
const ROW_HEIGHT: usize = 24;

pub fn svg(series: &Series) -> String {
    let panels = PANELS.iter().enumerate().map(|(index, (measure, title, baseline))| {
        let (x, y) = (MARGIN + index % 2 * PANEL.0, MARGIN + index / 2 * PANEL.1);
        let bars = bars(series, measure, baseline);
        format!(
            "<g transform='translate({x} {y})'>\n<text y='14' font-weight='bold'>{title}</text>\n{bars}</g>\n"
        )
    });
    let panels: String = panels.collect();
    let (width, height) = (2 * PANEL.0 + MARGIN, 3 * PANEL.1 + 2 * MARGIN);
    // An opaque ground, so that it reads on a dark page too.
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n{panels}\
         <text x='{MARGIN}' y='{}' fill='#59636e'>Shorter is better. Bars are medians, whiskers the \
         range of the repeats.</text>\n</svg>\n",
        height - MARGIN / 2,
    )
}

fn bars(series: &Series, measure: &str, baseline: &str) -> String {
    let subjects =
        [(RESTAMP, "#0969da"), (RELOADER, "#8c959f"), (WAVE, "#8c959f"), (baseline, "#d0d7de")];
    let measured = subjects.map(|(name, colour)| Some((name, colour, series.get(measure, name)?)));
    let measured = measured.iter().flatten();
    let longest = measured.clone().map(|(.., spread)| spread.max).fold(f64::MIN_POSITIVE, f64::max);
    let end = |value: f64| LABEL_WIDTH + value / longest * LONGEST_BAR;
    let rows = measured.enumerate().map(|(row, (name, colour, spread))| {
        let top = 26 + row * ROW_HEIGHT;
        let (middle, baseline) = (top + 8, top + 13);
        let (width, low, high) =
            (end(spread.median) - LABEL_WIDTH, end(spread.min), end(spread.max));
        let over = if series.unfinished(measure, name).is_some() { "over " } else { "" };
        format!(
            "<text y='{baseline}'>{name}</text>\
             <rect x='{LABEL_WIDTH}' y='{top}' width='{width:.1}' height='16' fill='{colour}'/>\
             <path d='M{low:.1} {middle}H{high:.1}' stroke='#1f2328'/>\
             <text x='{:.1}' y='{baseline}'>{over}{}</text>\n",
            high + 6.0,
            number(spread.median),
        )
    });
    rows.collect()
}
