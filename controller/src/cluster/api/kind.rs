//! Kinds of object, and the addresses of their collections.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::client::{JSON, METADATA, TIMEOUT};

/// A page of nodes is then about half a megabyte, which is all that is ever held of the fleet's JSON.
const PAGE: u32 = 50;
/// For what is listed during a rollout, where each request counts. A page of pods is then a few megabytes.
const LARGE_PAGE: u32 = 500;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

impl Kind {
    pub const BUDGETS: Self = Self::new("policy/v1", "poddisruptionbudgets");
    pub const CLAIMS: Self = Self::new("v1", "persistentvolumeclaims");
    pub const CONFIG_MAPS: Self = Self::new("v1", "configmaps");
    pub const CRDS: Self = Self::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
    pub const EVENTS: Self = Self::new("v1", "events");
    pub const JOBS: Self = Self::new("batch/v1", "jobs");
    pub const LEASES: Self = Self::new("coordination.k8s.io/v1", "leases");
    pub const NAMESPACES: Self = Self::new("v1", "namespaces");
    pub const NODES: Self = Self::new("v1", "nodes");
    pub const PLANS: Self = Self::new("upgrade.cattle.io/v1", "plans");
    pub const PODS: Self = Self::new("v1", "pods");
    pub const SECRETS: Self = Self::new("v1", "secrets");
    pub const VOLUMES: Self = Self::new("v1", "persistentvolumes");
    pub const VOLUME_ATTACHMENTS: Self = Self::new("storage.k8s.io/v1", "volumeattachments");

    pub const fn new(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), plural: Cow::Borrowed(plural) }
    }

    pub fn everywhere(self) -> Collection {
        Collection { kind: self, namespace: None, labels: None, fields: None, page: PAGE, is_metadata_only: false }
    }

    pub fn within(self, namespace: &str) -> Collection {
        Collection { namespace: Some(namespace.to_owned()), ..self.everywhere() }
    }

    /// Where the API server lists the kinds of an API version.
    pub(crate) fn root(api_version: &str) -> String {
        match api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
            None => format!("/api/{}", escape(api_version)),
        }
    }
}

/// The objects of one kind, in a namespace or everywhere, that match some selectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub kind: Kind,
    pub namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    pub(crate) page: u32,
    is_metadata_only: bool,
}

impl Collection {
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    pub fn with_field(self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { fields: Some(format!("{field}={value}")), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    pub(crate) fn in_pages_of(self, page: u32) -> Self {
        Self { page, ..self }
    }

    pub(crate) fn in_large_pages(self) -> Self {
        self.in_pages_of(LARGE_PAGE)
    }

    /// Has each event of a watch, and each reply to a write, carry only the object's `metadata`.
    pub(crate) fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    /// Before Kubernetes 1.31, one page of a node's pods can have the server read every pod of the cluster.
    pub(crate) fn page_timeout(&self) -> Duration {
        if self.kind == Kind::PODS && self.namespace.is_none() { 4 * TIMEOUT } else { TIMEOUT }
    }

    pub(crate) fn accepts(&self) -> &'static str {
        if self.is_metadata_only { METADATA } else { JSON }
    }

    /// The path of the collection or of one object in it. The name may be followed by a subresource.
    pub(crate) fn path(&self, name: Option<&str>) -> String {
        let mut path = Kind::root(&self.kind.api_version);
        let namespace = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        for segment in namespace.chain([&*self.kind.plural]).chain(name.into_iter().flat_map(|name| name.split('/'))) {
            let _ = write!(path, "/{}", escape(segment));
        }
        path
    }

    /// The address of a list or a watch.
    pub(crate) fn query(&self, parameters: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", &self.labels), ("fieldSelector", &self.fields)];
        let selectors = selectors.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?)));
        let all = parameters.iter().copied().chain(selectors).filter(|(_, value)| !value.is_empty());
        let all: Vec<String> = all.map(|(key, value)| format!("{key}={}", escape(value))).collect();
        format!("{}?{}", self.path(None), all.join("&"))
    }

    /// The right that a request needs, as RBAC names it: `patch plans.upgrade.cattle.io/status in namespace x`.
    pub(crate) fn right(&self, verb: &str, name: Option<&str>) -> String {
        let mut right = format!("{verb} {}", self.kind);
        if let Some((_, subresource)) = name.and_then(|name| name.split_once('/')) {
            let _ = write!(right, "/{subresource}");
        }
        if let Some(namespace) = &self.namespace {
            let _ = write!(right, " in namespace {namespace}");
        }
        right
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api_version.split_once('/') {
            Some((group, _)) => write!(f, "{}.{group}", self.plural),
            None => f.write_str(&self.plural),
        }
    }
}

fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_stays_one_parameter() {
        let pods = Kind::PODS.within("a b").labelled("x in (y)&watch=1");
        let expected = "/api/v1/namespaces/a%20b/pods?limit=5&labelSelector=x%20in%20%28y%29%26watch%3D1";
        assert_eq!(pods.query(&[("limit", "5"), ("continue", "")]), expected);
    }

    #[test]
    fn a_right_is_named_as_rbac_names_it() {
        let right = Kind::PLANS.within("ops").right("patch", Some("os/status"));
        assert_eq!(right, "patch plans.upgrade.cattle.io/status in namespace ops");
    }
}
