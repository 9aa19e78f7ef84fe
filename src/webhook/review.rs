//! AdmissionReview on the wire. A review is reduced as it is parsed, so no object outlives this file.

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{managers::Managers, patch::Shape};
use crate::{
    cluster::frames::Punctuation,
    model::{
        Name,
        json::{Lenient, parse_object},
        names::{PINS, PROBE},
        text::{clipped, one_line},
        workload::{Workload, kinds::Kinds, pod::Pod, template},
    },
    rules::advice,
};

/// The API server takes objects of 3 MiB, and a review holds two.
pub const MAX_BYTES: usize = 7 << 20;
/// Below serde_json's own limit, so that the refusal can say why.
const MAX_DEPTH: usize = 100;
/// Parsed, each value costs many times its bytes. Two of the largest real objects stay below this.
const MAX_PUNCTUATION: usize = 600_000;
/// The API server cuts warnings once they total 4 KiB.
const MAX_WARNINGS: usize = 8;
const MAX_WARNING: usize = 400;

/// Why a request was not read as a review. None quotes the review, which can hold a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("restamp answers only on the path in its MutatingWebhookConfiguration")]
    WrongPath,
    #[error("the review is over 7 MiB")]
    TooLarge,
    #[error("the review is nested over {MAX_DEPTH} deep, or has too many values")]
    TooComplex,
    #[error("the review did not arrive in time")]
    TooSlow,
    #[error("the body is not an AdmissionReview in JSON with a request.uid")]
    Malformed,
}

/// One AdmissionReview request, reduced.
pub struct Review {
    pub uid: String,
    pub subject: Subject,
}

/// What a review is about.
pub enum Subject {
    Workload(Box<Write>),
    /// A new pod that may be pinned.
    Pod {
        namespace: Name,
        pod: Pod,
        is_dry_run: bool,
        warnings: Vec<String>,
    },
    /// A dry run that asks whether the installation of this name can be reached.
    Probe(Name),
    /// Allowed as it is, with any warnings.
    Other(Vec<String>),
}

/// A CREATE or UPDATE of a workload.
pub struct Write {
    pub user: String,
    pub field_manager: Option<String>,
    pub stamp_manager: Option<String>,
    pub sent: Workload,
    pub live: Option<Workload>,
    /// Those of its template, on CREATE.
    pub images: Vec<Name>,
    pub template_changes: bool,
    pub is_apply: bool,
    pub is_dry_run: bool,
    pub shape: Shape,
    pub advice: Vec<String>,
}

impl Review {
    pub fn parse(body: &[u8], kinds: &Kinds) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            request: Request<'a>,
        }
        check_complexity(body)?;
        let Envelope { request } = serde_json::from_slice(body).map_err(|_| Refusal::Malformed)?;
        let subject = subject(&request, kinds).unwrap_or(Subject::Other(Vec::new()));
        Ok(Self { uid: request.uid, subject })
    }
}

/// Only the `uid` has to make sense. The objects are left as text, since little of them is needed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(default)]
    operation: Value,
    #[serde(default)]
    sub_resource: Value,
    #[serde(default)]
    kind: Value,
    #[serde(default)]
    namespace: Value,
    #[serde(default)]
    user_info: Value,
    #[serde(default)]
    options: Value,
    #[serde(default)]
    dry_run: Value,
}

