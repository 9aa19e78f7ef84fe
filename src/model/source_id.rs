//! The kind and name of a source.

use std::fmt;

use super::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
    /// A SecretProviderClass of the Secrets Store CSI driver.
    ProviderClass,
}

impl SourceKind {
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::ProviderClass];
    /// Those whose data is in the cluster.
    pub const STORED: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
            Self::ProviderClass => "secretproviderclass",
        }
    }

    /// Takes the spellings that kubectl takes.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "configmap" | "configmaps" | "cm" => Some(Self::ConfigMap),
            "secret" | "secrets" => Some(Self::Secret),
            "secretproviderclass" | "secretproviderclasses" | "spc" => Some(Self::ProviderClass),
            _ => None,
        }
    }
}

/// A source within one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: SourceKind,
    pub name: Name,
}

impl SourceId {
    pub fn new(kind: SourceKind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.as_str(), self.name)
    }
}
