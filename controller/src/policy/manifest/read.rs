//! The facts that a policy is granted beyond Plans, nodes and slots.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::fields::{Fields, suggest};
use super::{FieldSelector, KeptFields, UrlTemplate};
use crate::facts::Text;
use crate::plan::names::{is_dns_label, is_dns_subdomain, is_label_value};
use crate::plan::{Selector, parse_duration};
use crate::policy::limits::{MAX_READS, MIN_QUERY_INTERVAL};
use crate::rollout::Placeholders;

pub(in crate::policy) const WORKLOADS: &str = "workloads";
pub(in crate::policy) const PODS: &str = "pods";
pub(in crate::policy) const BUDGETS: &str = "budgets";
/// The facts that a word grants.
const FACTS: [&str; 3] = [WORKLOADS, PODS, BUDGETS];
const OBJECT_KEYS: [&str; 7] = ["name", "apiVersion", "kind", "namespace", "selector", "fieldSelector", "fields"];
const URL_KEYS: [&str; 7] = ["name", "url", "fields", "interval", "timeout", "tokenSecret", "caSecret"];
const QUERY_KEYS: [&str; 8] =
    ["name", "prometheus", "query", "alerts", "interval", "timeout", "tokenSecret", "caSecret"];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Objects {
        name: Text,
        api_version: String,
        kind: String,
        /// None for every namespace.
        namespace: Option<String>,
        selector: Selector,
        field_selector: FieldSelector,
        fields: Option<KeptFields>,
    },
    Prometheus {
        name: Text,
        url: String,
        query: String,
        /// The answer also lists the alerts that a restart of the server may be hiding.
        alerts: bool,
        interval: Duration,
        timeout: Duration,
        token: Option<SecretKey>,
        ca: Option<SecretKey>,
    },
    /// JSON over HTTP, fetched only while the policy asks for it.
    Url {
        name: Text,
        url: UrlTemplate,
        fields: Option<KeptFields>,
        interval: Duration,
        timeout: Duration,
        token: Option<SecretKey>,
        ca: Option<SecretKey>,
    },
}

/// A value of a Secret in the controller's namespace. The host uses it, and no module sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretKey {
    pub name: String,
    pub key: String,
}

impl Read {
    pub fn name(&self) -> &Text {
        let (Self::Objects { name, .. } | Self::Prometheus { name, .. } | Self::Url { name, .. }) = self;
        name
    }

    pub fn fields(&self) -> Option<&KeptFields> {
        match self {
            Self::Objects { fields, .. } | Self::Url { fields, .. } => fields.as_ref(),
            Self::Prometheus { .. } => None,
        }
    }

    pub fn placeholders(&self) -> Placeholders {
        if let Self::Url { url, .. } = self { url.placeholders() } else { Placeholders::default() }
    }

    /// The named reads of a list, and the facts that it has by a word.
    pub(in crate::policy) fn list(entries: &[Value]) -> Result<(Vec<Self>, Vec<&'static str>), String> {
        let mut reads = Vec::<Self>::new();
        for (at, entry) in entries.iter().enumerate() {
            let path = format!("reads[{at}]");
            match entry.as_str() {
                Some(word) if FACTS.contains(&word) => {}
                Some(word) if is_secret(word) => return Err(no_secrets(&path)),
                Some(word) => return Err(format!("{path}: {word:?} is not a fact; {}", suggest(word, &FACTS))),
                None => {
                    let read = Self::one(&Fields::of(entry, path)?)?;
                    if reads.iter().any(|known| known.name() == read.name()) {
                        return Err(format!("two reads are called {}; rename one", read.name()));
                    }
                    if reads.len() == MAX_READS {
                        return Err(format!("it has more than {MAX_READS} reads; split it into several policies"));
                    }
                    reads.push(read);
                }
            }
        }
        Ok((reads, FACTS.into_iter().filter(|fact| entries.iter().any(|entry| entry == fact)).collect()))
    }

