//! Settings: parsed once a place, then resolved across places.

mod keys;
mod layer;
pub mod pattern;
pub mod peers;
pub mod values;
mod window;

use jiff::{SignedDuration, Timestamp};

use self::pattern::Pattern;
pub use self::{
    keys::{Place, Setting, addressed_to_restamp, identify},
    layer::{Layer, MAX_PROBLEMS},
    window::Window,
};
use super::{Name, source_id::SourceKind, text::quoted};

/// Something wrong with an annotation, with its fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    /// The value decides whether or when to restart, so a guess could restart what was protected.
    pub holds: bool,
}

impl Problem {
    pub fn harmless(message: String) -> Self {
        Self { message, holds: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    #[default]
    Rollout,
    Notify,
    Reload,
    Evict,
}

impl OnChange {
    fn parse(text: &str) -> Result<Self, String> {
        match values::trimmed(text).to_ascii_lowercase().as_str() {
            "rollout" => Ok(Self::Rollout),
            "notify" => Ok(Self::Notify),
            "reload" => Ok(Self::Reload),
            "evict" => Ok(Self::Evict),
            _ => Err(format!("{} is none of rollout, notify, reload and evict", quoted(text))),
        }
    }
}

/// Which sources are pinned. Each choice includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    #[default]
    Off,
    ConfigMaps,
    All,
}

impl Pin {
    pub fn parse(text: &str) -> Result<Self, String> {
        match values::trimmed(text).to_ascii_lowercase().as_str() {
            // YAML reads an unquoted `off` as false.
            "off" | "false" => Ok(Self::Off),
            "configmaps" | "configmap" => Ok(Self::ConfigMaps),
            "all" => Ok(Self::All),
            _ => Err(format!(
                "{} is none of off, configmaps and all (which adds Secrets)",
                quoted(text)
            )),
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::ConfigMaps => "configmaps",
            Self::All => "all",
        }
    }

    pub fn covers(self, kind: SourceKind) -> bool {
        matches!(
            (self, kind),
            (Self::ConfigMaps | Self::All, SourceKind::ConfigMap) | (Self::All, SourceKind::Secret)
        )
    }
}

/// What becomes of a failed rollout of restamp's, if all that changed was pinned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    #[default]
    Rollback,
    Keep,
}

impl OnFailure {
    fn parse(text: &str) -> Result<Self, String> {
        match values::trimmed(text).to_ascii_lowercase().as_str() {
            "rollback" => Ok(Self::Rollback),
            "keep" => Ok(Self::Keep),
            _ => Err(format!("{} is neither rollback nor keep", quoted(text))),
        }
    }
}

/// The settings that flags give.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub quiet_period: SignedDuration,
    pub max_wait: SignedDuration,
    pub group: Option<Name>,
    pub pin: Pin,
    pub with_apply: bool,
    pub first_pod: bool,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            quiet_period: SignedDuration::from_secs(10),
            max_wait: SignedDuration::from_mins(2),
            group: None,
            pin: Pin::Off,
            with_apply: false,
            first_pod: true,
        }
    }
}

/// The settings in force for one workload.
#[derive(Clone, Debug)]
pub struct Settings {
    /// As annotated. The namespace's label gives the default.
    pub enabled: Option<bool>,
    pub watch: Vec<Pattern>,
    pub ignore: Vec<Pattern>,
    pub quiet_period: SignedDuration,
    pub max_wait: SignedDuration,
    pub min_interval: SignedDuration,
    pub window: Window,
    /// The latest of all holds, which may have passed.
    pub held_until: Timestamp,
    /// How long it must stay healthy on a change to count as proof of it.
    pub canary_soak: SignedDuration,
    /// A change that is not proven is tried on one pod before the workload rolls.
    pub first_pod: bool,
    /// For one change, a wave starts when the lower ones have succeeded.
    pub wave: i32,
    /// The namespaces of a group share canaries, waves and halts for an equal value.
    pub group: Option<Name>,
    pub on_change: OnChange,
    /// As asked for, which may be more than `--allow-pin` allows.
    pub pin: Pin,
    pub on_failure: OnFailure,
    /// A deployment tool's apply of the unchanged workload takes a waiting change with it.
    pub with_apply: bool,
    pub problems: Vec<Problem>,
}

