//! What hosted registries do, and the one of the end-to-end tests does not: tokens, redirects and the referrers API.

use serde_json::json;

use super::repository::check_token_service;
use super::*;
use crate::fetch::mock::{Mock, Wire, page, redirect};
use crate::policy::limits::MAX_REPLY_BYTES;
use crate::policy::pulled::Signature;
use crate::policy::pulled::digest_of;
use crate::policy::pulled::tests::{MODULE, artifact, enveloped, new_key, pem};
use crate::policy::{PublicKey, Pulled, RegistryModule};

fn challenge(tokens: &Mock) -> String {
    let header =
        format!("WWW-Authenticate: Bearer realm=\"http://{}/token\",service=\"s\"\r\nContent-Length", tokens.address);
    page(401, "").replace("Content-Length", &header)
}

/// It promises more than it sends, so a client that reads it to the end fails with a broken connection.
fn endless(kind: &str) -> String {
    let start = " ".repeat(MAX_REPLY_BYTES + 1);
    format!("HTTP/1.1 200 X\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n{start}", 1_u64 << 40)
}

async fn pull_from(registry: &Mock, key: Option<PublicKey>) -> Result<Pulled, Failure> {
    let reference = format!("oci://{}/site:v1", registry.address).parse().unwrap();
    let config = json!({"auths": {registry.address.to_string(): {"username": "site", "password": "sesame"}}});
    let login = Login::from_secret("login", config.to_string().as_bytes(), &reference).unwrap();
    pull(&RegistryModule { reference, key, pull_secret: None }, Some(&login), None).await
}

#[tokio::test]
async fn a_token_the_referrers_api_and_a_redirect_to_storage_are_followed_and_storage_gets_no_token() {
    let (key, manifest) = (new_key(), artifact(MODULE));
    let signed = enveloped(&key, &digest_of(manifest.as_bytes()), "https://sigstore.dev/cosign/sign/v1");
    let Signature::Envelope { payload, signature } = &signed else { unreachable!() };
    let bundle = json!({"dsseEnvelope": {"payload": payload, "signatures": [{"sig": signature}]}}).to_string();
    let kind = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let holder = artifact(bundle.as_bytes()).replace("application/wasm", kind);
    let referrer = |kind: &str, text: &str| json!({"mediaType": "m", "size": 1, "digest": digest_of(text.as_bytes()), "artifactType": kind});
    let index =
        json!({"schemaVersion": 2, "manifests": [referrer(kind, &holder), referrer("application/spdx+json", "")]});

    let tokens = Mock::start(Wire::Plain, vec![page(200, r#"{"token": "t0ken"}"#)]);
    let storage = Mock::start(Wire::Plain, vec![page(200, str::from_utf8(MODULE).unwrap())]);
    let replies = vec![
        challenge(&tokens),
        page(200, &manifest),
        page(404, ""),
        page(200, &index.to_string()),
        page(200, &holder),
        page(200, &bundle),
        redirect(307, &format!("http://{}/blob", storage.address)),
    ];
    let registry = Mock::start(Wire::Plain, replies);
    let pulled = pull_from(&registry, PublicKey::from_pem(&pem(&key)).ok()).await.unwrap();
    assert_eq!((pulled.manifest, pulled.signature), (manifest, Some(signed)));
    assert!(tokens.requests()[0].contains("authorization: basic"));
    assert!(registry.requests()[1..].iter().all(|head| head.contains("authorization: bearer t0ken")));
    assert!(!storage.requests()[0].contains("authorization"));
}

#[tokio::test]
async fn a_faulty_registry_ends_only_the_pull_and_none_of_its_words_are_quoted() {
    let open = || page(401, "").replace("Content-Length", "WWW-Authenticate: Basic realm=\"r\"\r\nContent-Length");
    let manifest = || page(200, &artifact(MODULE));
    let tokens = Mock::start(
        Wire::Plain,
        vec![page(200, r#"{"token": "hunter2\n."}"#), page(200, "hunter2"), endless("application/json")],
    );
    let busy = r#"{"errors": [{"code": "TOOMANYREQUESTS", "message": "hunter2"}]}"#;
    let cut = page(200, "12345678").replace("12345678", "1234");
    for (replies, is_refused, words) in [
        (vec![challenge(&tokens)], false, "does not answer as a registry does"),
        (vec![challenge(&tokens)], false, "does not answer as a registry does"),
        (vec![open(), page(429, busy)], false, "status 429"),
        (vec![open(), manifest(), page(503, "hunter2")], false, "status 503"),
        (vec![open(), manifest(), cut], false, "cannot reach"),
        (vec![open(), page(200, "<html>hunter2</html>")], false, "does not answer as a registry does"),
        (vec![open(), manifest(), page(200, "12345678")], true, "fails its digest"),
        (vec![open(), manifest(), page(200, &"x".repeat(1 << 20))], true, "fails its digest"),
        (vec![open(), endless("application/vnd.oci.image.manifest.v1+json")], true, "32 KiB"),
        (vec![open(), endless("text/html")], false, "does not answer as a registry does"),
        (vec![challenge(&tokens)], false, "does not answer as a registry does"),
        ([vec![open()], vec![redirect(307, "/hunter2"); 11]].concat(), false, "keeps redirecting"),
    ] {
        let failure = pull_from(&Mock::start(Wire::Plain, replies), None).await.unwrap_err();
        let said = format!("{failure:?}");
        assert!(matches!(failure, Failure::Refused(_)) == is_refused && said.contains(words), "{words}: {said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn a_registry_without_the_referrers_api_is_asked_by_tag_and_a_busy_one_refuses_no_module() {
    for (no_api, by_tag, words) in
        [(404, 404, "Refused(\"it is not signed"), (405, 404, "not signed"), (404, 429, "Unavailable")]
    {
        let replies =
            vec![page(200, ""), page(200, &artifact(MODULE)), page(404, ""), page(no_api, ""), page(by_tag, "")];
        let registry = Mock::start(Wire::Plain, replies);
        let said = format!("{:?}", pull_from(&registry, PublicKey::from_pem(&pem(&new_key())).ok()).await.unwrap_err());
        assert!(said.contains(words) && registry.requests()[4].contains("/manifests/sha256-"), "{said}");
    }
}

#[test]
fn a_login_leaves_the_machine_only_over_tls() {
    for (registry, service, is_sent) in [
        ("https://registry.invalid", "https://tokens.invalid", true),
        ("http://localhost:5000", "http://localhost:5001", true),
        ("https://registry.invalid", "http://registry.invalid", false),
        ("https://registry.invalid", "http://localhost:5001", false),
        ("http://localhost:5000", "http://tokens.invalid", false),
    ] {
        let checked = check_token_service(&registry.parse().unwrap(), &service.parse().unwrap());
        assert_eq!(checked.is_ok(), is_sent, "{registry} {service}");
    }
}
