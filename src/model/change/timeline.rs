//! What a source held when, so that a container's start tells what it was given.

use serde::{Deserialize, Serialize};

use crate::model::digest::{Digest, Hash};

/// Past this, neighbours are merged into a period of unknown content.
const MAX_PERIODS: usize = 8;
const MAX_SELECTIONS: usize = 4;

/// A source's data as one selection of keys sees it: three bytes for the selection, six for the data.
pub type Content = Hash<9>;

pub fn content(selection: Digest, data: Digest) -> Content {
    Hash(std::array::from_fn(|i| if i < 3 { selection.0[i] } else { data.0[i] }))
}

fn is_same_selection(a: &Content, b: &Content) -> bool {
    a.0[..3] == b.0[..3]
}

/// A stretch of time that lasts until the next begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Period {
    /// In seconds since the epoch.
    #[serde(default, skip_serializing_if = "is_zero")]
    from: i64,
    /// The resource version of the write that began it. For unknown content, that of the one before.
    #[serde(default, skip_serializing_if = "is_zero")]
    version: u64,
    /// The same data under each selection that has read it. Empty if unknown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    held: Vec<Content>,
}

pub fn is_zero<N: Default + PartialEq>(number: &N) -> bool {
    *number == N::default()
}

/// One version of a source. Its content came into force between two seconds, and what the source
/// held between them is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    pub content: Content,
    pub version: u64,
    pub earliest: i64,
    pub latest: i64,
    /// Other versions may have come and gone in that time, so even unchanged content leaves a doubt.
    pub is_gap: bool,
}

/// The seconds between which a container read a source.
#[derive(Clone, Copy, Debug)]
pub struct ReadTime {
    pub earliest: i64,
    pub latest: i64,
    /// It is known to have read this resource version or a later one.
    pub at_least: u64,
    /// Its pod's resource version. Nothing that was written later can have reached it.
    pub at_most: u64,
    /// A write up to this version that falls in the `earliest` second came before the read.
    pub tie: u64,
}

/// What a container was given, against the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holding {
    Present,
    Unclear,
    Other,
}

/// One source's periods, oldest first. The first reaches back for ever, and the last is the present.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<Period>")]
pub struct Timeline(Vec<Period>);

impl TryFrom<Vec<Period>> for Timeline {
    type Error = &'static str;

    fn try_from(periods: Vec<Period>) -> Result<Self, Self::Error> {
        if periods.is_empty() { Err("a timeline has no period") } else { Ok(Self(periods)) }
    }
}

impl Timeline {
    /// It has always held this, or with `None` something unknown.
    pub fn of(content: Option<Content>) -> Self {
        Self(vec![Period { from: 0, version: 0, held: content.into_iter().collect() }])
    }

    fn last(&self) -> &Period {
        &self.0[self.0.len() - 1]
    }

    /// The second in which the last period began.
    pub fn last_change(&self) -> i64 {
        self.last().from
    }

    /// The second in which the first period ended.
    pub fn first_change(&self) -> i64 {
        self.0.get(1).map_or(0, |period| period.from)
    }

    /// The resource version that ended the first period, or 0 if that is not known.
    pub fn first_version(&self) -> u64 {
        self.0.get(1).map_or(0, |period| period.version)
    }

    pub fn last_version(&self) -> u64 {
        self.last().version
    }

    /// When it first changed after this resource version.
    pub fn change_after(&self, version: u64) -> Option<i64> {
        self.0.iter().find(|it| it.version > version && !it.held.is_empty()).map(|it| it.from)
    }

    pub fn has_changes(&self) -> bool {
        self.0.len() > 1
    }

    /// Whether it holds again what it held in an earlier period.
    pub fn has_returned(&self) -> bool {
        self.0[..self.0.len() - 1]
            .iter()
            .flat_map(|period| &period.held)
            .any(|held| self.ends_with(*held))
    }

    /// Whether it holds again what it held at first, when all pods last had the same content.
    pub fn is_back_at_first(&self) -> bool {
        self.has_changes() && self.0[0].held.iter().any(|held| self.ends_with(*held))
    }

    /// Whether some period but the first began at or before this resource version.
    pub fn has_change_up_to(&self, version: u64) -> bool {
        self.0[1..].iter().any(|period| period.version <= version && !period.held.is_empty())
    }

