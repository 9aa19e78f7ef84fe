//! The part of a ledger that is about pods which may hold something other than its entries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Change, Contents, Ledger,
    entry::{Entry, Given},
};
use crate::model::{
    Name,
    change::{
        config::{Config, Data, Reading},
        status::Revision,
        timeline::{self, Content, Observation, Timeline, is_zero},
    },
    digest::Tag,
    lease::backlog::Backlog,
    settings::pattern::is_source_name,
    source_id::SourceKind,
    workload::pod::MAX_SKEW,
};

/// For a write with no time of its own, how long before restamp saw it it may have been made.
pub const MAX_LAG_SECONDS: i64 = 10;

/// What is needed to tell, from a container's start, what it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Past {
    /// The highest resource version among the sources when the entries were last renewed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub seen: u64,
    /// Pods with the ledger's stamp were created after this resource version, since none had it before.
    #[serde(default, rename = "stampedAt", skip_serializing_if = "is_zero")]
    pub stamped_at: u64,
    /// For the sources that have changed since all pods were last found to hold their entries.
    #[serde(default, rename = "past", skip_serializing_if = "BTreeMap::is_empty")]
    pub timelines: BTreeMap<Name, Timeline>,
    /// The sources that were written before restamp followed them, each with the second of that
    /// write, for as long as a pod may be older. Nothing is restarted for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified: Option<BTreeMap<Name, i64>>,
    /// A person undid a rollout, so the pods that survived it are to be left alone.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub undone: bool,
    /// By source, the content that a rollback to older pins turned down.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub declined: BTreeMap<Name, Tag>,
    /// The ids of the values in that content which were turned down, if all of them are known.
    #[serde(default, rename = "declinedValues", skip_serializing_if = "Vec::is_empty")]
    pub declined_values: Vec<Tag>,
    /// What a user's write took to the pods, until the controller has begun to follow that rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<Carried>,
}

impl Past {
    /// The highest resource version that it knows of.
    pub(super) fn last_version(&self) -> u64 {
        self.timelines.values().map(Timeline::last_version).fold(self.seen, u64::max)
    }
}

/// The changes that a user's own rollout carries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Carried {
    /// By source, the ids of the new values. Empty where the ledger could not name them.
    pub values: BTreeMap<Name, Vec<Tag>>,
    /// What the ledger had seen before.
    pub since: u64,
    /// Pods of its template were healthy, so the rollout says something about the values.
    pub sound: bool,
    /// The write changed nothing else in the template.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub alone: bool,
    /// What to go back to, if it left the pod spec alone and all that it carries was pinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<Revision>>,
}

/// When the present is read, and since when nobody was watching, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Vantage<'a> {
    pub now: i64,
    /// `None` if every version up to the present has been, or will be, observed.
    pub unwatched_since: Option<i64>,
    /// An earlier leader has put all that matters of the versions up to here in the ledger.
    pub settled: Option<&'a Backlog>,
}

impl Vantage<'_> {
    /// For one who has missed no version.
    pub fn watching(now: i64) -> Self {
        Self { now, unwatched_since: None, settled: None }
    }

    /// Whether a source is still at a version that the earlier leader had dealt with.
    fn is_settled(&self, source: &str, data: &Data) -> bool {
        let kind = source.split_once('/').and_then(|(kind, _)| SourceKind::parse(kind));
        let (Some(backlog), Some(kind), Some(written)) = (self.settled, kind, &data.written) else {
            return false;
        };
        // After a restore of etcd, a later write can have a lower version.
        backlog.has_seen(kind, written.version)
            && written.second.is_some_and(|second| second <= backlog.at.as_second())
    }
}

/// `None` for a glob or a class, which have no single time of writing and so no timeline.
pub fn content_of(source: &str, data: &Data) -> Option<Content> {
    let is_dated = data.names.is_some() && !source.starts_with(SourceKind::ProviderClass.as_str());
    is_dated.then(|| timeline::content(data.coverage.digest(), data.digest()))
}

/// The sources of a config that can have a timeline.
fn dated(config: &Config) -> impl Iterator<Item = (&Name, &Data, Content)> {
    config.readings.iter().filter_map(|(source, reading)| match reading {
        Reading::Data(data) => Some((source, data, content_of(source, data)?)),
        _ => None,
    })
}

