//! A request to the API server, in Kubernetes' terms.

use std::time::Instant;

use http::{Method, Uri};

#[derive(Clone, Debug)]
pub struct ApiRequest {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: &'static str,
    /// Plural, such as `deployments`. Empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub at: Instant,
}

impl ApiRequest {
    pub(super) fn parse(method: &Method, uri: &Uri) -> Self {
        let parts: Vec<_> = uri.path().split('/').collect();
        let after_version = match &parts[..] {
            ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let by_watch_path = after_version.strip_prefix(&["watch"]);
        let (namespace, rest) = match by_watch_path.unwrap_or(after_version) {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let [resource, name] = [0, 1].map(|at| rest.get(at).copied().unwrap_or("").to_owned());
        let by_query = uri.query().unwrap_or("").split('&').any(|pair| pair == "watch=true");
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if by_query || by_watch_path.is_some() => "watch",
            _ if name.is_empty() && !resource.is_empty() => "list",
            _ => "get",
        };
        let (namespace, uri) = (namespace.to_owned(), uri.to_string());
        Self { verb, resource, namespace, name, uri, at: Instant::now() }
    }

    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// Whether it asks for a change: dry runs do not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }
}
