//! The requests for the ledger's ConfigMap, which is only ever written by compare-and-swap.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::watch::cache::Outage;
use crate::cluster::{ApiError, Home, Kind};
use crate::driver::{LedgerCopy, LedgerReply};
use crate::history::Journal;
use crate::report::Metrics;
use crate::rollout::{Ledger, Unreadable};

pub const LEDGER_KEY: &str = "ledger.json";
pub(crate) const JOURNAL_KEY: &str = "journal.json";

pub(crate) struct LedgerStore {
    home: Home,
    metrics: Metrics,
    outage: Option<Outage>,
}

pub(crate) async fn read_ledger(home: &Home) -> Result<LedgerCopy, ApiError> {
    stored(home).await.map(ledger_in)
}

pub(crate) async fn read_journal(home: &Home) -> Result<Journal, ApiError> {
    Ok(journal_in(stored(home).await?.as_ref()))
}

async fn stored(home: &Home) -> Result<Option<ConfigMap>, ApiError> {
    home.api.get(&home.own(Kind::CONFIG_MAPS), &home.ledger_name()).await
}

fn journal_in(stored: Option<&ConfigMap>) -> Journal {
    Journal::decode(stored.and_then(|map| map.data.as_ref()?.get(JOURNAL_KEY)).map(String::as_str))
}

fn ledger_in(stored: Option<ConfigMap>) -> LedgerCopy {
    let version = stored.as_ref().and_then(|map| map.metadata.resource_version.as_deref()).unwrap_or_default().into();
    let decode = |map: ConfigMap| match map.data.unwrap_or_default().get(LEDGER_KEY) {
        Some(json) => Ledger::decode(json),
        None => Err(Unreadable::Damaged(format!("it has no key {LEDGER_KEY}"))),
    };
    LedgerCopy { version, content: stored.map(decode).transpose() }
}

impl LedgerStore {
    pub fn new(home: &Home, metrics: &Metrics) -> Self {
        Self { home: home.clone(), metrics: metrics.clone(), outage: None }
    }

    /// None if the request failed.
    pub async fn read(&mut self) -> Option<(Journal, LedgerCopy)> {
        let stored = stored(&self.home).await.map_err(|error| self.fail(error)).ok()?;
        Some((journal_in(stored.as_ref()), ledger_in(stored)))
    }

    pub async fn read_version(&mut self) -> LedgerReply {
        let (maps, name) = (self.home.own(Kind::CONFIG_MAPS), self.home.ledger_name());
        match self.home.api.get_metadata::<MetadataOnly>(&maps, &name).await {
            Ok(stored) => LedgerReply::Version(stored.unwrap_or_default().metadata.resource_version),
            Err(error) => self.fail(error),
        }
    }

    /// Creates the ledger if the `expected` resource version is empty.
    pub async fn write(&mut self, expected: &str, json: String, journal: Option<String>) -> LedgerReply {
        let (maps, name) = (self.home.own(Kind::CONFIG_MAPS).metadata_only(), self.home.ledger_name());
        let mut map = self.home.config_map(&name, expected, LEDGER_KEY, json);
        if let Some(journal) = journal {
            map["data"][JOURNAL_KEY] = journal.into();
        }
        let written: Result<MetadataOnly, _> = match expected {
            "" => self.home.api.create(&maps, &map).await,
            _ => self.home.api.replace(&maps, &name, &map).await,
        };
        let is_conflict = |error: &ApiError| error.is_conflict() || (error.is_not_found() && !expected.is_empty());
        let (reply, label) = match written {
            Ok(written) => (LedgerReply::Version(written.metadata.resource_version), "done"),
            Err(error) if is_conflict(&error) => (LedgerReply::Conflict, "conflict"),
            Err(error) => (self.fail(error), "error"),
        };
        self.metrics.count_ledger_write(label);
        reply
    }

    pub fn end_outage(&mut self) {
        self.outage = None;
    }

    /// Why the ledger cannot be used, unless that may be about to pass.
    pub fn problem(&self, unreadable: Option<&Unreadable>) -> Option<String> {
        if let Some(unreadable) = unreadable {
            return Some(format!("ConfigMap {}: {unreadable}", self.home.ledger_name()));
        }
        let outage = self.outage.as_ref().filter(|outage| outage.is_lasting())?;
        Some(format!("cannot use the ledger: {}", outage.error))
    }

    fn fail(&mut self, error: ApiError) -> LedgerReply {
        if self.outage.as_ref().is_none_or(|earlier| earlier.error != error) {
            tracing::warn!(%error, "cannot use the ledger; nothing is done until that is mended");
        }
        self.outage = Some(Outage::new(error, self.outage.as_ref()));
        LedgerReply::Failed
    }
}
