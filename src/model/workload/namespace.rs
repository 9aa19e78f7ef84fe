//! A namespace, reduced to its label and its settings.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{
    Name,
    digest::Tag,
    json::{Lenient, second},
    names::ENABLED,
    settings::{Layer, Place, values},
    text::quoted,
};

/// Which workloads of a namespace are tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Off,
    OptIn,
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Namespace {
    /// `None` if unlabelled.
    pub label: Option<Mode>,
    pub settings: Option<Box<Layer>>,
    /// The second by which it had its label, or 0 if `managedFields` do not say.
    pub labelled: i64,
    /// It stands for the names of the ServiceAccounts whose pods may read only the Secrets that they list.
    pub strict_accounts: BTreeSet<Tag>,
}

impl Namespace {
    pub fn reduce(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let mut settings = Layer::parse(metadata["annotations"].pairs(), Place::Namespace);
        // Only the label turns a namespace on; its annotation can only change the default to off.
        if let Some(layer) = &mut settings {
            layer.enabled.take_if(|enabled| *enabled == Ok(true));
        }
        let label =
            metadata["labels"][ENABLED].as_str().map(|text| mode(text).unwrap_or(Mode::Off));
        let field = format!("f:{ENABLED}");
        let managers = metadata["managedFields"].items().iter();
        let labellers = managers
            .filter(|entry| entry["fieldsV1"]["f:metadata"]["f:labels"][&field].is_object());
        let labelled =
            labellers.filter_map(|entry| second(&entry["time"])).min().unwrap_or_default();
        Self { label, settings, labelled, strict_accounts: BTreeSet::new() }
    }

    /// The receiver that it names for its notifications, which need not exist.
    pub fn receiver(&self) -> Option<&Name> {
        self.settings.as_ref()?.receiver.as_ref()
    }
}

pub fn mode(label: &str) -> Result<Mode, String> {
    match label.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "optin" => Ok(Mode::OptIn),
        other => match values::boolean(other) {
            Ok(true) => Ok(Mode::All),
            Ok(false) => Ok(Mode::Off),
            Err(_) => Err(format!(
                "the label {ENABLED} is {}; write true, opt-in or false",
                quoted(label)
            )),
        },
    }
}