impl Settings {
    /// `layers` come most specific first, and the first to give a setting wins. `soak` is the flag's.
    pub fn resolve(layers: &[&Layer], defaults: &Defaults, soak: SignedDuration) -> Self {
        let mut resolver = Resolver { layers, problems: Vec::new() };
        let enabled = resolver.first(|layer| &layer.enabled);
        let quiet_period = resolver.first(|layer| &layer.quiet_period);
        let max_wait = resolver.first(|layer| &layer.max_wait);
        let min_interval = resolver.first(|layer| &layer.min_interval).unwrap_or_default().1;
        let window = resolver.first(|layer| &layer.window).unwrap_or_default().1;
        let canary_soak = resolver.first(|layer| &layer.canary_soak);
        let first_pod = resolver.first(|layer| &layer.first_pod);
        let wave = resolver.first(|layer| &layer.wave).unwrap_or_default().1;
        let group = resolver.first(|layer| &layer.group);
        let on_change = resolver.first(|layer| &layer.on_change).unwrap_or_default().1;
        let pin = resolver.first(|layer| &layer.pin);
        let with_apply = resolver.first(|layer| &layer.with_apply);
        let on_failure = resolver.first(|layer| &layer.on_failure).unwrap_or_default().1;

        let level = |found: Option<(usize, _)>| found.map_or(layers.len(), |(level, _)| level);
        let quiet_is_more_specific = level(quiet_period) < level(max_wait);
        let quiet_period = quiet_period.map_or(defaults.quiet_period, |(_, value)| value);
        let mut max_wait = max_wait.map_or(defaults.max_wait, |(_, value)| value);
        if quiet_is_more_specific {
            // Whoever asks for five quiet minutes does not mean an inherited two to cut them short.
            max_wait = max_wait.max(quiet_period);
        }

        let mut problems = resolver.problems;
        let holds = layers
            .iter()
            .filter_map(|layer| layer.hold.clone()?.map_err(|problem| problems.push(problem)).ok());
        let held_until = holds.max().unwrap_or(Timestamp::MIN);
        problems.extend(layers.iter().flat_map(|layer| layer.problems.iter().cloned()));
        Self {
            enabled: enabled.map(|(_, value)| value),
            watch: layers
                .iter()
                .find_map(|layer| layer.watch.as_deref())
                .unwrap_or_default()
                .into(),
            ignore: layers
                .iter()
                .find_map(|layer| layer.ignore.as_deref())
                .unwrap_or_default()
                .into(),
            quiet_period,
            max_wait,
            min_interval,
            window,
            held_until,
            canary_soak: canary_soak.map_or(soak, |(_, value)| value),
            first_pod: first_pod.map_or(defaults.first_pod, |(_, value)| value),
            wave,
            group: group.map_or_else(|| defaults.group.clone(), |(_, value)| value),
            on_change,
            pin: pin.map_or(defaults.pin, |(_, value)| value),
            on_failure,
            with_apply: with_apply.map_or(defaults.with_apply, |(_, value)| value),
            problems,
        }
    }
}

struct Resolver<'a> {
    layers: &'a [&'a Layer],
    problems: Vec<Problem>,
}

impl Resolver<'_> {
    /// The first good value and its layer's position. Bad values before it are noted.
    fn first<T: Clone>(
        &mut self,
        field: impl Fn(&Layer) -> &Option<Result<T, Problem>>,
    ) -> Option<(usize, T)> {
        for (level, layer) in self.layers.iter().enumerate() {
            match field(layer) {
                Some(Ok(value)) => return Some((level, value.clone())),
                Some(Err(problem)) => self.problems.push(problem.clone()),
                None => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;
