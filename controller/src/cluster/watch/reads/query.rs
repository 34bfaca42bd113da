//! A read of a Prometheus query.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Reader;
use crate::cluster::read_offered;
use crate::facts::{Availability, Reading, Timestamp};
use crate::fetch::prometheus::Prometheus;
use crate::policy::SecretKey;

pub(super) const AFTER_ERROR: Duration = Duration::from_secs(10);

pub(super) struct Query {
    pub url: String,
    pub promql: String,
    pub alerts: bool,
    pub interval: Duration,
    pub timeout: Duration,
    /// The token and the certificate of the authority.
    pub secrets: [Option<SecretKey>; 2],
}

/// With the values of the Secrets that it was made from.
type Connection = ([Option<Vec<u8>>; 2], Prometheus);

impl Reader {
    pub(super) async fn poll(&self, query: Query) {
        let mut connection = None;
        loop {
            let sent = Timestamp::now();
            match self.ask(&query, &mut connection).await {
                Ok(items) => {
                    self.show(Availability::Known(timed(items, sent, query.interval, query.timeout)));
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
        let values = self.secrets(&query.secrets).await?;
        let prometheus = match connection.take().filter(|(made_from, _)| *made_from == values) {
            Some((_, prometheus)) => prometheus,
            None => connect(&query.url, &values)?,
        };
        let (_, prometheus) = connection.insert((values, prometheus));
        match timeout(query.timeout, prometheus.read(&query.promql, query.alerts)).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err(format!("Prometheus gave no answer in {:?}", query.timeout)),
        }
    }

    /// Read again and again, so that requests stop when a Secret is no longer offered.
    pub(super) async fn secrets(&self, [token, ca]: &[Option<SecretKey>; 2]) -> Result<[Option<Vec<u8>>; 2], String> {
        Ok([self.secret(token.as_ref()).await?, self.secret(ca.as_ref()).await?])
    }

    async fn secret(&self, wanted: Option<&SecretKey>) -> Result<Option<Vec<u8>>, String> {
        let Some(wanted) = wanted else { return Ok(None) };
        read_offered(&self.home, wanted).await.map(Some)
    }
}

/// One answer may be late or missed before the last one is too old.
pub(super) fn timed(items: Vec<Value>, sent: Timestamp, interval: Duration, timeout: Duration) -> Reading {
    let stale_at = sent.checked_add(interval.saturating_add(timeout).saturating_mul(2)).ok();
    Reading { items, fetched: Some(sent), stale_at }
}

fn connect(url: &str, [token, ca]: &[Option<Vec<u8>>; 2]) -> Result<Prometheus, String> {
    let token = token.as_ref().map(|token| String::from_utf8_lossy(token).trim().to_owned());
    Prometheus::new(url, ca.as_deref(), token.as_deref()).map_err(|error| error.to_string())
}
