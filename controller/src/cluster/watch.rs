//! Follows a collection: a paged list, then a watch, and a new list after any gap. It never goes back in time.

use std::collections::HashSet;
use std::time::Duration;

use http::{Request, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::api::TIMEOUT;
use super::backoff::Backoff;
use super::home::Bare;
use super::{Api, ApiError, Collection};
use crate::facts::{Text, wire};

/// The server is asked to end each watch after about this long, so one that outlasts it is known to be dead.
const WATCH_SECONDS: std::ops::Range<u64> = 40..60;
const GRACE: Duration = Duration::from_secs(5);

pub(super) enum Seen<W> {
    /// One object of a list that is still under way.
    Item(W),
    /// The list is whole, and had these UIDs. Whatever else was known is gone.
    Listed(HashSet<Text>),
    Put(W),
    /// With its last state.
    Deleted(W),
    /// Nothing is seen from now until the next `Listed`.
    Lost(ApiError),
}

/// Whether to go on after the list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stay {
    Watching,
    Once,
}

pub(super) trait Object: DeserializeOwned {
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
}

/// Runs until it is dropped. An error from `sink` counts as a gap.
pub(super) async fn follow<W: Object>(
    api: Api,
    collection: Collection,
    stay: Stay,
    mut sink: impl FnMut(Seen<W>) -> Result<(), ApiError>,
) {
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        let Err(error) = list_and_watch(&api, &collection, stay, &mut sink).await else { return };
        let _ = sink(Seen::Lost(error));
        if stay == Stay::Once {
            return;
        }
        if began.elapsed() > 2 * TIMEOUT {
            backoff = Backoff::default();
        }
        sleep(backoff.next()).await;
    }
}

async fn list_and_watch<W: Object>(
    api: &Api,
    collection: &Collection,
    stay: Stay,
    sink: &mut impl FnMut(Seen<W>) -> Result<(), ApiError>,
) -> Result<(), ApiError> {
    let mut listed = HashSet::new();
    let each = |object: W| {
        listed.insert(object.uid().into());
        sink(Seen::Item(object))
    };
    let mut version = api.list_each(collection, each).await?;
    if stay == Stay::Once {
        return sink(Seen::Listed(listed));
    }
    // A list that cannot be followed is no ground for decisions.
    let mut watch = Watch::open(api, collection, &version).await?;
    sink(Seen::Listed(listed))?;
    loop {
        let opened = Instant::now();
        watch.read(|line| take(line, collection, &mut version, sink)).await?;
        if opened.elapsed() < Duration::from_secs(1) {
            return Err(ApiError::Unknown("the API server ends watches at once".to_owned()));
        }
        watch = Watch::open(api, collection, &version).await?;
    }
}

fn take<W: Object>(
    line: &[u8],
    collection: &Collection,
    version: &mut String,
    sink: &mut impl FnMut(Seen<W>) -> Result<(), ApiError>,
) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    fn parse<T: DeserializeOwned>(object: &RawValue) -> Result<T, ApiError> {
        serde_json::from_str(object.get()).map_err(|error| ApiError::garbled(&error))
    }
    let event: Event = serde_json::from_slice(line).map_err(|error| ApiError::garbled(&error))?;
    match event.kind {
        "ADDED" | "MODIFIED" | "DELETED" => {
            let object: W = parse(event.object)?;
            object.resource_version().clone_into(version);
            sink(if event.kind == "DELETED" { Seen::Deleted(object) } else { Seen::Put(object) })
        }
        "BOOKMARK" => {
            parse::<Bare>(event.object)?.resource_version().clone_into(version);
            Ok(())
        }
        _ => {
            let code = parse::<Value>(event.object)?["code"].as_u64().and_then(|code| code.try_into().ok());
            let status = event.object.get().as_bytes();
            Err(ApiError::from_status(code.unwrap_or(500), status, || collection.right("watch", None)))
        }
    }
}

struct Watch {
    body: Body,
    deadline: Instant,
}

impl Watch {
    async fn open(api: &Api, collection: &Collection, version: &str) -> Result<Self, ApiError> {
        let seconds = rand::random_range(WATCH_SECONDS);
        let address = collection.query(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let request = Request::get(address).header(header::ACCEPT, collection.watch_accepts());
        let opening = api.open(request, Vec::new(), || collection.right("watch", None));
        let response = timeout(TIMEOUT, opening).await.map_err(|_| ApiError::timed_out(TIMEOUT))??;
        Ok(Self { body: response.into_body(), deadline: Instant::now() + Duration::from_secs(seconds) + GRACE })
    }

    /// Until the server ends it.
    async fn read(&mut self, mut each_line: impl FnMut(&[u8]) -> Result<(), ApiError>) -> Result<(), ApiError> {
        let silent = |_| ApiError::Unknown("a watch of the API server has gone silent".to_owned());
        let mut begun = Vec::new();
        while let Some(frame) = timeout_at(self.deadline, self.body.frame()).await.map_err(silent)? {
            let Ok(bytes) = frame.map_err(|error| ApiError::unreachable(&error))?.into_data() else { continue };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                begun.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    each_line(&std::mem::take(&mut begun))?;
                }
            }
        }
        Ok(())
    }
}

macro_rules! objects {
    ($($kind:ty),* => |$meta:ident| $uid:expr, $version:expr) => {$(
        impl Object for $kind {
            fn uid(&self) -> &str {
                let $meta = &self.metadata;
                $uid
            }

            fn resource_version(&self) -> &str {
                let $meta = &self.metadata;
                $version
            }
        }
    )*};
}

objects!(Bare, wire::Job, wire::JobPod, wire::Node, wire::Pod, wire::Workload => |meta| &meta.uid, &meta.resource_version);
objects!(ConfigMap, Secret => |meta| meta.uid.as_deref().unwrap_or_default(), meta.resource_version.as_deref().unwrap_or_default());

impl Object for Value {
    fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }
}