fn check_complexity(body: &[u8]) -> Result<(), Refusal> {
    let (mut punctuation, mut from, mut depth) = (Punctuation::default(), 0, 0_usize);
    for _ in 0..MAX_PUNCTUATION {
        let Some(at) = punctuation.find(body, from) else { return Ok(()) };
        match body[at] {
            b'{' | b'[' if depth == MAX_DEPTH => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        from = at + 1;
    }
    Err(Refusal::TooComplex)
}

/// `None` if the request makes no sense.
fn subject(request: &Request, kinds: &Kinds) -> Option<Subject> {
    let parse = |raw: Option<&RawValue>| parse_object(raw?.get().as_bytes());
    let is_update = match (request.operation.text(), request.sub_resource.text()) {
        ("CREATE", "") => false,
        ("UPDATE", "") => true,
        _ => return None,
    };
    let (object, kind_name) = (parse(request.object)?, request.kind["kind"].text());
    let metadata = &object["metadata"];
    let may_be_pinned =
        metadata["ownerReferences"].is_array() || metadata["annotations"][PINS].is_string();
    if kind_name == "Pod" && !is_update && may_be_pinned {
        let warnings = advice::on_other_kind(kind_name, &object);
        let (namespace, is_dry_run) = (request.namespace.text().into(), request.dry_run.is_true());
        return Some(Subject::Pod { namespace, pod: Pod(object), is_dry_run, warnings });
    }
    let object = &object;
    let Some(kind) = kinds.find(request.kind["group"].text(), kind_name) else {
        return Some(match object["metadata"]["annotations"][PROBE].as_str() {
            Some(name) => Subject::Probe(name.into()),
            None => Subject::Other(advice::on_other_kind(kind_name, object)),
        });
    };
    let old = if is_update { Some(&parse(request.old_object)?) } else { None };
    let managers = Managers::of(request.object?);
    let mut sent = Workload::reduce(kind, object).ok()?;
    // The request's namespace is the one that the API server authorised.
    sent.id.namespace = request.namespace.as_str().filter(|name| !name.is_empty())?.into();
    Some(Subject::Workload(Box::new(Write {
        user: request.user_info["username"].text().to_owned(),
        field_manager: request.options["fieldManager"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(String::from),
        stamp_manager: managers.of_stamp(kind),
        shape: Shape::of(&sent, object, &managers),
        sent,
        live: old.map(|old| Workload::reduce(kind, old)).transpose().ok()?,
        images: template::containers(&object.at(&kind.template)["spec"])
            .filter(|_| !is_update)
            .map(|container| container["image"].text().into())
            .collect(),
        template_changes: old
            .is_none_or(|old| !template::same(old.at(&kind.template), object.at(&kind.template))),
        is_apply: managers.is_deployer(request.options["fieldManager"].text()),
        is_dry_run: request.dry_run.is_true(),
        advice: advice::on_labels(object).collect(),
    })))
}

pub fn response(uid: &str, patch: &[PatchOperation], warnings: &[String]) -> String {
    let mut response = json!({"uid": uid, "allowed": true});
    if !patch.is_empty() {
        response["patchType"] = json!("JSONPatch");
        response["patch"] = json!(BASE64_STANDARD.encode(json!(patch).to_string()));
    }
    if !warnings.is_empty() {
        let line =
            |warning: &String| format!("restamp: {}", one_line(&clipped(warning, MAX_WARNING)));
        response["warnings"] = warnings.iter().take(MAX_WARNINGS).map(line).collect();
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(body: &str) -> Result<Review, Refusal> {
        Review::parse(body.as_bytes(), &Kinds::built_in())
    }

    #[test]
    fn what_is_no_review_is_refused() {
        for body in ["", "hello", "[]", "{}", r#"{"request":{}}"#, r#"{"request":{"uid":7}}"#] {
            assert_eq!(parse(body).err(), Some(Refusal::Malformed), "{body}");
        }
        assert_eq!(parse(&"[".repeat(MAX_DEPTH + 1)).err(), Some(Refusal::TooComplex));
        assert_eq!(
            parse(&format!("[{}0]", "0,".repeat(MAX_PUNCTUATION))).err(),
            Some(Refusal::TooComplex)
        );
    }

    #[test]
    fn an_object_that_makes_no_sense_keeps_its_uid_and_is_left_alone() {
        for object in [
            json!(null),
            json!(7),
            json!({"spec": []}),
            json!({"metadata": 1, "spec": {"template": {}}}),
        ] {
            let kind = json!({"group": "apps", "kind": "Deployment"});
            let request = json!({"uid": "u", "operation": "CREATE", "namespace": "n", "kind": kind, "object": object});
            let review = parse(&json!({"request": request}).to_string()).unwrap();
            assert!(review.uid == "u" && matches!(review.subject, Subject::Other(_)), "{object}");
        }
    }
}
