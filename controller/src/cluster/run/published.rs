//! `/channels/<plan>`: the version that has soaked here, as a release channel answers.
//!
//! It reads the stored journal, so that a controller that stands by answers as the leader does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::SignedDuration;
use percent_encoding::percent_decode_str;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::write::ledger::read_journal;
use crate::cluster::{ApiError, Home, Kind};
use crate::facts::{Text, Timestamp};
use crate::fetch::channel::NOT_YET_HEADER;
use crate::history::Releases;
use crate::plan::{names, parse_duration};

/// Anyone may ask, and so must not be able to make more requests of the API server than one in this time.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// Of the Plans that are published, by name. None if the cluster cannot be read.
type Reading = Option<BTreeMap<Text, Releases>>;

pub(super) struct Published {
    home: Home,
    last: Mutex<Option<(Instant, Reading)>>,
}

impl Published {
    pub fn new(home: Home) -> Arc<Self> {
        Arc::new(Self { home, last: Mutex::default() })
    }

    /// None if the cluster cannot be read, and no releases if the Plan is not published.
    async fn releases(&self, plan: &str) -> Option<Option<Releases>> {
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() > KEPT_FOR) {
            let reading = self.read().await.ok();
            *last = Some((Instant::now(), reading));
        }
        Some(last.as_ref()?.1.as_ref()?.get(plan).cloned())
    }

    async fn read(&self) -> Result<BTreeMap<Text, Releases>, ApiError> {
        let plans: Vec<MetadataOnly> = self.home.api.list(&self.home.own(Kind::PLANS)).await?;
        let mut known = read_journal(&self.home).await?.releases;
        let published = plans.into_iter().map(|plan| plan.metadata);
        let published = published.filter(|plan| plan.annotations.get(names::PUBLISH).is_some_and(|it| &**it == "true"));
        Ok(published.map(|plan| (plan.name.clone(), known.remove(&plan.name).unwrap_or_default())).collect())
    }
}

pub(super) async fn answer(
    State(published): State<Arc<Published>>,
    Path(plan): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let say =
        |status, words: &str| (status, [(header::CACHE_CONTROL, "no-store")], format!("{words}\n")).into_response();
    let Some(soak) = soak(query.as_deref().unwrap_or_default()) else {
        return say(StatusCode::BAD_REQUEST, "the only parameter is soak, in h, m or s, such as ?soak=72h");
    };
    // In a task of its own, so that a client that hangs up cannot keep the reading from being kept.
    let Ok(Some(releases)) = tokio::spawn(async move { published.releases(&plan).await }).await else {
        return say(StatusCode::SERVICE_UNAVAILABLE, "the controller cannot read its cluster");
    };
    let Some(releases) = releases else {
        return say(StatusCode::NOT_FOUND, &format!("no Plan of that name has the annotation {}=true", names::PUBLISH));
    };
    let theirs = headers.get("X-SUC-Latest-Version").and_then(|value| value.to_str().ok());
    match releases.soaked(soak, Timestamp::now(), theirs) {
        // A version has only the characters of an image's tag.
        Ok(version) => {
            ([(header::LOCATION, format!("/versions/{version}"))], say(StatusCode::FOUND, version)).into_response()
        }
        Err(why) => ([(NOT_YET_HEADER, &*why)], say(StatusCode::SERVICE_UNAVAILABLE, &why)).into_response(),
    }
}

/// None for any other parameter, since a misspelt one would mean no soak at all.
fn soak(query: &str) -> Option<SignedDuration> {
    if query.is_empty() {
        return Some(SignedDuration::ZERO);
    }
    let value = percent_decode_str(query.strip_prefix("soak=")?).decode_utf8().ok()?;
    parse_duration(&value).ok().filter(|soak| !soak.is_negative())
}
