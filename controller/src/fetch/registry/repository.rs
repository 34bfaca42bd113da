//! Requests to one repository, by the OCI distribution specification.
//!
//! The crate oci-client is not used because it reads replies of any size, and takes no TLS configuration.

use http_auth::ChallengeParser;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, Url};
use serde_json::Value;

use super::{Failure, Login};
use crate::fetch::client::{bearer, body, client, is_loopback, parse_url, send, server};
use crate::policy::Reference;
use crate::policy::limits::{MAX_REPLY_BYTES, PULL_TIMEOUT};

const MOST_REDIRECTS: usize = 10;

pub(super) struct Repository {
    client: Client,
    /// It ends in `/v2/<repository>/`.
    base: Url,
    /// The `Authorization` header, and the one server that may get it.
    authorization: Option<(Url, HeaderValue)>,
    has_login: bool,
}

impl Repository {
    /// Logs in, if the registry asks for that. `actions` is `pull` or `pull,push`.
    pub async fn open(reference: &Reference, login: Option<&Login>, actions: &str) -> Result<Self, Failure> {
        let Reference { registry, repository, .. } = reference;
        let host = if registry == "docker.io" { "index.docker.io" } else { registry };
        let scheme = if is_loopback(&parse_url(&format!("https://{host}"))?) { "http" } else { "https" };
        let base = parse_url(&format!("{scheme}://{host}/v2/{repository}/"))?;
        let url = base.clone();
        let client = tokio::task::spawn_blocking(move || client(&url, None, PULL_TIMEOUT)).await;
        let client = client.map_err(|error| Failure::Unavailable(error.to_string()))??;
        let mut this = Self { client, base, authorization: None, has_login: login.is_some() };

        let greeting = this.get(this.url("/v2/")?, HeaderMap::new()).await?;
        if greeting.headers().contains_key(WWW_AUTHENTICATE) {
            let login = login.map(Login::header);
            let header = match token_service(greeting.headers()) {
                Some(service) => Some(this.token(service, &format!("repository:{repository}:{actions}"), login).await?),
                None => login,
            };
            this.authorization = header.map(|header| (this.base.clone(), header));
        }
        Ok(this)
    }

    async fn token(&mut self, mut url: Url, scope: &str, login: Option<HeaderValue>) -> Result<HeaderValue, Failure> {
        if login.is_some() {
            check_token_service(&self.base, &url)?;
        }
        url.query_pairs_mut().append_pair("scope", scope);
        self.authorization = login.map(|login| (url.clone(), login));
        let response = self.get(url, HeaderMap::new()).await?;
        let reply = self.read(response, MAX_REPLY_BYTES).await?.unwrap_or_default();
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
        token.and_then(|token| bearer(token).ok()).ok_or_else(Failure::no_registry)
    }

    /// Of a path in the repository, such as `manifests/v1`.
    pub fn url(&self, path: &str) -> Result<Url, Failure> {
        self.base.join(path).map_err(|_| Failure::no_registry())
    }

    pub async fn get(&self, url: Url, headers: HeaderMap) -> Result<Response, Failure> {
        self.send(Method::GET, url, headers, &[]).await
    }

    /// Follows redirects, and gives the last response whatever its status.
    pub async fn send(
        &self,
        method: Method,
        mut url: Url,
        headers: HeaderMap,
        content: &[u8],
    ) -> Result<Response, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            if let Some((_, header)) = self.authorization.as_ref().filter(|(only, _)| only.origin() == url.origin()) {
                request = request.header(AUTHORIZATION, header);
            }
            if method != Method::GET {
                request = request.body(content.to_vec());
            }
            let response = send(request, &url).await?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            url = location(&response)?;
        }
        Err(Failure::Unavailable(format!("{} keeps redirecting; check the address", server(&url))))
    }

    /// The body of a success. None if it is over the limit.
    pub async fn read(&self, response: Response, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        let url = response.url().clone();
        Ok(body(self.success(response)?, &url, limit).await?)
    }

    /// An error's body is not read, since it can quote a token.
    pub fn success(&self, response: Response) -> Result<Response, Failure> {
        Err(Failure::Unavailable(match response.status().as_u16() {
            200..300 => return Ok(response),
            404 => return Err(Failure::NotFound),
            401 | 403 if self.has_login => {
                "the registry has refused the login; check its password and its rights".into()
            }
            401 | 403 => {
                "the registry wants a login; give the policy a pullSecret, or for a command run `docker login`".into()
            }
            status => format!("the registry answered with the status {status}"),
        }))
    }
}

pub(super) fn location(response: &Response) -> Result<Url, Failure> {
    let text = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
    text.and_then(|text| response.url().join(text).ok()).ok_or_else(Failure::no_registry)
}

/// Where a Bearer challenge says to get a token.
fn token_service(headers: &HeaderMap) -> Option<Url> {
    let texts = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let mut challenges = texts.flat_map(|text| ChallengeParser::new(text).map_while(Result::ok));
    let challenge = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("Bearer"))?;
    let parameter = |name: &str| {
        challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
    };
    let mut url = parse_url(&parameter("realm")?).ok()?;
    url.query_pairs_mut().extend_pairs(parameter("service").map(|service| ("service", service)));
    Some(url)
}

/// A login leaves this machine only over TLS.
pub(super) fn check_token_service(registry: &Url, service: &Url) -> Result<(), Failure> {
    if service.scheme() == "https" || (is_loopback(registry) && is_loopback(service)) {
        return Ok(());
    }
    Err(Failure::Unavailable(format!(
        "the registry asks for the login at {} over plain HTTP; give its token service an https:// address",
        server(service)
    )))
}
