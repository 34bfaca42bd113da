//! Gets plain JSON from a site's own server, for a read with a `url`.

use std::time::Duration;

use reqwest::Client;
use reqwest::header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, HeaderValue};
use serde_json::Value;

use super::Error;
use super::client::{bearer, body, client, parse_url, send, server};
use super::prometheus::MAX_ANSWER_BYTES;

#[derive(Clone, Debug)]
pub struct JsonServer {
    client: Client,
    authorization: Option<HeaderValue>,
}

impl JsonServer {
    /// `address` is any on that server. A CA takes the place of the system's trust roots.
    pub fn new(address: &str, ca_pem: Option<&[u8]>, token: Option<&str>, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            client: client(&parse_url(address)?, ca_pem, timeout)?,
            authorization: token.map(bearer).transpose()?,
        })
    }

    /// The reply as one item, or if it is a list, its items. No error quotes the reply or the path.
    pub async fn get(&self, address: &str) -> Result<Vec<Value>, Error> {
        let url = parse_url(address)?;
        let mut request =
            self.client.get(url.clone()).header(ACCEPT, "application/json").header(CACHE_CONTROL, "no-cache");
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let (response, server) = (send(request, &url).await?, server(&url));
        let status = response.status();
        if !status.is_success() {
            let remedy = match status.as_u16() {
                _ if status.is_redirection() => "; redirects are not followed, so give the address that it leads to",
                401 | 403 => "; name a Secret with a token that it accepts in tokenSecret",
                _ => "",
            };
            return Err(Error::new(format!("{server} answered {status}{remedy}")));
        }
        let Some(body) = body(response, &url, MAX_ANSWER_BYTES).await? else {
            return Err(Error::new(format!("the reply of {server} is over 1 MiB; ask it for less")));
        };
        match serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)) {
            Ok(Value::Array(items)) => Ok(items),
            Ok(item) => Ok(vec![item]),
            Err(_) => Err(Error::new(format!("{server} answered {status}, and not with JSON; check the address"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fetch::mock::{CA, Mock, Wire, page, redirect};

    const TIMEOUT: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn a_reply_is_the_item_and_the_token_goes_only_to_a_trusted_server() {
        let replies = vec![page(200, "\u{feff}{\"state\": \"open\"}"), page(200, "[1, 2]"), page(200, "{}")];
        let mock = Mock::start(Wire::Tls, replies);
        let address = format!("https://{}/tickets/a%2Fb?plan=os", mock.address);
        let server = JsonServer::new(&address, Some(CA.pem().as_bytes()), Some("s3cret\n"), TIMEOUT).unwrap();
        assert_eq!(server.get(&address).await, Ok(vec![json!({"state": "open"})]));
        assert_eq!(server.get(&address).await, Ok(vec![json!(1), json!(2)]));
        let head = &mock.requests()[0];
        assert!(head.starts_with("get /tickets/a%2fb?plan=os ") && head.contains("authorization: bearer s3cret\r"));

        let trusts_others = JsonServer::new(&address, None, Some("s3cret"), TIMEOUT).unwrap();
        assert!(trusts_others.get(&address).await.is_err() && mock.requests().len() == 2);
    }

    #[tokio::test]
    async fn anything_but_a_small_reply_in_json_is_an_error_that_quotes_nothing() {
        let elsewhere = Mock::start(Wire::Plain, vec![page(200, "{}")]);
        let cases = [
            (redirect(302, &format!("http://{}/", elsewhere.address)), "redirects are not followed"),
            (page(401, "{\"s3cret\": 1}"), "tokenSecret"),
            (page(404, "{}"), "answered 404 Not Found"),
            (page(200, "<html>s3cret"), "not with JSON"),
            (page(204, ""), "not with JSON"),
            (page(200, &format!("\"{}\"", "x".repeat(MAX_ANSWER_BYTES))), "over 1 MiB"),
        ];
        let mock = Mock::start(Wire::Plain, cases.iter().map(|(reply, _)| reply.clone()).collect());
        let address = format!("http://{}/?key=s3cret", mock.address);
        let server = JsonServer::new(&address, None, None, TIMEOUT).unwrap();
        for (_, expected) in cases {
            let error = server.get(&address).await.unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
        }
        assert_eq!(elsewhere.requests(), [""; 0]);
    }
}
