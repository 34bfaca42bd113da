//! A cluster in one file, for `why` and `simulate`. It is a stored format.
//!
//! It holds Kubernetes objects, cut down to what usher reads. `serve` answers requests from them, so a command reads a
//! capture with the code with which it reads a cluster.

mod pare;
mod plans;
mod policy_words;
mod serve;
mod take;
mod urls;
mod withhold;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{Api, Home};
use crate::facts::{Availability, LiveDigests, ReadKey, Reading, Text, Timestamp};
use crate::history::History;
use crate::input::{self, Document, Problem};

pub use withhold::is_stand_in;

/// Raise it with any change that an earlier release would misread, and go on reading the earlier formats.
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capture {
    api_version: String,
    kind: String,
    format: u64,
    pub taken_at: Timestamp,
    namespace: String,
    controller: String,
    /// By resource, such as `deployments.apps`.
    objects: BTreeMap<String, Vec<Value>>,
    /// By resource, why it could not be listed outside the controller's namespace.
    #[serde(default)]
    pub unreadable: BTreeMap<String, String>,
    /// By name, with the hashes of those that enter a Plan's. None if they could not be listed.
    pub(super) secrets: Option<BTreeMap<Text, Text>>,
    pub(super) digests: LiveDigests,
    reads: Vec<CapturedRead>,
    pub(super) history: History,
}

#[derive(Serialize, Deserialize)]
struct CapturedRead {
    policy: Text,
    name: Text,
    #[serde(default)]
    items: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Text>,
}

impl Capture {
    const KIND: &str = "Capture";

    pub fn is(document: &Document) -> bool {
        document.kind() == Self::KIND && document.api_version() == Document::SCENARIO_API_VERSION
    }

    pub fn read(path: &Path) -> Result<Self, Problem> {
        match &input::read_file(path)?[..] {
            [one] if Self::is(one) => Self::from_document(one),
            _ => Err(Problem::about(&path.to_string_lossy(), "this is not a capture; `usher capture FILE` writes one")),
        }
    }

    pub fn from_document(document: &Document) -> Result<Self, Problem> {
        match document.value["format"].as_u64() {
            Some(format) if format > FORMAT => {
                let message = format!("the capture has format {format}, and this usher reads up to {FORMAT}");
                Err(document.error("format", format!("{message}; use the usher that wrote it")))
            }
            _ => document.parse(),
        }
    }

    /// Call it inside a runtime.
    pub fn into_home(self) -> Home {
        let (namespace, name, capture) = (self.namespace.clone(), self.controller.clone(), Arc::new(self));
        Home { api: Api::of_capture(serve::client(capture.clone()), capture), namespace, name }
    }

    /// How many objects of a resource it holds.
    pub fn count(&self, resource: &impl ToString) -> usize {
        self.objects.get(&resource.to_string()).map_or(0, Vec::len)
    }

    /// What the policies' reads gave.
    pub fn reads(&self) -> BTreeMap<ReadKey, Availability<Reading>> {
        let entry = |CapturedRead { policy, name, items, error }: &CapturedRead| {
            let known = || Availability::Known(Reading { items: items.clone(), ..Reading::default() });
            (
                ReadKey { policy: policy.clone(), name: name.clone() },
                error.clone().map_or_else(known, Availability::Unavailable),
            )
        };
        self.reads.iter().map(entry).collect()
    }
}
