//! What policies are granted by name: objects that are watched and queries that are polled, only while granted.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::backoff::Backoff;
use super::demand::show;
use super::task::Task;
use super::watch::{Seen, Stay, follow};
use super::world::Shared;
use super::{ApiError, Collection, Home, Kind};
use crate::facts::{ReadKey, Reading, Sight, Timestamp};
use crate::fetch::prometheus::Prometheus;
use crate::policy::{Read, SecretKey};

pub const MAX_READ_OBJECTS: usize = 10_000;
/// As JSON, without `managedFields`.
pub const MAX_READ_BYTES: usize = 8 << 20;

pub(super) struct Reads {
    home: Home,
    shared: Shared,
    stay: Stay,
    running: BTreeMap<ReadKey, (Read, Task)>,
}

/// One read's way into the facts.
struct Reader {
    home: Home,
    shared: Shared,
    stay: Stay,
    key: ReadKey,
}

impl Reads {
    pub fn new(home: &Home, shared: &Shared, stay: Stay) -> Self {
        Self { home: home.clone(), shared: shared.clone(), stay, running: BTreeMap::new() }
    }

    /// Starts what is granted, and stops and forgets the rest.
    pub fn grant<'a>(&mut self, granted: impl IntoIterator<Item = (ReadKey, &'a Read)>) {
        let granted: BTreeMap<ReadKey, &Read> = granted.into_iter().collect();
        self.running.retain(|key, (read, _)| granted.get(key) == Some(&&*read));
        self.shared.write(|world| world.facts_mut().reads.retain(|key, _| self.running.contains_key(key)));
        for (key, read) in granted {
            self.running.entry(key.clone()).or_insert_with(|| {
                let reader = Reader { home: self.home.clone(), shared: self.shared.clone(), stay: self.stay, key };
                (read.clone(), Task::spawn(reader.run(read.clone())))
            });
        }
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.running.values_mut().map(|(_, task)| task)
    }
}

impl Reader {
    async fn run(self, read: Read) {
        match read {
            Read::Objects { api_version, kind, namespace, selector, .. } => {
                if let Some(collection) = self.discover(&api_version, &kind, namespace.as_deref()).await {
                    self.watch(collection.labelled(selector.to_string())).await;
                }
            }
            // Its address is one inside the cluster, and its token is the controller's.
            Read::Prometheus { .. } if self.stay == Stay::Once => {
                self.unavailable("only the controller asks Prometheus")
            }
            Read::Prometheus { url, query, interval, timeout, token, ca, .. } => {
                self.poll(&url, &query, (interval, timeout), [token, ca]).await;
            }
        }
    }

    fn show(&self, sight: Sight<Reading>) {
        self.shared.update(|world| show(&mut world.facts_mut().reads, &self.key, sight));
    }

    fn unavailable(&self, why: &str) {
        self.show(Sight::Unavailable(why.into()));
    }

