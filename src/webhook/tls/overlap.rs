//! Trusts the old CA beside the new while a `--tls-ca-file` changes.
//!
//! Kubelets update each replica's files up to minutes apart. If each replica published its own file
//! alone, they would overwrite one another without end, and half of the admissions would fail.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{certificates, to_pem};

const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

/// The published CAs that this replica's file lacks, as PEM, and when each is to be withdrawn.
#[derive(Default)]
pub(super) struct Overlap(BTreeMap<String, Timestamp>);

impl Overlap {
    /// What to publish in place of `live`. It is sorted, so that all replicas arrive at the same.
    pub fn bundle(&mut self, own: &[u8], live: &[u8], now: Timestamp) -> Vec<u8> {
        let (mut bundle, live) = (split(own), split(live));
        self.0 = live
            .difference(&bundle)
            .map(|ca| (ca.clone(), self.0.get(ca).copied().unwrap_or(now + OVERLAP)))
            .filter(|(_, withdrawal)| now < *withdrawal)
            .collect();
        bundle.extend(self.0.keys().cloned());
        String::from_iter(bundle).into()
    }

    /// When the bundle next shrinks.
    pub fn due(&self) -> Option<Timestamp> {
        self.0.values().min().copied()
    }
}

fn split(bundle: &[u8]) -> BTreeSet<String> {
    certificates(bundle).iter().flatten().map(to_pem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::at;

    fn ca(content: &str) -> Vec<u8> {
        to_pem(&content.as_bytes().into()).into()
    }

    #[test]
    fn replicas_with_different_files_agree_on_one_bundle() {
        let both = Overlap::default().bundle(&ca("new"), &ca("old"), at(0));
        assert_eq!(split(&both).len(), 2);
        assert_eq!(Overlap::default().bundle(&ca("old"), &both, at(1)), both);
    }

    #[test]
    fn a_ca_that_left_the_file_is_withdrawn_after_the_overlap() {
        let mut overlap = Overlap::default();
        let both = overlap.bundle(&ca("new"), &ca("old"), at(0));
        assert_eq!(overlap.bundle(&ca("new"), &both, at(599)), both);
        assert_eq!(overlap.due(), Some(at(600)));
        assert_eq!(overlap.bundle(&ca("new"), &both, at(600)), ca("new"));
        assert_eq!(overlap.due(), None);
    }

    #[test]
    fn a_ca_that_a_slow_replica_puts_back_gets_another_overlap() {
        let mut overlap = Overlap::default();
        let both = overlap.bundle(&ca("new"), &ca("old"), at(0));
        overlap.bundle(&ca("new"), &both, at(600));
        assert_eq!(overlap.bundle(&ca("new"), &both, at(601)), both);
    }
}
