//! Which annotations exist, where each belongs, and what to say about the rest.

use super::Problem;
use crate::model::{names::PREFIX, text::quoted};

/// Where an annotation was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Workload,
    Template,
    Namespace,
    Source,
}

impl Place {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Workload => "workload",
            Self::Template => "pod template",
            Self::Namespace => "namespace",
            Self::Source => "ConfigMap or Secret",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Enabled,
    Watch,
    Ignore,
    IgnoreKeys,
    QuietPeriod,
    MaxWait,
    MinInterval,
    Window,
    Hold,
    CanarySoak,
    FirstPod,
    Wave,
    Group,
    Receiver,
    OnChange,
    Pin,
    OnFailure,
    WithApply,
    Reload,
}

impl Setting {
    pub fn name(self) -> &'static str {
        SETTINGS.iter().find(|(_, setting, _)| *setting == self).map_or("", |(name, ..)| name)
    }
}

const LAYERS: &[Place] = &[Place::Workload, Place::Template, Place::Namespace];
const ANYWHERE: &[Place] = &[Place::Workload, Place::Template, Place::Namespace, Place::Source];

const SETTINGS: &[(&str, Setting, &[Place])] = &[
    ("enabled", Setting::Enabled, LAYERS),
    ("watch", Setting::Watch, LAYERS),
    ("ignore", Setting::Ignore, ANYWHERE),
    ("ignore-keys", Setting::IgnoreKeys, &[Place::Source]),
    ("quiet-period", Setting::QuietPeriod, LAYERS),
    ("max-wait", Setting::MaxWait, LAYERS),
    ("min-interval", Setting::MinInterval, LAYERS),
    ("window", Setting::Window, LAYERS),
    ("hold", Setting::Hold, LAYERS),
    ("canary-soak", Setting::CanarySoak, LAYERS),
    ("first-pod", Setting::FirstPod, LAYERS),
    ("wave", Setting::Wave, LAYERS),
    ("group", Setting::Group, &[Place::Namespace]),
    ("receiver", Setting::Receiver, &[Place::Namespace]),
    ("on-change", Setting::OnChange, LAYERS),
    ("pin", Setting::Pin, ANYWHERE),
    ("on-failure", Setting::OnFailure, LAYERS),
    ("with-apply", Setting::WithApply, LAYERS),
    ("reload", Setting::Reload, &[Place::Template]),
];

/// What restamp writes itself. Controllers copy these around, so they pass anywhere in silence.
const RECORDS: [&str; 7] = ["checksum", "state", "status", "pins", "copy", "copy-of", "copy-keys"];

/// The part after the prefix, for a key that is meant for restamp and is not one that it writes.
pub fn addressed_to_restamp(key: &str) -> Option<&str> {
    let (domain, name) = key.split_once('/')?;
    let is_ours = domain.get(..7)?.eq_ignore_ascii_case("restamp")
        && matches!(domain.as_bytes().get(7), None | Some(b'.'));
    (is_ours && !RECORDS.contains(&name)).then_some(name)
}

/// `None` for other people's annotations.
pub fn identify(key: &str, place: Place) -> Option<Result<Setting, Problem>> {
    let name = addressed_to_restamp(key)?.to_ascii_lowercase();
    let name = if name.starts_with("reload.") { "reload".into() } else { name };
    let has_prefix =
        key.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX));
    let message = match SETTINGS.iter().find(|(known, ..)| has_prefix && *known == name) {
        Some((_, setting, places)) if places.contains(&place) => return Some(Ok(*setting)),
        Some((.., places)) => format!(
            "{key} does nothing on a {}; put it on the {}",
            place.as_str(),
            places[0].as_str()
        ),
        None => match nearest(&name) {
            Some(known) => {
                format!("{} is not a setting; did you mean {PREFIX}{known}?", quoted(key))
            }
            None => format!("{} is not a setting; remove it or see docs/settings.md", quoted(key)),
        },
    };
    Some(Err(Problem::harmless(message)))
}

fn nearest(name: &str) -> Option<&'static str> {
    let name = name.get(..64).unwrap_or(name);
    let scored =
        SETTINGS.iter().map(|(known, ..)| (strsim::damerau_levenshtein(name, known), *known));
    scored.min().filter(|(distance, _)| *distance <= 3).map(|(_, known)| known)
}