pub fn highest_version(config: &Config) -> u64 {
    let versions = config.readings.values().filter_map(|reading| match reading {
        Reading::Data(data) => Some(data.written.as_ref()?.version),
        _ => None,
    });
    versions.max().unwrap_or_default()
}

impl Ledger {
    pub fn past(&self) -> &Past {
        &self.past
    }

    /// The timelines of the sources of these changes.
    pub fn timelines_of<'a>(
        &'a self,
        changes: &'a [Change],
    ) -> impl Iterator<Item = &'a Timeline> + Clone {
        changes.iter().filter_map(|change| self.past.timelines.get(&change.source))
    }

    /// Whether every running pod is known to hold what the entries say.
    pub fn is_confirmed(&self) -> bool {
        self.past.timelines.is_empty()
    }

    /// Every running pod has been found to hold the present.
    pub fn confirmed(mut self) -> Self {
        let seen = self.past.last_version();
        // An empty list says that the writes up to `seen` were followed, and so need no check.
        let unverified = self.past.unverified.or(self.stamp.is_none().then(BTreeMap::new));
        self.past = Past { seen, unverified, ..Past::default() };
        self
    }

    /// Sets or clears what a user's write carried.
    pub fn carrying(mut self, carried: Option<Carried>) -> Self {
        self.past.carried = carried;
        self
    }

    /// For pods that restamp did not see start. It doubts the sources written in or after `second`.
    pub fn doubting(mut self, config: &Config, second: i64) -> Self {
        for (source, data, content) in dated(config) {
            let Some(written) = &data.written else { continue };
            let Some(latest) = written.second.filter(|latest| *latest >= second) else { continue };
            let mut timeline = Timeline::of(None);
            timeline.push(Observation {
                content,
                version: written.version,
                earliest: latest,
                latest,
                is_gap: false,
            });
            self.past.timelines.insert(source.clone(), timeline);
        }
        self
    }

    /// Adds versions that a watch has delivered.
    pub fn with_versions(mut self, versions: &[(Name, Observation)]) -> Self {
        // A user's write is admitted on a read, which can be ahead of the watch. Pods may have
        // started on a version that came and went before it.
        let is_between = |source: &Name, seen: &Observation| {
            !seen.is_gap
                && versions.iter().any(|(it, later)| it == source && later.version > seen.version)
        };
        for (source, seen) in versions {
            if let Some(timeline) = self.past.timelines.get_mut(source) {
                timeline.insert(*seen);
            } else if seen.version <= self.past.seen && !is_between(source, seen) {
                continue;
            } else if self.entry(source) == Some(&Entry::Awaited) {
                // Pods that waited for it start with its first version, which may not be its last.
                let mut timeline = Timeline::of(Some(seen.content));
                timeline.insert(*seen);
                self.past.timelines.insert(source.clone(), timeline);
            } else if let Some(mut timeline) = self.first_period(source)
                && timeline.knows_selection(seen.content)
            {
                timeline.insert(*seen);
                if timeline.has_changes() {
                    self.past.timelines.insert(source.clone(), timeline);
                }
            }
        }
        self
    }

    /// Brings every timeline up to the present, and begins one for each source that has changed or gone.
    pub fn with_present(mut self, config: &Config, vantage: Vantage) -> Self {
        let Contents::Entries(entries) = &self.contents else { return self };
        let mut timelines = self.past.timelines.clone();
        timelines
            .retain(|source, _| !matches!(config.readings.get(source), Some(Reading::Ignored)));
        // A failed release may have dropped it, or asked for a key that it lacks. Old pods still hold it.
        for source in entries.keys() {
            if matches!(config.readings.get(source), None | Some(Reading::Missing))
                && let Some(timeline) = self.first_period(source)
            {
                let timeline = timelines.entry(source.clone()).or_insert(timeline);
                // No version of it can be read now, so what comes and goes unwatched has to be kept
                // in mind. No watch tells a workload of a source that it has dropped.
                let is_dropped = !config.readings.contains_key(source);
                let dropped = is_dropped.then_some(vantage.now + MAX_SKEW);
                if let Some(since) = vantage.unwatched_since.or(dropped) {
                    timeline.doubt_from(since);
                }
            }
        }
        // A pod may have started on a version of an awaited source that came and went unwatched.
        for (source, entry) in entries.iter().filter(|_| vantage.unwatched_since.is_some()) {
            if *entry == Entry::Awaited
                && matches!(config.readings.get(source), Some(Reading::Missing))
            {
                timelines.entry(source.clone()).or_insert_with(|| Timeline::of(None));
            }
        }
        for (source, data, content) in dated(config) {
            let known = timelines.get(source).cloned();
            let is_awaited = entries.get(source) == Some(&Entry::Awaited);
            // A release that no replica admitted may have begun to read it before it was last written.
            let is_new = is_awaited || !entries.contains_key(source);
            let unseen = || is_new.then(|| Timeline::of(Some(content)));
            let Some(before) = known.or_else(|| self.first_period(source)).or_else(unseen) else {
                continue;
            };
            let after = self.extended(before.clone(), source, data, content, vantage);
            if is_awaited && !after.has_changes() {
                timelines.remove(source);
            } else if after != before {
                timelines.insert(source.clone(), after);
            }
        }
        self.past.timelines = timelines;
        self
    }

    fn extended(
        &self,
        mut timeline: Timeline,
        source: &Name,
        data: &Data,
        content: Content,
        vantage: Vantage,
    ) -> Timeline {
        let version = data.written.as_ref().map(|written| written.version);
        let written = data.written.as_ref().and_then(|written| written.second);
        let known_version = timeline.last_version().max(self.past.seen);
        let is_rewritten = version.is_none_or(|version| version > known_version);
        if let Some(written) = written.filter(|_| !is_rewritten || timeline.last_held(content)) {
            timeline.clear_doubt(written);
        }
        let is_present = timeline.ends_with(content);
        // A ledger of the first release has no version to compare, and a doubt would restart pods on upgrade.
        let gap =
            vantage.unwatched_since.filter(|_| is_rewritten && (known_version > 0 || !is_present));
        let was_watched = || {
            gap.zip(written).is_none_or(|(since, written)| written < since)
                || vantage.is_settled(source, data)
        };
        if is_present && was_watched() {
            return timeline;
        }

        let given = self.given(source);
        let change = given.and_then(|given| given.change(source, data));
        let is_unchanged =
            given.is_some() && change.is_none() && !timeline.knows_selection(content);
        if !is_present && (is_unchanged || version == Some(timeline.last_version())) {
            timeline.reselect(content);
            return self.extended(timeline, source, data, content, vantage);
        }
        // Only a key that was set dates a write. A removal may be of any time since.
        let is_all_set = is_present
            || (written > Some(timeline.last_change())
                && (data.lacks_no_key()
                    || given.is_some_and(|given| given.has_only_set_keys(data))));
        let latest =
            written.filter(|_| is_all_set).unwrap_or(vantage.now.max(written.unwrap_or(0)));
        let earliest = gap.unwrap_or(if is_all_set { latest } else { latest - MAX_LAG_SECONDS });
        let earliest = written.map_or(earliest, |written| {
            if gap.is_some() { earliest.min(written) } else { earliest.max(written) }
        });
        let version = version.unwrap_or(known_version + 1);
        timeline.push(Observation { content, version, earliest, latest, is_gap: gap.is_some() });
        timeline
    }

    /// What pods hold of a source that has no timeline.
    fn first_period(&self, source: &str) -> Option<Timeline> {
        let is_named = source.split_once('/').is_some_and(|(kind, name)| {
            kind != SourceKind::ProviderClass.as_str() && is_source_name(name)
        });
        let given = self.given(source).filter(|_| is_named)?;
        Some(Timeline::of(Some(timeline::content(given.coverage.digest(), given.digest))))
    }

    fn entry(&self, source: &str) -> Option<&Entry> {
        let Contents::Entries(entries) = &self.contents else { return None };
        entries.get(source)
    }

    pub(super) fn given(&self, source: &str) -> Option<&Given> {
        match self.entry(source)? {
            Entry::Given(given) => Some(given),
            _ => None,
        }
    }
}
