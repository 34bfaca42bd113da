//! An HTTP client with time limits, whose errors name the remedy and never the credentials.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder, Response, Url, redirect};

use super::Error;
use super::trust::tls_config;

pub(super) fn parse_url(text: &str) -> Result<Url, Error> {
    // The error does not quote the URL: a password in a malformed URL cannot be found and hidden.
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Error::new("the address is not an http:// or https:// URL; write it in full")),
    }
}

/// A client for `url` that follows no redirect. It reads the trust roots from disk, and so blocks briefly.
pub(super) fn client(url: &Url, ca_pem: Option<&[u8]>, timeout: Duration) -> Result<Client, Error> {
    let builder = Client::builder()
        .tls_backend_preconfigured(tls_config(ca_pem)?)
        .user_agent(concat!("usher/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(timeout);
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| Error::new(format!("no HTTP client can be made: {}", root_cause(&error))))
}

/// Go, and so SUC, bypasses the proxy for loopback addresses.
pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

/// The host and port alone: the rest of a URL can hold a token.
pub(super) fn server(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"))
}

pub(super) async fn send(request: RequestBuilder, url: &Url) -> Result<Response, Error> {
    request.send().await.map_err(|error| failure(error, url))
}

/// The response's body. None if it is over the limit.
pub(super) async fn body(mut response: Response, url: &Url, limit: usize) -> Result<Option<Vec<u8>>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(error, url))? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::new("the token has a line break or a control character in it; store it as one line"))?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn failure(error: reqwest::Error, url: &Url) -> Error {
    let server = server(url);
    if error.is_timeout() {
        return Error::new(format!(
            "{server} did not answer in time; check the address, and HTTPS_PROXY if one is needed"
        ));
    }
    let cause = root_cause(&error.without_url());
    Error::new(if cause.contains("UnknownIssuer") {
        format!(
            "the certificate of {server} is from an unknown CA; mount the CA in the controller and set SSL_CERT_FILE"
        )
    } else {
        format!("cannot reach {server}: {cause}")
    })
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
