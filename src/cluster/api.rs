//! Requests to the API server, each with a deadline and none retried behind the caller's back.
//!
//! kube supplies configuration, credentials and transport. Its typed layer is bypassed, because it
//! logs bodies that it cannot decode, and here those would be Secrets.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response,
    header::{ACCEPT, CONTENT_TYPE, DATE, USER_AGENT, WARNING},
    request::Builder,
};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::{Client, Config, client::Body};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{protobuf, resource::Resource};
use crate::model::{
    json::{Lenient, parse_object},
    names::FIELD_MANAGER,
    text::{clipped, one_line, root_cause},
    workload::WorkloadId,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A write can pass through other webhooks, which get ten seconds by default.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub const JSON: &str = "application/json";
/// Some proxies in front of an API server speak only JSON.
pub const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// Why a request failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("{message} (HTTP {code})")]
    Status { code: u16, message: String },
    /// No detail: a parser's would quote the data.
    #[error("the API server's answer could not be decoded")]
    Malformed,
}

impl Error {
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == status)
    }

    /// Whether the API server is there, and may do better in a moment.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Status { code: 429 | 500.., .. })
    }

    /// Whether the object's namespace has been deleted, or is about to be.
    pub fn is_namespace_gone(&self) -> bool {
        let Self::Status { code: 403 | 404, message } = self else { return false };
        message.starts_with("namespaces ") || message.ends_with("because it is being terminated")
    }

    /// From a `Status` in either encoding. One that ends a watch has no HTTP code beside it.
    pub fn from_status(http_code: Option<u16>, status: &[u8]) -> Self {
        let (own_code, message) = match serde_json::from_slice::<Status>(status) {
            Ok(status) => {
                (status.code.unwrap_or_default().into(), status.message.unwrap_or_default())
            }
            Err(_) => protobuf::decode(status)
                .map(|protobuf::Status { code, message }| (i64::from(code), message))
                .unwrap_or_default(),
        };
        let message = if message.is_empty() { "the request failed" } else { &message };
        Self::Status {
            code: http_code.or(own_code.try_into().ok()).unwrap_or_default(),
            message: one_line(&clipped(message, 500)),
        }
    }

    fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Unreachable(root_cause(error))
    }
}

/// The format of a patch.
#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Json,
    Apply,
}

/// A client of the API server.
#[derive(Clone)]
pub struct Api {
    client: Client,
    pub server: String,
}

