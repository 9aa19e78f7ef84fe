//! Settings: parsed once a place, then resolved across places.

mod keys;
pub mod values;

use jiff::SignedDuration;

pub use self::keys::{Place, addressed_to_restamp};
use self::keys::{Setting, identify};
use super::{
    Name,
    pattern::{Pattern, key_name},
    source::SourceId,
};

/// More than this on one object would only bury the first.
const MAX_PROBLEMS: usize = 8;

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

/// The settings found in one place: a workload, its pod template or its namespace.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub enabled: Option<Result<bool, Problem>>,
    pub watch: Option<Box<[Pattern]>>,
    pub ignore: Option<Box<[Pattern]>>,
    pub quiet_period: Option<Result<SignedDuration, Problem>>,
    pub max_wait: Option<Result<SignedDuration, Problem>>,
    /// Those that cost no setting its value.
    pub problems: Vec<Problem>,
}

impl Layer {
    /// `None` if there is no annotation for restamp, as on most objects.
    pub fn parse<'a>(
        annotations: impl Iterator<Item = (&'a str, &'a str)>,
        place: Place,
    ) -> Option<Box<Self>> {
        let mut found: Option<Box<Self>> = None;
        for (key, value) in annotations {
            let Some(setting) = identify(key, place) else { continue };
            let layer = found.get_or_insert_default();
            match setting {
                Ok(setting) => {
                    layer.set(setting, value, &format!("{key} on the {}", place.as_str()))
                }
                Err(problem) => layer.problems.push(problem),
            }
            layer.problems.truncate(MAX_PROBLEMS);
        }
        found
    }

    pub fn watches(&self, source: &SourceId) -> bool {
        self.watch.iter().flatten().any(|pattern| pattern.matches(source))
    }

    fn set(&mut self, setting: Setting, value: &str, origin: &str) {
        let holding = |why| Problem { message: format!("{origin}: {why}"), holds: true };
        let mut patterns = || {
            let (patterns, bad) = values::list(value, Pattern::parse);
            self.problems
                .extend(bad.iter().map(|why| Problem::harmless(format!("{origin}: {why}"))));
            Some(patterns)
        };
        match setting {
            Setting::Enabled => self.enabled = Some(values::boolean(value).map_err(holding)),
            Setting::Watch => self.watch = patterns(),
            Setting::Ignore => self.ignore = patterns(),
            Setting::QuietPeriod => {
                self.quiet_period = Some(values::duration(value).map_err(holding))
            }
            Setting::MaxWait => self.max_wait = Some(values::duration(value).map_err(holding)),
            Setting::IgnoreKeys => {}
        }
    }
}

/// The settings that flags give.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub quiet_period: SignedDuration,
    pub max_wait: SignedDuration,
}

impl Default for Defaults {
    fn default() -> Self {
        Self { quiet_period: SignedDuration::from_secs(10), max_wait: SignedDuration::from_mins(2) }
    }
}

/// The settings in force for one workload.
#[derive(Clone, Debug)]
pub struct Settings {
    /// As annotated. The namespace's label gives the default.
    pub enabled: Option<bool>,
    pub watch: Box<[Pattern]>,
    pub ignore: Box<[Pattern]>,
    pub quiet_period: SignedDuration,
    pub max_wait: SignedDuration,
    pub problems: Vec<Problem>,
}

impl Settings {
    /// `layers` come most specific first, and the first to give a setting wins.
    pub fn resolve(layers: &[&Layer], defaults: &Defaults) -> Self {
        let mut resolver = Resolver { layers, problems: Vec::new() };
        let enabled = resolver.first(|layer| &layer.enabled);
        let quiet_period = resolver.first(|layer| &layer.quiet_period);
        let max_wait = resolver.first(|layer| &layer.max_wait);

        let level = |found: Option<(usize, _)>| found.map_or(layers.len(), |(level, _)| level);
        let quiet_is_more_specific = level(quiet_period) < level(max_wait);
        let quiet_period = quiet_period.map_or(defaults.quiet_period, |(_, value)| value);
        let mut max_wait = max_wait.map_or(defaults.max_wait, |(_, value)| value);
        if quiet_is_more_specific {
            // Whoever asks for five quiet minutes does not mean an inherited two to cut them short.
            max_wait = max_wait.max(quiet_period);
        }

        let mut problems = resolver.problems;
        problems.extend(layers.iter().flat_map(|layer| layer.problems.iter().cloned()));
        Self {
            enabled: enabled.map(|(_, value)| value),
            watch: layers.iter().find_map(|layer| layer.watch.clone()).unwrap_or_default(),
            ignore: layers.iter().find_map(|layer| layer.ignore.clone()).unwrap_or_default(),
            quiet_period,
            max_wait,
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

/// The settings on a ConfigMap or Secret itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceSettings {
    pub ignored: bool,
    pub ignored_keys: Box<[Name]>,
}

impl SourceSettings {
    pub fn parse<'a>(
        annotations: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> (Self, Vec<Problem>) {
        let (mut settings, mut problems) = (Self::default(), Vec::new());
        for (key, value) in annotations {
            let problem = |why: String| Problem::harmless(format!("{key}: {why}"));
            match identify(key, Place::Source) {
                Some(Ok(Setting::Ignore)) => match values::boolean(value) {
                    Ok(ignored) => settings.ignored = ignored,
                    Err(why) => {
                        problems.push(problem(format!("{why}; for single keys use ignore-keys")))
                    }
                },
                Some(Ok(Setting::IgnoreKeys)) => {
                    let (keys, bad) = values::list(value, key_name);
                    settings.ignored_keys = keys;
                    problems.extend(bad.into_iter().map(problem));
                }
                Some(Err(problem)) => problems.push(problem),
                Some(Ok(_)) | None => {}
            }
            problems.truncate(MAX_PROBLEMS);
        }
        (settings, problems)
    }
}

#[cfg(test)]
mod tests;
