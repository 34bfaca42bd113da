//! Pulls modules from OCI registries, and pushes them there.

mod login;
mod pull;
mod push;
#[cfg(test)]
mod tests;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use reqwest::Url;
use rustls::RootCertStore;

pub use login::Login;
pub use pull::pull;
pub use push::push;

use super::Error;
use super::client::{failure, is_loopback, parse_url};
use super::trust::{cryptography, system_roots};
use crate::policy::Reference;
use crate::policy::limits::PULL_TIMEOUT;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The registry has answered with a module that must not load.
    Refused(String),
    /// It has no such artifact.
    NotFound,
    /// It has given no answer about the module.
    Unavailable(String),
}

impl Failure {
    /// One line that is fit for a Plan's status, and holds no credentials.
    pub fn about(&self, reference: &Reference, verb: &str) -> String {
        match self {
            Self::Refused(why) => format!("{reference} is refused: {why}"),
            Self::NotFound => format!("cannot {verb} {reference}: the registry does not have it; check the name"),
            Self::Unavailable(why) => format!("cannot {verb} {reference}: {why}"),
        }
    }

    fn no_registry() -> Self {
        Self::Unavailable("the server does not answer as a registry does; check the address".into())
    }

    fn tampered() -> Self {
        Self::Refused(
            "it fails its digest, so the registry's content is damaged or tampered with; push it again".into(),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// A connection to one repository, logged in.
struct Repository<'a> {
    client: Client,
    auth: RegistryAuth,
    reference: &'a Reference,
    url: Url,
}

impl<'a> Repository<'a> {
    async fn open(
        reference: &'a Reference,
        login: Option<&Login>,
        operation: RegistryOperation,
    ) -> Result<Self, Failure> {
        let url = parse_url(&format!("https://{}", reference.registry))?;
        let is_plain = is_loopback(&url);
        let client = tokio::task::spawn_blocking(move || client(is_plain)).await.ok().flatten().ok_or_else(|| {
            Failure::Unavailable("no HTTP client can be made; check SSL_CERT_FILE and HTTPS_PROXY".into())
        })?;
        let auth = login.map_or(RegistryAuth::Anonymous, Login::to_auth);
        let repository = Self { client, auth, reference, url };
        let logged_in = repository.client.auth(&repository.named(), &repository.auth, operation).await;
        logged_in.map_err(|error| repository.failure(error))?;
        Ok(repository)
    }

    /// The artifact that the reference names.
    fn named(&self) -> oci_client::Reference {
        self.at(self.reference.digest.as_ref().or(self.reference.tag.as_ref()).map_or("", String::as_str))
    }

    fn at(&self, tag_or_digest: &str) -> oci_client::Reference {
        let is_digest = tag_or_digest.contains(':');
        let make = if is_digest { oci_client::Reference::with_digest } else { oci_client::Reference::with_tag };
        make(self.reference.registry.clone(), self.reference.repository.clone(), tag_or_digest.to_owned())
    }

    /// The library's own messages quote URLs and replies, which can hold tokens.
    fn failure(&self, error: OciDistributionError) -> Failure {
        use OciDistributionError as Oci;
        use OciErrorCode::{
            BlobUnknown, Denied, ManifestUnknown, NameUnknown, NotFound, Toomanyrequests, Unauthorized,
        };
        let status = match error {
            Oci::DigestError(DigestError::VerificationError { .. }) => return Failure::tampered(),
            Oci::IoError(error) => {
                return match error.downcast::<reqwest::Error>().map_err(|other| other.downcast::<DigestError>()) {
                    Ok(error) => self.failure(error.into()),
                    Err(Ok(error)) => self.failure(error.into()),
                    Err(Err(_)) => Failure::Unavailable("the connection broke".into()),
                };
            }
            Oci::RequestError(error) => match error.status() {
                Some(status) => Some(status.as_u16()),
                None => return failure(error, &self.url).into(),
            },
            Oci::AuthenticationFailure(_) | Oci::UnauthorizedError { .. } => Some(401),
            Oci::ServerError { code, .. } => Some(code),
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
                Some(ManifestUnknown | NameUnknown | BlobUnknown | NotFound) => Some(404),
                Some(Unauthorized | Denied) => Some(403),
                Some(Toomanyrequests) => Some(429),
                _ => Some(400),
            },
            _ => None,
        };
        Failure::Unavailable(match (status, &self.auth) {
            (Some(404), _) => return Failure::NotFound,
            (Some(401 | 403), RegistryAuth::Anonymous) => {
                "the registry wants a login; give the policy a pullSecret, or for a command run `docker login`".into()
            }
            (Some(401 | 403), _) => "the registry has refused the login; check its password and its rights".into(),
            (Some(status), _) => format!("the registry answered with the status {status}"),
            (None, _) => return Failure::no_registry(),
        })
    }
}

/// It reads the trust roots from disk, and so blocks briefly.
fn client(is_plain: bool) -> Option<Client> {
    // The library takes no TLS configuration, but only roots and the process's default cryptography.
    let _ = Arc::unwrap_or_clone(cryptography()).install_default();
    let roots = system_roots().into_iter().filter(|root| RootCertStore::empty().add(root.clone()).is_ok());
    let variable = |name: &str| {
        [name.to_uppercase(), name.into()].iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    let config = ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        tls_certs_only: roots
            .map(|der| Certificate { encoding: CertificateEncoding::Der, data: der.to_vec() })
            .collect(),
        https_proxy: variable("https_proxy"),
        http_proxy: variable("http_proxy"),
        no_proxy: Some(format!("localhost,127.0.0.0/8,::1,{}", variable("no_proxy").unwrap_or_default())),
        connect_timeout: Some(CONNECT_TIMEOUT),
        use_monolithic_push: true,
        user_agent: concat!("usher/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    };
    Client::try_from(config).ok()
}

/// Gives the work a time limit. The library panics on some malformed replies, which must not end the controller.
async fn guarded<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    match tokio::time::timeout(PULL_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(Failure::Unavailable("the registry's reply is malformed".into())),
        Err(_) => Err(Failure::Unavailable(format!("the registry has not finished in {PULL_TIMEOUT:?}"))),
    }
}
