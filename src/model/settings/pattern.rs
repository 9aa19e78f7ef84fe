//! The items of `watch` and `ignore`: `configmap/a`, `secret/tls-*`, `secret/b:key`.

use std::{fmt, sync::Arc};

use regex_lite::{Regex, RegexBuilder};
use wildmatch::WildMatch;

use crate::model::{
    Name,
    references::Keys,
    source_id::{SourceId, SourceKind},
    text::quoted,
};

/// Kubernetes' own limit on the names of sources and of keys.
const MAX_NAME: usize = 253;
const MAX_REGEX: usize = 512;
/// Compiled, in bytes. It bounds the time that a match takes, too.
const MAX_REGEX_SIZE: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct Pattern {
    pub kind: SourceKind,
    pub names: Names,
    /// One key of the matching sources, or all of them.
    pub key: Option<Name>,
}

#[derive(Clone, Debug)]
pub enum Names {
    Exact(Name),
    Glob(WildMatch),
    /// From Reloader's `reload`, with `^` and `$` put on as it does.
    Regex(Arc<Regex>),
}

impl Names {
    pub fn regex(text: &str) -> Result<Self, String> {
        if text.len() > MAX_REGEX {
            return Err(format!("{} is over {MAX_REGEX} characters; shorten it", quoted(text)));
        }
        let regex = RegexBuilder::new(&format!("^{text}$")).size_limit(MAX_REGEX_SIZE).build();
        regex.map(|regex| Self::Regex(regex.into())).map_err(|why| {
            format!(
                "{} is not a regular expression that restamp can use ({why}); fix or simplify it",
                quoted(text)
            )
        })
    }
}

impl Pattern {
    /// All of one source.
    pub fn literal(kind: SourceKind, name: &str) -> Result<Self, String> {
        match is_source_name(name) {
            true => {
                Ok(Self { kind, names: Names::Exact(name.to_ascii_lowercase().into()), key: None })
            }
            false => Err(format!("{} is not the name of a {}", quoted(name), kind.as_str())),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let Some((kind, rest)) = text.split_once('/') else {
            return Err(format!(
                "{} has no kind; write configmap/NAME or secret/NAME",
                quoted(text)
            ));
        };
        let kind = SourceKind::parse(kind).ok_or_else(|| {
            format!(
                "{} must start with configmap/ or secret/, and be in this namespace",
                quoted(text)
            )
        })?;
        let (name, key) = match rest.split_once(':') {
            Some((name, key)) => (name, Some(key_name(key.trim())?)),
            None => (rest, None),
        };
        // Names of sources are always lower case; keys are not.
        let name = name.trim().to_ascii_lowercase();
        if !is_name(&name, "-.*?") {
            return Err(format!(
                "{} needs one name from this namespace after its kind",
                quoted(text)
            ));
        }
        let names = match name.contains(['*', '?']) {
            true => Names::Glob(WildMatch::new(&name)),
            false => Names::Exact(name.into()),
        };
        Ok(Self { kind, names, key })
    }

    pub fn matches(&self, source: &SourceId) -> bool {
        self.kind == source.kind
            && match &self.names {
                Names::Exact(name) => *name == source.name,
                Names::Glob(glob) => glob.matches(&source.name),
                Names::Regex(regex) => regex.is_match(&source.name),
            }
    }

    pub fn keys(&self) -> Keys {
        self.key.clone().map_or(Keys::All, |key| Keys::only([key]))
    }

    /// The one source that it names, unless it is a glob.
    pub fn exact(&self) -> Option<SourceId> {
        match &self.names {
            Names::Exact(name) => Some(SourceId::new(self.kind, name)),
            Names::Glob(_) | Names::Regex(_) => None,
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.kind.as_str())?;
        match &self.names {
            Names::Exact(name) => write!(f, "{name}")?,
            Names::Glob(glob) => write!(f, "{glob}")?,
            Names::Regex(regex) => write!(f, "~{}", &regex.as_str()[1..regex.as_str().len() - 1])?,
        }
        self.key.iter().try_for_each(|key| write!(f, ":{key}"))
    }
}

pub fn key_name(text: &str) -> Result<Name, String> {
    match is_name(text, "-._") {
        true => Ok(text.into()),
        false => {
            Err(format!("{} is not a key; keys hold letters, digits, - . and _", quoted(text)))
        }
    }
}

/// Whether a name could be that of a source, and so is safe to put in a URL.
pub fn is_source_name(text: &str) -> bool {
    is_name(text, "-.") && !text.starts_with('.')
}

fn is_name(text: &str, punctuation: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::id;

    #[test]
    fn patterns_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("ConfigMap/App", "configmap/app"),
            ("cm / app", "configmap/app"),
            ("Secrets/db : API_Key", "secret/db:API_Key"),
            ("secret/tls-*", "secret/tls-*"),
        ] {
            assert_eq!(Pattern::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_pattern_cannot_leave_its_namespace() {
        for typed in ["app", "other/app", "secret/other/app", "secret/", "secret/a:", "secret/a b"]
        {
            assert!(Pattern::parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_regular_expression_gets_anchors_and_no_group() {
        let pattern =
            Pattern { kind: SourceKind::Secret, names: Names::regex("a|b").unwrap(), key: None };
        assert_eq!(
            ["secret/ax", "secret/xb", "secret/xax"].map(|name| pattern.matches(&id(name))),
            [true, true, false]
        );
    }

    #[test]
    fn a_glob_matches_whole_names_of_its_own_kind() {
        let glob = Pattern::parse("secret/tls-*").unwrap();
        let matches =
            ["secret/tls-a", "secret/x-tls-a", "configmap/tls-a"].map(|s| glob.matches(&id(s)));
        assert_eq!(matches, [true, false, false]);
    }
}
