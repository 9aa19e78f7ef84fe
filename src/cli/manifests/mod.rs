//! Manifests as people keep them, read into the objects that restamp cares about.

mod files;
mod generators;
mod memory;
mod shape;
mod syntax;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

pub use self::generators::Generator;
use self::{
    memory::Allowance,
    shape::{Checked, FieldError},
};
use super::target::Subject;
use crate::{
    model::{
        json::Lenient,
        source_id::SourceKind,
        text::{clipped, quoted},
        workload::kinds::{Kind, Kinds},
    },
    ops::Result,
};

/// A mistake in a file, and its line.
struct LineError {
    line: usize,
    cause: String,
}

impl LineError {
    /// Adds a hint for causes that the message hides: templates, variables and no-break spaces.
    fn with_hint(mut self, text: &str) -> Self {
        let line = |back| text.lines().nth(self.line.saturating_sub(back)).unwrap_or_default();
        if line(1).contains("{{") {
            self.cause += "; if this is a template, render it first";
        } else if line(1).contains("${") {
            self.cause.truncate(self.cause.find([';', ',']).unwrap_or(self.cause.len()));
            self.cause += "; substitute its ${variable} first, as `flux envsubst` does";
        } else if [1, 2].into_iter().any(|back| line(back).contains('\u{a0}')) {
            self.cause += "; replace the no-break space on this line or the one above";
        }
        self
    }
}

/// What an object is to restamp.
#[derive(Clone)]
pub enum Role {
    Namespace,
    Source(SourceKind),
    Workload(Arc<Kind>),
    Generator(&'static Generator),
}

/// One object read from a file.
pub struct Manifest {
    pub role: Role,
    /// With its namespace filled in, and a Secret's `stringData` folded into `data`.
    pub object: Value,
    /// Its place in the order of applying.
    pub position: usize,
    /// `FILE:LINE`.
    pub origin: String,
    /// It has a mistake that a lenient loader let through.
    pub is_faulty: bool,
}

/// The namespaces, sources and workloads found in a set of files.
#[derive(Default)]
pub struct Manifests {
    /// By API group too, since two groups can have a kind of one name.
    pub objects: BTreeMap<(Subject, String), Manifest>,
    /// Every object read, of whatever kind.
    pub count: usize,
    pub warnings: Vec<String>,
    /// What was not read or not understood, and may matter.
    pub doubts: Vec<String>,
    memory: Allowance,
}

/// How to read a set of manifests.
pub struct Loader<'a> {
    kinds: &'a Kinds,
    /// For objects that name none.
    namespace: &'a str,
    is_recursive: bool,
    is_lenient: bool,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new(files::STDIN)
}

impl<'a> Loader<'a> {
    pub fn new(kinds: &'a Kinds, namespace: &'a str, is_recursive: bool) -> Self {
        Self { kinds, namespace, is_recursive, is_lenient: false }
    }

