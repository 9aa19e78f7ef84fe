//! The description of what to watch.

use crate::{
    cluster::{
        api::{JSON, with_query},
        resource::{Resource, escaped},
    },
    model::Name,
};

const BY_NAME: &str = "metadata.name=";

/// The objects that one watch covers.
#[derive(Clone, Debug)]
pub struct Feed {
    pub resource: Resource,
    /// `None` for the whole cluster.
    pub namespace: Option<Name>,
    pub field_selector: Option<String>,
    pub label_selector: Option<String>,
    /// List from the API server's cache, which is twice as fast and may lag. The watch makes up for that.
    pub may_lag: bool,
    pub accept: &'static str,
}

impl Feed {
    pub fn new(resource: Resource, namespace: Option<&Name>) -> Self {
        Self {
            resource,
            namespace: namespace.cloned(),
            field_selector: None,
            label_selector: None,
            may_lag: false,
            accept: JSON,
        }
    }

    /// One object, in the form that RBAC's `resourceNames` can allow.
    pub fn named(resource: Resource, namespace: Option<&Name>, name: &str) -> Self {
        Self { field_selector: Some(format!("{BY_NAME}{name}")), ..Self::new(resource, namespace) }
    }

    /// The name, if this feed is of one Namespace object. That takes other requests: a Role cannot
    /// allow listing namespaces, but it can allow getting and watching its own.
    pub(super) fn single_namespace(&self) -> Option<&str> {
        if self.resource == Resource::NAMESPACES { self.namespace.as_deref() } else { None }
    }

    /// The namespace or `cluster`, for logs and metrics.
    pub(super) fn scope(&self) -> &str {
        self.namespace.as_deref().unwrap_or("cluster")
    }

    /// The path of a list that has at most one object, to learn the cluster's resource version.
    pub(super) fn version_path(&self) -> String {
        // RBAC may allow only the name that the feed has.
        if self.field_selector.as_ref().is_some_and(|selector| selector.starts_with(BY_NAME)) {
            return self.path();
        }
        Self::named(self.resource.clone(), self.namespace.as_ref(), "restamp-version-check").path()
    }

    pub fn path(&self) -> String {
        let path = self.resource.collection(self.namespace.as_deref());
        let selectors =
            [("fieldSelector", &self.field_selector), ("labelSelector", &self.label_selector)];
        let given =
            selectors.into_iter().filter_map(|(name, selector)| Some((name, selector.as_ref()?)));
        given.fold(path, |path, (name, selector)| {
            with_query(&path, &format!("{name}={}", escaped(selector)))
        })
    }
}
