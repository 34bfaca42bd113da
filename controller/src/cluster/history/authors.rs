//! Finds out who made a request, from its object's signature and field managers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use crate::cluster::{ApiError, Home, Kind};
use crate::facts::{Text, Timestamp, clip};
use crate::history::{Credit, DATA_FIELD, Draft, Object, Request, SPEC_FIELD, Signature};
use crate::plan::names;
use crate::rollout::Author;

/// The ledger's write waits for this. Whatever is not known by then has no name.
const PATIENCE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;
const NAME_BYTES: usize = 200;
/// From the message of the admission policy in `deploy/admission.yaml`.
const REFUSAL: &str = "names another user";

#[derive(Deserialize)]
struct Metadata {
    metadata: ObjectMeta,
}

pub(super) async fn look_up(home: &Home, draft: &mut Draft) {
    let objects = BTreeSet::from_iter(draft.requests.iter().map(|request| &request.object));
    let (mut found, mut is_enforced) = (BTreeMap::new(), false);
    let ask = async {
        let mut answers = stream::iter(objects).map(|object| metadata(home, object)).buffer_unordered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            found.extend(answer);
        }
        is_enforced = found.values().any(|meta| signature(meta).is_some()) && refuses_forgery(home).await;
    };
    let _ = timeout(PATIENCE, ask).await;

    for (object, meta) in &found {
        let signed = signature(meta).and_then(Signature::read);
        let is_covered =
            |request: &Request| signed.as_ref().is_some_and(|it| it.covers(request.field, request.value.as_deref()));
        let credit = draft.journal.use_signature(object, meta.uid.as_deref().unwrap_or_default(), signature(meta));
        for request in draft.requests.iter_mut().filter(|request| request.object == *object) {
            let user = signed.as_ref().filter(|_| credit != Credit::None && is_covered(request));
            let proven = user.is_some() && is_enforced && credit == Credit::Proof;
            let author = Author {
                user: user.map(|it| clip(it.user, NAME_BYTES).into()),
                proven,
                program: manager(meta, request),
            };
            request.entry.by = Some(author).filter(|author| *author != Author::default());
        }
    }
}

async fn metadata(home: &Home, object: &Object) -> Option<(Object, ObjectMeta)> {
    let (collection, name) = match object {
        Object::Plan(name) => (home.own(Kind::PLANS), name),
        Object::Node(name) => (Kind::NODES.everywhere(), name),
        Object::ConfigMap(name) => (home.own(Kind::CONFIG_MAPS), name),
    };
    let found: Metadata = home.api.get_metadata(&collection, name).await.ok()??;
    Some((object.clone(), found.metadata))
}

fn signature(meta: &ObjectMeta) -> Option<&str> {
    meta.annotations.as_ref()?.get(names::SIGNATURE).map(String::as_str)
}

/// Whether the admission policy is in force, by a dry run that it has to refuse.
async fn refuses_forgery(home: &Home) -> bool {
    let forged = Signature::write(&[], Timestamp::now(), "system:anonymous");
    let map = json!({"metadata": {"name": names::PAUSE_CONFIG_MAP, "annotations": {names::SIGNATURE: forged}}});
    let answer = home.api.try_create(&home.own(Kind::CONFIG_MAPS), &map).await;
    matches!(answer, Err(ApiError::Refused { message, .. }) if message.contains(REFUSAL))
}

/// The program that last wrote the field. Kubernetes keeps none for a field that was removed.
fn manager(meta: &ObjectMeta, request: &Request) -> Option<Text> {
    let value = request.value.as_deref()?;
    let owns = |entry: &&ManagedFieldsEntry| {
        let Some(fields) = entry.fields_v1.as_ref().map(|fields| &fields.0) else { return false };
        match request.field {
            SPEC_FIELD => fields.get("f:spec").is_some() && meta.generation == value.parse().ok(),
            DATA_FIELD => fields.get("f:data").or(fields.get("f:binaryData")).is_some(),
            key => {
                let is_current =
                    meta.annotations.as_ref().and_then(|all| all.get(key)).is_some_and(|now| now.contains(value));
                is_current && fields["f:metadata"]["f:annotations"].get(format!("f:{key}")).is_some()
            }
        }
    };
    let owners = Vec::from_iter(meta.managed_fields.iter().flatten().filter(owns));
    let time = |entry: &&ManagedFieldsEntry| entry.time.as_ref().map(|time| time.0);
    let latest = owners.iter().map(time).max()?;
    // The times are in seconds, and so two can be the last.
    let names =
        BTreeSet::from_iter(owners.iter().filter(|it| time(it) == latest).filter_map(|it| it.manager.as_deref()));
    Some(clip(&Vec::from_iter(names).join(" or "), NAME_BYTES).into())
}
