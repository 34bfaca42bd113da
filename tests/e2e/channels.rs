//! Plans that follow a channel.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use usher_tests::*;

#[derive(Default)]
struct Answers {
    /// None serves an error page.
    version: Option<&'static str>,
    asked: Vec<HeaderMap>,
}

#[derive(Clone)]
struct Channel {
    url: String,
    answers: Arc<Mutex<Answers>>,
}

impl Channel {
    fn serve(cluster: &Cluster) -> Self {
        async fn answer(State(answers): State<Arc<Mutex<Answers>>>, headers: HeaderMap) -> Response {
            let mut answers = answers.lock().unwrap();
            answers.asked.push(headers);
            match answers.version {
                Some(version) => (StatusCode::FOUND, [(header::LOCATION, format!("/tag/{version}"))]).into_response(),
                None => (StatusCode::BAD_GATEWAY, "<html>Bad gateway</html>").into_response(),
            }
        }
        let answers = Arc::default();
        let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/stable", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).with_state(Arc::clone(&answers));
        cluster.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, answers }
    }

    fn answer(&self, version: impl Into<Option<&'static str>>) {
        self.answers.lock().unwrap().version = version.into();
    }

    fn plan(&self) -> PlanBuilder {
        plan("os").spec(json!({"version": null, "channel": self.url}))
    }
}

#[test]
fn an_error_page_gives_no_version_and_the_last_good_one_stands() {
    let cluster = Cluster::with_nodes(1);
    let channel = Channel::serve(&cluster);
    let usher = cluster.usher();
    cluster.apply(channel.plan());
    cluster.wait_message("os", &["channel", "502"]);
    assert_eq!((cluster.status("os").version(), cluster.jobs("os").len()), ("", 0));

    channel.answer("v1.2.3%2Bk3s1");
    cluster.wait_complete("os", "v1.2.3-k3s1");
    let cluster_id = cluster.get("Namespace", "kube-system")["metadata"]["uid"].take();
    assert_eq!(channel.answers.lock().unwrap().asked[0]["x-suc-cluster-id"], cluster_id.as_str().unwrap());

    channel.answer(None);
    usher.kill();
    cluster.usher();
    cluster.add_nodes([node("late")]);
    assert_eq!(cluster.wait_upgrades("os", 2).versions(), ["v1.2.3-k3s1"; 2]);
    assert_eq!(channel.answers.lock().unwrap().asked.last().unwrap()["x-suc-latest-version"], "v1.2.3-k3s1");
    cluster.wait_complete("os", "v1.2.3-k3s1");
    cluster.wait_message("os", &["502"]);
    assert!(cluster.cli(&["status"]).succeeded().contains("502"));
}

#[test]
fn a_channel_that_flaps_splits_no_rollout_under_finish_first() {
    let cluster = Cluster::with_nodes(3);
    let channel = Channel::serve(&cluster);
    channel.answer("v2");
    cluster.apply(policy("finish", "stock: finish-first"));
    cluster.controller().env("SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL", "1s").start();
    cluster.script(Script::any().held());
    cluster.apply(channel.plan());
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();

    channel.answer("v1");
    eventually("the channel's step back is seen", || cluster.status("os").version() == "v1");
    cluster.finish(&first);
    cluster.wait_upgrades("os", 2);
    channel.answer("v2");
    eventually("its return is seen", || cluster.status("os").version() == "v2");
    cluster.release_all();
    cluster.wait_complete("os", "v2");
    assert_eq!(cluster.upgrades().versions(), ["v2"; 3]);
}
