//! `status --watch`: the table, then a row whenever one changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use super::{Filter, Layout, Row};
use crate::{
    cli::{
        bulletins::Bulletins,
        halts,
        output::{self, Format},
        states::{CATCH_UP, States},
        survey::{self, Survey},
    },
    cluster::{
        api::Api,
        resource::Resource,
        watch::{Feed, Sink, Watcher},
    },
    model::{
        json::parse_object,
        names::FLAGGER_SUFFIX,
        workload::{Workload, WorkloadId, kinds::Kind},
    },
    ops::{Result, logs},
    rules::state::State,
};

const WATCH_TIMEOUT: Duration = Duration::from_secs(60);
/// Bulletins are polled, since one that is not renewed lapses with no event to say so.
const BULLETIN_POLL: Duration = Duration::from_secs(1);
/// Room for any state and age, so that later rows do not shift the columns.
const WIDTHS: [usize; 6] = [0, 0, 11, 8, 7, 16];

enum News {
    Namespace(Value),
    Workload(Box<Workload>),
    Gone(WorkloadId),
    Bulletins(Box<Bulletins>),
}

pub async fn run(
    survey: &Survey,
    mut states: States,
    filter: &Filter,
    format: Format,
    layout: Layout,
) -> Result {
    let (listed, kinds) =
        survey.workloads_in(survey.namespace.as_deref(), survey::reduce_workload).await?;
    let halts = filter.halts(survey, &listed).await?;
    output::warn(&survey.finish());
    // From here on, a watch that breaks says so itself, and is retried.
    logs::init(tracing::Level::WARN, logs::Format::Text);

    let mut workloads: BTreeMap<_, _> = listed.into_iter().map(|w| (w.id.clone(), w)).collect();
    let (sender, mut news) = mpsc::unbounded_channel();
    let watcher = Watcher {
        api: survey.api.clone(),
        metrics: Arc::default(),
        timeout: WATCH_TIMEOUT,
        resync_period: None,
    };
    let (namespace, mut watches) = (survey.namespace.as_ref(), JoinSet::new());
    let namespaces = states.view.knows_namespaces().then_some(None);
    for kind in kinds.into_iter().map(Some).chain(namespaces) {
        let feed = match &kind {
            Some(kind) => Feed {
                label_selector: survey.selector.clone(),
                ..Feed::new(Resource::of_workload(kind), namespace)
            },
            None => Feed::new(Resource::NAMESPACES, namespace),
        };
        let present =
            workloads.keys().filter(|id| Some(&id.kind) == kind.as_ref()).cloned().collect();
        let mut relay = Relay { kind, sender: sender.clone(), present, unlisted: BTreeSet::new() };
        let watcher = watcher.clone();
        watches.spawn(async move { watcher.run(&feed, &mut relay).await });
    }

    watches.spawn(poll_bulletins(survey.api.clone(), states.bulletins.clone(), sender.clone()));

    let is_wide = format == Format::Wide;
    let is_table = is_wide || format == Format::Text;
    if is_table && layout.has_headers {
        output::print(&halts::text(&halts, is_wide))?;
    }
    let mut table = layout.table(is_wide).at_least(&WIDTHS);
    let mut shown: BTreeMap<WorkloadId, Row> = BTreeMap::new();
    let mut touched: Vec<WorkloadId> = workloads.keys().cloned().collect();
    let mut rollouts = BTreeMap::new();
    let mut unseen_since: BTreeMap<WorkloadId, Instant> = BTreeMap::new();
    loop {
        let mut text = String::new();
        if touched.iter().any(|id| id.kind.is_argo_rollout() || id.name.ends_with(FLAGGER_SUFFIX)) {
            let before = std::mem::replace(&mut rollouts, survey::referrers(workloads.values()));
            let is_target = |id: &&WorkloadId| {
                let key = id.as_target().map(|name| (id.namespace.clone(), name));
                key.is_some_and(|key| rollouts.contains_key(&key) || before.contains_key(&key))
            };
            touched.extend(workloads.keys().filter(is_target).cloned());
        }
        for id in touched.drain(..) {
            let before = shown.remove(&id);
            let row = match workloads.get(&id) {
                Some(workload) => match id
                    .as_target()
                    .and_then(|name| rollouts.get(&(id.namespace.clone(), name)))
                {
                    Some(rollout) => filter.row(&workload.referred_to_by(rollout), &states),
                    None => filter.row(workload, &states),
                },
                None => before.as_ref().map(Row::gone),
            };
            // The leader is usually a moment behind every write, which is not worth a row.
            let was_unseen = unseen_since.remove(&id);
            if row.as_ref().is_some_and(|row| row.assessment.reason == Some("unseen")) {
                let since = was_unseen.unwrap_or_else(Instant::now);
                unseen_since.insert(id.clone(), since);
                if since.elapsed() < CATCH_UP {
                    shown.extend(before.map(|before| (id, before)));
                    continue;
                }
            }
            // One that stops being tracked is shown once more, to say so.
            let Some(row) = row.filter(|row| filter.shows(row) || before.is_some()) else {
                continue;
            };
            if !before.is_some_and(
                |before| if is_table { before.looks_like(&row) } else { before == row },
            ) {
                match format {
                    Format::Text | Format::Wide => table.row(layout.cells(&row, is_wide)),
                    Format::Json => text += &(serde_json::to_string(&row)? + "\n"),
                    Format::Yaml => text += &format!("---\n{}", serde_saphyr::to_string(&row)?),
                }
            }
            if workloads.contains_key(&id) {
                shown.insert(id, row);
            }
        }
        if is_table {
            text = table.render();
        }
        if !output::print(&text)? {
            return Ok(ExitCode::SUCCESS);
        }

        match news.recv().await.expect("this function holds a sender") {
            News::Namespace(object) => {
                states.view.put(&object);
                let name = &object["metadata"]["name"];
                touched
                    .extend(workloads.keys().filter(|id| name == id.namespace.as_str()).cloned());
            }
            News::Workload(workload) => {
                touched.push(workload.id.clone());
                workloads.insert(workload.id.clone(), *workload);
            }
            News::Gone(id) => {
                workloads.remove(&id);
                touched.push(id);
            }
            News::Bulletins(bulletins) => {
                let changed = bulletins.changed_since(&states.bulletins);
                let within = workloads.keys().filter(|id| changed.contains(&id.namespace));
                touched.extend(within.chain(unseen_since.keys()).cloned());
                states.bulletins = *bulletins;
            }
        }
    }
}

