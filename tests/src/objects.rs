//! Reading and writing any object, as JSON.
//!
//! A `name` is `namespace/name`, or a bare name in the controller's namespace.

use serde_json::{Value, json};

use crate::api::{self, items, path};
use crate::{Cluster, Objects};

impl Cluster {
    /// Creates or updates objects: a builder, JSON, or YAML text of several documents.
    #[track_caller]
    pub fn apply(&self, objects: impl Into<Objects>) {
        self.try_apply(objects).expect("the API server accepts the objects");
    }

    /// Like [`Cluster::apply`], giving the API server's refusal.
    pub fn try_apply(&self, objects: impl Into<Objects>) -> Result<(), String> {
        let apply = |object| self.block_on(self.api.apply(object));
        objects.into().0.iter().try_for_each(apply).map_err(|error| format!("{error:#}"))
    }

    /// The object, or `Null` if there is none.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.block_on(self.api.get(&path(kind, name))).expect("the API server answers")
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        !self.get(kind, name).is_null()
    }

    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let path = api::collection(api::api_version(kind), kind, namespace);
        let list = self.block_on(self.api.get(&path)).expect("the API server answers");
        items(&list["items"]).to_vec()
    }

    /// A JSON merge patch: `null` removes a key, and a list replaces the old one.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.block_on(self.api.patch(&path(kind, name), &patch)).expect("the patch is accepted");
    }

    /// Deletes as kubectl does, with dependents following in the background.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        self.block_on(self.api.delete(&path(kind, name), &options)).expect("the object is there");
    }

    /// Sets one of usher's annotations, given without its prefix, or removes it with `None`.
    #[track_caller]
    pub fn annotate<'a>(&self, kind: &str, name: &str, key: &str, value: impl Into<Option<&'a str>>) {
        let annotations = json!({format!("usher.upgrade.cattle.io/{key}"): value.into()});
        self.patch(kind, name, json!({"metadata": {"annotations": annotations}}));
    }
}
