//! Whether several installations serve one namespace.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Check, Examined, Verdict};
use crate::{
    cli::installation::Installation,
    model::{Name, json::Lenient, text::listed, workload::namespace::Namespace},
};

/// Namespaces that the same several installations serve.
pub struct Overlap {
    /// The first is the one that acts.
    installations: Vec<Name>,
    namespaces: Vec<Name>,
}

impl Overlap {
    pub fn find(installations: &[Installation], namespaces: &[Value]) -> Vec<Self> {
        let Some(any) = installations.first() else { return Vec::new() };
        let mut shared: BTreeMap<Vec<Name>, Vec<Name>> = BTreeMap::new();
        for object in namespaces {
            let name = object["metadata"]["name"].text();
            let serving = any.policy.installations.serving(name, &Namespace::reduce(object));
            if serving.len() > 1 {
                shared.entry(serving).or_default().push(name.into());
            }
        }
        let shared = shared.into_iter();
        shared.map(|(installations, namespaces)| Self { installations, namespaces }).collect()
    }

    pub fn describe(&self) -> String {
        format!(
            "the installations {} each serve {}; only {}, the oldest, acts there",
            listed(&self.installations),
            listed(&self.namespaces),
            self.installations[0]
        )
    }
}

/// One check for each overlap that the examined installation is part of.
pub async fn check(examined: &Examined<'_>, namespaces: &[Value]) -> Vec<Check> {
    // Most users who may not list them may not read one either, which `registered` reports.
    let all = Installation::find(examined.api, None).await.unwrap_or_default();
    let mut checks = Vec::new();
    for overlap in Overlap::find(&all, namespaces) {
        if !overlap.installations.contains(&examined.name) {
            continue;
        }
        let detail = overlap.describe();
        let acting = &overlap.installations[0];
        let mut is_abandoned = false;
        if let Some(other) = all.iter().find(|other| other.name == *acting)
            && other.name != examined.name
            && let Ok(lease) = other.lease(examined.api).await
        {
            is_abandoned = lease.is_none_or(|lease| lease.is_abandoned());
        }
        checks.push(if is_abandoned {
            Verdict::Failed.on("overlap", format!("{detail}, and it has no leader")).fix(format!(
                "start {acting}, or if it was removed: kubectl delete mutatingwebhookconfiguration {acting}"
            ))
        } else {
            Verdict::Warning
                .on("overlap", detail)
                .fix("give each installation its own --namespaces, or remove one")
        });
    }
    checks
}
