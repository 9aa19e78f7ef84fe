//! Reading a cluster with whatever rights the user has.
//!
//! Lists are reduced as they stream. One that is refused leaves a warning, and the rest go on.

mod catalog;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
};

use futures::future::try_join_all;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::spawn_blocking;

pub use self::catalog::{Catalog, Presence};
use super::{invocation::Flags, output, target::Target};
use crate::{
    cluster::{
        api::{Api, Error, JSON, with_query},
        resource::{Resource, escaped},
        watch,
    },
    model::{
        Name,
        json::{Lenient, parse_object},
        text::{listed, quoted},
        workload::{
            Workload,
            kinds::{Kind, Kinds},
        },
    },
    ops::Result,
};

/// Objects that have arrived and wait to be reduced: one page.
const BACKLOG: usize = 500;

pub struct Survey {
    pub api: Api,
    pub kinds: Kinds,
    /// `None` for the whole cluster.
    pub namespace: Option<Name>,
    /// A label selector for workloads.
    pub selector: Option<String>,
    /// The flags by which the user chose this cluster and installation.
    pub flags: Flags,
    warnings: Mutex<BTreeSet<String>>,
    /// The kinds of workload that exist, or may, and could not be listed.
    unlisted: Mutex<BTreeSet<Arc<Kind>>>,
    progress: ProgressBar,
}

/// What came of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Found<T> {
    Present(T),
    Absent,
    /// Refused or failed; a warning says so.
    Unknown,
}

impl Survey {
    pub fn new(api: Api, kinds: Kinds, namespace: Option<Name>, selector: Option<String>) -> Self {
        let progress = output::progress("{spinner} reading the cluster: {human_pos} objects");
        Self {
            api,
            kinds,
            namespace,
            selector,
            flags: Flags::default(),
            warnings: Mutex::default(),
            unlisted: Mutex::default(),
            progress,
        }
    }

    /// One of the same scope, with no warnings yet.
    fn without_warnings(&self) -> Self {
        Self {
            api: self.api.clone(),
            kinds: self.kinds.clone(),
            namespace: self.namespace.clone(),
            selector: self.selector.clone(),
            flags: Flags::default(),
            warnings: Mutex::default(),
            unlisted: Mutex::default(),
            progress: self.progress.clone(),
        }
    }

    pub fn warn(&self, warning: String) {
        self.warnings.lock().insert(warning);
    }

