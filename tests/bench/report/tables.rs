//! The tables of figures: a measure in each row, a subject in each column.

use super::{table, with_range};
use crate::{
    results::{
        ADMITTED, BARE, BARE_WATCH, DOWNLOAD, DUTIFUL, DUTIFUL_WEBHOOK, JSON_DOWNLOAD,
        NO_OP_WEBHOOK, NO_WEBHOOK, RELOADER, REQUIRED, RESTAMP, RESTAMP_PINNED, Series, WAVE,
    },
    sections::Section,
};

pub struct Table {
    pub marker: &'static str,
    pub sections: &'static [Section],
    subjects: &'static [&'static str],
    /// A measure and its title.
    rows: &'static [(&'static str, &'static str)],
}

pub const ALL: [Table; 10] = [
    Table {
        marker: "incidents",
        sections: &[Section::Incidents],
        subjects: &[RESTAMP_PINNED, RESTAMP, RELOADER, WAVE],
        rows: &[
            (
                "incident.lone.pods",
                "**one workload of 12 pods, crashes after Ready**: pods reached",
            ),
            ("incident.lone.fewest", "fewest ready"),
            ("incident.lone.lost", "pod-seconds lost"),
            ("incident.lone.broken", "workloads left broken"),
            ("incident.lone.seconds", "recovery (s)"),
            ("incident.crash.pods", "**crashes at once**: pods reached"),
            ("incident.crash.fewest", "fewest ready"),
            ("incident.crash.lost", "pod-seconds lost"),
            ("incident.crash.broken", "workloads left broken"),
            ("incident.crash.seconds", "recovery (s)"),
            ("incident.late.pods", "**crashes after Ready**: pods reached"),
            ("incident.late.fewest", "fewest ready"),
            ("incident.late.lost", "pod-seconds lost"),
            ("incident.late.broken", "workloads left broken"),
            ("incident.late.seconds", "recovery (s)"),
            ("incident.replicated.pods", "**replicated to 10 namespaces**: pods reached"),
            ("incident.replicated.fewest", "fewest ready"),
            ("incident.replicated.lost", "pod-seconds lost"),
            ("incident.replicated.broken", "workloads left broken"),
            ("incident.replicated.seconds", "recovery (s)"),
            ("incident.scaled.pods", "**scaled up meanwhile**: pods reached"),
            ("incident.scaled.fewest", "fewest ready"),
            ("incident.scaled.lost", "pod-seconds lost"),
            ("incident.scaled.broken", "workloads left broken"),
            ("incident.scaled.seconds", "recovery (s)"),
            ("incident.erring.pods", "**one workload of 12 pods, serves errors**: pods reached"),
            ("incident.erring.fewest", "fewest ready and free of errors"),
            ("incident.erring.lost", "pod-seconds lost"),
            ("incident.good.seconds", "**a good change** reaches all (s)"),
        ],
    },
    Table {
        marker: "paced",
        sections: &[Section::Paced],
        subjects: &[RESTAMP, REQUIRED],
        rows: &[
            ("paced.few.seconds", "250 readers (s)"),
            ("paced.many.seconds", "2,500 readers (s)"),
            ("paced.unrelated.seconds", "100 changes with one reader each (s)"),
            ("paced.few.requests", "250 readers, requests for each"),
            ("paced.many.requests", "2,500 readers, requests for each"),
        ],
    },
    Table {
        marker: "keys",
        sections: &[Section::Keys, Section::Plan],
        subjects: &[RESTAMP],
        rows: &[
            ("keys.unread", "a key that nobody reads changes, CPU (ms)"),
            ("keys.read", "a key with one reader changes, CPU (ms)"),
            ("plan.few", "`plan`, 200 readers and keys (ms)"),
            ("plan.many", "`plan`, 2,000 readers and keys (ms)"),
        ],
    },
    Table {
        marker: "memory",
        sections: &[Section::Usual, Section::Tenfold, Section::Large],
        subjects: &[RESTAMP, RELOADER, WAVE],
        rows: &[
            ("usual.peak", "usual size, peak (MiB)"),
            ("tenfold.peak", "usual size with values ten times larger, peak (MiB)"),
            ("large.peak", "large size, peak (MiB)"),
            ("large.resident", "large size, once caught up (MiB)"),
        ],
    },
    Table {
        marker: "start-up",
        sections: &[Section::Usual, Section::Large],
        subjects: &[RESTAMP, RELOADER, WAVE, DOWNLOAD, JSON_DOWNLOAD],
        rows: &[
            ("usual.start", "usual size (s)"),
            ("large.start", "large size (s)"),
            ("usual.cpu", "usual size, own CPU (s)"),
            ("large.cpu", "large size, own CPU (s)"),
            ("large.writes", "large size, writes"),
            ("large.megabytes", "large size, received (MB)"),
        ],
    },
    Table {
        marker: "admission",
        sections: &[Section::Admission],
        subjects: &[RESTAMP, WAVE, DUTIFUL_WEBHOOK, NO_OP_WEBHOOK, NO_WEBHOOK],
        rows: &[
            ("update.p50", "no-op UPDATE, p50 (ms)"),
            ("update.p99", "no-op UPDATE, p99 (ms)"),
            ("create.p50", "CREATE, p50 (ms)"),
            ("create.p99", "CREATE, p99 (ms)"),
        ],
    },
    Table {
        marker: "pinning",
        sections: &[Section::Pinning],
        subjects: &[RESTAMP, DUTIFUL_WEBHOOK, NO_OP_WEBHOOK, NO_WEBHOOK],
        rows: &[
            ("pod.p50", "CREATE of a pod with three pins, p50 (ms)"),
            ("pod.p99", "CREATE of a pod with three pins, p99 (ms)"),
            ("pinned.peak", "peak memory, 500 pinned sources of 10 kB (MiB)"),
            ("pinned.tenfold", "peak memory, 500 pinned sources of 100 kB (MiB)"),
        ],
    },
    Table {
        marker: "reaction",
        sections: &[Section::Reaction, Section::FanOut],
        subjects: &[RESTAMP, RELOADER, WAVE, BARE, ADMITTED, DUTIFUL],
        rows: &[
            ("reaction.p50", "one reader, p50 (ms)"),
            ("reaction.p99", "one reader, p99 (ms)"),
            ("reaction.samples", "one reader, samples in a repeat"),
            ("fan-out.seconds", "every reader (s)"),
            ("fan-out.servers", "for each, CPU of the API server and etcd (ms)"),
            ("fan-out.own", "for each, own CPU (ms)"),
        ],
    },
    Table {
        marker: "unrelated",
        sections: &[Section::Unrelated],
        subjects: &[RESTAMP, RELOADER, WAVE, BARE_WATCH],
        rows: &[
            ("unrelated.cpu", "CPU per update (µs)"),
            ("unrelated.requests", "requests per update"),
        ],
    },
    Table {
        marker: "commands",
        sections: &[Section::Commands],
        subjects: &[RESTAMP, DOWNLOAD],
        rows: &[
            ("status.seconds", "`status -A` (s)"),
            ("status.requests", "`status -A`, requests"),
            ("audit.seconds", "`audit -A` (s)"),
            ("audit.requests", "`audit -A`, requests"),
        ],
    },
];

impl Table {
    pub fn render(&self, series: &Series) -> String {
        let measured = |measure, subject| series.get(measure, subject).is_some();
        let subjects = self.subjects.iter().copied();
        let subjects: Vec<_> = subjects
            .filter(|subject| self.rows.iter().any(|row| measured(row.0, subject)))
            .collect();
        let rows =
            self.rows.iter().filter(|row| subjects.iter().any(|subject| measured(row.0, subject)));
        let rows = rows.map(|(measure, title)| {
            let cells = subjects.iter().map(|subject| cell(series, measure, subject));
            [title.to_string()].into_iter().chain(cells).collect()
        });
        table(&[&["measure"], &subjects[..]].concat(), rows)
    }
}

fn cell(series: &Series, measure: &str, subject: &str) -> String {
    let Some(spread) = series.get(measure, subject) else { return "–".into() };
    match series.unfinished(measure, subject) {
        Some(left) => format!("stopped at {}, with {left} to go", spread.max),
        None => with_range(spread),
    }
}
