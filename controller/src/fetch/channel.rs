//! Asks a release channel for its version, and says when to ask again.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderValue, LOCATION};
use reqwest::{Response, StatusCode, Url};

use super::Error;
use super::client::{client, parse_url, send, server};
use crate::facts::clip;
use crate::plan::variables::POLLING_INTERVAL;
use crate::plan::{is_tag, munge_version, parse_duration};

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_MOVES: usize = 5;
/// Segments of the addresses at which servers ask for a login, with only their letters.
const SIGN_IN: [&str; 11] =
    ["login", "logon", "signin", "sso", "saml", "auth", "oauth", "authorize", "authenticate", "session", "error"];

/// In an error, the last segment of a `Location` follows this, in quotes.
pub const REDIRECTED_TO: &str = " redirected to ";

/// On the 503 of a Plan that another usher publishes, with the reason.
pub const NOT_YET_HEADER: &str = "x-usher-not-yet";

#[derive(Debug, PartialEq)]
pub enum Resolved {
    Version(String),
    /// The channel works, and has no version for this cluster. With why.
    NotYet(String),
}

/// Fetches the channel's version, in label-safe form. `latest_version` is its last good answer. That and `cluster_id`
/// may be empty.
pub async fn resolve(url: &str, cluster_id: &str, latest_version: &str) -> Result<Resolved, Error> {
    resolve_within(TIMEOUT, url, cluster_id, latest_version).await
}

/// Whether [`resolve`] could ask this address at all.
pub fn check_address(url: &str) -> Result<(), Error> {
    parse_url(url).map(drop)
}

pub(super) async fn resolve_within(
    timeout: Duration,
    url: &str,
    cluster_id: &str,
    latest: &str,
) -> Result<Resolved, Error> {
    let mut url = parse_url(url)?;
    for _ in 0..=MOST_MOVES {
        // A new client for each request holds no memory between polls, and picks up a replaced CA.
        let target = url.clone();
        let made = tokio::task::spawn_blocking(move || client(&target, None, timeout)).await;
        let mut request = made.map_err(|error| Error::new(error.to_string()))??.get(url.clone());
        for (name, value) in [("X-SUC-Cluster-ID", cluster_id), ("X-SUC-Latest-Version", latest)] {
            if let Some(value) = HeaderValue::from_str(value).ok().filter(|value| !value.is_empty()) {
                request = request.header(name, value);
            }
        }
        let response = send(request, &url).await?;
        if let Some(why) = response.headers().get(NOT_YET_HEADER).and_then(|value| value.to_str().ok()) {
            return Ok(Resolved::NotYet(clip(&format!("{} says that {why}", server(&url)), 400)));
        }
        match read(&url, response.status(), location(&response), latest)? {
            Answer::Version(version) => return Ok(Resolved::Version(version)),
            Answer::Moved(to) => url = to,
        }
    }
    Err(Error::new(format!("{} keeps redirecting without naming a version; check spec.channel", server(&url))))
}

fn location(response: &Response) -> Option<&str> {
    str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()
}

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Version(String),
    /// The channel itself is elsewhere, as after a change to HTTPS or of a repository's name.
    Moved(Url),
}

/// Reads the version from a response. A wrong version would upgrade every node, so anything that might be an error page
/// is refused. A repeat of the last good answer is always accepted, so a Plan from SUC keeps its hash.
pub(super) fn read(url: &Url, status: StatusCode, location: Option<&str>, latest: &str) -> Result<Answer, Error> {
    let server = server(url);
    let own = last_segment(url);
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    if status.is_success() {
        // Without a redirect, SUC uses the URL's last segment. That only makes sense for the page of one release.
        let is_release = own.split('.').filter(|part| has_digit(part)).count() >= 3;
        if is_tag(&own) && (own == latest || is_release || (latest.is_empty() && has_dotted_number(&own))) {
            return Ok(Answer::Version(own));
        }
        return Err(Error::new(format!(
            "{server} answered {status}, not a redirect to a version; check spec.channel, or set spec.version"
        )));
    }
    if !matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308) {
        return Err(Error::new(format!("{server} answered {status}; check spec.channel")));
    }
    let Some(to) = location.filter(|location| !location.trim().is_empty()).and_then(|location| url.join(location).ok())
    else {
        return Err(Error::new(format!("{server} answered {status} without a Location; check spec.channel")));
    };
    let version = last_segment(&to);
    if is_tag(&version) && version == latest {
        return Ok(Answer::Version(version));
    }
    if version == own && (status != StatusCode::FOUND || !has_digit(&own)) {
        if to.scheme() != "https" && (to.scheme(), url.scheme()) != ("http", "http") {
            return Err(Error::new(format!(
                "{server} has moved the channel to an address without HTTPS; check spec.channel"
            )));
        }
        return Ok(Answer::Moved(to));
    }
    let is_page = [".html", ".htm", ".php", ".asp", ".aspx", ".jsp"].iter().any(|suffix| version.ends_with(suffix));
    let is_status = matches!(version.parse(), Ok(400..=410 | 429 | 500..=504)) && latest.parse::<u32>().is_err();
    // Nothing tells `bookworm` from `maintenance`, so only a Plan whose last version was a word may get another.
    let is_stray_word = !has_digit(&version) && (latest.is_empty() || has_digit(latest));
    let is_sign_in = is_sign_in(&to) && !has_dotted_number(&version);
    if !is_tag(&version) || is_page || is_status || is_stray_word || is_sign_in {
        let shown: String = version.chars().take(60).collect();
        return Err(Error::new(format!(
            "{server}{REDIRECTED_TO}{shown:?}, which is not a version; check spec.channel, or set spec.version"
        )));
    }
    Ok(Answer::Version(version))
}

fn has_dotted_number(text: &str) -> bool {
    text.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9']))
}

fn is_sign_in(url: &Url) -> bool {
    let letters = |segment: &str| segment.to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    url.path().split('/').any(|segment| SIGN_IN.contains(&&*letters(segment)))
}

fn last_segment(url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    munge_version(path.rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default())
}

/// When a channel is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    interval: Duration,
}

impl Default for Schedule {
    fn default() -> Self {
        Self::from_variables(|_| None).expect("the default is a duration")
    }
}

impl Schedule {
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (name, text) = (POLLING_INTERVAL.name, POLLING_INTERVAL.text(lookup));
        match parse_duration(text.trim()) {
            Ok(interval) if interval.as_secs() >= 1 => Ok(Self { interval: interval.unsigned_abs() }),
            _ => Err(format!("{name} is {text:?}; set it to a duration of 1s or more, such as 15m, or unset it")),
        }
    }

    /// The time from one answer to the next request: the interval, or after failures 1s, 2s, 4s and so on up to it.
    pub fn delay(&self, failures_in_a_row: u32) -> Duration {
        match failures_in_a_row {
            0 => self.interval,
            failures => Duration::from_secs(2_u64.saturating_pow(failures - 1)).min(self.interval),
        }
    }
}
