//! `usher pause --all` and `usher resume --all`. The pause is a ConfigMap, which the controller only reads.

use anyhow::bail;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::IgnoredAny;
use serde_json::json;

use super::confirm::{Seen, confirm};
use super::live_plan::LivePlan;
use super::pause::{Paused, still_at_work};
use super::sign::signature;
use crate::cluster::{ApiError, Home, Kind, Liveness, Patch, pause_reason};
use crate::facts::Text;
use crate::history::DATA_FIELD;
use crate::plan::names::{PAUSE_CONFIG_MAP, PAUSE_REASON_KEY, SIGNATURE};
use crate::report::{Progress, text};

/// None if all Plans are not paused, or the user may not find out.
pub async fn reason(home: &Home) -> Result<Option<Text>, ApiError> {
    match home.api.get::<ConfigMap>(&home.own(Kind::CONFIG_MAPS), PAUSE_CONFIG_MAP).await {
        Err(ApiError::MissingRight(_)) => Ok(None),
        found => Ok(found?.as_ref().map(pause_reason)),
    }
}

pub async fn pause(home: &Home, reason: &str) -> anyhow::Result<Paused> {
    let (maps, mut map) = (
        home.own(Kind::CONFIG_MAPS),
        json!({"metadata": {"name": PAUSE_CONFIG_MAP}, "data": {PAUSE_REASON_KEY: reason}}),
    );
    if let Some(signature) = signature(home, &[(DATA_FIELD, Some(reason))]).await {
        map["metadata"]["annotations"][SIGNATURE] = signature.into();
    }
    match home.api.create::<IgnoredAny>(&maps, &map).await {
        Err(error) if error.is_conflict() => home.api.patch(&maps, PAUSE_CONFIG_MAP, &Patch::Merge(map)).await?,
        Err(error) if error.is_not_found() => bail!("{error}: give the controller's namespace with -n"),
        created => created?,
    };
    let (plans, doubt) = once_seen(home, true).await;
    let namespace = &home.namespace;
    let message = match &doubt {
        Some(why) => {
            format!("The pause of all Plans is only requested: {why}. usher obeys it before it starts a node.")
        }
        None => {
            let at_work: String = plans.iter().map(still_at_work).collect();
            format!(
                "All Plans in {namespace} are paused, also those created later.{at_work} To go on: usher resume --all"
            )
        }
    };
    Ok(Paused { plan: None, paused: true, confirmed: doubt.is_none(), message })
}

pub async fn resume(home: &Home) -> anyhow::Result<Paused> {
    let was_paused = match home.api.delete(&home.own(Kind::CONFIG_MAPS), PAUSE_CONFIG_MAP, &json!({})).await {
        Err(error) if error.is_not_found() => false,
        deleted => deleted.map(|()| true)?,
    };
    let (plans, doubt) = once_seen(home, false).await;
    let mut message = match &doubt {
        Some(why) => format!("The end of the pause is only requested: {why}."),
        None if was_paused => "The pause of all Plans has ended.".to_owned(),
        None => format!("There was no pause of all Plans in {}.", home.namespace),
    };
    let own = Vec::from_iter(plans.iter().filter(|plan| plan.pause().is_some()).map(|plan| &plan.facts.name));
    if let Some(first) = own.first() {
        let named = text::names(&own[..own.len().min(10)], own.len());
        message = format!("{message} A pause of its own still holds {named}; to end one: usher resume {first}");
    }
    Ok(Paused { plan: None, paused: false, confirmed: doubt.is_none(), message })
}

/// Gives the Plans, and why the controller has not shown the change in each one's status, if it has not.
async fn once_seen(home: &Home, paused: bool) -> (Vec<LivePlan>, Option<String>) {
    let mut plans = Vec::new();
    let doubt = confirm(home, async || {
        plans = LivePlan::all(home).await?;
        let shows = |plan: &LivePlan| Progress::read(&plan.status).is_some_and(|it| it.paused_all.is_some() == paused);
        Ok(Seen::effect_if(plans.iter().all(shows)))
    })
    .await;
    // With no Plan to show it, only the Lease tells whether this is a controller's namespace at all.
    if doubt.is_none() && plans.is_empty() {
        return (plans, Liveness::of(home).await.problem().map(str::to_owned));
    }
    (plans, doubt)
}