    /// For the old side of a change, which may have the very mistake that the change repairs.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    pub fn read(&self, paths: &[PathBuf]) -> Result<Manifests> {
        let (mut found, mut allowance) = (Manifests::default(), files::MAX_BYTES);
        for path in paths {
            for file in files::expand(path, self.is_recursive, &mut found.doubts)? {
                let (name, bytes) = (files::name_of(&file), files::read(&file, &mut allowance)?);
                self.read_file(&name, &bytes, &mut found)
                    .map_err(|LineError { line, cause }| format!("{name}:{line}: {cause}"))?;
            }
        }
        Ok(found)
    }

    /// A pipe from a failed `helm template` is empty, and must not pass for "nothing changes".
    pub fn read_some(&self, paths: &[PathBuf]) -> Result<Manifests> {
        let found = self.read(paths)?;
        if found.count > 0 {
            return Ok(found);
        }
        let names: Vec<String> = paths.iter().map(|path| files::name_of(path)).collect();
        let why: String = found.doubts.iter().map(|doubt| format!("; {doubt}")).collect();
        Err(format!("there are no objects in {}{why}", names.join(", ")).into())
    }

    fn read_file(&self, name: &str, bytes: &[u8], found: &mut Manifests) -> Result<(), LineError> {
        let text = files::decode(bytes)?;
        let with_hint = |error: LineError| error.with_hint(&text);
        if syntax::may_be_json(&text) {
            found.memory.admit_json(&text)?;
        }
        let excuse = |error: LineError, found: &mut Manifests| {
            if !self.is_lenient || error.cause.contains("limit of") {
                return Err(error);
            }
            found.doubts.push(format!("{name}:{}: {}", error.line, error.cause));
            Ok(())
        };
        let documents = match syntax::documents(&text) {
            Ok(documents) => documents,
            Err(error) => return excuse(with_hint(error), found),
        };
        for (index, document) in documents.into_iter().enumerate() {
            found.memory.spend(&document.value, document.line)?;
            let origin = format!("{name}:{}", document.line);
            if let Err(FieldError { path, cause }) = self.take(document.value, &origin, found) {
                // Finding the line parses the file again, which is too slow to do for each of many.
                let exact = (!self.is_lenient).then(|| syntax::locate(&text, index, &path));
                let line = exact.flatten().unwrap_or(document.line);
                let field = if path.is_empty() { "this document".into() } else { path.join(".") };
                let cause = format!("{} {cause}", clipped(&field, 200));
                excuse(with_hint(LineError { line, cause }), found)?;
            }
        }
        Ok(())
    }

    fn take(&self, mut object: Value, origin: &str, found: &mut Manifests) -> Checked {
        match &mut object {
            Value::Null => return Ok(()),
            Value::Object(fields) if fields.is_empty() => return Ok(()),
            Value::Object(_) => {}
            Value::Array(items) => return self.take_each(std::mem::take(items), origin, found),
            _ => return Err(FieldError::at::<&str>(&[], "is not a Kubernetes object")),
        }
        for field in ["kind", "apiVersion"] {
            let text = object[field].text();
            let is_plain = |c: char| {
                c.is_ascii_alphanumeric() || c == '-' || (field != "kind" && "./".contains(c))
            };
            if text.is_empty() {
                return Err(FieldError::at(
                    &[field],
                    "is missing, so this is not a Kubernetes object",
                ));
            } else if let Some(odd) = text.chars().find(|c| !is_plain(*c)) {
                return Err(FieldError::at(&[field], format!("cannot hold the character {odd:?}")));
            }
        }
        let (kind, version) = (object["kind"].text().to_owned(), object["apiVersion"].clone());
        // As in kubectl, whatever has items is a list.
        if let Some(Value::Array(items)) = object.get_mut("items") {
            let item_kind = kind.strip_suffix("List");
            // The API server's own lists name the kind once.
            for item in items.iter_mut().filter(|item| item.is_object() && item["kind"].is_null()) {
                item["kind"] = json!(item_kind);
                item["apiVersion"] = version.clone();
            }
            let taken = self.take_each(std::mem::take(items), origin, found);
            return taken.map_err(|error| error.under(&["items"]));
        }

        found.count += 1;
        let group = version.text().rsplit_once('/').map_or("", |(group, _)| group);
        match self.role(group, &kind)? {
            Some(role) => self.keep(role, object, origin, found),
            None if kind == "Template" && object["objects"].is_array() => Err(FieldError::at(
                &["objects"],
                "of a Template are not read; pipe `oc process` into -f -",
            )),
            None if group == "kustomize.config.k8s.io" => {
                Err(FieldError::at::<&str>(&[], files::KUSTOMIZE))
            }
            None => Ok(()),
        }
    }

    fn take_each(&self, items: Vec<Value>, origin: &str, found: &mut Manifests) -> Checked {
        for (n, item) in items.into_iter().enumerate() {
            self.take(item, origin, found).map_err(|error| error.under(&[n.to_string()]))?;
        }
        Ok(())
    }

    /// `None` for an unrelated kind. A near miss is an error: skipping it would hide a rollout.
    fn role(&self, group: &str, kind: &str) -> Result<Option<Role>, FieldError> {
        let core = [
            ("", "Namespace", Role::Namespace),
            ("", "ConfigMap", Role::Source(SourceKind::ConfigMap)),
            ("", "Secret", Role::Source(SourceKind::Secret)),
        ];
        let workloads = self.kinds.iter();
        let known = core.into_iter().chain(
            workloads
                .map(|row| (row.group.as_str(), row.kind.as_str(), Role::Workload(row.clone()))),
        );
        // Custom groups have a dot, and may reuse any name.
        let is_built_in = |group: &str| !group.contains('.');
        let is_meant = |(known, name, _): &(&str, &str, Role)| {
            let typos = if *known == group && is_built_in(group) { 2 } else { 0 };
            strsim::levenshtein(&name.to_lowercase(), &clipped(kind, 64).to_lowercase()) <= typos
        };
        let mut namesakes: Vec<_> = known.filter(is_meant).collect();
        namesakes.sort_by_key(|(known, ..)| *known != group);
        match namesakes.into_iter().next() {
            Some((known, name, role)) if known == group && name == kind => Ok(Some(role)),
            Some((known, _, role))
                if self.is_lenient
                    && (known == group || is_built_in(known) && is_built_in(group)) =>
            {
                Ok(Some(role))
            }
            Some((known, name, _)) if known == group => {
                Err(FieldError::at(&["kind"], format!("is {}; write {name}", quoted(kind))))
            }
            Some((known, name, _)) if is_built_in(known) && is_built_in(group) => {
                let version = format!("{known}/v1");
                let cause = format!("of a {name} must be {}", version.trim_start_matches('/'));
                Err(FieldError::at(&["apiVersion"], cause))
            }
            _ => Ok(Generator::find(group, kind).map(Role::Generator)),
        }
    }

    fn keep(&self, role: Role, mut object: Value, origin: &str, found: &mut Manifests) -> Checked {
        shape::metadata(&object)?;
        let (group, kind, checked) = match &role {
            Role::Namespace => {
                object["metadata"]["namespace"] = object["metadata"]["name"].clone();
                ("", "Namespace", Ok(()))
            }
            Role::Source(kind) => {
                let name = if *kind == SourceKind::Secret { "Secret" } else { "ConfigMap" };
                ("", name, shape::source(&mut object, *kind))
            }
            Role::Workload(kind) => {
                (&*kind.group, &*kind.kind, shape::workload(&mut object, &kind.template))
            }
            Role::Generator(generator) => (generator.group, generator.kind, Ok(())),
        };
        let is_faulty = checked.is_err();
        if !self.is_lenient {
            checked?;
        }
        if object["metadata"]["namespace"].text().is_empty() {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        let subject = Subject::of(kind, &object);
        let id = (subject.clone(), group.into());
        if object["sops"].is_object() {
            found.doubts.push(format!(
                "{origin}: {subject} is encrypted, so its ciphertext is compared; decrypt it first"
            ));
        }
        let manifest =
            Manifest { role, object, position: found.count, origin: origin.into(), is_faulty };
        if let Some(first) = found.objects.insert(id, manifest) {
            let first = first.origin;
            found
                .warnings
                .push(format!("{origin}: {subject} is also at {first}; the later counts"));
        }
        Ok(())
    }
}
