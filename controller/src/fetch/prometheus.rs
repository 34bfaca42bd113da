//! Runs an instant query on a Prometheus server.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{AUTHORIZATION, DATE, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::Error;
use super::client::{bearer, body, client, parse_url, send, server};

/// An upper bound only: each read has a shorter timeout of its own.
const TIMEOUT: Duration = Duration::from_secs(300);
pub const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The largest accepted response about the server's rules or configuration.
const MAX_DESCRIPTION_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Prometheus {
    client: Client,
    url: Url,
    authorization: Option<HeaderValue>,
    /// The server's start time and its warm-up period, cached until it restarts.
    pub(super) warm_up: Option<(Timestamp, Duration)>,
}

impl Prometheus {
    /// `address` is the server's base URL. A CA takes the place of the system's trust roots.
    pub fn new(address: &str, ca_pem: Option<&[u8]>, token: Option<&str>) -> Result<Self, Error> {
        let mut url = parse_url(address)?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/api/v1/query").to_owned();
        url.set_path(&format!("{base}/api/v1/query"));
        let authorization = token.map(bearer).transpose()?;
        Ok(Self { client: client(&url, ca_pem, TIMEOUT)?, url, authorization, warm_up: None })
    }

    /// The samples, each as `{"labels": {…}, "value": number}`. A scalar is one sample with no labels.
    pub async fn query(&self, promql: &str) -> Result<Vec<Value>, Error> {
        let response = self.get("query", &[("query", promql)]).await?;
        let status = response.status();
        let Some(body) = body(response, &self.url, MAX_ANSWER_BYTES).await? else {
            return Err(Error::new("the answer is over 1 MiB; aggregate in the query, with sum or max"));
        };
        samples(&server(&self.url), status, &body)
    }

    /// Fetches one of the server's status endpoints, with the time by the server's clock.
    ///
    /// None if that is not offered: compatible servers may answer only queries, and a token may allow no more.
    pub(super) async fn describe<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Option<(T, Timestamp)>, Error> {
        #[derive(Deserialize)]
        struct Described<T> {
            data: T,
        }
        let response = self.get(endpoint, parameters).await?;
        let status = response.status();
        if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) {
            return Err(Error::new(format!("{} answered {status} for {endpoint}", server(&self.url))));
        }
        let date = response.headers().get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let body = body(response, &self.url, MAX_DESCRIPTION_BYTES).await?.filter(|_| status.is_success());
        let described = body.and_then(|body| serde_json::from_slice(&body).ok());
        Ok(described.map(|Described { data }| (data, date.unwrap_or_else(Timestamp::now))))
    }

    async fn get(&self, endpoint: &str, parameters: &[(&str, &str)]) -> Result<Response, Error> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{endpoint}", self.url.path().trim_end_matches("query")));
        let mut request = self.client.get(url).query(parameters);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        send(request, &self.url).await
    }
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success {
        data: Data,
        #[serde(default)]
        warnings: Vec<String>,
        /// VictoriaMetrics sets this on a partial response.
        #[serde(default, rename = "isPartial")]
        partial: bool,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Sample>),
    Scalar(Point),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Sample {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    /// Absent from a native histogram.
    value: Option<Point>,
}

/// A time, and a number as text.
#[derive(Deserialize)]
struct Point(IgnoredAny, String);

pub(super) fn samples(server: &str, status: StatusCode, body: &[u8]) -> Result<Vec<Value>, Error> {
    let samples = match serde_json::from_slice(body) {
        Ok(Reply::Error { error }) => return Err(Error::new(format!("{server} refused the query: {error}"))),
        _ if matches!(status.as_u16(), 401 | 403) => {
            return Err(Error::new(format!("{server} answered {status}; give a token that may run queries")));
        }
        Ok(Reply::Success { partial: true, .. }) => {
            return Err(Error::new(format!("{server} answered only in part; check its storage nodes")));
        }
        Ok(Reply::Success { data, warnings, .. }) if status.is_success() => {
            // Thanos and remote reads answer in part when a store is down, and say so only here.
            if let Some(warning) = warnings.iter().find(|warning| !warning.starts_with("PromQL")) {
                return Err(Error::new(format!("{server} may have answered only in part: {warning}")));
            }
            match data {
                Data::Vector(samples) => samples,
                Data::Scalar(point) => vec![Sample { metric: BTreeMap::new(), value: Some(point) }],
                Data::Matrix(_) | Data::String(_) => {
                    return Err(Error::new("the query gives a range or a string; make it give one number per series"));
                }
            }
        }
        _ => {
            return Err(Error::new(format!(
                "{server} answered {status}, and not as Prometheus does; check the address"
            )));
        }
    };
    samples.into_iter().map(to_json).collect()
}

fn to_json(sample: Sample) -> Result<Value, Error> {
    let number = sample.value.and_then(|Point(_, text)| text.parse::<f64>().ok()).filter(|number| !number.is_nan());
    let Some(number) = number else {
        return Err(Error::new("a sample is not a number, as after 0/0; filter such series out in the query"));
    };
    // JSON has no infinity.
    Ok(json!({"labels": sample.metric, "value": number.clamp(f64::MIN, f64::MAX)}))
}