    async fn discover(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Option<Collection> {
        let mut backoff = Backoff::default();
        loop {
            let served = self
                .home
                .api
                .get_path(Kind::root(api_version), "application/json", || format!("discover {api_version}"));
            let served = served.await.map(|list: Option<APIResourceList>| list.unwrap_or_default().resources);
            match served.map(|all| all.into_iter().find(|it| it.kind == kind && !it.name.contains('/'))) {
                Ok(Some(found)) => {
                    let kind = Kind { api_version: api_version.to_owned().into(), plural: found.name.into() };
                    match namespace.filter(|_| found.namespaced) {
                        _ if kind == Kind::SECRETS => self.unavailable("Secrets cannot be granted"),
                        Some(namespace) => return Some(kind.within(namespace)),
                        None => return Some(kind.everywhere()),
                    }
                }
                Ok(None) => {
                    self.unavailable(&format!("the cluster has no kind {kind} in {api_version}: install its CRD"))
                }
                Err(error) => self.unavailable(&error.to_string()),
            }
            if self.stay == Stay::Once {
                return None;
            }
            sleep(backoff.next()).await;
        }
    }

    async fn watch(&self, collection: Collection) {
        let gone = format!("the cluster no longer has {}: install its CRD", collection.kind);
        let (mut index, mut listed) = (Index::default(), Vec::new());
        let sink = |seen| {
            let (object, deleted) = match seen {
                Seen::Item(object) => return index.apply(&mut listed, object, false).map(drop),
                Seen::Listed(_) => {
                    self.show(Sight::Known(Reading { items: std::mem::take(&mut listed), ..Reading::default() }));
                    return Ok(());
                }
                Seen::Lost(error) => {
                    (index, listed) = Default::default();
                    self.unavailable(&if error.is_not_found() { gone.clone() } else { error.to_string() });
                    return Ok(());
                }
                Seen::Put(object) => (object, false),
                Seen::Deleted(object) => (object, true),
            };
            let changed = self.shared.write(|world| match world.facts_mut().reads.get_mut(&self.key) {
                Some(Sight::Known(reading)) => index.apply(&mut reading.items, object, deleted),
                _ => Ok(false),
            })?;
            self.shared.update(|_| changed);
            Ok(())
        };
        follow(self.home.api.clone(), collection, self.stay, sink).await;
    }

    async fn poll(
        &self,
        url: &str,
        query: &str,
        (interval, limit): (Duration, Duration),
        secrets: [Option<SecretKey>; 2],
    ) {
        let mut connection: Option<([Option<crate::facts::Text>; 2], Prometheus)> = None;
        loop {
            let sent = Timestamp::now();
            let hash =
                |secret: &Option<SecretKey>| self.shared.read().facts.secrets.get(&*secret.as_ref()?.name).cloned();
            let hashes = secrets.each_ref().map(hash);
            let answer = async {
                let prometheus = match connection.take().filter(|(made_with, _)| *made_with == hashes) {
                    Some((_, prometheus)) => prometheus,
                    None => self.connect(url, &secrets).await?,
                };
                let answer = timeout(limit, connection.insert((hashes, prometheus)).1.query(query)).await;
                answer
                    .map_err(|_| format!("Prometheus gave no answer in {limit:?}"))?
                    .map_err(|error| error.to_string())
            };
            match answer.await {
                Ok(items) => {
                    let stale_at = sent.checked_add(interval.saturating_add(limit).saturating_mul(2)).ok();
                    self.show(Sight::Known(Reading { items, fetched: Some(sent), stale_at }));
                    sleep(interval).await;
                }
                Err(why) => {
                    self.unavailable(&why);
                    sleep(interval.min(Duration::from_secs(10))).await;
                }
            }
        }
    }

    async fn connect(&self, url: &str, [token, ca]: &[Option<SecretKey>; 2]) -> Result<Prometheus, String> {
        let (token, ca) = (self.secret(token.as_ref()).await?, self.secret(ca.as_ref()).await?);
        let token = token.map(|token| String::from_utf8_lossy(&token).trim().to_owned());
        Prometheus::new(url, ca.as_deref(), token.as_deref()).map_err(|error| error.to_string())
    }

    async fn secret(&self, wanted: Option<&SecretKey>) -> Result<Option<Vec<u8>>, String> {
        let Some(SecretKey { name, key }) = wanted else { return Ok(None) };
        let secret = self.home.api.get::<Secret>(&self.home.own(Kind::SECRETS), name).await;
        let namespace = &self.home.namespace;
        let secret = secret.map_err(|error| error.to_string())?;
        let secret =
            secret.ok_or_else(|| format!("Secret {name} does not exist: create it in namespace {namespace}"))?;
        let value = secret.data.and_then(|mut data| data.remove(key));
        value.map(|value| Some(value.0)).ok_or_else(|| format!("Secret {name} has no key {key}"))
    }
}

/// The namespace, name and size of each object of a reading, in the same order.
#[derive(Default)]
struct Index {
    entries: Vec<(String, usize)>,
    bytes: usize,
}

impl Index {
    /// Gives whether the items changed.
    fn apply(&mut self, items: &mut Vec<Value>, mut object: Value, deleted: bool) -> Result<bool, ApiError> {
        // Only a watch gives each object its kind, and these two change with every write.
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|field, _| !matches!(&**field, "apiVersion" | "kind"));
        }
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !matches!(&**field, "managedFields" | "resourceVersion"));
        }
        let part = |field| object["metadata"][field].as_str().unwrap_or_default();
        let key = format!("{}/{}", part("namespace"), part("name"));
        let found = self.entries.binary_search_by(|(known, _)| known.cmp(&key));
        if let Ok(at) = found {
            if !deleted && items[at] == object {
                return Ok(false);
            }
            self.bytes -= self.entries.remove(at).1;
            items.remove(at);
        }
        if !deleted {
            let (at, bytes) = (found.unwrap_or_else(|at| at), object.to_string().len());
            self.bytes += bytes;
            self.entries.insert(at, (key, bytes));
            items.insert(at, object);
        }
        if items.len() > MAX_READ_OBJECTS || self.bytes > MAX_READ_BYTES {
            let most = format!("{MAX_READ_OBJECTS} objects or {} MiB", MAX_READ_BYTES >> 20);
            return Err(ApiError::Unknown(format!("it is more than {most}: narrow it by namespace or selector")));
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_write_that_changes_nothing_is_no_news_and_too_much_is_refused() {
        let object = |name: &str, version: u32, data: &str| json!({"metadata": {"name": name, "resourceVersion": version}, "data": data});
        let (mut index, mut items) = (Index::default(), Vec::new());
        assert_eq!(index.apply(&mut items, object("b", 1, ""), false), Ok(true));
        assert_eq!(index.apply(&mut items, object("a", 2, ""), false), Ok(true));
        assert_eq!(index.apply(&mut items, object("b", 3, ""), false), Ok(false));
        assert_eq!(index.apply(&mut items, object("b", 4, ""), true), Ok(true));
        assert_eq!(items, [json!({"metadata": {"name": "a"}, "data": ""})]);
        let refusal = index.apply(&mut items, object("c", 5, &"x".repeat(MAX_READ_BYTES)), false).unwrap_err();
        assert!(refusal.to_string().contains("8 MiB: narrow it"));
    }
}