    /// Clears the terminal for the answer, and hands over what it lacks.
    pub fn finish(&self) -> Vec<String> {
        self.progress.finish_and_clear();
        self.take_warnings()
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut *self.warnings.lock()).into_iter().collect()
    }

    /// For the ends of sentences.
    pub fn place(&self) -> String {
        place(self.namespace.as_deref())
    }

    pub async fn get(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Found<Value>> {
        let what = format!("get {} {}", resource.plural, quoted(name));
        self.settle(self.api.get(&resource.object(namespace, name)).await, &what)
    }

    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: Option<String>,
        accept: &str,
        mut emit: impl FnMut(&[u8]),
    ) -> Result<Found<()>> {
        let path = resource.collection(namespace);
        let path = query.map_or(path.clone(), |query| with_query(&path, &query));
        let counting = |json: &[u8]| {
            self.progress.inc(1);
            emit(json);
        };
        let listed = match watch::list(&self.api, &path, accept, counting).await {
            Ok(_) => Ok(Some(())),
            Err(error) if error.is(404) => Ok(None),
            Err(error) if error.is(403) && self.lacks(resource).await => Ok(None),
            Err(error) => Err(error),
        };
        self.settle(listed, &format!("list {} {}", resource.plural, place(namespace)))
    }

    /// Reduces a list on another thread, so that the next page is asked for without waiting on that.
    pub async fn reduced<T: Send + 'static>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: Option<String>,
        reduce: impl Fn(&[u8]) -> Option<T> + Send + 'static,
    ) -> Result<(Found<()>, Vec<T>)> {
        let (sender, objects) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
        let worker =
            spawn_blocking(move || objects.iter().filter_map(|json| reduce(&json)).collect());
        let found = self
            .list(resource, namespace, query, JSON, move |json| _ = sender.send(json.into()))
            .await?;
        Ok((found, worker.await?))
    }

    /// Rights are checked before routes, so a kind that the cluster lacks can answer 403.
    async fn lacks(&self, resource: &Resource) -> bool {
        self.api.get::<Value>(&resource.root()).await.is_ok_and(|group| {
            let served = group.as_ref().map_or(&[][..], |group| group["resources"].items());
            !served.iter().any(|served| served["name"] == resource.plural.as_str())
        })
    }

    fn settle<T>(&self, result: Result<Option<T>, Error>, what: &str) -> Result<Found<T>> {
        let why = match result {
            Ok(found) => return Ok(found.map_or(Found::Absent, Found::Present)),
            Err(error) if error.is(403) => format!("you may not {what}"),
            Err(error) if error.is(410) || error.is_busy() => {
                format!("cannot {what}: {error}")
            }
            Err(error) => return Err(failure(&self.api, what, &error).into()),
        };
        self.warn(format!("{why}, so the answer is partial"));
        Ok(Found::Unknown)
    }

    pub fn label_query(&self) -> Option<String> {
        self.selector.as_ref().map(|selector| format!("labelSelector={}", escaped(selector)))
    }

    /// Reduces every workload with `reduce`, and says which kinds could be listed.
    pub async fn workloads_in<T: Send + 'static>(
        &self,
        namespace: Option<&str>,
        reduce: impl Fn(&Arc<Kind>, &[u8]) -> Option<T> + Clone + Send + 'static,
    ) -> Result<(Vec<T>, Vec<Arc<Kind>>)> {
        let of_kind = async |kind: &Arc<Kind>| -> Result<_> {
            let (resource, row, reduce) =
                (Resource::of_workload(kind), kind.clone(), reduce.clone());
            let reduce = move |json: &[u8]| reduce(&row, json);
            let (found, items) =
                self.reduced(&resource, namespace, self.label_query(), reduce).await?;
            if found == Found::Unknown {
                self.unlisted.lock().insert(kind.clone());
            }
            Ok(((found == Found::Present(())).then(|| kind.clone()), items))
        };
        let (kinds, items): (Vec<_>, Vec<_>) =
            try_join_all(self.kinds.iter().map(of_kind)).await?.into_iter().unzip();
        let kinds: Vec<_> = kinds.into_iter().flatten().collect();
        if kinds.is_empty() {
            let fix = if namespace.is_none() { "try -n NAMESPACE, or ask" } else { "ask" };
            let place = place(namespace);
            return Err(
                format!("you may list no workloads {place}; {fix} for the view role").into()
            );
        }
        Ok((items.into_iter().flatten().collect(), kinds))
    }

    /// Fails if a kind that `matters` could not be listed, for commands whose success is a promise.
    pub fn require_listed(&self, matters: impl Fn(&Arc<Kind>) -> bool) -> Result<()> {
        let unlisted = std::mem::take(&mut *self.unlisted.lock());
        let unlisted: Vec<_> = unlisted.into_iter().filter(matters).collect();
        if unlisted.is_empty() {
            return Ok(());
        }
        let kinds = listed(unlisted.iter().map(|kind| format!("{}.{}", kind.plural, kind.group)));
        Err(format!(
            "cannot list {kinds}, which may read this config; ask for the right to list them"
        )
        .into())
    }

    /// Sorted by namespace and name.
    pub async fn workloads(&self) -> Result<Vec<Workload>> {
        let (mut workloads, _) =
            self.workloads_in(self.namespace.as_deref(), reduce_workload).await?;
        workloads.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        Ok(with_referrers(workloads))
    }

    pub fn pick<'a>(&self, workloads: &'a [Workload], target: &Target) -> Result<&'a Workload> {
        workloads.iter().find(|workload| target.is(&workload.id)).ok_or_else(|| {
            // It may be of a kind that could not be listed.
            output::warn(&self.finish());
            format!("found no {target} {}", self.place()).into()
        })
    }

    /// The namespaces in scope, as far as they can be read.
    pub async fn namespaces(&self) -> Result<Vec<Value>> {
        let Some(name) = &self.namespace else {
            let mut all = Vec::new();
            self.list(&Resource::NAMESPACES, None, None, JSON, |json| {
                all.extend(parse_object(json))
            })
            .await?;
            return Ok(all);
        };
        match self.get(&Resource::NAMESPACES, None, name).await? {
            Found::Present(namespace) => Ok(vec![namespace]),
            Found::Unknown => Ok(Vec::new()),
            Found::Absent => Err(format!("there is no namespace {}", quoted(name)).into()),
        }
    }
}

pub fn reduce_workload(kind: &Arc<Kind>, json: &[u8]) -> Option<Workload> {
    Workload::reduce(kind, &parse_object(json)?).ok()
}

/// The Argo Rollouts and Flagger primaries that refer to a workload, by its namespace and [`Workload::refers_to`].
pub fn referrers<'a>(
    workloads: impl Iterator<Item = &'a Workload>,
) -> BTreeMap<(Name, Name), Arc<Workload>> {
    let referring = |rollout: &Workload| {
        let target = (rollout.id.namespace.clone(), rollout.refers_to()?);
        Some((target, Arc::new(rollout.clone())))
    };
    workloads.filter_map(referring).collect()
}

/// Puts each workload that another refers to under that one, as the controller does.
pub fn with_referrers(mut workloads: Vec<Workload>) -> Vec<Workload> {
    let rollouts = referrers(workloads.iter());
    for workload in &mut workloads {
        if let Some(rollout) = workload
            .id
            .as_target()
            .and_then(|name| rollouts.get(&(workload.id.namespace.clone(), name)))
        {
            *workload = workload.referred_to_by(rollout);
        }
    }
    workloads
}

fn place(namespace: Option<&str>) -> String {
    namespace.map_or("across the cluster".into(), |name| format!("in namespace {name}"))
}

/// The message for a request that the command cannot do without.
pub fn failure(api: &Api, what: &str, error: &Error) -> String {
    let server = &api.server;
    match error {
        Error::Unreachable(_) | Error::Timeout => format!(
            "cannot reach the cluster at {server}: {error}; check KUBECONFIG, --kubeconfig or --context"
        ),
        _ if error.is(401) => {
            format!("the cluster at {server} refuses your credentials; log in again")
        }
        _ => format!("cannot {what}: {error}"),
    }
}
