//! Requests to the API server. Each has a time limit, no write is repeated behind the caller's back, and no body is logged.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{Capture, Collection};
use crate::facts::wire::or_default;
use crate::facts::{Timestamp, clip};

/// Longer than the 10 s that an admission webhook may take by default.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(15);
/// Flux removes what kubectl's own manager added to an object, and leaves what others did.
const FIELD_MANAGER: &str = "usher";
pub(crate) const JSON: &str = "application/json";
pub(crate) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    capture: Option<Arc<Capture>>,
}

pub enum Patch {
    Merge(Value),
    Json(Value),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("the right to {0} is missing: grant it with RBAC")]
    MissingRight(String),
    /// The request was understood and did not take effect.
    #[error("{message}")]
    Refused { code: u16, message: String, causes: Vec<(String, String)> },
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Unknown(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::MissingRight(_) => Some(403),
            Self::Refused { code, .. } => Some(*code),
            Self::Unknown(_) => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A precondition did not hold, or the object exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub(crate) fn from_status(code: u16, body: &[u8], right: impl FnOnce() -> String) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = |value: &Value| clip(value.as_str().unwrap_or_default(), 400);
        let mut message = text(&status["message"]);
        if message.is_empty() {
            message = format!("the API server answered {code}");
        }
        // Admission forbids too; only the authorizer speaks of what a user cannot do.
        if code == 403 && message.contains("forbidden: User \"") && message.contains("\" cannot ") {
            return Self::MissingRight(right());
        }
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        let causes = causes.map(|cause| (text(&cause["reason"]), text(&cause["message"]))).collect();
        if code >= 500 { Self::Unknown(message) } else { Self::Refused { code, message, causes } }
    }

    pub(crate) fn unreachable(error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unknown(clip(&format!("cannot reach the API server: {root}"), 400))
    }

    pub(crate) fn timed_out(limit: Duration) -> Self {
        Self::Unknown(format!("the API server gave no answer in {} s", limit.as_secs()))
    }

    /// serde's own message may quote a value, and that may be a Secret's.
    pub(crate) fn garbled(error: &serde_json::Error) -> Self {
        Self::Unknown(format!("the API server's answer cannot be read at byte {}", error.column()))
    }
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Page<T> {
    #[serde(default)]
    metadata: PageMeta,
    #[serde(default = "Vec::new", deserialize_with = "or_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Api {
    pub fn new(mut config: kube::Config) -> Result<Self, kube::Error> {
        // It fails only if an earlier call has installed the same.
        let _ = Arc::unwrap_or_clone(crate::fetch::cryptography()).install_default();
        // The client would repeat an eviction that a disruption budget refuses, and say nothing.
        config.default_retry = false;
        config.connect_timeout = Some(TIMEOUT);
        config
            .headers
            .push((header::USER_AGENT, header::HeaderValue::from_static(concat!("usher/", env!("CARGO_PKG_VERSION")))));
        Ok(Self { client: config.try_into()?, capture: None })
    }

    pub(crate) fn of_capture(client: kube::Client, capture: Arc<Capture>) -> Self {
        Self { client, capture: Some(capture) }
    }

    /// The file that answers in place of a cluster.
    pub fn capture(&self) -> Option<&Capture> {
        self.capture.as_deref()
    }

    /// For what the methods here do not cover, such as a pod's log.
    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// None if there is no such object.
    pub async fn get<T: DeserializeOwned>(&self, from: &Collection, name: &str) -> Result<Option<T>, ApiError> {
        self.get_path(from.path(Some(name)), JSON, || from.right("get", Some(name))).await
    }

    /// As [`Api::get`], with the time on the server's clock if the answer has one.
    pub(crate) async fn get_dated<T: DeserializeOwned>(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<(T, Option<Timestamp>)>, ApiError> {
        let whole = async {
            let response =
                self.open(Request::get(from.path(Some(name))), Vec::new(), || from.right("get", Some(name))).await?;
            let date = response.headers().get(header::DATE);
            let date = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
            let bytes = response.into_body().collect_bytes().await.map_err(|error| ApiError::unreachable(&error))?;
            Ok((serde_json::from_slice(&bytes).map_err(|error| ApiError::garbled(&error))?, date))
        };
        match tokio::time::timeout(TIMEOUT, whole).await.unwrap_or_else(|_| Err(ApiError::timed_out(TIMEOUT))) {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// As [`Api::get`], but the server sends only the object's `metadata`.
    pub async fn get_metadata<T: DeserializeOwned>(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        self.get_path(from.path(Some(name)), METADATA, || from.right("get", Some(name))).await
    }

    pub async fn list<T: DeserializeOwned>(&self, from: &Collection) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.list_each(from, |item| {
            all.push(item);
            Ok(())
        })
        .await?;
        Ok(all)
    }

    /// Reads the collection as it is now, never from a stale cache, and gives the resource version to watch from.
    pub async fn list_each<T: DeserializeOwned>(
        &self,
        from: &Collection,
        mut each: impl FnMut(T) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let mut next = String::new();
        loop {
            let request = Request::get(from.query(&[("limit", &from.page.to_string()), ("continue", &next)]));
            let page: Page<T> =
                self.exchange(request, Vec::new(), from.page_timeout(), || from.right("list", None)).await?;
            page.items.into_iter().try_for_each(&mut each)?;
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, to: &Collection, object: &impl Serialize) -> Result<T, ApiError> {
        self.write(Method::POST, to, None, "", JSON, object).await
    }

    /// Has the object validated and admitted, and not stored.
    pub async fn try_create(&self, to: &Collection, object: &impl Serialize) -> Result<(), ApiError> {
        self.write(Method::POST, to, None, "&dryRun=All", JSON, object).await.map(|serde::de::IgnoredAny| ())
    }

    /// Posts to a subresource, such as `web-0/eviction`.
    pub async fn post(&self, to: &Collection, name: &str, object: &impl Serialize) -> Result<(), ApiError> {
        self.write(Method::POST, to, Some(name), "", JSON, object).await.map(|serde::de::IgnoredAny| ())
    }

    /// On condition of the object's resource version, if it has one.
    pub async fn replace<T: DeserializeOwned>(
        &self,
        to: &Collection,
        name: &str,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.write(Method::PUT, to, Some(name), "", JSON, object).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, to: &Collection, name: &str, patch: &Patch) -> Result<T, ApiError> {
        let (content_type, body) = match patch {
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Json(body) => ("application/json-patch+json", body),
        };
        self.write(Method::PATCH, to, Some(name), "", content_type, body).await
    }

    /// Applies on the server's side, as the field manager `usher-<part>`.
    pub async fn apply(&self, to: &Collection, name: &str, part: &str, object: &Value) -> Result<(), ApiError> {
        let uri = format!("{}?fieldManager={FIELD_MANAGER}-{part}&force=true", to.path(Some(name)));
        let request = Request::patch(uri).header(header::CONTENT_TYPE, "application/apply-patch+yaml");
        let applied = self.exchange(request, object.to_string().into(), TIMEOUT, || to.right("patch", Some(name)));
        applied.await.map(|serde::de::IgnoredAny| ())
    }

    /// `options` are Kubernetes' `DeleteOptions`.
    pub async fn delete(&self, from: &Collection, name: &str, options: &Value) -> Result<(), ApiError> {
        self.write(Method::DELETE, from, Some(name), "", JSON, options).await.map(|serde::de::IgnoredAny| ())
    }

    pub(crate) async fn get_path<T: DeserializeOwned>(
        &self,
        path: String,
        accept: &str,
        right: impl FnOnce() -> String,
    ) -> Result<Option<T>, ApiError> {
        match self.exchange(Request::get(path).header(header::ACCEPT, accept), Vec::new(), TIMEOUT, right).await {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        to: &Collection,
        name: Option<&str>,
        parameters: &str,
        content_type: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let verb = match method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        let uri = format!("{}?fieldManager={FIELD_MANAGER}{parameters}", to.path(name));
        let request = Request::builder().method(method).uri(uri).header(header::CONTENT_TYPE, content_type);
        let request = request.header(header::ACCEPT, to.accepts());
        let body = serde_json::to_vec(body).map_err(|error| ApiError::garbled(&error))?;
        self.exchange(request, body, TIMEOUT, || to.right(verb, name)).await
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        limit: Duration,
        right: impl FnOnce() -> String,
    ) -> Result<T, ApiError> {
        let whole = async {
            let response = self.open(request, body, right).await?;
            response.into_body().collect_bytes().await.map_err(|error| ApiError::unreachable(&error))
        };
        let bytes = tokio::time::timeout(limit, whole).await.map_err(|_| ApiError::timed_out(limit))??;
        serde_json::from_slice(&bytes).map_err(|error| ApiError::garbled(&error))
    }

    /// The response's body is still to be read. The caller sets the time limit.
    pub(crate) async fn open(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        right: impl FnOnce() -> String,
    ) -> Result<Response<Body>, ApiError> {
        let request = request.body(body).map_err(|error| ApiError::unreachable(&error))?;
        loop {
            let sent = self.client.send(request.clone().map(Body::from)).await;
            let response = sent.map_err(|error| ApiError::unreachable(&error))?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            // One throttled page must not start a long list anew. A write is for a new pass to ask again.
            if status == StatusCode::TOO_MANY_REQUESTS && request.method() == Method::GET {
                let asked = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                tokio::time::sleep(Duration::from_secs(asked.unwrap_or(1).clamp(1, TIMEOUT.as_secs()))).await;
                continue;
            }
            let body = response.into_body().collect_bytes().await.unwrap_or_default();
            return Err(ApiError::from_status(status.as_u16(), &body, right));
        }
    }
}
