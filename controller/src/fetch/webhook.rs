//! Posts a message to an address that is itself a credential, and so appears in no error.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use super::Error;
use super::client::{client, parse_url, send, server};
use crate::facts::Timestamp;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    pub content_type: &'static str,
    pub headers: Vec<(&'static str, String)>,
    /// It is added to the address.
    pub query: Option<(&'static str, &'static str)>,
    pub body: String,
    /// A reply that begins by saying this is a failure, whatever its status.
    pub error_in_reply: Option<&'static str>,
}

#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Undelivered {
    error: Error,
    /// How long the service has asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

pub async fn post(address: &str, post: Post) -> Result<(), Undelivered> {
    let mut url = parse_url(address)?;
    if let Some((key, value)) = post.query.filter(|(key, _)| url.query_pairs().all(|(known, _)| known != *key)) {
        url.query_pairs_mut().append_pair(key, value);
    }
    let target = url.clone();
    let made = tokio::task::spawn_blocking(move || client(&target, None, TIMEOUT)).await;
    let request = made.map_err(|error| Error::new(error.to_string()))??.post(url.clone());
    let request = post.headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let mut response = send(request.header(CONTENT_TYPE, post.content_type).body(post.body), &url).await?;

    let (status, retry_after) = (response.status(), retry_after(&response));
    // The reply is never quoted, since an error page may repeat the address.
    let remedy = match (status, post.error_in_reply) {
        (_, None) if status.is_success() => return Ok(()),
        (_, Some(words)) if status.is_success() => match response.chunk().await {
            Ok(Some(start)) if String::from_utf8_lossy(&start).contains(words) => "its reply reports an error",
            _ => return Ok(()),
        },
        (StatusCode::TOO_MANY_REQUESTS, _) => "it asks for fewer messages",
        (StatusCode::BAD_REQUEST | StatusCode::UNSUPPORTED_MEDIA_TYPE, _) => {
            "check that `format` is that of the service"
        }
        _ if status.is_server_error() => "the service is in trouble",
        _ => "check the address in the Secret",
    };
    Err(Undelivered { error: Error::new(format!("{} answered {status}: {remedy}", server(&url))), retry_after })
}

/// In seconds, which Discord gives with a fraction, or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Timestamp::now().duration_until(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()).try_into().ok(),
    }
}
