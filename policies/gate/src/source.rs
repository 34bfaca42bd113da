//! Where a check's items come from. The controller does the fetching.

use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

/// The alerts that kube-prometheus fires while all is well.
const ALWAYS_FIRING: [&str; 2] = ["Watchdog", "InfoInhibitor"];

/// A Prometheus server.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub struct Prometheus {
    /// Such as `http://prometheus.monitoring:9090`.
    url: String,
    /// How often each query is sent. The default is 30s.
    interval: Option<Duration>,
    /// How long an answer may take. The default is 10s.
    timeout: Option<Duration>,
    /// The Secret, in the controller's namespace, with a bearer token: its name, or its `name` and `key`.
    #[schemars(extend("type" = ["string", "object"]))]
    token_secret: Option<Value>,
    /// The Secret with the certificate of the server's authority, in the same way.
    #[schemars(extend("type" = ["string", "object"]))]
    ca_secret: Option<Value>,
}

impl Prometheus {
    pub fn grant(&self, name: &str, query: &str) -> Grant {
        polled(
            Grant::prometheus(name, &self.url, query),
            [self.interval, self.timeout],
            [&self.token_secret, &self.ca_secret],
        )
    }
}

/// A server that replies with JSON.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub struct Http {
    /// It may have `$(PLAN)`, `$(VERSION)` and `$(NODE)` in its path and its query.
    url: String,
    /// How often it is asked while a node waits for it. The default is 30s.
    interval: Option<Duration>,
    /// How long a reply may take. The default is 10s.
    timeout: Option<Duration>,
    /// The Secret, in the controller's namespace, with a bearer token: its name, or its `name` and `key`.
    #[schemars(extend("type" = ["string", "object"]))]
    token_secret: Option<Value>,
    /// The Secret with the certificate of the server's authority, in the same way.
    #[schemars(extend("type" = ["string", "object"]))]
    ca_secret: Option<Value>,
}

impl Http {
    pub fn grant(&self, name: &str) -> Grant {
        polled(Grant::url(name, &self.url), [self.interval, self.timeout], [&self.token_secret, &self.ca_secret])
    }
}

fn polled(grant: Grant, [interval, timeout]: [Option<Duration>; 2], [token, ca]: [&Option<Value>; 2]) -> Grant {
    let seconds = |duration: Duration| Value::from(format!("{}s", duration.as_secs()));
    let settings = [
        ("interval", interval.map(seconds)),
        ("timeout", timeout.map(seconds)),
        ("tokenSecret", token.clone()),
        ("caSecret", ca.clone()),
    ];
    let given = settings.into_iter().filter_map(|(key, value)| Some((key, value?)));
    given.fold(grant, |grant, (key, value)| grant.with(key, value))
}

/// Kubernetes objects of one kind.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub struct Objects {
    /// Such as `longhorn.io/v1beta2`.
    api_version: String,
    /// Such as `Volume`.
    pub kind: String,
    /// The default is every namespace.
    namespace: Option<String>,
    /// A label selector.
    selector: Option<String>,
    /// A field selector, such as `status.phase=Running`.
    field_selector: Option<String>,
}

impl Objects {
    pub fn grant(&self, name: &str) -> Grant {
        let grant = Grant::objects(name, &self.api_version, &self.kind);
        let grant = self.namespace.iter().fold(grant, |grant, namespace| grant.namespace(namespace));
        let grant = self.selector.iter().fold(grant, |grant, selector| grant.selector(selector));
        self.field_selector.iter().fold(grant, |grant, selector| grant.field_selector(selector))
    }
}

/// The alerts that Prometheus has. Silences in Alertmanager are not seen.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
pub struct Alerts {
    /// Names or patterns of alerts that hold nothing, besides Watchdog and InfoInhibitor.
    #[serde(default)]
    ignore: Vec<Glob>,
    /// If given, no other alerts hold.
    #[serde(default)]
    only: Vec<Glob>,
    /// Whether an alert holds while it is pending, too.
    #[serde(default)]
    pending: bool,
    /// An alert that always fires, such as Watchdog. While it does not, the check holds.
    pub heartbeat: Option<String>,
}

impl Alerts {
    pub fn query(&self) -> &'static str {
        if self.pending { "ALERTS" } else { "ALERTS{alertstate=\"firing\"}" }
    }

    pub fn holds(&self, alert: &str) -> bool {
        let among = |patterns: &[Glob]| patterns.iter().any(|pattern| pattern.matches(alert));
        let routine = ALWAYS_FIRING.contains(&alert) || self.heartbeat.as_deref() == Some(alert);
        !routine && !among(&self.ignore) && (self.only.is_empty() || among(&self.only))
    }
}
