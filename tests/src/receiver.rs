//! A webhook's receiver on loopback.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::Cluster;
use crate::process::free_port;

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub status: u16,
}

#[derive(Default)]
struct Record {
    requests: Vec<Received>,
    /// The status and the `Retry-After` of the next replies, the first last.
    refusals: Vec<(u16, &'static str)>,
}

/// It refuses connections until it is told to [`listen`](Self::listen).
pub struct Receiver {
    port: u16,
    record: Arc<Mutex<Record>>,
}

impl Default for Receiver {
    fn default() -> Self {
        Self { port: free_port(), record: Arc::default() }
    }
}

impl Receiver {
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    /// A notifier that sends to the path of its own name, and its Secret.
    pub fn notifier(&self, name: &str, settings: &str) -> [Value; 2] {
        let metadata =
            |label: &str| json!({"name": name, "labels": {format!("usher.upgrade.cattle.io/{label}"): "true"}});
        let (address, yaml) = (self.url(name), format!("{{addressSecret: {name}, {settings}}}"));
        [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("offered"), "stringData": {"address": address}}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("notify"), "data": {"notify.yaml": yaml}}),
        ]
    }

    pub fn listen(&self, cluster: &Cluster) {
        let listener = cluster.block_on(TcpListener::bind(("127.0.0.1", self.port))).expect("its port is free");
        let router = axum::Router::new().fallback(receive).with_state(self.record.clone());
        cluster.spawn(async { drop(axum::serve(listener, router).await) });
    }

    pub fn refuse_next(&self, status: u16, retry_after: &'static str) {
        self.record.lock().unwrap().refusals.insert(0, (status, retry_after));
    }

    /// The requests whose path begins so, refused ones too.
    pub fn at(&self, path: &str) -> Vec<Received> {
        self.record.lock().unwrap().requests.iter().filter(|it| it.path[1..].starts_with(path)).cloned().collect()
    }
}

impl Received {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("the body is JSON")
    }
}

async fn receive(
    State(record): State<Arc<Mutex<Record>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, [(&'static str, &'static str); 1]) {
    let mut record = record.lock().unwrap();
    let (status, retry_after) = record.refusals.pop().unwrap_or((200, "0"));
    record.requests.push(Received { at: Instant::now(), path: uri.to_string(), headers, body, status });
    (StatusCode::from_u16(status).expect("a status"), [("retry-after", retry_after)])
}
