//! A loopback proxy between a controller and the API server, which misbehaves on request.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{StatusCode, header};
use serde_json::json;
use tokio::sync::watch;

use crate::control_plane::User;
use crate::{Api, Cluster};

/// What the proxy does with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Passed,
    /// Accepted, and never answered.
    Ignored,
    /// Answered with 429, and not passed on.
    Throttled,
    /// Passed on, and answered with 504 whatever came of it.
    AnswerLost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watches {
    Flowing,
    Muted,
    Expired,
    Cut,
}

type Rule = Box<dyn FnMut(&str) -> Handling + Send>;

/// It passes requests on as the service account.
#[derive(Clone)]
pub struct Proxy {
    pub port: u16,
    api: Api,
    rule: Arc<Mutex<Rule>>,
    /// For the watches that are open.
    watches: Arc<Mutex<watch::Sender<Watches>>>,
}

impl Cluster {
    pub fn proxy(&self) -> Proxy {
        let listener = self.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let proxy = Proxy {
            port: listener.local_addr().expect("a bound port").port(),
            api: self.block_on(Api::connect(&self.plane.kubeconfig(User::ServiceAccount))).expect("a kubeconfig"),
            rule: Arc::new(Mutex::new(Box::new(|_| Handling::Passed))),
            watches: Arc::new(Mutex::new(watch::Sender::new(Watches::Flowing))),
        };
        let routes = axum::Router::new().fallback(serve).with_state(proxy.clone());
        self.spawn(async { axum::serve(listener, routes).await.expect("the proxy serves") });
        proxy
    }
}

impl Proxy {
    /// The controller's flag that leads it here.
    pub fn flag(&self) -> String {
        format!("--master=http://127.0.0.1:{}", self.port)
    }

    /// Decides what happens to each request from now on, by its line: `PUT /api/v1/…?query`.
    pub fn set(&self, rule: impl FnMut(&str) -> Handling + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// The open watches stay open, and their events are lost.
    pub fn mute_watches(&self) {
        self.watches.lock().unwrap().send_replace(Watches::Muted);
    }

    /// The open watches lose their events for good, and those opened later flow.
    pub fn strand_watches(&self) {
        let mut watches = self.watches.lock().unwrap();
        std::mem::replace(&mut *watches, watch::Sender::new(Watches::Flowing)).send_replace(Watches::Muted);
    }

    /// Breaks the connections of the open watches, as a load balancer does to idle ones.
    pub fn cut_watches(&self) {
        let mut watches = self.watches.lock().unwrap();
        std::mem::replace(&mut *watches, watch::Sender::new(Watches::Flowing)).send_replace(Watches::Cut);
    }

    /// Ends the open watches as the API server ends one that has fallen behind.
    pub fn expire_watches(&self) {
        let mut watches = self.watches.lock().unwrap();
        std::mem::replace(&mut *watches, watch::Sender::new(Watches::Flowing)).send_replace(Watches::Expired);
    }
}

async fn serve(State(proxy): State<Proxy>, request: Request) -> Response {
    let line = format!("{} {}", request.method(), request.uri());
    let handling = proxy.rule.lock().unwrap()(&line);
    match handling {
        Handling::Ignored => return std::future::pending().await,
        Handling::Throttled => return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response(),
        Handling::Passed | Handling::AnswerLost => {}
    }
    let (mut parts, body) = request.into_parts();
    parts.headers.remove(header::HOST);
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let answer = proxy.api.client.send(http::Request::from_parts(parts, body.to_vec().into())).await;
    let Some(answer) = answer.ok().filter(|_| handling == Handling::Passed) else {
        return StatusCode::GATEWAY_TIMEOUT.into_response();
    };
    let answer = answer.map(Body::new);
    if line.contains("watch=true") && answer.status().is_success() {
        let state = proxy.watches.lock().unwrap().subscribe();
        return answer.map(|events| relay(events, state));
    }
    answer
}

fn relay(events: Body, state: watch::Receiver<Watches>) -> Body {
    let expiry =
        json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}});
    let expiry = Bytes::from(format!("{expiry}\n"));
    let next = |relay: Option<(axum::body::BodyDataStream, watch::Receiver<Watches>, Bytes)>| async {
        let (mut events, mut state, expiry) = relay?;
        loop {
            let now = *state.borrow_and_update();
            if now == Watches::Expired {
                return Some((Ok(expiry), None));
            }
            if now == Watches::Cut {
                return Some((Err(axum::Error::new("the connection is cut")), None));
            }
            tokio::select! {
                biased;
                Ok(()) = state.changed() => {}
                event = events.next(), if now == Watches::Flowing => return Some((event?, Some((events, state, expiry)))),
                else => std::future::pending().await,
            }
        }
    };
    Body::from_stream(futures::stream::unfold(Some((events.into_data_stream(), state, expiry)), next))
}
