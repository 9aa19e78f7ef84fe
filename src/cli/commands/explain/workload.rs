//! A workload: its state, what it reads, and its settings.

use serde::Serialize;

use crate::{
    cli::{
        commands::status::{Row, last_action, next_change},
        output::{Cell, Report, Table, Tone, when},
        reads::{self, Read},
        states::States,
        survey::Presence,
    },
    model::{
        settings::{Defaults, values},
        text::listed,
        workload::{
            Workload,
            namespace::{Mode, Namespace},
            tracking::Tracking,
        },
    },
    rules::state::State,
};

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    row: Row,
    stamp: Option<Box<str>>,
    pause: Option<String>,
    /// What a change that settled now would wait for.
    #[serde(rename = "nextChange", skip_serializing_if = "Option::is_none")]
    next_change: Option<String>,
    reads: Vec<Reading>,
    settings: Vec<Setting>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
struct Reading {
    #[serde(flatten)]
    read: Read,
    /// `None` if the user may not look.
    exists: Option<bool>,
    /// Which changes to it count for nothing.
    ignored: Option<String>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
    from: String,
}

pub fn explain(workload: &Workload, states: &States) -> Explanation {
    let States { view, catalog, .. } = states;
    let (_, tracking) = view.judge(workload);
    let namespace = &workload.id.namespace;
    let reading = |read: Read| {
        let presence = read.id.as_ref().map_or(Presence::Unknown, |id| catalog.find(namespace, id));
        let (exists, settings) = match presence {
            Presence::Exists(entry) => (Some(true), Some(&entry.settings)),
            Presence::Missing => (Some(false), None),
            Presence::Unknown => (None, None),
        };
        let selection = tracking.selection.as_ref().ok().zip(read.id.as_ref());
        let ignored = selection.and_then(|(selection, id)| {
            let keys = reads::ignored_keys(selection, id, settings);
            match reads::is_ignored(selection, id, settings) {
                true => Some("ignored".into()),
                false => (!keys.is_empty()).then(|| format!("ignoring {}", listed(keys))),
            }
        });
        Reading { read, exists, ignored }
    };
    let reads = Read::all(workload, &tracking, || catalog.within(namespace));
    Explanation {
        row: Row::new(workload, states),
        stamp: workload.annotations.stamp.clone(),
        pause: view.pause(&workload.id),
        next_change: next_change(workload, &tracking.settings, view, &[])
            .map(|obstacle| obstacle.why),
        reads: reads.into_iter().map(reading).collect(),
        settings: settings(workload, view.namespace(namespace).unwrap_or(&Namespace::default())),
        problems: tracking.warnings.iter().map(|notice| notice.message.clone()).collect(),
    }
}

fn settings(workload: &Workload, namespace: &Namespace) -> Vec<Setting> {
    let label = namespace.label.map(|mode| match mode {
        Mode::All => "true",
        Mode::OptIn => "opt-in",
        Mode::Off => "false",
    });
    let label = label.map(|value| Setting {
        name: "enabled",
        value: value.into(),
        from: "namespace label".into(),
    });
    let annotated = Tracking::origins(workload, namespace).into_iter().map(|origin| Setting {
        name: origin.setting,
        value: values::trimmed(origin.value).into(),
        from: origin.place.into(),
    });
    let mut settings: Vec<Setting> = label.into_iter().chain(annotated).collect();
    if let Some(Ok(is_on)) = workload.peer.as_ref().and_then(|peer| peer.layer.enabled.as_ref())
        && !settings
            .iter()
            .any(|setting| setting.name == "enabled" && !setting.from.starts_with("namespace"))
    {
        settings.push(Setting {
            name: "enabled",
            value: is_on.to_string(),
            from: "Reloader or Wave annotation".into(),
        });
    }

    // The server's flags cannot be seen from here.
    let Defaults { quiet_period, max_wait, .. } = Defaults::default();
    let max_wait =
        max_wait.max(Tracking::of(workload, namespace, &Default::default()).settings.max_wait);
    for (name, value, from) in [
        (
            "quiet-period",
            format!("{quiet_period:#}"),
            "default, unless restamp runs with --quiet-period",
        ),
        ("max-wait", format!("{max_wait:#}"), "default, unless restamp runs with --max-wait"),
        ("on-change", "rollout".into(), "default"),
    ] {
        if !settings.iter().any(|setting| setting.name == name) {
            settings.push(Setting { name, value, from: from.into() });
        }
    }
    settings
}

impl Report for Explanation {
    fn text(&self, is_wide: bool) -> String {
        let Row { subject, status, .. } = &self.row;
        let mut facts = Table::default();
        let mut fact = |label: &str, value: Option<Cell>| {
            value.into_iter().for_each(|value| facts.row([Tone::Strong.cell(label), value]))
        };
        let (waiting, last) = (status.waiting.as_ref(), status.last.as_ref());
        fact("Workload:", Some(format!("{subject} in {}", subject.namespace).into()));
        fact("State:", Some(self.row.state_cell()));
        let label = if self.row.state() == State::Waiting { "Waits for:" } else { "Why:" };
        fact(label, self.row.why().map(Cell::from));
        fact("Since:", waiting.map(|w| when(w.since, is_wide).into()));
        fact("Until:", waiting.and_then(|w| w.until).map(|until| when(until, is_wide).into()));
        fact("Pause:", self.pause.as_ref().map(|pause| Tone::Warning.cell(pause)));
        if waiting.is_none() && self.pause.is_none() {
            fact("A change would wait:", self.next_change.as_ref().map(Cell::from));
        }
        fact("Last action:", last.map(|last| last_action(last, is_wide).into()));
        fact("Cause:", last.map(|last| last.cause.as_str().into()));
        fact("Stamp:", self.stamp.as_ref().filter(|_| is_wide).map(Cell::from));
        self.problems.iter().for_each(|problem| fact("Problem:", Some(Tone::Bad.cell(problem))));

        let mut reads = Table::new(&["SOURCE", "KEYS", "VIA", "CONTAINER", "NOTES"]);
        for Reading { read, exists, ignored } in &self.reads {
            let is_missing = *exists == Some(false);
            let pin = self
                .row
                .pinned
                .pins
                .get(read.source.as_str())
                .map(|copy| format!("pinned to {copy}"));
            let notes = [
                (!read.required && read.container.is_some()).then_some("optional"),
                is_missing.then_some("missing"),
                read.id.is_none().then_some("no known source matches"),
                ignored.as_deref(),
                pin.as_deref(),
            ];
            let tone = if is_missing && read.required { Tone::Bad } else { Tone::Faint };
            reads.row([
                read.source.as_str().into(),
                read.key_names(is_wide).into(),
                read.via.into(),
                read.container.as_deref().unwrap_or("-").into(),
                tone.cell(notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
            ]);
        }
        let mut settings = Table::new(&["SETTING", "VALUE", "FROM"]);
        for Setting { name, value, from } in &self.settings {
            settings.row([name, value.as_str(), from].map(Cell::from));
        }
        let reads = (!self.reads.is_empty()).then(|| reads.render());
        [Some(facts.render()), reads, Some(settings.render())]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n")
    }
}
