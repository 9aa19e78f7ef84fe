//! The annotations on a ConfigMap or Secret itself.

use thin_vec::ThinVec;

use crate::model::{
    Name,
    settings::{
        MAX_PROBLEMS, Pin, Place, Problem, Setting, identify, pattern::key_name,
        peers::source_flag, values,
    },
};

/// What a source says about how it is tracked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceSettings {
    pub ignored: bool,
    pub ignored_keys: ThinVec<Name>,
    /// It refuses to be copied.
    pub unpinned: bool,
    /// It counts for workloads with Reloader's `search`.
    pub matched: bool,
}

impl SourceSettings {
    pub fn parse<'a>(
        annotations: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> (Self, Vec<Problem>) {
        let (mut settings, mut problems) = (Self::default(), Vec::new());
        let (mut ignored, mut ignored_by_peer) = (None, false);
        for (key, value) in annotations {
            let problem = |why: String| Problem::harmless(format!("{key}: {why}"));
            settings.matched |= source_flag("match", key, value);
            ignored_by_peer |= source_flag("ignore", key, value);
            match identify(key, Place::Source) {
                Some(Ok(Setting::Ignore)) => match values::boolean(value) {
                    Ok(value) => ignored = Some(value),
                    Err(why) => {
                        problems.push(problem(format!("{why}; for single keys use ignore-keys")))
                    }
                },
                Some(Ok(Setting::IgnoreKeys)) => {
                    let (keys, bad) = values::list(value, key_name);
                    settings.ignored_keys = keys.into();
                    problems.extend(bad.into_iter().map(problem));
                }
                Some(Ok(Setting::Pin)) => {
                    // A mistyped refusal must not cost a copy of a credential.
                    let pin = Pin::parse(value).map_err(|why| problems.push(problem(why)));
                    settings.unpinned = pin.unwrap_or_default() == Pin::Off;
                }
                Some(Err(problem)) => problems.push(problem),
                Some(Ok(_)) | None => {}
            }
            problems.truncate(MAX_PROBLEMS);
        }
        settings.ignored = ignored.unwrap_or(ignored_by_peer);
        (settings, problems)
    }
}
