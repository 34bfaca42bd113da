//! What `--http-address` serves: health, readiness, metrics and the published channels.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

use super::published::{self, Published};
use crate::cluster::Home;
use crate::report::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Listens on `host:port`, or on `:port` for every address, and serves until the runtime ends.
pub async fn serve_http(address: &str, home: Home, metrics: Metrics) -> std::io::Result<()> {
    let listener = match address.strip_prefix(':') {
        None => TcpListener::bind(address).await?,
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await?,
        },
    };
    tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
    // It shares the loop's thread, so an answer shows that the loop is not stuck.
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).route(
        "/metrics",
        get(async |State(metrics): State<Metrics>| ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode())),
    );
    let channels = Router::new().route("/channels/{plan}", get(published::answer)).with_state(Published::new(home));
    tokio::spawn(axum::serve(listener, routes.with_state(metrics).merge(channels)).into_future());
    Ok(())
}

async fn ready(State(metrics): State<Metrics>) -> (StatusCode, &'static str) {
    if metrics.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the controller leads and cannot read the cluster: see its log\n")
    }
}
