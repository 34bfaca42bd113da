//! An HTTP client that trusts and proxies as Go's does, so that a site's settings for SUC carry over.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::Error;

pub(super) fn parse_url(text: &str) -> Result<Url, Error> {
    // The text is not repeated: a password in a malformed URL cannot be told from the rest.
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Error::new("the address is not an http:// or https:// URL; write it in full")),
    }
}

/// A client for `url` that follows no redirect. It reads the trust roots from disk, and so blocks briefly.
pub(super) fn client(url: &Url, ca_pem: Option<&[u8]>, timeout: Duration) -> Result<Client, Error> {
    let tls = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(format!("TLS cannot be set up: {error}")))?
        .with_root_certificates(ca_pem.map_or_else(|| Ok(system_roots()), given_roots)?)
        .with_no_client_auth();
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("usher/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(timeout);
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| Error::new(format!("no HTTP client can be made: {}", root_cause(&error))))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider needs cmake to build")]
pub(super) fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    // A private CA in SSL_CERT_FILE adds to the system's folder in Go, where the library lets it replace that.
    if env::var_os("SSL_CERT_FILE").is_some() && env::var_os("SSL_CERT_DIR").is_none() {
        let system = rustls_native_certs::load_certs_from_paths(None, Some(Path::new("/etc/ssl/certs")));
        roots.add_parsable_certificates(system.certs);
    }
    roots
}

fn given_roots(pem: &[u8]) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    if roots.is_empty() {
        return Err(Error::new("the CA holds no certificate; give it in PEM form"));
    }
    Ok(roots)
}

fn is_loopback(url: &Url) -> bool {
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
