//! Which keys of its sources a kubelet hands to a pod's containers.
//!
//! A reference can select a key that no container gets: `binaryData` never becomes a variable, and
//! a later variable or file of the same name replaces an earlier one.

use std::collections::{BTreeMap, BTreeSet};

use super::Sources;
use crate::model::{
    Name,
    references::{Access, Reference},
    source_id::SourceId,
};

/// What containers get of one source.
#[derive(Debug, Default)]
pub struct Delivery<'a> {
    /// The keys that some container gets as a file.
    pub files: BTreeSet<&'a str>,
    /// The keys that some container gets as a variable.
    pub variables: BTreeSet<&'a str>,
    /// The keys that would be variables if they were not in `binaryData`.
    pub binary: BTreeSet<&'a str>,
}

/// A key replaces another only if it `is_followed`. Otherwise its removal would go unnoticed, and
/// so would the value that this uncovers.
pub fn deliveries<'a>(
    references: &'a [Reference],
    sources: &'a Sources,
    is_followed: impl Fn(&SourceId, &str) -> bool,
) -> BTreeMap<&'a SourceId, Delivery<'a>> {
    let mut deliveries: BTreeMap<&SourceId, Delivery> = BTreeMap::new();
    let mut taken: BTreeSet<(usize, Name)> = BTreeSet::new();
    // The last writer of a name wins, so it is the first to take it here.
    for reference in references.iter().rev() {
        let Some(source) = sources.get(&reference.source) else { continue };
        let delivery = deliveries.entry(&reference.source).or_default();
        for (key, _) in source.positions(&reference.sees).map(|at| &source.keys[at]) {
            let is_variable = reference.access == Access::Env;
            let is_withheld = is_variable && source.is_binary(key);
            if let Some(placement) = &reference.placement {
                let free: Vec<(usize, Name)> = (placement.names_of(key).into_iter())
                    .map(|name| (placement.scope, name))
                    .filter(|name| !taken.contains(name))
                    .collect();
                if free.is_empty() {
                    continue;
                }
                if !is_withheld && is_followed(&reference.source, key) {
                    taken.extend(free);
                }
            }
            if is_withheld {
                delivery.binary.insert(key);
            } else if is_variable {
                delivery.variables.insert(key);
            } else {
                delivery.files.insert(key);
            }
        }
    }
    deliveries
}

#[cfg(test)]
mod tests;
