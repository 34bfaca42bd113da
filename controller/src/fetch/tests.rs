use std::process::Command;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use reqwest::{StatusCode, Url};
use serde_json::json;

use super::channel::{Answer, Resolved, Schedule, read, resolve, resolve_within};
use super::mock::{CA, Mock, Wire, page, redirect};
use super::prometheus::{MAX_ANSWER_BYTES, Prometheus, samples};

async fn ask(replies: Vec<String>, path: &str, latest: &str) -> Result<String, String> {
    let mock = Mock::start(Wire::Plain, replies);
    match resolve(&format!("http://{}{path}", mock.address), "", latest).await.map_err(|error| error.to_string())? {
        Resolved::Version(version) => Ok(version),
        Resolved::NotYet(why) => Err(why),
    }
}

#[tokio::test]
async fn every_kind_of_redirect_gives_its_decoded_last_segment() {
    for status in [301, 302, 303, 307, 308] {
        let replies = vec![redirect(status, "../tag/v1.34.1%2Bk3s1/?from=stable#top")];
        assert_eq!(ask(replies, "/channels/stable", "v1.33.0").await.unwrap(), "v1.34.1-k3s1");
    }
}

#[tokio::test]
async fn a_channel_is_told_the_cluster_and_its_last_answer() {
    let mock = Mock::start(Wire::Plain, vec![redirect(302, "/v2"); 2]);
    let url = format!("http://{}/stable", mock.address);
    resolve(&url, "uid-1", "v1").await.unwrap();
    resolve(&url, "", "").await.unwrap();
    let requests = mock.requests();
    assert!(
        requests[0].contains("x-suc-cluster-id: uid-1\r\n") && requests[0].contains("x-suc-latest-version: v1\r\n")
    );
    assert!(!requests[1].contains("x-suc"));
}

#[tokio::test]
async fn an_error_page_is_never_a_version() {
    for (reply, expected) in [
        (page(503, "down"), "answered 503 Service Unavailable"),
        (page(200, "<h1>Sign in</h1>"), "not a redirect to a version"),
        (page(304, ""), "answered 304"),
        (page(302, ""), "without a Location"),
        (redirect(302, "/"), "not a version"),
        (redirect(302, "/login?next=v2"), "not a version"),
        (redirect(302, "/404.html"), "not a version"),
        (redirect(302, "/error/503"), "not a version"),
        (redirect(302, "/v2%0A%1B%5B31m"), "not a version"),
        ("nonsense\r\n\r\n".to_owned(), "cannot reach"),
    ] {
        let error = ask(vec![reply], "/channels/v1.33", "v1.33.4").await.unwrap_err();
        assert!(error.contains(expected) && !error.contains(char::is_control), "{error}");
    }
}

#[tokio::test]
async fn a_login_page_is_no_version_for_a_new_plan_either() {
    for to in ["/login", "/users/sign_in", "/oauth2", "/maintenance", "/cdn-cgi/access/login/app2.example.com"] {
        for latest in ["", "v1"] {
            let error = ask(vec![redirect(302, to)], "/stable", latest).await.unwrap_err();
            assert!(error.contains("not a version"), "{to}: {error}");
        }
    }
    assert!(ask(vec![redirect(302, "/Login")], "/stable", "bookworm").await.is_err());
    for (to, latest, version) in
        [("/os/trixie", "bookworm", "trixie"), ("/tag/20300107", "", "20300107"), ("/org/auth/tag/v1.2", "", "v1.2")]
    {
        assert_eq!(ask(vec![redirect(302, to)], "/stable", latest).await.unwrap(), version);
    }
}

#[tokio::test]
async fn the_page_of_one_release_is_that_version_as_in_suc() {
    assert_eq!(ask(vec![page(200, "")], "/tag/v1.2.3+k3s1", "v1.2.2").await.unwrap(), "v1.2.3-k3s1");
    assert_eq!(ask(vec![page(200, "")], "/latest", "latest").await.unwrap(), "latest");
    assert!(ask(vec![page(200, "")], "/latest", "").await.is_err());
    assert_eq!(ask(vec![page(200, "")], "/os/24.04", "").await.unwrap(), "24.04");
    for no_version in ["/hook/a9T0k3n", "/window/2/7"] {
        assert!(ask(vec![page(200, "")], no_version, "").await.is_err(), "{no_version}");
    }
}

#[tokio::test]
async fn a_channel_that_has_moved_is_followed_but_not_for_ever() {
    let replies = vec![redirect(301, "/renamed/latest"), redirect(302, "/tag/v2")];
    assert_eq!(ask(replies, "/old/latest", "v1").await.unwrap(), "v2");
    let error = ask(vec![redirect(302, "/latest"); 6], "/latest", "").await.unwrap_err();
    assert!(error.contains("keeps redirecting"), "{error}");
    let secure = Url::parse("https://channel.invalid/latest").unwrap();
    let error = read(&secure, StatusCode::MOVED_PERMANENTLY, Some("http://channel.invalid/latest"), "").unwrap_err();
    assert!(error.to_string().contains("without HTTPS"), "{error}");
}

#[tokio::test]
async fn a_silent_channel_times_out_and_its_credentials_stay_unsaid() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://user:hidden@{}/stable?token=hidden", silent.local_addr().unwrap());
    let error = resolve_within(Duration::from_millis(50), &url, "", "").await.unwrap_err().to_string();
    assert!(error.contains("did not answer in time") && !error.contains("hidden"), "{error}");
}

#[tokio::test]
async fn a_private_ca_is_refused_with_the_remedy() {
    let mock = Mock::start(Wire::Tls, vec![redirect(302, "/v2")]);
    let error = resolve(&format!("https://{}/stable", mock.address), "", "").await.unwrap_err();
    assert!(error.to_string().ends_with("set SSL_CERT_FILE"), "{error}");
}