    /// Whether its content is known to have changed after this resource version.
    pub fn has_changed_after(&self, version: u64) -> bool {
        let mut later = self.0.iter().filter(|it| it.version > version && !it.held.is_empty());
        later.any(|it| !self.has_returned() || it.held.iter().all(|held| !self.ends_with(*held)))
    }

    pub fn ends_with(&self, content: Content) -> bool {
        self.last().held.contains(&content)
    }

    /// Whether this is the last content that it is known to have held.
    pub fn last_held(&self, content: Content) -> bool {
        self.0.iter().rfind(|it| !it.held.is_empty()).is_some_and(|it| it.held.contains(&content))
    }

    pub fn knows_selection(&self, content: Content) -> bool {
        self.0.iter().flat_map(|period| &period.held).any(|held| is_same_selection(held, &content))
    }

    /// Notes that the present data reads as `content` under another selection.
    pub fn reselect(&mut self, content: Content) {
        let last = self.0.len() - 1;
        let held = &mut self.0[last].held;
        if held.len() >= MAX_SELECTIONS {
            held.remove(1);
        }
        held.push(content);
    }

    /// Adds a version in its place. Watch events can arrive after a read has found a later one.
    pub fn insert(&mut self, seen: Observation) {
        let at = self.0.partition_point(|period| period.version < seen.version).max(1);
        let is_known = self.0.get(at).is_some_and(|next| next.version == seen.version);
        let last = self.last();
        let precedes_doubt = last.held.is_empty() && seen.latest < last.from && !seen.is_gap;
        if at == self.0.len() && precedes_doubt {
            let doubt = last.from;
            self.clear_doubt(seen.latest);
            self.push(seen);
            self.doubt_from(doubt);
        } else if !is_known {
            self.add(at, seen);
        }
    }

    /// Notes that its content is not known from this second on.
    pub fn doubt_from(&mut self, second: i64) {
        let Period { from, version, held } = self.last();
        if !held.is_empty() {
            self.0.push(Period { from: second.max(*from), version: *version, held: Vec::new() });
        }
    }

    /// Takes back [`Self::doubt_from`] for a source that turns out to have been last written before.
    pub fn clear_doubt(&mut self, written: i64) {
        if self.has_changes() {
            self.0.pop_if(|last| last.held.is_empty() && written < last.from);
        }
    }

    /// Adds the present version.
    pub fn push(&mut self, seen: Observation) {
        self.add(self.0.len(), seen);
    }

    fn add(&mut self, at: usize, seen: Observation) {
        // A doubt reaches back to when this version may have been written.
        if let [.., known, doubt] = &mut self.0[..at]
            && doubt.held.is_empty()
        {
            doubt.from = doubt.from.min(seen.earliest).max(known.from);
        }
        let before = &self.0[at - 1];
        let has_gap = (seen.earliest < seen.latest || seen.is_gap) && !before.held.is_empty();
        if !(has_gap && seen.is_gap) && before.held.contains(&seen.content) {
            return;
        }
        let gap = Period {
            from: seen.earliest.max(before.from),
            version: before.version,
            held: Vec::new(),
        };
        let period = Period {
            from: seen.latest.max(before.from),
            version: seen.version,
            held: vec![seen.content],
        };
        self.0.splice(at..at, has_gap.then_some(gap).into_iter().chain([period]));
        while self.0.len() > MAX_PERIODS {
            self.merge();
        }
    }

    /// Gives up the two neighbours that are known for the fewest seconds, and so in which a
    /// container is least likely to have started. The first period and the present stay.
    fn merge(&mut self) {
        let periods = &self.0;
        let known = |at: usize| match periods[at].held.is_empty() {
            true => 0,
            false => periods[at + 1].from.saturating_sub(periods[at].from),
        };
        let at = (1..periods.len() - 2)
            .min_by_key(|at| known(*at).saturating_add(known(at + 1)))
            .unwrap_or(1);
        self.0.remove(at + 1);
        self.0[at].held.clear();
    }

