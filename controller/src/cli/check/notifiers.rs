//! Whether the controller could read each notifier.

use k8s_openapi::api::core::v1::ConfigMap;

use super::Subject;
use crate::input::{Document, Problem};
use crate::notify::Notifier;
use crate::plan::names;
use crate::policy::SecretKey;

pub(super) const FIELD: &str = "data.notify.yaml";

pub(super) fn is_one(document: &Document) -> bool {
    document.is::<ConfigMap>() && document.value["metadata"]["labels"].get(names::NOTIFY_LABEL).is_some()
}

/// Gives the Secret that each good one names.
pub(super) fn check<'a>(subject: &'a Subject, problems: &mut Vec<Problem>) -> Vec<(&'a Document, SecretKey)> {
    let mut addresses = Vec::new();
    for document in &subject.notifiers {
        match document.parse().map(|map| Notifier::read(&map)) {
            Err(problem) => problems.push(problem.without_excerpt()),
            // The line is not shown, since it may hold an address.
            Ok(Some(Err(fault))) => {
                problems
                    .push(document.error(FIELD, format!("notifier {}: {fault}", document.name())).without_excerpt());
            }
            Ok(Some(Ok(notifier))) => addresses.push((document, notifier.address)),
            Ok(None) => {}
        }
    }
    addresses
}