/// The variables are the process's own, so the test runs itself again with them set.
#[tokio::test]
async fn ssl_cert_file_and_the_proxy_variables_are_honoured() {
    if let Ok(urls) = std::env::var("USHER_TEST_CHANNELS") {
        for url in urls.split(' ') {
            assert_eq!(resolve(url, "", "").await.unwrap(), Resolved::Version("v2".into()));
        }
        return;
    }
    let [direct, plain, tunnel] =
        [Wire::Tls, Wire::Plain, Wire::Tunnel].map(|wire| Mock::start(wire, vec![redirect(302, "/v2")]));
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca_file, CA.pem()).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "fetch::tests::ssl_cert_file_and_the_proxy_variables_are_honoured"])
        .env_clear()
        .env(
            "USHER_TEST_CHANNELS",
            format!("https://{}/a http://channel.invalid/b https://channel.invalid/c", direct.address),
        )
        .env("SSL_CERT_FILE", ca_file.path())
        .env("HTTP_PROXY", format!("http://{}", plain.address))
        .env("HTTPS_PROXY", format!("http://{}", tunnel.address))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert!(direct.requests()[0].starts_with("get /a "));
    assert!(plain.requests()[0].starts_with("get http://channel.invalid/b "));
    assert!(tunnel.requests()[0].starts_with("connect channel.invalid:443 "));
}

#[test]
fn failures_back_off_up_to_the_polling_interval() {
    let schedule = |text: &str| Schedule::from_variables(|_| Some(text.to_owned()));
    let delays = [0, 1, 2, 7, 8, u32::MAX].map(|failures| schedule("2m").unwrap().delay(failures).as_secs());
    assert_eq!(delays, [120, 1, 2, 64, 120, 120]);
    assert_eq!(schedule("").unwrap().delay(0).as_secs(), 900);
    assert!(schedule("15").unwrap_err().starts_with("SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL"));
    assert!(schedule("0s").is_err());
}

fn success(kind: &str, result: serde_json::Value) -> String {
    json!({"status": "success", "data": {"resultType": kind, "result": result}}).to_string()
}

#[tokio::test]
async fn a_query_goes_out_as_text_with_its_token_and_trusts_the_given_ca() {
    let body = success("vector", json!([{"metric": {"job": "api"}, "value": [1.5, "0.25"]}]));
    let mock = Mock::start(Wire::Tls, vec![page(200, &body)]);
    let ca = CA.pem().into_bytes();
    let server = Prometheus::new(&format!("https://{}/prom/", mock.address), Some(&ca), Some("hidden\n")).unwrap();
    assert_eq!(server.query("a+b&c=#").await.unwrap(), [json!({"labels": {"job": "api"}, "value": 0.25})]);
    let request = &mock.requests()[0];
    assert!(request.starts_with("get /prom/api/v1/query?query=a%2bb%26c%3d%23 "), "{request}");
    assert!(request.contains("authorization: bearer hidden\r\n"));
    assert!(!format!("{server:?}").contains("hidden"));
}

#[tokio::test]
async fn an_oversized_answer_and_a_redirect_are_errors() {
    let mock =
        Mock::start(Wire::Plain, vec![page(200, &" ".repeat(MAX_ANSWER_BYTES + 1)), redirect(302, "/elsewhere")]);
    let server = Prometheus::new(&format!("http://{}", mock.address), None, None).unwrap();
    assert!(server.query("up").await.unwrap_err().to_string().contains("over 1 MiB"));
    assert!(server.query("up").await.unwrap_err().to_string().contains("answered 302"));
}

#[test]
fn a_bad_address_ca_or_token_is_refused_at_once() {
    let error = |address, ca, token| Prometheus::new(address, ca, token).unwrap_err().to_string();
    assert!(error("prometheus:9090", None, None).contains("http://"));
    assert!(error("https://127.0.0.1", Some(b"junk"), None).contains("PEM"));
    assert!(error("https://127.0.0.1", None, Some("a\nb")).contains("one line"));
}

#[test]
fn only_a_whole_answer_of_numbers_gives_samples() {
    let read = |status, body: &str| samples("p", StatusCode::from_u16(status).unwrap(), body.as_bytes());
    assert_eq!(read(200, &success("vector", json!([]))), Ok(vec![]));
    assert_eq!(read(200, &success("scalar", json!([1, "+Inf"]))), Ok(vec![json!({"labels": {}, "value": f64::MAX})]));
    let partial =
        json!({"status": "success", "warnings": ["store down"], "data": {"resultType": "vector", "result": []}});
    for (status, body, expected) in [
        (200, success("scalar", json!([1, "NaN"])), "not a number"),
        (200, success("matrix", json!([])), "one number per series"),
        (200, partial.to_string(), "only in part: store down"),
        (200, success("vector", json!([])).replacen('{', r#"{"isPartial":true,"#, 1), "only in part"),
        (200, "<html>".to_owned(), "not as Prometheus does"),
        (400, json!({"status": "error", "error": "parse error"}).to_string(), "refused the query: parse error"),
        (403, String::new(), "give a token"),
    ] {
        let error = read(status, &body).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn any_location_gives_a_legal_tag_or_no_version(location in "(/|//|\\.\\.|%|%2[BF]|%00|%ff|v1|[?#:@+é ]|https:|stable){0,8}") {
        let url = Url::parse("https://channel.invalid/stable").unwrap();
        if let Ok(Answer::Version(version)) = read(&url, StatusCode::FOUND, Some(&location), "") {
            prop_assert!(crate::plan::is_tag(&version) && version != "stable", "{version}");
        }
    }
}