    pub fn holding(&self, read: ReadTime) -> Holding {
        let possible =
            self.0.iter().take_while(|period| period.version <= read.at_most).count().max(1);
        let periods = &self.0[..possible];
        let Some(present) = self.last().held.last() else { return Holding::Unclear };
        let (mut is_present, mut is_other) = (false, false);
        for (at, period) in periods.iter().enumerate() {
            let later = &periods[at + 1..];
            let is_over = later.iter().any(|next| {
                let is_known = !next.held.is_empty();
                next.from < read.earliest
                    || (is_known && next.version <= read.at_least)
                    || (is_known && next.from == read.earliest && next.version <= read.tie)
            });
            if is_over || (period.from > read.latest && (is_present || is_other)) {
                continue;
            }
            if period.held.iter().any(|held| self.ends_with(*held)) {
                is_present = true;
            } else if period.held.iter().any(|held| is_same_selection(held, present)) {
                is_other = true;
            } else {
                return Holding::Unclear;
            }
        }
        match (is_present, is_other) {
            (true, false) => Holding::Present,
            (false, true) => Holding::Other,
            _ => Holding::Unclear,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(value: &str) -> Content {
        content(Digest::of(["all"]), Digest::of([value]))
    }

    /// Each write's resource version is its second.
    fn seen(value: &str, second: i64) -> Observation {
        Observation {
            content: data(value),
            version: second as u64,
            earliest: second,
            latest: second,
            is_gap: false,
        }
    }

    fn at(second: i64) -> ReadTime {
        ReadTime { earliest: second, latest: second, at_least: 0, at_most: u64::MAX, tie: 0 }
    }

    fn reverted() -> Timeline {
        let mut timeline = Timeline::of(Some(data("a")));
        timeline.push(seen("b", 10));
        timeline.push(seen("a", 20));
        timeline
    }

    #[test]
    fn a_start_between_a_change_and_its_revert_holds_the_change() {
        use Holding::*;
        let found = [5, 10, 15, 20, 25].map(|second| reverted().holding(at(second)));
        assert_eq!(found, [Present, Unclear, Other, Unclear, Present]);
    }

    #[test]
    fn resource_versions_settle_what_seconds_cannot() {
        assert_eq!(reverted().holding(ReadTime { at_most: 9, ..at(10) }), Holding::Present);
        assert_eq!(reverted().holding(ReadTime { tie: 20, ..at(20) }), Holding::Present);
        assert_eq!(reverted().holding(ReadTime { at_least: 20, ..at(3) }), Holding::Present);
    }

    #[test]
    fn a_late_event_goes_in_its_place_and_only_once() {
        let mut timeline = Timeline::of(Some(data("a")));
        timeline.push(seen("c", 20));
        for late in [seen("b", 10), seen("c", 20), seen("b", 10)] {
            timeline.insert(late);
        }
        assert_eq!((timeline.0.len(), timeline.ends_with(data("c"))), (3, true));
    }

    #[test]
    fn a_write_from_before_a_doubt_began_keeps_its_time() {
        let mut doubted = Timeline::of(Some(data("a")));
        doubted.doubt_from(30);
        let (mut watched, mut read) = (doubted.clone(), doubted);

        watched.insert(seen("b", 10));
        assert!(watched.last_held(data("b")) && !watched.ends_with(data("b")));
        watched.push(seen("a", 40));
        assert_eq!([5, 20].map(|it| watched.holding(at(it))), [Holding::Present, Holding::Other]);

        read.push(Observation { latest: 35, ..seen("b", 10) });
        assert_eq!([5, 20].map(|it| read.holding(at(it))), [Holding::Other, Holding::Unclear]);
    }

    #[test]
    fn a_burst_of_writes_does_not_crowd_out_a_long_period() {
        let mut timeline = reverted();
        for n in 0..20 {
            timeline.push(seen(["b", "a"][n % 2], 100 + n as i64));
        }
        assert_eq!((timeline.0.len(), timeline.holding(at(50))), (MAX_PERIODS, Holding::Present));
    }

    #[test]
    fn what_was_not_watched_or_no_longer_fits_is_unclear() {
        let mut timeline = Timeline::of(Some(data("a")));
        timeline.push(Observation { earliest: 10, is_gap: true, ..seen("a", 20) });
        assert_eq!(
            [5, 15].map(|second| timeline.holding(at(second))),
            [Holding::Present, Holding::Unclear]
        );
        for n in 3..100 {
            timeline.push(seen(["a", "b"][n % 2], n as i64 * 10));
        }
        assert_eq!((timeline.0.len(), timeline.holding(at(45))), (MAX_PERIODS, Holding::Unclear));
    }
}