impl Api {
    pub fn new(mut config: Config) -> Result<Self, kube::Error> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = None;
        let agent = HeaderValue::from_static(concat!("restamp/", env!("CARGO_PKG_VERSION")));
        config.headers.push((USER_AGENT, agent));
        let server = config.cluster_url.to_string();
        Ok(Self { client: Client::try_from(config)?, server })
    }

    /// For what plain requests cannot do, such as `exec`.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The name under which the API server knows this client.
    pub async fn user_name(&self) -> Result<String, Error> {
        let review =
            json!({"apiVersion": Resource::SELF_REVIEWS.api_version, "kind": "SelfSubjectReview"});
        let answer: Value = self.create(&Resource::SELF_REVIEWS.collection(None), &review).await?;
        Ok(answer["status"]["userInfo"]["username"].text().to_owned())
    }

    /// The time on the API server's clock, in whole seconds.
    pub async fn time(&self) -> Result<jiff::Timestamp, Error> {
        let answer = self.exchange(Request::get("/version"), Vec::new()).await?;
        let date = answer.headers().get(DATE).ok_or(Error::Malformed)?;
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(date)
            .map_err(|_| Error::Malformed)
    }

    /// `None` if it does not exist.
    pub async fn get_bytes(&self, path: &str) -> Result<Option<Bytes>, Error> {
        self.get_as(path, JSON).await
    }

    /// Protobuf comes without its envelope, as the items of a list do.
    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Option<Bytes>, Error> {
        match self.exchange(Request::get(path).header(ACCEPT, accept), Vec::new()).await {
            Err(error) if error.is(404) => Ok(None),
            other => unwrapped(other?.into_body()).map(Some),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        self.get_bytes(path).await?.map(|body| decode(&body)).transpose()
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        path: &str,
        object: &impl Serialize,
    ) -> Result<T, Error> {
        decode(self.write(Method::POST, path, JSON, object).await?.body())
    }

    /// Like [`Self::create`], for an object that is too large to keep or to have sent back.
    pub async fn create_large(&self, path: &str, object: Value) -> Result<(), Error> {
        let body = serde_json::to_vec(&object).map_err(|_| Error::Malformed)?;
        drop(object);
        self.exchange(write_head(Method::POST, path, JSON, METADATA), body).await.map(drop)
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        path: &str,
        object: &impl Serialize,
    ) -> Result<T, Error> {
        decode(self.write(Method::PUT, path, JSON, object).await?.body())
    }

    /// An object that is already gone counts as deleted.
    pub async fn delete(&self, path: &str) -> Result<(), Error> {
        match self.exchange(Request::delete(path), Vec::new()).await {
            Err(error) if error.is(404) => Ok(()),
            other => other.map(drop),
        }
    }

    /// Deletes it only if it has this `uid` or `resourceVersion`. Returns whether it was there to delete.
    pub async fn delete_if(&self, path: &str, preconditions: Value) -> Result<bool, Error> {
        let options = json!({"preconditions": preconditions}).to_string();
        match self.exchange(Request::delete(path).header(CONTENT_TYPE, JSON), options.into()).await
        {
            Err(error) if error.is(404) || error.is(409) => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Returns the object without its `managedFields`.
    pub async fn patch(&self, path: &str, style: Patch, patch: &Value) -> Result<Value, Error> {
        let (path, content_type) = match style {
            Patch::Merge => (path.to_owned(), "application/merge-patch+json"),
            Patch::Json => (path.to_owned(), "application/json-patch+json"),
            Patch::Apply => (with_query(path, "force=true"), "application/apply-patch+yaml"),
        };
        let answer = self.write(Method::PATCH, &path, content_type, patch).await?;
        parse_object(answer.body()).ok_or(Error::Malformed)
    }

    /// A merge patch of a workload, through the newest version of its kind that is served.
    ///
    /// The webhook knows by the field `manager` what the write is for.
    pub async fn patch_workload(
        &self,
        id: &WorkloadId,
        manager: &str,
        patch: &Value,
        is_dry_run: bool,
    ) -> Result<Value, Error> {
        let query =
            format!("fieldManager={manager}{}", if is_dry_run { "&dryRun=All" } else { "" });
        let through = async |resource: Resource| {
            let head =
                Request::patch(with_query(&resource.object(Some(&id.namespace), &id.name), &query));
            let head =
                head.header(ACCEPT, JSON).header(CONTENT_TYPE, "application/merge-patch+json");
            parse_object(self.exchange(head, patch.to_string().into()).await?.body())
                .ok_or(Error::Malformed)
        };
        let resource = Resource::of_workload(&id.kind);
        if let Some(version) = &id.kind.newer_version {
            let api_version = format!("{}/{version}", id.kind.group).into();
            match through(Resource { api_version, ..resource.clone() }).await {
                Err(error) if error.is(404) => {}
                result => return result,
            }
        }
        through(resource).await
    }

    /// What admission would make of this new object.
    pub async fn dry_create(&self, path: &str, object: &Value) -> DryRun {
        let head = write_head(Method::POST, &with_query(path, "dryRun=All"), JSON, JSON);
        let mut warnings = Vec::new();
        let exchange = async {
            let response = self.send_unchecked(head.body(object.to_string().into_bytes().into()));
            let response = response.await?;
            let texts = response.headers().get_all(WARNING).iter();
            warnings
                .extend(texts.map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned()));
            let body = successful(response).await?.into_body().collect_bytes().await;
            body.map(drop).map_err(|error| Error::transport(&error))
        };
        let result = timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or(Err(Error::Timeout));
        DryRun { warnings, result }
    }

    /// A GET whose body is read as it arrives. It fails once nothing has come for `idle_timeout`.
    pub async fn stream(
        &self,
        path: &str,
        accept: &str,
        idle_timeout: Duration,
    ) -> Result<Chunks, Error> {
        let request = Request::get(path).header(ACCEPT, accept).body(Body::empty());
        let response =
            timeout(idle_timeout, self.send(request)).await.map_err(|_| Error::Timeout)??;
        let media_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let is_protobuf =
            media_type.is_some_and(|name| name.starts_with(protobuf::MEDIA_TYPE.as_bytes()));
        Ok(Chunks { body: response.into_body(), idle_timeout, is_protobuf })
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        object: &impl Serialize,
    ) -> Result<Response<Bytes>, Error> {
        let body = serde_json::to_vec(object).map_err(|_| Error::Malformed)?;
        self.exchange(write_head(method, path, content_type, JSON), body).await
    }

    async fn exchange(&self, head: Builder, body: Vec<u8>) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let (head, body) = self.send(head.body(body.into())).await?.into_parts();
            let body = body.collect_bytes().await.map_err(|error| Error::transport(&error))?;
            Ok(Response::from_parts(head, body))
        };
        timeout(REQUEST_TIMEOUT, exchange).await.map_err(|_| Error::Timeout)?
    }

    async fn send(&self, request: http::Result<Request<Body>>) -> Result<Response<Body>, Error> {
        successful(self.send_unchecked(request).await?).await
    }

    /// Returns the response whatever its status.
    async fn send_unchecked(
        &self,
        request: http::Result<Request<Body>>,
    ) -> Result<Response<Body>, Error> {
        let request = request.map_err(|error| Error::transport(&error))?;
        tracing::trace!(method = %request.method(), path = %request.uri(), "request");
        self.client.send(request).await.map_err(|error| Error::transport(&error))
    }
}

async fn successful(response: Response<Body>) -> Result<Response<Body>, Error> {
    if response.status().is_success() {
        return Ok(response);
    }
    let code = response.status().as_u16();
    let body = response.into_body().collect_bytes().await.unwrap_or_default();
    Err(Error::from_status(Some(code), &unwrapped(body).unwrap_or_default()))
}

/// The answer to a dry run. One that is refused still has the warnings given before the refusal.
pub struct DryRun {
    pub warnings: Vec<String>,
    pub result: Result<(), Error>,
}

/// The body of a response, read as it arrives.
pub struct Chunks {
    body: Body,
    idle_timeout: Duration,
    pub is_protobuf: bool,
}

impl Chunks {
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        match timeout(self.idle_timeout, self.body.frame()).await.map_err(|_| Error::Timeout)? {
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) => Err(Error::transport(&error)),
            None => Ok(None),
        }
    }
}

fn write_head(method: Method, path: &str, content_type: &str, accept: &str) -> Builder {
    let path = with_query(path, &format!("fieldManager={FIELD_MANAGER}"));
    Request::builder()
        .method(method)
        .uri(path)
        .header(ACCEPT, accept)
        .header(CONTENT_TYPE, content_type)
}

fn unwrapped(body: Bytes) -> Result<Bytes, Error> {
    if protobuf::is_wrapped(&body) { protobuf::unwrap(&body) } else { Ok(body) }
}

pub fn with_query(path: &str, parameter: &str) -> String {
    format!("{path}{}{parameter}", if path.contains('?') { '&' } else { '?' })
}

pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|_| Error::Malformed)
}
