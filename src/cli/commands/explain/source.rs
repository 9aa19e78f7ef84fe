//! A ConfigMap or Secret: who reads which key, and what a change to it would do.

use std::{collections::BTreeSet, iter};

use serde::Serialize;

use crate::{
    cli::{
        output::{Cell, Report, Table, Tone},
        reads::{self, Read},
        survey::{Found, Survey},
        target::Subject,
        tracking::{TrackingState, TrackingView},
    },
    cluster::{key, resource::Resource},
    model::{
        Name,
        change::{ledger::Change, status::Action},
        settings::OnChange,
        source::Source,
        source_id::{SourceId, SourceKind},
        workload::Workload,
    },
    ops::Result,
    rules::reconcile::choose,
};

/// No key can have this name.
const OTHER_KEYS: &str = "*";

#[derive(Serialize)]
pub struct Explanation {
    namespace: Name,
    source: String,
    /// `None` if the user may not look.
    exists: Option<bool>,
    keys: Vec<Key>,
}

#[derive(Serialize)]
struct Key {
    /// `*` stands for the keys whose names are not known.
    name: Name,
    exists: Option<bool>,
    readers: Vec<Reader>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reader {
    #[serde(flatten)]
    workload: Subject,
    via: BTreeSet<&'static str>,
    on_change: String,
}

pub async fn explain(
    survey: &Survey,
    namespace: &Name,
    id: &SourceId,
    workloads: &[Workload],
    view: &TrackingView,
) -> Result<Explanation> {
    let found = match SourceKind::STORED.contains(&id.kind) {
        true => survey.get(&Resource::of_source(id.kind), Some(namespace), &id.name).await?,
        false => Found::Unknown,
    };
    let (exists, source) = match found {
        Found::Present(object) => (
            Some(true),
            Source::decode(id.kind, object.to_string().as_bytes(), &key::ephemeral())?.2,
        ),
        Found::Absent => (Some(false), Source::default()),
        Found::Unknown => (None, Source::default()),
    };
    let is_known = exists.is_some() && !source.opaque;

    let mut consumers = Vec::new();
    for workload in workloads {
        let (tracking_state, tracking) = view.judge(workload);
        let mut reads = Read::all(workload, &tracking, || iter::once(id));
        reads.retain(|read| read.id.as_ref() == Some(id));
        consumers.extend((!reads.is_empty()).then_some((
            workload,
            tracking_state,
            tracking,
            reads,
        )));
    }
    if exists == Some(false) && consumers.is_empty() {
        return Err(
            format!("found no {id} in namespace {namespace}, and nothing that reads one").into()
        );
    }

    let all_reads = || consumers.iter().flat_map(|(.., reads)| reads);
    let mut names: BTreeSet<Name> = source.keys.iter().map(|(name, _)| name.clone()).collect();
    if names.is_empty() && all_reads().any(|read| read.keys.is_none()) {
        names.insert(OTHER_KEYS.into());
    }
    names.extend(all_reads().flat_map(|read| read.keys.iter().flatten().cloned()));

    let key = |name: Name| {
        let mut readers = Vec::new();
        for (workload, tracking_state, tracking, reads) in &consumers {
            let sees = |read: &&Read| read.keys.as_ref().is_none_or(|keys| keys.contains(&name));
            let via: BTreeSet<_> = reads.iter().filter(sees).map(|read| read.via).collect();
            let settings = exists.map(|_| &source.settings);
            let is_ignored = tracking.selection.as_ref().is_ok_and(|selection| {
                source.opaque
                    || reads::is_ignored(selection, id, settings)
                    || reads::ignored_keys(selection, id, settings).contains(&name)
            });
            let keys = Vec::from_iter((name != OTHER_KEYS).then(|| name.clone()));
            let change = Change { source: id.to_string().into(), keys, ..Change::default() };
            let action = match choose(workload, tracking.settings.on_change, true, &[change]).action
            {
                _ if tracking.settings.on_change == OnChange::Notify => "notify".into(),
                Action::Rollout => Action::Rollout.as_str().into(),
                in_place => format!("{}, if restamp runs with --allow-reload", in_place.as_str()),
            };
            let on_change = match tracking_state {
                TrackingState::Untracked(why) => format!("nothing: {why}"),
                _ if is_ignored => "nothing: it is ignored".into(),
                TrackingState::Unsure(why) => format!("{action}, but {why}"),
                TrackingState::Tracked => action,
            };
            readers.extend((!via.is_empty()).then(|| Reader {
                workload: (&workload.id).into(),
                via,
                on_change,
            }));
        }
        Key { exists: (is_known && name != OTHER_KEYS).then(|| source.has(&name)), name, readers }
    };
    Ok(Explanation {
        namespace: namespace.clone(),
        source: id.to_string(),
        exists,
        keys: names.into_iter().map(key).collect(),
    })
}

impl Report for Explanation {
    fn text(&self, _: bool) -> String {
        let mut title = Tone::Strong.paint(format!("{} in {}", self.source, self.namespace));
        if self.exists == Some(false) {
            title += &Tone::Bad.paint(" does not exist");
        }
        if self.keys.is_empty() {
            return format!("{title}: no workload reads it.\n");
        }
        let mut table = Table::new(&["KEY", "READ BY", "VIA", "ON CHANGE"]);
        for key in &self.keys {
            let name = || match key.exists {
                Some(false) => Tone::Bad.cell(format!("{} (missing)", key.name)),
                _ => key.name.as_str().into(),
            };
            if key.readers.is_empty() {
                table.row([name(), Tone::Faint.cell("no workload")]);
            }
            for Reader { workload, via, on_change } in &key.readers {
                let via = via.iter().copied().collect::<Vec<_>>().join(", ");
                table.row([name(), workload.to_string().into(), via.into(), Cell::from(on_change)]);
            }
        }
        format!("{title}\n\n{}", table.render())
    }
}
