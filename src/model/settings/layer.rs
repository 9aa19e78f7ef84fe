//! The settings found in one place, parsed once when the object arrives.

use jiff::{SignedDuration, Timestamp};

use super::{
    OnChange, OnFailure, Pin, Place, Problem, Window,
    keys::{Setting, identify},
    pattern::Pattern,
    values,
};
use crate::model::{Name, source_id::SourceId};

/// More than this on one object would only bury the first.
pub const MAX_PROBLEMS: usize = 8;

/// Those of a workload, its pod template or its namespace.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub enabled: Option<Result<bool, Problem>>,
    pub watch: Option<Box<[Pattern]>>,
    pub ignore: Option<Box<[Pattern]>>,
    pub quiet_period: Option<Result<SignedDuration, Problem>>,
    pub max_wait: Option<Result<SignedDuration, Problem>>,
    pub min_interval: Option<Result<SignedDuration, Problem>>,
    pub window: Option<Result<Window, Problem>>,
    /// Until when; the end of time for `true`, and its beginning for `false`.
    pub hold: Option<Result<Timestamp, Problem>>,
    pub canary_soak: Option<Result<SignedDuration, Problem>>,
    pub first_pod: Option<Result<bool, Problem>>,
    pub wave: Option<Result<i32, Problem>>,
    /// `Ok(None)` takes a namespace out of the flag's group.
    pub group: Option<Result<Option<Name>, Problem>>,
    /// The name of the receiver of a namespace's notifications.
    pub receiver: Option<Name>,
    pub on_change: Option<Result<OnChange, Problem>>,
    pub pin: Option<Result<Pin, Problem>>,
    pub on_failure: Option<Result<OnFailure, Problem>>,
    pub with_apply: Option<Result<bool, Problem>>,
    /// Those that cost no setting its value.
    pub problems: Vec<Problem>,
    /// Each setting as it was typed, for `restamp explain`.
    pub given: Vec<(&'static str, Box<str>)>,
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
                Err(problem) => layer.note(problem),
            }
        }
        found
    }

    pub fn watches(&self, source: &SourceId) -> bool {
        self.watch.iter().flatten().any(|pattern| pattern.matches(source))
    }

    pub fn note(&mut self, problem: Problem) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn set(&mut self, setting: Setting, value: &str, origin: &str) {
        let holding = |why| Problem { message: format!("{origin}: {why}"), holds: true };
        let duration = || Some(values::duration(value).map_err(holding));
        let mut patterns = || {
            let (patterns, bad) = values::list(value, Pattern::parse);
            bad.iter().for_each(|why| self.note(Problem::harmless(format!("{origin}: {why}"))));
            Some(patterns)
        };
        match setting {
            Setting::Enabled => self.enabled = Some(values::boolean(value).map_err(holding)),
            Setting::Watch => self.watch = patterns(),
            Setting::Ignore => self.ignore = patterns(),
            Setting::QuietPeriod => self.quiet_period = duration(),
            Setting::MaxWait => self.max_wait = duration(),
            Setting::MinInterval => self.min_interval = duration(),
            Setting::Window => self.window = Some(Window::parse(value).map_err(holding)),
            Setting::Hold => self.hold = Some(values::hold(value).map_err(holding)),
            Setting::CanarySoak => self.canary_soak = duration(),
            Setting::FirstPod => self.first_pod = Some(values::boolean(value).map_err(holding)),
            Setting::Wave => self.wave = Some(values::integer(value).map_err(holding)),
            Setting::Group => self.group = Some(values::optional_name(value).map_err(holding)),
            Setting::Receiver => {
                let Ok(name) = values::dns_label(value) else {
                    // The value may be a URL, which is a secret, so it is neither quoted nor kept.
                    return self.note(Problem::harmless(format!(
                        "{origin} is not a name, so the default receiver is used; write the name of one of restamp's receivers, not a URL"
                    )));
                };
                self.receiver = Some(name);
            }
            Setting::OnChange => self.on_change = Some(OnChange::parse(value).map_err(holding)),
            Setting::Pin => self.pin = Some(Pin::parse(value).map_err(holding)),
            Setting::OnFailure => self.on_failure = Some(OnFailure::parse(value).map_err(holding)),
            Setting::WithApply => self.with_apply = Some(values::boolean(value).map_err(holding)),
            // These are read from the source, and from the pod.
            Setting::IgnoreKeys | Setting::Reload => return,
        }
        self.given.push((
            setting.name(),
            crate::model::text::clipped(values::trimmed(value), 256).into(),
        ));
    }
}
