//! Stakater Reloader's annotations, as of its v1.4.

use std::cell::Cell;

use serde_json::Value;

use super::{Follow, Peer};
use crate::model::{
    json::Lenient,
    settings::{
        OnChange, Problem,
        pattern::{Names, Pattern},
        values,
    },
    source_id::SourceKind,
    text::quoted,
};

pub const DOMAIN: &str = "reloader.stakater.com/";
/// Each is compiled whenever its workload changes, and kept in memory.
const MAX_REGEXES: usize = 16;

/// Whether this annotation on a source sets the flag of that name: `ignore` or `match`.
pub fn source_flag(flag: &str, key: &str, value: &str) -> bool {
    key.strip_prefix(DOMAIN) == Some(flag) && value == "true"
}

pub(super) fn read(peer: &mut Peer, workload_kind: &str, own: &Value, of_template: &Value) {
    for kind in SourceKind::ALL {
        let singular = kind.as_str();
        let keys @ [auto, typed_auto, search, reload] = &[
            format!("{DOMAIN}auto"),
            format!("{singular}.{DOMAIN}auto"),
            format!("{DOMAIN}search"),
            format!("{singular}.{DOMAIN}reload"),
        ];
        // The template counts only if the workload has none of these, whatever their values.
        let annotations =
            if keys.iter().any(|key| own[key].is_string()) { own } else { of_template };
        for key in [auto, typed_auto] {
            if let Some(is_on) = go_bool(peer, annotations, key) {
                peer.widen(kind, if is_on { Follow::All } else { Follow::None });
            }
        }
        if peer.is_exactly_true(annotations, search) {
            peer.widen(kind, Follow::Matching);
        }
        peer.opts_in |= !annotations[reload].text().trim().is_empty();
        let regexes = Cell::new(0);
        let watched = peer.list(annotations, reload, |text| {
            let is_regex = Pattern::literal(kind, text).is_err();
            if is_regex && !text.contains(|c| r"\*+?()|[]{}^$".contains(c)) {
                return Err(format!(
                    "{} can match no {singular}'s name; write the name alone",
                    quoted(text)
                ));
            }
            regexes.set(regexes.get() + usize::from(is_regex));
            match is_regex && regexes.get() > MAX_REGEXES {
                true => Err(format!("only the first {MAX_REGEXES} regular expressions count")),
                false => Pattern::literal(kind, text)
                    .or_else(|_| Ok(Pattern { kind, names: Names::regex(text)?, key: None })),
            }
        });
        peer.watch.extend(watched);

        let plural = if singular.ends_with('s') { "es" } else { "s" };
        let excluded =
            peer.list(own, &format!("{singular}{plural}.exclude.{DOMAIN}reload"), |text| {
                Pattern::literal(kind, text)
            });
        peer.ignore.extend(excluded);
    }

    let key = format!("deployment.{DOMAIN}pause-period");
    if of_template[&key].is_string() {
        peer.warn(
            &key,
            "it does nothing on a pod template; move it to the Deployment's own annotations",
        );
    }
    if let Some(text) = own[&key].as_str().filter(|_| workload_kind == "Deployment") {
        let holding = |why| Problem { message: format!("{key}: {why}"), holds: true };
        peer.edit().quiet_period = Some(values::duration(text).map_err(holding));
        peer.edit().given.push(("quiet-period", text.into()));
    }
    if workload_kind == "Rollout" && own[format!("{DOMAIN}rollout-strategy")] == "restart" {
        peer.edit().on_change = Some(Ok(OnChange::Evict));
        peer.edit().given.push(("on-change", "evict".into()));
    }
}

fn go_bool(peer: &mut Peer, annotations: &Value, key: &str) -> Option<bool> {
    match annotations[key].text() {
        "" => None,
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        junk => {
            peer.warn(
                key,
                &format!(
                    "{} counts as false, as it did before; write \"true\" or \"false\"",
                    quoted(junk)
                ),
            );
            Some(false)
        }
    }
}
