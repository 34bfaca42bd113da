//! A read of Kubernetes objects of any kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde_json::Value;
use tokio::time::sleep;

use super::Reader;
use crate::cluster::api::client::JSON;
use crate::cluster::backoff;
use crate::cluster::watch::list_watch::{ListMode, WatchEvent, follow};
use crate::cluster::{ApiError, Collection, Kind};
use crate::facts::{Availability, Reading};
use crate::policy::KeptFields;

pub const MAX_READ_OBJECTS: usize = 10_000;
/// As JSON, without `managedFields` and what `fields` leaves out.
pub const MAX_READ_BYTES: usize = 8 << 20;

impl Reader {
    pub(super) async fn discover(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Option<Collection> {
        let mut backoff = backoff();
        loop {
            let right = || format!("discover {api_version}");
            let served = self.home.api.get_path(Kind::root(api_version), JSON, right).await;
            let served = served.map(|list: Option<APIResourceList>| list.unwrap_or_default().resources);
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
            if self.mode == ListMode::Once {
                return None;
            }
            sleep(backoff.next_pause()).await;
        }
    }

    pub(super) async fn watch(&self, collection: Collection, kind: &str, kept: Option<&KeptFields>) {
        let gone = format!("the cluster no longer has {}: install its CRD", collection.kind);
        let (mut index, mut listed) = (Index::default(), Vec::new());
        let api_version = collection.kind.api_version.to_string();
        // The items of a list lack these two fields, which every object has in a watch and for kubectl.
        let typed = |mut object: Value| {
            if let Some(fields) = object.as_object_mut() {
                fields.extend([("apiVersion".into(), api_version.as_str().into()), ("kind".into(), kind.into())]);
            }
            kept.inspect(|kept| kept.apply(&mut object));
            object
        };
        let sink = |seen| {
            let (object, deleted) = match seen {
                WatchEvent::Item(object) => return index.apply(&mut listed, typed(object), false).map(drop),
                WatchEvent::Listed(_) => {
                    self.show(Availability::Known(Reading {
                        items: std::mem::take(&mut listed),
                        ..Reading::default()
                    }));
                    return Ok(());
                }
                WatchEvent::Lost(error) => {
                    (index, listed) = Default::default();
                    self.unavailable(&if error.is_not_found() { gone.clone() } else { error.to_string() });
                    return Ok(());
                }
                WatchEvent::Put(object) => (typed(object), false),
                WatchEvent::Deleted(object) => (object, true),
            };
            let changed = self.shared.write(|cache| match cache.facts_mut().reads.get_mut(&self.key) {
                Some(Availability::Known(reading)) => index.apply(&mut reading.items, object, deleted),
                _ => Ok(false),
            })?;
            self.shared.update(|_| changed);
            Ok(())
        };
        follow(self.home.api.clone(), collection, self.mode, self.shared.liveness_checks().add(), sink).await;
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
        // These two change with every write.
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
            return Err(ApiError::Unknown(format!(
                "it is more than {most}: narrow it by namespace, selector, fieldSelector or fields"
            )));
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
