//! YAML and JSON, within limits. No message quotes the input, which may be a Secret.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, Spanned,
    budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::{LineError, files::MAX_BYTES};

/// serde_json's own limit, so that both syntaxes have the same.
const MAX_DEPTH: usize = 127;
const MAX_NODES: usize = 5_000_000;
/// What the aliases of one file may expand to.
const MAX_ALIAS_NODES: usize = 250_000;

pub struct Document {
    pub line: usize,
    pub value: Value,
}

/// Every document that is not empty.
pub fn documents(text: &str) -> Result<Vec<Document>, LineError> {
    // A stream of JSON objects is not YAML, and flow-style YAML is not JSON.
    let json_error = match may_be_json(text).then(|| json(text)) {
        Some(Ok(documents)) => return Ok(documents),
        Some(Err(error)) => Some(error),
        None => None,
    };
    let document = |found: Spanned<Value>| Document { line: line(&found), value: found.value };
    match yaml(text) {
        Ok(found) => Ok(found.into_iter().map(document).collect()),
        Err(error) => Err(json_error.filter(|json| json.line > error.line).unwrap_or(error)),
    }
}

pub fn may_be_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

fn json(text: &str) -> Result<Vec<Document>, LineError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            None => return Ok(documents),
            Some(Ok(value)) => documents.push(Document { line, value }),
            // Any JSON fits a `Value`, so the error is one of syntax, and those quote nothing.
            Some(Err(error)) => {
                return Err(LineError { line: error.line(), cause: format!("bad JSON: {error}") });
            }
        }
    }
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<Spanned<T>>, LineError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            flow_nesting_limit: MAX_DEPTH + 1,
            max_nodes: MAX_NODES,
            max_events: 4 * MAX_NODES,
            max_documents: MAX_NODES,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            max_aliases: MAX_ALIAS_NODES,
            max_merge_keys: MAX_ALIAS_NODES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_NODES },
        // These three are as kubectl reads YAML.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| LineError {
        line: error.location().map_or(1, |location| location.line().max(1) as usize),
        cause: cause(&error),
    })
}

fn cause(error: &Error) -> String {
    let too_deep = || format!("nesting passes the limit of {MAX_DEPTH} levels");
    let too_many = || format!("aliases expand past the limit of {MAX_ALIAS_NODES} values");
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => match error.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(),
                ErrorKind::UnexpectedCharacter { .. } => {
                    "bad YAML: a value cannot start with this character; quote it".into()
                }
                // The scanner's other messages are fixed text.
                kind => format!("bad YAML: {kind}"),
            },
            _ => "bad YAML".into(),
        },
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => too_deep(),
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => {
                format!("the file passes the limit of {MAX_NODES} values; split it")
            }
            BudgetBreach::ScalarBytes { .. } => {
                format!("aliases expand past the limit of {} MiB", (2 * MAX_BYTES) >> 20)
            }
            _ => too_many(),
        },
        Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => too_many(),
        Error::UnknownAnchor { .. } => {
            "bad YAML: an alias has no anchor; quote a value that starts with *".into()
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            "bad YAML: an alias is inside its own anchor".into()
        }
        Error::MergeValueNotMapOrSeqOfMaps { .. } => {
            "bad YAML: << needs a mapping or a list of mappings".into()
        }
        Error::InvalidBinaryBase64 { .. } | Error::BinaryNotUtf8 { .. } => {
            "bad YAML: a !!binary value is not base64 of text".into()
        }
        Error::Eof { .. } => "bad YAML: the file ends too soon".into(),
        _ => "bad YAML: a key is not text, or a value does not fit its tag".into(),
    }
}

fn line<T>(found: &Spanned<T>) -> usize {
    found.referenced.line() as usize
}

/// The line of a field in the `index`th document, or of the nearest thing around it.
///
/// It parses the file again, which only an error pays for.
pub fn locate(text: &str, index: usize, path: &[String]) -> Option<usize> {
    let documents = yaml::<Outline>(text).ok()?;
    let mut found = documents.get(index)?;
    for step in path {
        let Some(inner) = found.value.0.get(step) else { break };
        found = inner;
    }
    Some(line(found))
}

/// A value's children, by key or position, and nothing else of it.
#[derive(Default)]
struct Outline(BTreeMap<String, Spanned<Outline>>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! childless {
    ($($method:ident($($scalar:ty)?)),*) => {$(
        fn $method<E: de::Error>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    childless!(visit_unit(), visit_none(), visit_bool(bool), visit_str(&str));
    childless!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.insert(self.0.len().to_string(), item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.0.insert(key, value);
        }
        Ok(self)
    }
}