impl Row {
    fn gone(&self) -> Self {
        let why = "it was deleted, or no longer matches the selector";
        Self {
            assessment: State::Untracked.because("gone", why),
            status: Default::default(),
            ..self.clone()
        }
    }
}

async fn poll_bulletins(
    api: Api,
    mut bulletins: Bulletins,
    sender: mpsc::UnboundedSender<News>,
) -> Infallible {
    loop {
        tokio::time::sleep(BULLETIN_POLL).await;
        bulletins.refresh(&api).await;
        _ = sender.send(News::Bulletins(Box::new(bulletins.clone())));
    }
}

/// Passes one feed on: workloads of one kind, or with `None` namespaces.
struct Relay {
    kind: Option<Arc<Kind>>,
    sender: mpsc::UnboundedSender<News>,
    present: BTreeSet<WorkloadId>,
    /// Present before the list in progress, and not in it so far.
    unlisted: BTreeSet<WorkloadId>,
}

impl Sink for Relay {
    fn begin_list(&mut self) {
        self.unlisted = self.present.clone();
    }

    fn put(&mut self, json: &[u8]) {
        let Some(object) = parse_object(json) else { return };
        let Some(kind) = &self.kind else {
            _ = self.sender.send(News::Namespace(object));
            return;
        };
        if let Ok(workload) = Workload::reduce(kind, &object) {
            self.unlisted.remove(&workload.id);
            self.present.insert(workload.id.clone());
            _ = self.sender.send(News::Workload(Box::new(workload)));
        }
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        let Some(kind) = self.kind.clone() else { return };
        let id = WorkloadId { namespace: namespace.into(), name: name.into(), kind };
        self.present.remove(&id);
        _ = self.sender.send(News::Gone(id));
    }

    fn end_list(&mut self) {
        for id in std::mem::take(&mut self.unlisted) {
            self.remove(&id.namespace, &id.name);
        }
    }
}
