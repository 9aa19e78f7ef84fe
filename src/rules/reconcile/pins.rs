//! Keeps a workload's pins what they should be between rollouts, and says where they cannot be.

use super::{inspection::is_changed, situation::Situation};
use crate::model::{
    source::copy::Copy,
    text::{clipped, listed},
    workload::pins::Repin,
};

/// It keeps the status small.
const MAX_TEXT: usize = 400;

/// The copies of the sources that its settings ask to pin, and that its new pods read live.
fn unheld<'a>(situation: &'a Situation) -> impl Iterator<Item = &'a Copy> {
    let pinning = &situation.config.pinning;
    pinning.next.iter().filter(|copy| !pinning.held.contains_key(&*copy.source.to_string()))
}

/// Pins the sources that its pods hold as they are now, and that its template does not pin, as
/// when pins have just been turned on, or the source came after the workload.
pub fn repin(situation: &Situation) -> Option<Repin> {
    let (annotations, present) = (situation.facts.annotations, &situation.config.pinning.pins);
    let mut late = unheld(situation)
        .filter(|copy| present.0.get(&copy.source) != Some(&copy.name))
        .filter(|copy| !has_changed(situation, copy))
        .peekable();
    late.peek()?;
    let mut pins = present.clone();
    pins.0.extend(late.map(|copy| (copy.source.clone(), copy.name.clone())));
    let (stamp, over) = (annotations.stamp.clone(), annotations.pins.clone());
    Some(Repin { stamp, over, pins: pins.encode() })
}

/// A folded ledger does not say which source has changed.
fn has_changed(situation: &Situation, copy: &Copy) -> bool {
    let Situation { changes, config, is_lingering, .. } = situation;
    let is_unnamed = changes.iter().any(|change| !config.readings.contains_key(&change.source));
    !is_lingering && (is_unnamed || is_changed(changes, &copy.source.to_string()))
}

/// Which sources its new pods read live although its settings ask for pins, and why.
pub fn unprotected(situation: &Situation) -> Option<String> {
    let (notes, pinning) = (situation.facts.notes, &situation.config.pinning);
    let unheld = unheld(situation).filter_map(|copy| {
        let why = match (has_changed(situation, copy), pinning.pins.0.contains_key(&copy.source)) {
            (true, true) => "the copy is gone, and the source has changed since",
            (true, false) => "it changed before it was pinned, or pods failed on the copy",
            (false, _) => &notes.refused_copy.as_ref()?.0,
        };
        Some((&copy.source, why))
    });
    let all: Vec<_> = unheld.chain(pinning.refused.iter().map(|(id, why)| (id, *why))).collect();
    let (_, why) = *all.first()?;
    let sources = listed(all.iter().filter(|(_, other)| *other == why).map(|(source, _)| source));
    Some(clipped(&format!("new pods read {sources} live: {why}"), MAX_TEXT))
}