    fn one(fields: &Fields<'_>) -> Result<Self, String> {
        fields.only(&[&OBJECT_KEYS[..], &QUERY_KEYS[1..], &["url"]].concat())?;
        let usable = |name: &str| is_label_value(name) && name != WORKLOADS;
        let name = checked(fields, "name", usable, "up to 63 letters, digits, -, _ and ., and not workloads")?.into();
        if fields.get("prometheus").or(fields.get("query")).is_some() {
            fields.only(&QUERY_KEYS)?;
            return Ok(Self::Prometheus {
                name,
                url: address(fields, "prometheus", "http://prometheus.monitoring:9090")?,
                query: fields.required("query")?,
                alerts: fields.switch("alerts")?,
                interval: duration(fields, "interval")?.unwrap_or(DEFAULT_INTERVAL),
                timeout: duration(fields, "timeout")?.unwrap_or(DEFAULT_TIMEOUT),
                token: SecretKey::read(fields, "tokenSecret", "token")?,
                ca: SecretKey::read(fields, "caSecret", "ca.crt")?,
            });
        }
        if fields.get("url").is_some() {
            fields.only(&URL_KEYS)?;
            let url = UrlTemplate::parse(address(fields, "url", "https://tickets.example.com/open?plan=$(PLAN)")?);
            return Ok(Self::Url {
                name,
                url: url.map_err(|fault| format!("{} {fault}", fields.path_of("url")))?,
                fields: kept_fields(fields, false)?,
                interval: duration(fields, "interval")?.unwrap_or(DEFAULT_INTERVAL),
                timeout: duration(fields, "timeout")?.unwrap_or(DEFAULT_TIMEOUT),
                token: SecretKey::read(fields, "tokenSecret", "token")?,
                ca: SecretKey::read(fields, "caSecret", "ca.crt")?,
            });
        }
        fields.only(&OBJECT_KEYS)?;
        if is_secret(&fields.required("kind")?) {
            return Err(no_secrets(&fields.path_of("kind")));
        }
        // These three fields go into a URL's path, so they must not be able to point at another resource.
        let is_kind = |kind: &str| kind.len() <= 63 && kind.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_api_version = |text: &str| match text.split_once('/') {
            Some((group, version)) => is_dns_subdomain(group) && is_dns_label(version),
            None => is_dns_label(text),
        };
        let namespace = fields.get("namespace").map(|_| checked(fields, "namespace", is_dns_label, "one namespace"));
        let selector = Selector::parse(&fields.text("selector")?.unwrap_or_default());
        let field_selector = FieldSelector::parse(&fields.text("fieldSelector")?.unwrap_or_default());
        Ok(Self::Objects {
            name,
            api_version: checked(fields, "apiVersion", is_api_version, "a version such as v1 or apps/v1")?,
            kind: checked(fields, "kind", is_kind, "a kind such as Pod")?,
            namespace: namespace.transpose()?,
            selector: selector.map_err(|invalid| format!("{}: {invalid}", fields.path_of("selector")))?,
            field_selector: field_selector.map_err(|fault| format!("{}: {fault}", fields.path_of("fieldSelector")))?,
            fields: kept_fields(fields, true)?,
        })
    }
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prometheus { name, url, query, .. } => write!(f, "{name}: {query} from {url}")?,
            Self::Url { name, url, .. } => write!(f, "{name}: {url}")?,
            Self::Objects { name, api_version, kind, namespace, selector, field_selector, .. } => {
                write!(f, "{name}: {api_version} {kind} in {}", namespace.as_deref().unwrap_or("every namespace"))?;
                let selectors = [selector.to_string(), field_selector.to_string()];
                selectors.iter().filter(|it| !it.is_empty()).try_for_each(|selector| write!(f, " with {selector}"))?;
            }
        }
        self.fields().map_or(Ok(()), |fields| write!(f, ", only {fields}"))
    }
}

impl SecretKey {
    /// A Secret's name, or its `name` and `key`.
    pub(crate) fn read(fields: &Fields<'_>, field: &str, default_key: &str) -> Result<Option<Self>, String> {
        // The error does not quote it: people write the credential itself here.
        let name = |fields: &Fields<'_>, key: &str| {
            let fault = || {
                format!("{} is not the name of a Secret; name one in the controller's namespace", fields.path_of(key))
            };
            Some(fields.required(key)?).filter(|name| is_dns_subdomain(name)).ok_or_else(fault)
        };
        let (name, key) = match fields.get(field) {
            None => return Ok(None),
            Some(Value::String(_)) => (name(fields, field)?, None),
            Some(value) => {
                let fields = Fields::of(value, fields.path_of(field))?;
                fields.only(&["name", "key"])?;
                (name(&fields, "name")?, fields.text("key")?)
            }
        };
        Ok(Some(Self { name, key: key.unwrap_or_else(|| default_key.to_owned()) }))
    }
}

/// Whether the kind means Secrets, in any letter case, singular or plural, in any API group.
fn is_secret(kind: &str) -> bool {
    let word = kind.trim().split(['.', '/']).next().unwrap_or_default().to_ascii_lowercase();
    matches!(word.as_str(), "secret" | "secrets" | "secretlist")
}

fn no_secrets(path: &str) -> String {
    format!("{path}: Secrets cannot be granted to a policy; keep what it needs in a ConfigMap")
}

fn checked(fields: &Fields<'_>, key: &str, good: impl Fn(&str) -> bool, wanted: &str) -> Result<String, String> {
    let text = fields.required(key)?;
    if good(&text) { Ok(text) } else { Err(format!("{} is {text:?}; write {wanted}", fields.path_of(key))) }
}

fn kept_fields(fields: &Fields<'_>, of_objects: bool) -> Result<Option<KeptFields>, String> {
    let kept = fields.texts("fields")?.map(|written| KeptFields::parse(written, of_objects));
    kept.transpose().map_err(|fault| format!("{}: {fault}", fields.path_of("fields")))
}

/// The address is left out of the errors: it may hold a password.
fn address(fields: &Fields<'_>, key: &str, example: &str) -> Result<String, String> {
    let (text, path) = (fields.required(key)?, fields.path_of(key));
    let uri = text.parse::<http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    match uri.as_ref().and_then(http::Uri::authority).filter(|authority| !authority.host().is_empty()) {
        None => Err(format!("{path} is not an address; write one such as {example}")),
        Some(authority) if authority.as_str().contains('@') => {
            Err(format!("{path} holds a user or a password; put a token in a Secret, and name it in tokenSecret"))
        }
        Some(_) => Ok(text),
    }
}

fn duration(fields: &Fields<'_>, key: &str) -> Result<Option<Duration>, String> {
    let Some(value) = fields.get(key) else { return Ok(None) };
    let (text, path) = (value.as_str().map_or_else(|| value.to_string(), str::to_owned), fields.path_of(key));
    let length = parse_duration(&text).map_err(|error| format!("{path}: {error}"))?;
    match Duration::try_from(length) {
        Ok(length) if length >= MIN_QUERY_INTERVAL => Ok(Some(length)),
        _ => Err(format!("{path} is {text}; make it {MIN_QUERY_INTERVAL:?} or more")),
    }
}
