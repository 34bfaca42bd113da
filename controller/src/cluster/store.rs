//! The ledger's ConfigMap, which is only ever written by compare-and-swap.

use std::collections::VecDeque;

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;

use super::backoff::Backoff;
use super::home::Bare;
use super::world::Trouble;
use super::{ApiError, Home, Kind};
use crate::facts::Text;
use crate::report::Metrics;
use crate::rollout::{Ledger, Unreadable};

pub const LEDGER_KEY: &str = "ledger.json";
/// The watch may be this many writes behind before one of them is taken for another's, which costs one read.
const OWN_WRITES_KEPT: usize = 64;

pub(super) struct Store {
    home: Home,
    /// None before the first read. The resource version is empty if there is no ledger.
    known: Option<(Text, Result<Option<Ledger>, Unreadable>)>,
    /// What is known may not be what is stored.
    in_doubt: bool,
    earlier_versions: VecDeque<Text>,
    /// The last failure, and when to try again.
    trouble: Option<(Trouble, Instant)>,
    backoff: Backoff,
}

impl Store {
    pub fn new(home: &Home) -> Self {
        let (earlier_versions, trouble, backoff) = Default::default();
        Self { home: home.clone(), known: None, in_doubt: true, earlier_versions, trouble, backoff }
    }

    /// After a failure, until when it is to be left alone.
    pub fn rests_until(&self) -> Option<Instant> {
        self.trouble.as_ref().map(|(_, until)| *until).filter(|until| *until > Instant::now())
    }

    /// Why nothing can be done, if that is not about to pass.
    pub fn complaint(&self) -> Option<String> {
        if let Some(Err(unreadable)) = self.ledger() {
            return Some(format!("ConfigMap {}: {unreadable}", self.home.ledger_name()));
        }
        let (trouble, _) = self.trouble.as_ref().filter(|(trouble, _)| trouble.is_lasting())?;
        Some(format!("cannot use the ledger: {}", trouble.error))
    }

    /// Stores the ledger if a pass gave one, or else makes sure of the known one if the pass `acts`.
    ///
    /// Gives whether the pass's outcome stands.
    pub async fn commit(&mut self, ledger: Option<Ledger>, acts: bool, metrics: &Metrics) -> bool {
        let stands = match ledger {
            Some(ledger) => {
                let swapped = self.swap(ledger).await;
                metrics.count_ledger_write(
                    swapped.as_ref().map_or("error", |&done| if done { "done" } else { "conflict" }),
                );
                swapped
            }
            None if acts => self.confirm().await,
            None => Ok(true),
        };
        match &stands {
            Ok(true) => (self.trouble, self.backoff) = Default::default(),
            Ok(false) => {}
            Err(error) => self.failed(error.clone()),
        }
        stands == Ok(true)
    }

    pub fn failed(&mut self, error: ApiError) {
        let earlier = self.trouble.as_ref().map(|(trouble, _)| trouble);
        if earlier.is_none_or(|earlier| earlier.error != error) {
            tracing::warn!(%error, "cannot use the ledger; nothing is done until that is mended");
        }
        self.trouble = Some((Trouble::new(error, earlier), Instant::now() + self.backoff.next()));
    }

    /// None while it has to be read again.
    pub fn ledger(&self) -> Option<Result<Option<&Ledger>, &Unreadable>> {
        let (_, ledger) = self.known.as_ref().filter(|_| !self.in_doubt)?;
        Some(ledger.as_ref().map(Option::as_ref))
    }

    pub fn into_ledger(self) -> Result<Option<Ledger>, Unreadable> {
        self.known.map_or(Ok(None), |(_, ledger)| ledger)
    }

    /// The watch has shown this resource version.
    pub fn notice(&mut self, version: &Text) {
        self.in_doubt |= self.version() != Some(version) && !self.earlier_versions.contains(version);
    }

    /// Gives whether it is another ledger than the one that was known.
    pub async fn read(&mut self) -> Result<bool, ApiError> {
        let stored: Option<ConfigMap> =
            self.home.api.get(&self.home.own(Kind::CONFIG_MAPS), &self.home.ledger_name()).await?;
        let version = stored.as_ref().and_then(|map| map.metadata.resource_version.as_deref());
        let version = Text::from(version.unwrap_or_default());
        let another = self.version() != Some(&version);
        let decode = |map: ConfigMap| match map.data.unwrap_or_default().get(LEDGER_KEY) {
            Some(json) => Ledger::decode(json),
            None => Err(Unreadable::Damaged(format!("it has no key {LEDGER_KEY}"))),
        };
        (self.known, self.in_doubt) = (Some((version, stored.map(decode).transpose())), false);
        self.trouble.take_if(|_| another);
        Ok(another)
    }

    /// Gives whether it was stored. Otherwise, and after an error, the ledger has to be read again.
    async fn swap(&mut self, ledger: Ledger) -> Result<bool, ApiError> {
        let version = self.version().cloned().unwrap_or_default();
        self.in_doubt = true;
        let name = self.home.ledger_name();
        let map = self.home.config_map(&name, &version, LEDGER_KEY, ledger.encode());
        let maps = self.home.own(Kind::CONFIG_MAPS);
        let written: Result<Bare, _> = match &*version {
            "" => self.home.api.create(&maps, &map).await,
            _ => self.home.api.replace(&maps, &name, &map).await,
        };
        let written = match written {
            Err(error) if error.is_conflict() || (error.is_not_found() && !version.is_empty()) => return Ok(false),
            written => written?,
        };
        if !version.is_empty() {
            self.earlier_versions.push_front(version);
            self.earlier_versions.truncate(OWN_WRITES_KEPT);
        }
        (self.known, self.in_doubt) = (Some((written.metadata.resource_version, Ok(Some(ledger)))), false);
        Ok(true)
    }

    /// Gives whether the stored ledger is still the one that is known.
    async fn confirm(&mut self) -> Result<bool, ApiError> {
        let stored =
            self.home.api.get_metadata::<Bare>(&self.home.own(Kind::CONFIG_MAPS), &self.home.ledger_name()).await?;
        self.in_doubt |= self.version() != Some(&stored.unwrap_or_default().metadata.resource_version);
        Ok(!self.in_doubt)
    }

    fn version(&self) -> Option<&Text> {
        self.known.as_ref().map(|(version, _)| version)
    }
}
