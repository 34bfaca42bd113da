//! Follows a collection: a paged list, then a watch, and a new list after any gap. It never goes back in time.
//!
//! A broken connection is no gap as long as the server resumes the watch from the last resource version.
//!
//! kube's `watcher` is not used because it cannot be told to reconnect and confirm that it has caught up, which
//! [`super::liveness`] needs. Nor does it shorten its watches for a proxy that cuts idle connections.

use std::collections::HashSet;
use std::rc::Rc;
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

use super::liveness::Liveness;
use crate::cluster::api::client::TIMEOUT;
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::backoff;
use crate::cluster::{Api, ApiError, Collection};
use crate::facts::{Text, wire};

/// The server is asked to end each watch after about this long, so one that outlasts it is known to be dead.
const WATCH_SECONDS: u64 = 60;
const SHORTEST_WATCH_SECONDS: u64 = 6;
/// How often in a row a watch may fail to open, or end at once, before that counts as a gap.
const ATTEMPTS: u32 = 3;
const GRACE: Duration = Duration::from_secs(5);

pub(crate) enum WatchEvent<W> {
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
pub(crate) enum ListMode {
    ThenWatch,
    Once,
}

pub(crate) trait Object: DeserializeOwned {
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
}

/// Runs until it is dropped. An error from `sink` counts as a gap.
pub(crate) async fn follow<W: Object>(
    api: Api,
    collection: Collection,
    mode: ListMode,
    liveness: Rc<Liveness>,
    mut sink: impl FnMut(WatchEvent<W>) -> Result<(), ApiError>,
) {
    let mut backoff = backoff();
    loop {
        let began = Instant::now();
        let Err(error) = list_and_watch(&api, &collection, mode, &liveness, &mut sink).await else { return };
        liveness.stop();
        let _ = sink(WatchEvent::Lost(error));
        if mode == ListMode::Once {
            return;
        }
        if began.elapsed() > 2 * TIMEOUT {
            backoff.reset();
        }
        sleep(backoff.next_pause()).await;
    }
}

async fn list_and_watch<W: Object>(
    api: &Api,
    collection: &Collection,
    mode: ListMode,
    liveness: &Liveness,
    sink: &mut impl FnMut(WatchEvent<W>) -> Result<(), ApiError>,
) -> Result<(), ApiError> {
    let mut listed = HashSet::new();
    let each = |object: W| {
        listed.insert(object.uid().into());
        sink(WatchEvent::Item(object))
    };
    let mut version = api.list_each(collection, each).await?;
    if mode == ListMode::Once {
        return sink(WatchEvent::Listed(listed));
    }
    // The list is reported only once the watch is open, since it would otherwise go stale unnoticed.
    let (mut seconds, mut brief) = (WATCH_SECONDS, 0);
    let mut watch = Watch::open(api, collection, &version, seconds).await?;
    sink(WatchEvent::Listed(listed))?;
    loop {
        let opened = Instant::now();
        liveness.hear();
        let end = watch.read(liveness, |line| take(line, collection, &mut version, sink)).await?;
        brief = if opened.elapsed() < Duration::from_secs(1) { brief + 1 } else { 0 };
        if brief == ATTEMPTS {
            return Err(ApiError::Unknown("the API server ends watches at once".to_owned()));
        }
        // A watch that ends in good order ends with a bookmark. One that a proxy always cuts gets none, and its resource
        // version grows too old to resume from. So the next watches end before the proxy would cut them.
        match end {
            End::Closed | End::Challenged => {}
            End::Cut { idle } => seconds = (idle.as_secs() * 3 / 4).clamp(SHORTEST_WATCH_SECONDS, seconds),
            End::Silent => {
                tracing::warn!(kind = %collection.kind, "a watch has gone silent; resuming it");
                seconds = (seconds / 2).max(SHORTEST_WATCH_SECONDS);
            }
        }
        watch = Watch::reopen(api, collection, &version, seconds).await?;
        if end != End::Closed {
            liveness.resume();
        }
        // The trouble may have passed, and short watches cost requests.
        seconds = (seconds + u64::from(end == End::Closed)).min(WATCH_SECONDS);
    }
}

fn take<W: Object>(
    line: &[u8],
    collection: &Collection,
    version: &mut String,
    sink: &mut impl FnMut(WatchEvent<W>) -> Result<(), ApiError>,
) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct RawEvent<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    fn parse<T: DeserializeOwned>(object: &RawValue) -> Result<T, ApiError> {
        serde_json::from_str(object.get()).map_err(|error| ApiError::garbled(&error))
    }
    let event: RawEvent = serde_json::from_slice(line).map_err(|error| ApiError::garbled(&error))?;
    match event.kind {
        "ADDED" | "MODIFIED" | "DELETED" => {
            let object: W = parse(event.object)?;
            object.resource_version().clone_into(version);
            sink(if event.kind == "DELETED" { WatchEvent::Deleted(object) } else { WatchEvent::Put(object) })
        }
        "BOOKMARK" => {
            parse::<MetadataOnly>(event.object)?.resource_version().clone_into(version);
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

/// The ways in which a watch can end and be resumed.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Closed,
    /// The connection broke, or was closed early, after so long without traffic.
    Cut {
        idle: Duration,
    },
    Silent,
    Challenged,
}

impl Watch {
    /// The pool may hold other connections that the same proxy has just closed.
    async fn reopen(api: &Api, collection: &Collection, version: &str, longest: u64) -> Result<Self, ApiError> {
        let (began, mut backoff) = (Instant::now(), backoff());
        for _ in 1..ATTEMPTS {
            match Self::open(api, collection, version, longest).await {
                Err(ApiError::Unknown(_)) if began.elapsed() < GRACE => sleep(backoff.next_pause()).await,
                opened => return opened,
            }
        }
        Self::open(api, collection, version, longest).await
    }

    async fn open(api: &Api, collection: &Collection, version: &str, longest: u64) -> Result<Self, ApiError> {
        let seconds = rand::random_range(longest * 2 / 3..=longest);
        let address = collection.query(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let request = Request::get(address).header(header::ACCEPT, collection.accepts());
        let opening = api.open(request, Vec::new(), || collection.right("watch", None));
        let response = timeout(TIMEOUT, opening).await.map_err(|_| ApiError::timed_out(TIMEOUT))??;
        Ok(Self { body: response.into_body(), deadline: Instant::now() + Duration::from_secs(seconds) + GRACE })
    }

    /// An event that is cut in half is dropped, and comes again when the watch is resumed.
    async fn read(
        mut self,
        liveness: &Liveness,
        mut each_line: impl FnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<End, ApiError> {
        let (mut begun, mut heard) = (Vec::new(), Instant::now());
        loop {
            let frame = tokio::select! {
                biased;
                frame = timeout_at(self.deadline, self.body.frame()) => frame,
                () = liveness.challenged() => return Ok(End::Challenged),
            };
            let frame = match frame {
                Ok(Some(Ok(frame))) => frame,
                Ok(None) if Instant::now() + 2 * GRACE > self.deadline => return Ok(End::Closed),
                Ok(None | Some(Err(_))) => return Ok(End::Cut { idle: heard.elapsed() }),
                Err(_) => return Ok(End::Silent),
            };
            heard = Instant::now();
            liveness.hear();
            let Ok(bytes) = frame.into_data() else { continue };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                begun.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    each_line(&std::mem::take(&mut begun))?;
                }
            }
        }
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

objects!(MetadataOnly, wire::Job, wire::JobPod, wire::Node, wire::Pod, wire::Workload => |meta| &meta.uid, &meta.resource_version);
objects!(wire::Budget, wire::VolumeAttachment => |meta| &meta.uid, &meta.resource_version);
objects!(ConfigMap, Secret => |meta| meta.uid.as_deref().unwrap_or_default(), meta.resource_version.as_deref().unwrap_or_default());

impl Object for Value {
    fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }
}
