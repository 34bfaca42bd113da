//! A read of a Prometheus query.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Reader;
use crate::cluster::Kind;
use crate::facts::{Reading, Sight, Text, Timestamp};
use crate::fetch::prometheus::Prometheus;
use crate::policy::SecretKey;

const AFTER_ERROR: Duration = Duration::from_secs(10);

pub(super) struct Query {
    pub url: String,
    pub promql: String,
    pub interval: Duration,
    pub timeout: Duration,
    /// The token and the certificate of the authority.
    pub secrets: [Option<SecretKey>; 2],
}

/// With the hashes of the Secrets that it was made from.
type Connection = ([Option<Text>; 2], Prometheus);

impl Reader {
    pub(super) async fn poll(&self, query: Query) {
        let mut connection = None;
        loop {
            let sent = Timestamp::now();
            match self.ask(&query, &mut connection).await {
                Ok(items) => {
                    // One answer may be late or missed before the last one is too old.
                    let stale_at =
                        sent.checked_add(query.interval.saturating_add(query.timeout).saturating_mul(2)).ok();
                    self.show(Sight::Known(Reading { items, fetched: Some(sent), stale_at }));
                    sleep(query.interval).await;
                }
                Err(why) => {
                    self.unavailable(&why);
                    sleep(query.interval.min(AFTER_ERROR)).await;
                }
            }
        }
    }

    async fn ask(&self, query: &Query, connection: &mut Option<Connection>) -> Result<Vec<Value>, String> {
        let hash = |secret: &SecretKey| self.shared.read().facts.secrets.get(&*secret.name).cloned();
        let hashes = query.secrets.each_ref().map(|secret| secret.as_ref().and_then(hash));
        let prometheus = match connection.take().filter(|(made_from, _)| *made_from == hashes) {
            Some((_, prometheus)) => prometheus,
            None => self.connect(&query.url, &query.secrets).await?,
        };
        let (_, prometheus) = connection.insert((hashes, prometheus));
        match timeout(query.timeout, prometheus.query(&query.promql)).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err(format!("Prometheus gave no answer in {:?}", query.timeout)),
        }
    }

    async fn connect(&self, url: &str, [token, ca]: &[Option<SecretKey>; 2]) -> Result<Prometheus, String> {
        let (token, ca) = (self.secret(token.as_ref()).await?, self.secret(ca.as_ref()).await?);
        let token = token.map(|token| String::from_utf8_lossy(&token).trim().to_owned());
        Prometheus::new(url, ca.as_deref(), token.as_deref()).map_err(|error| error.to_string())
    }

    async fn secret(&self, wanted: Option<&SecretKey>) -> Result<Option<Vec<u8>>, String> {
        let Some(SecretKey { name, key }) = wanted else { return Ok(None) };
        let secret = self.home.api.get::<Secret>(&self.home.own(Kind::SECRETS), name).await;
        let namespace = &self.home.namespace;
        let secret = secret.map_err(|error| error.to_string())?;
        let secret =
            secret.ok_or_else(|| format!("Secret {name} does not exist: create it in namespace {namespace}"))?;
        let value = secret.data.and_then(|mut data| data.remove(key));
        value.map(|value| Some(value.0)).ok_or_else(|| format!("Secret {name} has no key {key}"))
    }
}
