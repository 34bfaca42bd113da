//! Detects ConfigMaps that are meant as policies, but would be ignored because their label is wrong.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{Document, Problem};
use crate::plan::names;
use crate::policy::{MANIFEST_KEY, MODULE_KEY, PACKED_MODULE_KEY};

impl Document {
    /// The key `policy.yaml` alone is not enough to tell: other programs use it too.
    pub fn is_meant_as_policy(&self) -> bool {
        let manifest = self.value["data"][MANIFEST_KEY].as_str().unwrap_or_default();
        let mut labels = self.value["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
        let mut entries = manifest.split(['\n', '{', ',']).map(|entry| entry.trim_start().replace('"', ""));
        let has_module = [MODULE_KEY, PACKED_MODULE_KEY].iter().any(|key| self.value["binaryData"][key].is_string());
        self.is::<ConfigMap>()
            && (labels.any(|key| strsim::levenshtein(key, names::POLICY_LABEL) <= 3)
                || entries.any(|entry| entry.starts_with("stock:"))
                || (has_module && !manifest.is_empty()))
    }

    pub fn unlabelled_policy(&self) -> Option<Problem> {
        let label = names::POLICY_LABEL;
        let message = format!("this looks like a policy, and usher would not see it; add the label {label}: \"true\"");
        let is_unlabelled = self.is_meant_as_policy() && self.value["metadata"]["labels"].get(label).is_none();
        is_unlabelled.then(|| self.error("metadata.labels", message))
    }
}
