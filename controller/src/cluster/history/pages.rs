//! The requests for the history's ConfigMaps.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::write::ledger::read_journal;
use crate::cluster::{ApiError, Collection, Home, Kind};
use crate::history::{History, Page};
use crate::plan::names;

/// So that a list holds little in memory at once.
const PAGES_A_REQUEST: u32 = 8;

/// A page, with its resource version.
pub(super) type Stored = (Page, String);

/// All of it, with the entries that are still on their way to a page.
pub async fn read_history(home: &Home) -> Result<History, ApiError> {
    if let Some(capture) = home.api.capture() {
        return Ok(capture.history.clone());
    }
    let journal = read_journal(home).await?;
    let maps: Vec<ConfigMap> = home.api.list(&all(home)).await?;
    Ok(History::new(maps.iter().filter_map(|map| own_page(home, map)).collect(), &journal))
}

/// None if it has been deleted, or has made room for a newer one.
pub(crate) async fn read_page(home: &Home, number: u64) -> Result<Option<Page>, ApiError> {
    let map = home.api.get(&home.own(Kind::CONFIG_MAPS), &Page::name(&home.name, number)).await?;
    Ok(map.as_ref().and_then(Page::read).filter(|page| page.number == number))
}

pub(super) async fn read_newest(home: &Home) -> Result<Option<Stored>, ApiError> {
    let mut newest: Option<Stored> = None;
    let keep_newer = |map: ConfigMap| {
        let is_newer = |page: &Page| newest.as_ref().is_none_or(|(known, _)| known.number < page.number);
        if let Some(page) = own_page(home, &map).filter(is_newer) {
            newest = Some((page, map.metadata.resource_version.unwrap_or_default()));
        }
        Ok(())
    };
    home.api.list_each(&all(home), keep_newer).await?;
    Ok(newest)
}

/// Writes on condition that `known` is still the newest page. Gives the new resource version.
pub(super) async fn write(home: &Home, page: &Page, known: Option<&Stored>) -> Result<String, ApiError> {
    let (maps, name) = (home.own(Kind::CONFIG_MAPS), Page::name(&home.name, page.number));
    let mut map = page.to_config_map(&home.name);
    map.metadata.resource_version = match known.filter(|(known, _)| known.number == page.number) {
        Some((_, version)) => Some(version.clone()),
        None => match home.api.get::<ConfigMap>(&maps, &name).await? {
            Some(old) if Page::read(&old).is_none() => {
                return Err(ApiError::Unknown(format!(
                    "ConfigMap {name} is no page of the history: delete or rename it"
                )));
            }
            // If another controller has opened this page, creating it is a conflict.
            Some(old) if Page::read(&old).is_some_and(|old| old.number < page.number) => old.metadata.resource_version,
            _ => None,
        },
    };
    let written: MetadataOnly = match map.metadata.resource_version {
        Some(_) => home.api.replace(&maps, &name, &map).await?,
        None => home.api.create(&maps, &map).await?,
    };
    Ok(written.metadata.resource_version.to_string())
}

fn all(home: &Home) -> Collection {
    home.own(Kind::CONFIG_MAPS).labelled(format!("{}={}", names::HISTORY_LABEL, home.name)).in_pages_of(PAGES_A_REQUEST)
}

/// A copy that someone has made under another name is left out.
fn own_page(home: &Home, map: &ConfigMap) -> Option<Page> {
    Page::read(map).filter(|page| map.metadata.name == Some(Page::name(&home.name, page.number)))
}
